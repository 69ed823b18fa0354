/* SPDX-License-Identifier: MIT */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "common/restart/backoff.h"
#include "common/restart/node_set.h"
#include "common/restart/rendezvous_check.h"
#include "common/restart/spare_sizing.h"
#include "common/text/text.h"
#include "common/text/units.h"

static struct node_set set;
static struct text faults;

/* Nodes a, b and c work; x and y are spares. */
static int set_up(void **state)
{
    (void)state;
    for (const char *name = "abcxy"; *name; name++)
        node_set_add(&set, (char[]){*name, '\0'}, *name < 'x');
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    node_set_clear(&set);
    text_clear(&faults);
    return 0;
}

static struct node *find(const char *name)
{
    return node_set_find(&set, name);
}

static void record_fault(const struct node *node, const struct node *successor, void *arg)
{
    (void)arg;
    text_add(&faults, "%s*%u, not %s", node->name, node->failures, successor->name);
}

/* As Slurm does: two ranks for each working node, in the order of the nodes. */
static void number_ranks(void)
{
    uint32_t nodes = 0;

    for (size_t i = 0; i < set.count; i++)
        set.nodes[i].rank = set.nodes[i].working ? 2 * nodes++ : RANK_NONE;
}

static void fail_on(const char *name, int64_t ran)
{
    number_ranks();
    node_set_record_attempt(&set, find(name), ran, false, record_fault, NULL);
}

static void succeed(void)
{
    number_ranks();
    node_set_record_attempt(&set, NULL, SECOND, true, record_fault, NULL);
}

static void lose(const char *name)
{
    fail_on("", SECOND);
    node_set_mark_lost(&set, find(name));
}

static const char *replace(const char *name)
{
    struct node *candidate = node_set_candidate(&set, find(name));

    if (!candidate)
        return "nobody";
    node_set_replace(find(name), candidate);
    return candidate->name;
}

static void a_node_with_two_failures_is_replaced_and_found_faulty_by_success(void **state)
{
    (void)state;
    fail_on("b", SECOND);
    assert_false(node_set_should_replace(&set, find("b"), false));
    fail_on("b", SECOND);
    assert_true(node_set_should_replace(&set, find("b"), false));
    assert_string_equal(replace("b"), "x");
    assert_string_equal(text_string(&faults), "");
    succeed();
    assert_string_equal(text_string(&faults), "b*2, not c");
}

static void one_failure_moves_ranks_only_before_the_last_attempt(void **state)
{
    (void)state;
    fail_on("b", SECOND);
    assert_true(node_set_should_replace(&set, find("b"), true));
    assert_false(node_set_should_replace(&set, find("a"), true));
}

static void failures_that_follow_the_ranks_blame_no_node(void **state)
{
    (void)state;
    fail_on("b", SECOND);
    fail_on("b", SECOND);
    replace("b");
    fail_on("c", SECOND); /* which now has the ranks that b had */
    fail_on("c", SECOND);
    assert_false(node_set_should_replace(&set, find("c"), true));
    succeed();
    assert_string_equal(text_string(&faults), "");
    assert_int_equal(find("b")->failures, 0);
}

static void a_much_longer_run_shows_the_fault_without_success(void **state)
{
    (void)state;
    fail_on("b", MINUTE);
    fail_on("b", SECOND);
    replace("b");
    fail_on("a", 9 * MINUTE);
    assert_string_equal(text_string(&faults), "");
    fail_on("x", 10 * MINUTE);
    succeed();
    assert_string_equal(text_string(&faults), "b*2, not c");
}

static void moved_ranks_are_still_tracked_after_their_new_node_is_lost(void **state)
{
    (void)state;
    fail_on("b", SECOND);
    fail_on("b", SECOND);
    replace("b");
    lose("c");
    assert_string_equal(replace("c"), "y");
    fail_on("x", SECOND);
    succeed();
    assert_string_equal(text_string(&faults), "");
}

static void a_lost_node_is_replaced_by_the_best_remaining_spare(void **state)
{
    (void)state;
    lose("a");
    assert_string_equal(replace("a"), "x");
    fail_on("b", SECOND);
    fail_on("b", SECOND);
    assert_string_equal(replace("b"), "y");
    fail_on("x", SECOND);
    fail_on("x", SECOND);
    assert_string_equal(replace("x"), "nobody");

    lose("x");
    for (const char *name = "bax"; *name; name++) {
        struct node *candidate = node_set_candidate(&set, find("x"));

        assert_int_equal(*candidate->name, *name);
        node_set_mark_lost(&set, candidate);
        node_set_skip(&set, candidate);
    }
    assert_null(node_set_candidate(&set, find("x")));
}

