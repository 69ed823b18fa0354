/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/units.h"
#include "common/verdict/verdict.h"
#include "common/wire/field.h"

#define EXIT(code) ((code) << 8)
#define CLOSED "RuntimeError: [pair.cc:598] Connection closed by peer [10.0.0.1]:1\n"
#define RAISED "ValueError: bad batch\n"
#define ABORTED "application called MPI_Abort(MPI_COMM_WORLD, 42) - process 2\n"

#define DIED(who, ms, status, ...)                                                                 \
    {                                                                                              \
        .rank = (who), .time = (ms)*MILLISECOND, .wait_status = (status), __VA_ARGS__              \
    }
#define DEATHS(...)                                                                                \
    (const struct death[]){__VA_ARGS__},                                                           \
        sizeof((const struct death[]){__VA_ARGS__}) / sizeof(struct death)

static json_t *judge_in_order(const struct death *deaths, size_t count, bool backwards)
{
    struct inquest *inquest = inquest_create(0);

    for (size_t i = 0; i < count; i++)
        inquest_add(inquest, &deaths[backwards ? count - 1 - i : i]);
    inquest_close(inquest);

    json_t *verdict = inquest_verdict(inquest);

    inquest_destroy(inquest);
    return verdict;
}

/* Also checks that the order in which the news arrives makes no difference. */
static json_t *judge(const struct death *deaths, size_t count)
{
    json_t *verdict = judge_in_order(deaths, count, false);
    json_t *reversed = judge_in_order(deaths, count, true);

    assert_true(verdict == reversed || json_equal(verdict, reversed));
    json_decref(reversed);
    return verdict;
}

static void assert_ruling(const char *expected, const struct death *deaths, size_t count)
{
    json_t *verdict = judge(deaths, count);
    char ruling[256] = "none";

    if (verdict)
        snprintf(ruling, sizeof ruling, "[%s] %s, %s, code %d, victims [%s]",
                 field_text(verdict, "culprit"), field_text(verdict, "confidence"),
                 field_text(verdict, "tag"), (int)field_number(verdict, "exit_code"),
                 field_text(verdict, "victims"));
    assert_string_equal(ruling, expected);
    json_decref(verdict);
}

static void assert_block(json_t *verdict, const char *stopped, const char *expected)
{
    struct rankset ranks = {0};
    struct text block = {0};

    assert_int_equal(rankset_parse(&ranks, stopped, NULL), 0);
    verdict_format(verdict, "train", &ranks, &block);
    assert_string_equal(text_string(&block), expected);
    text_clear(&block);
    rankset_clear(&ranks);
    json_decref(verdict);
}

static void clean_exits_and_stops_blame_nobody(void **state)
{
    (void)state;
    assert_ruling("none",
                  DEATHS(DIED(0, 1, 0, .tail = RAISED), DIED(1, 2, SIGTERM, .on_purpose = true),
                         DIED(2, 3, EXIT(1), .on_purpose = true, .tail = RAISED)));
}

static void a_crash_is_sure_and_gives_its_exit_code(void **state)
{
    (void)state;
    assert_ruling("[2] sure, SIGSEGV, code 139, victims [0]",
                  DEATHS(DIED(2, 100, SIGSEGV), DIED(0, 99, EXIT(1), .tail = CLOSED),
                         DIED(1, 300, SIGTERM, .on_purpose = true)));
}

static void a_culprit_that_is_slow_to_exit_is_found(void **state)
{
    (void)state;
    json_t *verdict =
        judge(DEATHS(DIED(0, 1000, EXIT(1), .tail = CLOSED), DIED(1, 1001, SIGABRT, .tail = CLOSED),
                     DIED(5, 3000, EXIT(1), .node = "n2", .tail = RAISED)));

    assert_string_equal(field_text(verdict, "cause"), "exit 1: ValueError: bad batch");
    assert_string_equal(field_text(verdict, "confidence"), "likely");
    assert_block(
        verdict, "2-4,6-7",
        "mesh train: rank 5 on n2 failed first, after 3s: exit 1\n"
        "  | ValueError: bad batch\n"
        "mesh train: ranks 0-1 failed after it (connection closed); 2-4,6-7 were stopped\n");
}

