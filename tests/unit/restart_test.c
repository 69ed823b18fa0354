/* SPDX-License-Identifier: MIT */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "common/restart/backoff.h"
#include "common/restart/headcount.h"
#include "common/restart/lineup.h"
#include "common/text/text.h"
#include "common/text/units.h"

static struct lineup lineup;
static struct text convicted;

/* Nodes a, b and c work; x and y stand by. */
static int set_up(void **state)
{
    (void)state;
    for (const char *name = "abcxy"; *name; name++)
        lineup_add(&lineup, (char[]){*name, '\0'}, *name < 'x');
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    lineup_clear(&lineup);
    text_clear(&convicted);
    return 0;
}

static struct member *node(const char *name)
{
    return lineup_find(&lineup, name);
}

static void convict(const struct member *member, void *arg)
{
    (void)arg;
    text_add(&convicted, "%s*%u", member->name, member->blames);
}

static void fail_on(const char *name, int64_t ran)
{
    lineup_review(&lineup, node(name), ran, false, convict, NULL);
}

static void succeed(void)
{
    lineup_review(&lineup, NULL, SECOND, true, convict, NULL);
}

static void lose(const char *name)
{
    fail_on("", SECOND);
    lineup_lose(&lineup, node(name));
}

static const char *replace(const char *name)
{
    struct member *candidate = lineup_candidate(&lineup, node(name));

    if (!candidate)
        return "nobody";
    lineup_replace(&lineup, node(name), candidate);
    return candidate->name;
}

static void a_node_blamed_twice_is_replaced_and_convicted_by_success(void **state)
{
    (void)state;
    fail_on("b", SECOND);
    assert_false(lineup_should_leave(node("b"), false));
    fail_on("b", SECOND);
    assert_true(lineup_should_leave(node("b"), false));
    assert_string_equal(replace("b"), "x");
    assert_string_equal(text_string(&convicted), "");
    succeed();
    assert_string_equal(text_string(&convicted), "b*2");
}

static void one_blame_moves_ranks_only_before_the_last_attempt(void **state)
{
    (void)state;
    fail_on("b", SECOND);
    assert_true(lineup_should_leave(node("b"), true));
    assert_false(lineup_should_leave(node("a"), true));
}

static void failures_that_follow_the_ranks_convict_nobody(void **state)
{
    (void)state;
    fail_on("b", SECOND);
    fail_on("b", SECOND);
    replace("b");
    fail_on("x", SECOND);
    fail_on("x", SECOND);
    assert_false(lineup_should_leave(node("x"), true));
    succeed();
    assert_string_equal(text_string(&convicted), "");
    assert_int_equal(node("b")->blames, 0);
}

static void a_much_longer_run_convicts_without_success(void **state)
{
    (void)state;
    fail_on("b", MINUTE);
    fail_on("b", SECOND);
    replace("b");
    fail_on("a", 9 * MINUTE);
    assert_string_equal(text_string(&convicted), "");
    fail_on("c", 10 * MINUTE);
    succeed();
    assert_string_equal(text_string(&convicted), "b*2");
}

static void the_experiment_outlives_a_lost_stand_in(void **state)
{
    (void)state;
    fail_on("b", SECOND);
    fail_on("b", SECOND);
    replace("b");
    lose("x");
    assert_string_equal(replace("x"), "y");
    fail_on("y", SECOND);
    succeed();
    assert_string_equal(text_string(&convicted), "");
}

static void a_lost_node_takes_the_best_that_is_left(void **state)
{
    (void)state;
    lose("a");
    assert_string_equal(replace("a"), "x");
    fail_on("b", SECOND);
    fail_on("b", SECOND);
    assert_string_equal(replace("b"), "y");
    fail_on("c", SECOND);
    fail_on("c", SECOND);
    assert_string_equal(replace("c"), "nobody");

    lose("c");
    for (const char *name = "bac"; *name; name++) {
        struct member *candidate = lineup_candidate(&lineup, node("c"));

        assert_int_equal(*candidate->name, *name);
        lineup_pass_over(&lineup, candidate);
    }
    assert_null(lineup_candidate(&lineup, node("c")));
}

static void a_node_that_has_left_the_job_is_never_offered(void **state)
{
    (void)state;
    lose("a");
    node("a")->gone = node("x")->gone = node("y")->gone = true;
    assert_string_equal(replace("a"), "nobody");
}

/* Whatever happens, three different nodes work, and a round of mending ends. */
static void random_faults_never_give_one_node_two_places(void **state)
{
    unsigned seed = 7;

    (void)state;
    for (int round = 0; round < 20000; round++) {
        struct member *hit = &lineup.members[rand_r(&seed) % 5];
        int working = 0;

        lineup_review(&lineup, hit->working ? hit : NULL, SECOND, false, convict, NULL);
        if (hit->working && rand_r(&seed) % 3 == 0)
            lineup_lose(&lineup, hit);
        for (struct member *member = lineup.members; member < lineup.members + 5; member++) {
            struct member *candidate;

            while (lineup_should_leave(member, false) &&
                   (candidate = lineup_candidate(&lineup, member))) {
                assert_true(candidate == member || !candidate->working);
                if (rand_r(&seed) % 4 == 0)
                    lineup_pass_over(&lineup, candidate);
                else
                    lineup_replace(&lineup, member, candidate);
            }
        }
        for (size_t i = 0; i < 5; i++)
            working += lineup.members[i].working;
        assert_int_equal(working, 3);
    }
}