static void a_node_that_has_left_the_job_is_never_offered(void **state)
{
    (void)state;
    lose("a");
    find("a")->gone = find("x")->gone = find("y")->gone = true;
    assert_string_equal(replace("a"), "nobody");
}

static void random_faults_always_leave_three_distinct_working_nodes(void **state)
{
    unsigned seed = 7;

    (void)state;
    for (int attempt = 0; attempt < 20000; attempt++) {
        struct node *hit = &set.nodes[rand_r(&seed) % 5];
        int working = 0;

        number_ranks();
        node_set_record_attempt(&set, hit->working ? hit : NULL, SECOND, false, record_fault, NULL);
        if (hit->working && rand_r(&seed) % 3 == 0)
            node_set_mark_lost(&set, hit);
        for (struct node *node = set.nodes; node < set.nodes + 5; node++) {
            struct node *candidate;

            while (node_set_should_replace(&set, node, false) &&
                   (candidate = node_set_candidate(&set, node))) {
                assert_true(candidate == node || !candidate->working);
                if (rand_r(&seed) % 4 == 0)
                    node_set_skip(&set, candidate);
                else
                    node_set_replace(node, candidate);
            }
        }
        for (size_t i = 0; i < 5; i++)
            working += set.nodes[i].working;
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

/* The counts are nodes, maximum nodes, tasks and tasks per node. */
static void a_new_job_has_room_for_any_node_on_each_spare(void **state)
{
    static const struct {
        struct node_counts own, job;
    } cases[] = {
        {{0}, {2, 2, 0, 0}},          {{4, 0, 0, 0}, {5, 5, 0, 0}}, {{4, 0, 16, 0}, {5, 5, 0, 4}},
        {{2, 0, 5, 0}, {3, 3, 0, 3}}, {{0, 0, 9, 4}, {4, 4, 0, 4}}, {{2, 4, 0, 2}, {3, 5, 0, 2}},
        {{4, 0, 2, 0}, {3, 3, 0, 1}}, {{0, 0, 1, 0}, {2, 2, 0, 1}},
    };
    struct node_counts job;
    struct error error;

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        assert_int_equal(spare_sizing_job(&job, &cases[i].own, 1, &error), 0);
        assert_memory_equal(&job, &cases[i].job, sizeof(job));
    }
    assert_int_equal(spare_sizing_job(&job, &(struct node_counts){.tasks = 8}, 1, &error), -1);
    assert_non_null(strstr(error.text, "add -N"));
}

static void inherited_counts_are_reduced_and_own_counts_are_kept(void **state)
{
    static const struct {
        struct node_counts own, job, step;
    } cases[] = {
        {{0}, {5, 0, 0, 0}, {4, 0, 0, 0}},           {{0}, {5, 0, 20, 0}, {4, 0, 16, 0}},
        {{0}, {5, 0, 10, 2}, {4, 0, 8, 0}},          {{2, 0, 0, 0}, {5, 0, 20, 0}, {2, 0, 8, 0}},
        {{0, 0, 3, 0}, {5, 0, 20, 0}, {3, 0, 3, 0}}, {{4, 0, 7, 0}, {5, 0, 20, 0}, {4, 0, 7, 0}},
        {{0, 0, 6, 3}, {5, 0, 0, 0}, {2, 0, 6, 0}},  {{2, 9, 0, 0}, {5, 0, 0, 0}, {4, 0, 0, 0}},
    };
    struct node_counts step;

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        assert_int_equal(spare_sizing_step(&step, &cases[i].own, &cases[i].job, 1, NULL), 0);
        assert_memory_equal(&step, &cases[i].step, sizeof(step));
    }
}

static void spares_that_leave_too_few_nodes_are_refused(void **state)
{
    const struct node_counts job = {.nodes = 2};
    struct node_counts step;
    struct error error;

    (void)state;
    assert_int_equal(spare_sizing_step(&step, &(struct node_counts){0}, &job, 2, &error), -1);
    assert_non_null(strstr(error.text, "no node to work on"));
    assert_int_equal(spare_sizing_step(&step, &job, &job, 1, &error), -1);
    assert_non_null(strstr(error.text, "ask for a job with 3"));
}