static void a_stopped_rank_that_had_raised_explains_the_victims(void **state)
{
    (void)state;
    assert_ruling("[5] likely, exception, code 1, victims [0]",
                  DEATHS(DIED(0, 1, EXIT(1), .tail = CLOSED),
                         DIED(5, 900, SIGKILL, .on_purpose = true, .tail = RAISED)));
    assert_ruling("[2] sure, SIGSEGV, code 139, victims [0]",
                  DEATHS(DIED(2, 1, SIGSEGV), DIED(0, 9, EXIT(1), .tail = CLOSED),
                         DIED(5, 900, SIGKILL, .on_purpose = true, .tail = RAISED)));
}

static void victims_alone_name_nobody(void **state)
{
    (void)state;
    struct inquest *inquest = inquest_create(0);

    assert_ruling("[] unsure, SIGPIPE, code 141, victims [0-2]",
                  DEATHS(DIED(0, 1, SIGPIPE), DIED(1, 2, EXIT(141), .tail = CLOSED),
                         DIED(2, 3, EXIT(1), .tail = CLOSED)));
    assert_false(inquest_only_victims(inquest));
    assert_true(inquest_add(inquest, &(struct death)DIED(0, 1, SIGPIPE)));
    assert_false(inquest_add(inquest, &(struct death)DIED(1, 1, 0)));
    assert_true(inquest_only_victims(inquest));
    assert_true(inquest_add(inquest, &(struct death)DIED(2, 5, EXIT(3))));
    assert_false(inquest_only_victims(inquest));
    inquest_destroy(inquest);
}

static void an_announced_abort_beats_those_killed_with_it(void **state)
{
    (void)state;
    assert_ruling("[2] sure, MPI_Abort, code 42, victims [0]",
                  DEATHS(DIED(0, 10, SIGKILL), DIED(1, 11, SIGKILL, .on_purpose = true),
                         DIED(2, 60, SIGKILL, .on_purpose = true, .tail = ABORTED)));
    assert_ruling("[2] sure, MPI_Abort, code 1, victims []",
                  DEATHS(DIED(2, 1, SIGKILL, .tail = "application called MPI_Abort(comm, 256)")));
}

static void an_abort_after_another_failure_is_not_sure(void **state)
{
    (void)state;
    assert_ruling("[2] unsure, MPI_Abort, code 42, victims []",
                  DEATHS(DIED(0, 10, SIGSEGV), DIED(2, 500, EXIT(42), .tail = ABORTED)));
    assert_ruling("[0] likely, SIGSEGV, code 139, victims []",
                  DEATHS(DIED(0, 10, SIGSEGV), DIED(2, 500, EXIT(42), .tail = CLOSED ABORTED)));
    assert_ruling(
        "[0] likely, SIGSEGV, code 139, victims []",
        DEATHS(DIED(0, 10, SIGSEGV), DIED(2, 500, SIGKILL, .on_purpose = true, .tail = ABORTED)));
}

static void ties_are_unsure(void **state)
{
    (void)state;
    assert_ruling("[1] unsure, SIGSEGV, code 139, victims []",
                  DEATHS(DIED(1, 10, SIGSEGV), DIED(0, 12, EXIT(2))));
    assert_ruling("[1] unsure, SIGSEGV, code 139, victims []",
                  DEATHS(DIED(1, 10, SIGSEGV, .node = "a"),
                         DIED(0, 90, EXIT(2), .node = "b", .time_error = SECOND)));
    assert_ruling("[1] sure, SIGSEGV, code 139, victims []",
                  DEATHS(DIED(1, 10, SIGSEGV, .node = "a"),
                         DIED(0, 90, EXIT(2), .node = "a", .time_error = SECOND)));
}

static void an_exit_just_before_another_failure_may_be_an_unknown_victim(void **state)
{
    (void)state;
    assert_ruling("[0] likely, exit 3, code 3, victims []",
                  DEATHS(DIED(0, 10, EXIT(3)), DIED(5, 2000, EXIT(1), .tail = RAISED)));
}