static void quick_failures_back_off_until_a_run_lasts(void **state)
{
    static const int64_t pauses[] = {0, 500, 1000, 2000, 4000, 8000, 16000, 30000, 30000};
    struct backoff backoff = {0};

    (void)state;
    for (size_t i = 0; i < sizeof(pauses) / sizeof(*pauses); i++)
        assert_int_equal(backoff_after(&backoff, SECOND), pauses[i] * MILLISECOND);
    assert_int_equal(backoff_after(&backoff, 5 * SECOND), 0);
    assert_int_equal(backoff_after(&backoff, SECOND), 0);
}

/* Counts are nodes, most nodes, tasks and tasks per node. */
static void a_new_job_has_room_for_any_node_on_each_spare(void **state)
{
    static const struct {
        struct headcount own, job;
    } cases[] = {
        {{0}, {2, 2, 0, 0}},          {{4, 0, 0, 0}, {5, 5, 0, 0}}, {{4, 0, 16, 0}, {5, 5, 0, 4}},
        {{2, 0, 5, 0}, {3, 3, 0, 3}}, {{0, 0, 9, 4}, {4, 4, 0, 4}}, {{2, 4, 0, 2}, {3, 5, 0, 2}},
        {{4, 0, 2, 0}, {3, 3, 0, 1}}, {{0, 0, 1, 0}, {2, 2, 0, 1}},
    };
    struct headcount job;
    struct error error;

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        assert_int_equal(headcount_of_job(&job, &cases[i].own, 1, &error), 0);
        assert_memory_equal(&job, &cases[i].job, sizeof(job));
    }
    assert_int_equal(headcount_of_job(&job, &(struct headcount){.tasks = 8}, 1, &error), -1);
    assert_non_null(strstr(error.text, "add -N"));
}

static void inherited_counts_are_reduced_and_own_ones_stand(void **state)
{
    static const struct {
        struct headcount own, job, step;
    } cases[] = {
        {{0}, {5, 0, 0, 0}, {4, 0, 0, 0}},           {{0}, {5, 0, 20, 0}, {4, 0, 16, 0}},
        {{0}, {5, 0, 10, 2}, {4, 0, 8, 0}},          {{2, 0, 0, 0}, {5, 0, 20, 0}, {2, 0, 8, 0}},
        {{0, 0, 3, 0}, {5, 0, 20, 0}, {3, 0, 3, 0}}, {{4, 0, 7, 0}, {5, 0, 20, 0}, {4, 0, 7, 0}},
        {{0, 0, 6, 3}, {5, 0, 0, 0}, {2, 0, 6, 0}},  {{2, 9, 0, 0}, {5, 0, 0, 0}, {4, 0, 0, 0}},
    };
    struct headcount step;

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        assert_int_equal(headcount_of_step(&step, &cases[i].own, &cases[i].job, 1, NULL), 0);
        assert_memory_equal(&step, &cases[i].step, sizeof(step));
    }
}

static void spares_that_leave_too_few_nodes_are_refused(void **state)
{
    const struct headcount job = {.nodes = 2};
    struct headcount step;
    struct error error;

    (void)state;
    assert_int_equal(headcount_of_step(&step, &(struct headcount){0}, &job, 2, &error), -1);
    assert_non_null(strstr(error.text, "no node to work on"));
    assert_int_equal(headcount_of_step(&step, &job, &job, 1, &error), -1);
    assert_non_null(strstr(error.text, "ask for a job with 3"));
}

#define LINEUP_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LINEUP_TEST(a_node_blamed_twice_is_replaced_and_convicted_by_success),
        LINEUP_TEST(one_blame_moves_ranks_only_before_the_last_attempt),
        LINEUP_TEST(failures_that_follow_the_ranks_convict_nobody),
        LINEUP_TEST(a_much_longer_run_convicts_without_success),
        LINEUP_TEST(the_experiment_outlives_a_lost_stand_in),
        LINEUP_TEST(a_lost_node_takes_the_best_that_is_left),
        LINEUP_TEST(a_node_that_has_left_the_job_is_never_offered),
        LINEUP_TEST(random_faults_never_give_one_node_two_places),
        cmocka_unit_test(quick_failures_back_off_until_a_run_lasts),
        cmocka_unit_test(a_new_job_has_room_for_any_node_on_each_spare),
        cmocka_unit_test(inherited_counts_are_reduced_and_own_ones_stand),
        cmocka_unit_test(spares_that_leave_too_few_nodes_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