static void a_count_of_the_whole_job_is_found_however_it_is_passed(void **state)
{
    static const char *const cases[][2] = {
        {"torchrun --nnodes=3 t.py", "--nnodes"},
        {"torchrun --nnodes 3:3 t.py", "--nnodes"},
        {"bash -c accelerate launch --num_machines \"3\" t.py", "--num_machines"},
        {"python t.py ++trainer.num_nodes=3", "++trainer.num_nodes"},
        {"python t.py\nWORLD_SIZE=6", "WORLD_SIZE"},
        {"torchrun --nnodes=2 --nproc-per-node=3 --node-rank 3", ""},
        {"torchrun --nnodes=1:3", ""},
        {"torchrun --nnodes=$SLURM_NNODES --nnodes=30 --nnodes", ""},
        {"echo nodes 3\nSLURM_NNODES=3 WORLD_SIZE=3", ""},
        {"", ""},
    };

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        struct rendezvous_arg found;
        bool any = rendezvous_find_count(&found, cases[i][0], 3, 6);

        assert_string_equal(any ? found.name : "", cases[i][1]);
    }
}

static void only_a_master_that_is_fixed_before_the_step_is_found(void **state)
{
    static const char *const cases[][2] = {
        {"torchrun --rdzv_endpoint n1:29500", "n1"},
        {"python t.py --dist-url=tcp://10.0.0.7:1234", "10.0.0.7"},
        {"python t.py\nMASTER_ADDR=n1-ib.example", "n1-ib.example"},
        {"sh -c MASTER_ADDR=$(scontrol show hostnames); torchrun --master-addr $MASTER_ADDR", ""},
        {"python t.py --dist-url env:// --init-method file:///tmp/x", ""},
        {"torchrun --master_addr=localhost --rdzv-endpoint=127.0.0.1:0 --master-port=29500", ""},
        {"python t.py --dist-url auto --init_method=xavier --master-addr=0.0.0.0", ""},
        {"python t.py --master --lr 3\nMASTER_ADDR=", ""},
    };

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        struct rendezvous_arg found;
        bool any = rendezvous_find_master(&found, cases[i][0]);

        assert_string_equal(any ? found.value : "", cases[i][1]);
    }
}

static void counts_of_the_whole_job_need_its_spares(void **state)
{
    const struct node_counts job = {.nodes = 3, .tasks = 6};

    (void)state;
    assert_false(spare_sizing_needs_all(&(struct node_counts){0}, &job, 1));
    assert_false(spare_sizing_needs_all(&(struct node_counts){2, 0, 6, 0}, &job, 1));
    assert_false(spare_sizing_needs_all(&(struct node_counts){0, 0, 2, 1}, &job, 1));
    assert_true(spare_sizing_needs_all(&(struct node_counts){3, 0, 0, 0}, &job, 1));
    assert_true(spare_sizing_needs_all(&(struct node_counts){0, 0, 6, 0}, &job, 1));
    assert_true(spare_sizing_needs_all(&(struct node_counts){0, 0, 3, 1}, &job, 1));
}

static void cpus_are_read_for_each_node(void **state)
{
    (void)state;
    assert_int_equal(spare_sizing_cpus("4(x2),1,8(x3)", 1), 4);
    assert_int_equal(spare_sizing_cpus("4(x2),1,8(x3)", 2), 1);
    assert_int_equal(spare_sizing_cpus("4(x2),1,8(x3)", 5), 8);
    assert_int_equal(spare_sizing_cpus("4(x2),1,8(x3)", 6), 0);
    assert_int_equal(spare_sizing_cpus("many", 0), 0);
    assert_int_equal(spare_sizing_cpus(NULL, 0), 0);
}

#define NODE_SET_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        NODE_SET_TEST(a_node_with_two_failures_is_replaced_and_found_faulty_by_success),
        NODE_SET_TEST(one_failure_moves_ranks_only_before_the_last_attempt),
        NODE_SET_TEST(failures_that_follow_the_ranks_blame_no_node),
        NODE_SET_TEST(a_much_longer_run_shows_the_fault_without_success),
        NODE_SET_TEST(moved_ranks_are_still_tracked_after_their_new_node_is_lost),
        NODE_SET_TEST(a_lost_node_is_replaced_by_the_best_remaining_spare),
        NODE_SET_TEST(a_node_that_has_left_the_job_is_never_offered),
        NODE_SET_TEST(random_faults_always_leave_three_distinct_working_nodes),
        cmocka_unit_test(a_count_of_the_whole_job_is_found_however_it_is_passed),
        cmocka_unit_test(only_a_master_that_is_fixed_before_the_step_is_found),
        cmocka_unit_test(counts_of_the_whole_job_need_its_spares),
        cmocka_unit_test(cpus_are_read_for_each_node),
        cmocka_unit_test(quick_failures_back_off_until_a_run_lasts),
        cmocka_unit_test(a_new_job_has_room_for_any_node_on_each_spare),
        cmocka_unit_test(inherited_counts_are_reduced_and_own_counts_are_kept),
        cmocka_unit_test(spares_that_leave_too_few_nodes_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