static void assert_confidence(const struct inquest *inquest, const char *expected)
{
    json_t *verdict = inquest_verdict(inquest);

    assert_string_equal(field_text(verdict, "confidence"), expected);
    json_decref(verdict);
}

static void an_exit_without_a_word_is_not_sure_while_others_live(void **state)
{
    (void)state;
    const struct death deaths[] = {DIED(0, 10, EXIT(3)), DIED(0, 10, EXIT(3), .tail = RAISED),
                                   DIED(0, 10, SIGSEGV), DIED(0, 10, SIGKILL)};

    for (size_t i = 0; i < sizeof deaths / sizeof *deaths; i++) {
        struct inquest *inquest = inquest_create(0);

        inquest_add(inquest, &deaths[i]);
        assert_confidence(inquest, i == 0 ? "likely" : "sure");
        inquest_close(inquest);
        assert_confidence(inquest, "sure");
        inquest_destroy(inquest);
    }
}

static void ranks_that_fail_alike_are_one_culprit(void **state)
{
    (void)state;
    assert_block(judge(DEATHS(DIED(1, 1000, EXIT(1), .node = "n2", .tail = "OSError: no shard 1"),
                              DIED(0, 4000, EXIT(1), .node = "n1", .tail = "OSError: no shard 0"),
                              DIED(2, 4001, SIGABRT, .node = "n2", .tail = "OSError: no shard 22"),
                              DIED(3, 5000, EXIT(7)), DIED(4, 6000, EXIT(7)))),
                 "",
                 "mesh train: ranks 0-2 on n1,n2 failed alike, after 1s: exit 1\n"
                 "  | OSError: no shard 1\n"
                 "mesh train: ranks 3-4 also failed: exit 7\n");
    assert_ruling("[0-1] likely, exit 1, code 1, victims []",
                  DEATHS(DIED(0, 1, EXIT(1)), DIED(1, 700, EXIT(1))));
    assert_ruling("[1] sure, exit 1, code 1, victims []",
                  DEATHS(DIED(1, 1, EXIT(1)), DIED(0, 60000, EXIT(1))));
}

static void a_logged_reset_does_not_excuse_a_crash(void **state)
{
    (void)state;
    assert_ruling("[0] likely, SIGSEGV, code 139, victims []",
                  DEATHS(DIED(0, 1, SIGSEGV, .tail = "Connection reset by peer, retrying\n")));
    assert_ruling("[] unsure, SIGSEGV, code 139, victims [0]",
                  DEATHS(DIED(0, 1, SIGSEGV, .tail = CLOSED)));
}

static void lack_of_memory_is_named(void **state)
{
    (void)state;
    struct death death = DIED(0, 1, SIGKILL, .out_of_memory = true, .tail = CLOSED);
    struct text message = {0};

    assert_ruling("[0] sure, OOM, code 137, victims []", &death, 1);
    death_describe(&death, &message);
    assert_string_equal(text_string(&message), "out of memory (SIGKILL)");
    text_clear(&message);
}

static void last_words_are_quoted_harmlessly_even_without_a_newline(void **state)
{
    (void)state;
    assert_block(judge(DEATHS(DIED(0, 1000, SIGKILL, .tail = "\033[2Ja\xff\n\nlast words"))), "1",
                 "mesh train: rank 0 failed first, after 1s: killed by SIGKILL\n"
                 "  | a?\n  | last words\nmesh train: rank 1 was stopped\n");
}

static void an_error_is_quoted_however_much_noise_follows(void **state)
{
    (void)state;
    assert_block(judge(DEATHS(DIED(0, 1000, EXIT(1), .tail = RAISED "1\n2\n3\n4\n5\n6\n"))), "",
                 "mesh train: rank 0 failed first, after 1s: exit 1\n"
                 "  | ValueError: bad batch\n  | ...\n  | 4\n  | 5\n  | 6\n");
}

static void a_death_that_is_reported_twice_counts_once(void **state)
{
    (void)state;
    assert_ruling("[0] sure, exit 1, code 1, victims []",
                  DEATHS(DIED(0, 1, EXIT(1)), DIED(0, 1, EXIT(1))));
}

static void a_lost_node_names_its_ranks(void **state)
{
    (void)state;
    struct rankset ranks = {0};

    rankset_add(&ranks, 4, 7);
    assert_block(verdict_node_loss(&ranks, "n2", "silent for 30s", MINUTE), "0-3",
                 "mesh train: lost n2 with ranks 4-7, after 1m: silent for 30s\n"
                 "mesh train: ranks 0-3 were stopped\n");
    rankset_clear(&ranks);
}

static void the_block_is_short_for_a_hundred_thousand_failures(void **state)
{
    (void)state;
    struct inquest *inquest = inquest_create(0);
    struct text block = {0};
    char node[16];

    for (uint32_t rank = 0; rank < 100000; rank++) {
        int status = rank % 3 == 0 ? SIGSEGV : rank % 3 == 1 ? SIGPIPE : EXIT(1 + rank % 100);

        snprintf(node, sizeof node, "n%u", rank / 8);
        assert_true(inquest_add(inquest, &(struct death)DIED(rank, rank, status, .node = node)));
    }

    json_t *verdict = inquest_verdict(inquest);

    verdict_format(verdict, "train", NULL, &block);
    assert_non_null(strstr(text_string(&block), "(33334 in all) on 12500 nodes failed alike"));
    assert_true(block.length < 1000);
    text_clear(&block);
    json_decref(verdict);
    inquest_destroy(inquest);
}

/* One rank fails by itself and the others lose it, at random times. */
static void no_order_of_exits_puts_the_blame_on_a_victim(void **state)
{
    (void)state;
    static const struct death faults[] = {
        DIED(0, 0, SIGSEGV),
        DIED(0, 0, SIGKILL),
        DIED(0, 0, EXIT(1)),
        DIED(0, 0, EXIT(1), .tail = RAISED),
        DIED(0, 0, SIGKILL, .tail = ABORTED),
        DIED(0, 0, SIGTERM, .on_purpose = true, .tail = RAISED),
    };

    for (unsigned round = 0, seed = 1; round < 300; round++) {
        struct death deaths[8];
        uint32_t culprit = (uint32_t)rand_r(&seed) % 8;

        for (uint32_t rank = 0; rank < 8; rank++) {
            deaths[rank] = rank == culprit ? faults[round % 6]
                                           : (struct death)DIED(0, 0, EXIT(1), .tail = CLOSED);
            deaths[rank].rank = rank;
            deaths[rank].time = rand_r(&seed) % (3 * SECOND);
        }

        json_t *verdict = judge(deaths, 8);

        assert_string_equal(field_text(verdict, "culprit"), ((char[]){(char)('0' + culprit), 0}));
        json_decref(verdict);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clean_exits_and_stops_blame_nobody),
        cmocka_unit_test(a_crash_is_sure_and_gives_its_exit_code),
        cmocka_unit_test(a_culprit_that_is_slow_to_exit_is_found),
        cmocka_unit_test(a_stopped_rank_that_had_raised_explains_the_victims),
        cmocka_unit_test(victims_alone_name_nobody),
        cmocka_unit_test(an_announced_abort_beats_those_killed_with_it),
        cmocka_unit_test(an_abort_after_another_failure_is_not_sure),
        cmocka_unit_test(ties_are_unsure),
        cmocka_unit_test(an_exit_just_before_another_failure_may_be_an_unknown_victim),
        cmocka_unit_test(an_exit_without_a_word_is_not_sure_while_others_live),
        cmocka_unit_test(ranks_that_fail_alike_are_one_culprit),
        cmocka_unit_test(a_logged_reset_does_not_excuse_a_crash),
        cmocka_unit_test(lack_of_memory_is_named),
        cmocka_unit_test(last_words_are_quoted_harmlessly_even_without_a_newline),
        cmocka_unit_test(an_error_is_quoted_however_much_noise_follows),
        cmocka_unit_test(a_death_that_is_reported_twice_counts_once),
        cmocka_unit_test(a_lost_node_names_its_ranks),
        cmocka_unit_test(the_block_is_short_for_a_hundred_thousand_failures),
        cmocka_unit_test(no_order_of_exits_puts_the_blame_on_a_victim),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
