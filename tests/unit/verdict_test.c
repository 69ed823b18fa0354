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
#include "common/verdict/classify.h"
#include "common/verdict/failure_set.h"
#include "common/verdict/format.h"
#include "common/wire/field.h"

#define EXIT(code) ((code) << 8)
#define CLOSED "RuntimeError: [pair.cc:598] Connection closed by peer [10.0.0.1]:1\n"
#define RAISED "ValueError: bad batch\n"
#define ABORTED "application called MPI_Abort(MPI_COMM_WORLD, 42) - process 2\n"

#define EXITED(who, ms, status, ...)                                                               \
    {                                                                                              \
        .rank = (who), .time = (ms)*MILLISECOND, .wait_status = (status), __VA_ARGS__              \
    }
#define EXITS(...)                                                                                 \
    (const struct rank_exit[]){__VA_ARGS__},                                                       \
        sizeof((const struct rank_exit[]){__VA_ARGS__}) / sizeof(struct rank_exit)

/* The tests read verdicts as users do, in JSON. This frees `verdict`. */
static json_t *as_json(struct verdict *verdict)
{
    json_t *json = verdict_encode(verdict);

    verdict_destroy(verdict);
    return json;
}

static json_t *judge_in_order(const struct rank_exit *exits, size_t count, bool backwards)
{
    struct failure_set *set = failure_set_create(0);

    for (size_t i = 0; i < count; i++)
        failure_set_add(set, &exits[backwards ? count - 1 - i : i]);
    failure_set_close(set);

    json_t *verdict = as_json(failure_set_verdict(set));

    failure_set_destroy(set);
    return verdict;
}

/* Also checks that the order in which the reports arrive makes no difference. */
static json_t *judge(const struct rank_exit *exits, size_t count)
{
    json_t *verdict = judge_in_order(exits, count, false);
    json_t *reversed = judge_in_order(exits, count, true);

    assert_true(verdict == reversed || json_equal(verdict, reversed));
    json_decref(reversed);
    return verdict;
}

static void assert_blame(const char *expected, const struct rank_exit *exits, size_t count)
{
    json_t *verdict = judge(exits, count);
    char blame[256] = "none";

    if (verdict)
        snprintf(blame, sizeof blame, "[%s] %s, %s, code %d, victims [%s]",
                 field_text(verdict, "culprit"), field_text(verdict, "confidence"),
                 field_text(verdict, "tag"), (int)field_number(verdict, "exit_code"),
                 field_text(verdict, "victims"));
    assert_string_equal(blame, expected);
    json_decref(verdict);
}

static void assert_block(json_t *json, const char *stopped, const char *expected)
{
    struct verdict *verdict = verdict_decode(json);
    struct rankset ranks = {0};
    struct text block = {0};

    assert_int_equal(rankset_parse(&ranks, stopped, NULL), 0);
    verdict_format(verdict, "train", &ranks, &block);
    assert_string_equal(text_string(&block), expected);
    text_clear(&block);
    rankset_clear(&ranks);
    verdict_destroy(verdict);
    json_decref(json);
}

static void clean_exits_and_stops_blame_nobody(void **state)
{
    (void)state;
    assert_blame("none",
                 EXITS(EXITED(0, 1, 0, .tail = RAISED), EXITED(1, 2, SIGTERM, .on_purpose = true),
                       EXITED(2, 3, EXIT(1), .on_purpose = true, .tail = RAISED)));
}

static void a_crash_is_sure_and_gives_its_exit_code(void **state)
{
    (void)state;
    assert_blame("[2] sure, SIGSEGV, code 139, victims [0]",
                 EXITS(EXITED(2, 100, SIGSEGV), EXITED(0, 99, EXIT(1), .tail = CLOSED),
                       EXITED(1, 300, SIGTERM, .on_purpose = true)));
}

static void a_culprit_that_is_slow_to_exit_is_found(void **state)
{
    (void)state;
    json_t *verdict = judge(EXITS(EXITED(0, 1000, EXIT(1), .tail = CLOSED),
                                  EXITED(1, 1001, SIGABRT, .tail = CLOSED),
                                  EXITED(5, 3000, EXIT(1), .node = "n2", .tail = RAISED)));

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
    assert_blame("[5] likely, exception, code 1, victims [0]",
                 EXITS(EXITED(0, 1, EXIT(1), .tail = CLOSED),
                       EXITED(5, 900, SIGKILL, .on_purpose = true, .tail = RAISED)));
    assert_blame("[2] sure, SIGSEGV, code 139, victims [0]",
                 EXITS(EXITED(2, 1, SIGSEGV), EXITED(0, 9, EXIT(1), .tail = CLOSED),
                       EXITED(5, 900, SIGKILL, .on_purpose = true, .tail = RAISED)));
}

static void victims_alone_name_nobody(void **state)
{
    (void)state;
    struct failure_set *set = failure_set_create(0);

    assert_blame("[] unsure, SIGPIPE, code 141, victims [0-2]",
                 EXITS(EXITED(0, 1, SIGPIPE), EXITED(1, 2, EXIT(141), .tail = CLOSED),
                       EXITED(2, 3, EXIT(1), .tail = CLOSED)));
    assert_false(failure_set_only_victims(set));
    assert_true(failure_set_add(set, &(struct rank_exit)EXITED(0, 1, SIGPIPE)));
    assert_false(failure_set_add(set, &(struct rank_exit)EXITED(1, 1, 0)));
    assert_true(failure_set_only_victims(set));
    assert_true(failure_set_add(set, &(struct rank_exit)EXITED(2, 5, EXIT(3))));
    assert_false(failure_set_only_victims(set));
    failure_set_destroy(set);
}

static void an_announced_abort_beats_those_killed_with_it(void **state)
{
    (void)state;
    assert_blame("[2] sure, MPI_Abort, code 42, victims [0]",
                 EXITS(EXITED(0, 10, SIGKILL), EXITED(1, 11, SIGKILL, .on_purpose = true),
                       EXITED(2, 60, SIGKILL, .on_purpose = true, .tail = ABORTED)));
    assert_blame("[2] sure, MPI_Abort, code 1, victims []",
                 EXITS(EXITED(2, 1, SIGKILL, .tail = "application called MPI_Abort(comm, 256)")));
}

static void an_abort_after_another_failure_is_not_sure(void **state)
{
    (void)state;
    assert_blame("[2] unsure, MPI_Abort, code 42, victims []",
                 EXITS(EXITED(0, 10, SIGSEGV), EXITED(2, 500, EXIT(42), .tail = ABORTED)));
    assert_blame("[0] likely, SIGSEGV, code 139, victims []",
                 EXITS(EXITED(0, 10, SIGSEGV), EXITED(2, 500, EXIT(42), .tail = CLOSED ABORTED)));
    assert_blame("[0] likely, SIGSEGV, code 139, victims []",
                 EXITS(EXITED(0, 10, SIGSEGV),
                       EXITED(2, 500, SIGKILL, .on_purpose = true, .tail = ABORTED)));
}

static void ties_are_unsure(void **state)
{
    (void)state;
    assert_blame("[1] unsure, SIGSEGV, code 139, victims []",
                 EXITS(EXITED(1, 10, SIGSEGV), EXITED(0, 12, EXIT(2))));
    assert_blame("[1] unsure, SIGSEGV, code 139, victims []",
                 EXITS(EXITED(1, 10, SIGSEGV, .node = "a"),
                       EXITED(0, 90, EXIT(2), .node = "b", .time_error = SECOND)));
    assert_blame("[1] sure, SIGSEGV, code 139, victims []",
                 EXITS(EXITED(1, 10, SIGSEGV, .node = "a"),
                       EXITED(0, 90, EXIT(2), .node = "a", .time_error = SECOND)));
}

static void an_exit_just_before_another_failure_may_be_an_unknown_victim(void **state)
{
    (void)state;
    assert_blame("[0] likely, exit 3, code 3, victims []",
                 EXITS(EXITED(0, 10, EXIT(3)), EXITED(5, 2000, EXIT(1), .tail = RAISED)));
}

static void assert_confidence(const struct failure_set *set, const char *expected)
{
    json_t *verdict = as_json(failure_set_verdict(set));

    assert_string_equal(field_text(verdict, "confidence"), expected);
    json_decref(verdict);
}

static void an_exit_without_a_message_is_not_sure_while_others_live(void **state)
{
    (void)state;
    const struct rank_exit exits[] = {EXITED(0, 10, EXIT(3)),
                                      EXITED(0, 10, EXIT(3), .tail = RAISED),
                                      EXITED(0, 10, SIGSEGV), EXITED(0, 10, SIGKILL)};

    for (size_t i = 0; i < sizeof exits / sizeof *exits; i++) {
        struct failure_set *set = failure_set_create(0);

        failure_set_add(set, &exits[i]);
        assert_confidence(set, i == 0 ? "likely" : "sure");
        failure_set_close(set);
        assert_confidence(set, "sure");
        failure_set_destroy(set);
    }
}

static void ranks_that_fail_alike_are_one_culprit(void **state)
{
    (void)state;
    assert_block(judge(EXITS(EXITED(1, 1000, EXIT(1), .node = "n2", .tail = "OSError: no shard 1"),
                             EXITED(0, 4000, EXIT(1), .node = "n1", .tail = "OSError: no shard 0"),
                             EXITED(2, 4001, SIGABRT, .node = "n2", .tail = "OSError: no shard 22"),
                             EXITED(3, 5000, EXIT(7)), EXITED(4, 6000, EXIT(7)))),
                 "",
                 "mesh train: ranks 0-2 on n1,n2 failed alike, after 1s: exit 1\n"
                 "  | OSError: no shard 1\n"
                 "mesh train: ranks 3-4 also failed: exit 7\n");
    assert_blame("[0-1] likely, exit 1, code 1, victims []",
                 EXITS(EXITED(0, 1, EXIT(1)), EXITED(1, 700, EXIT(1))));
    assert_blame("[1] sure, exit 1, code 1, victims []",
                 EXITS(EXITED(1, 1, EXIT(1)), EXITED(0, 60000, EXIT(1))));
}

static void a_logged_reset_does_not_excuse_a_crash(void **state)
{
    (void)state;
    assert_blame("[0] likely, SIGSEGV, code 139, victims []",
                 EXITS(EXITED(0, 1, SIGSEGV, .tail = "Connection reset by peer, retrying\n")));
    assert_blame("[] unsure, SIGSEGV, code 139, victims [0]",
                 EXITS(EXITED(0, 1, SIGSEGV, .tail = CLOSED)));
}

static void lack_of_memory_is_named(void **state)
{
    (void)state;
    struct rank_exit rank_exit = EXITED(0, 1, SIGKILL, .out_of_memory = true, .tail = CLOSED);
    struct exit_cause cause;
    char message[CAUSE_SIZE];

    assert_blame("[0] sure, OOM, code 137, victims []", &rank_exit, 1);
    exit_classify(&rank_exit, &cause);
    assert_string_equal(exit_cause_format(&cause, message), "out of memory (SIGKILL)");
}

static void stderr_is_quoted_sanitized_even_without_a_newline(void **state)
{
    (void)state;
    assert_block(judge(EXITS(EXITED(0, 1000, SIGKILL, .tail = "\033[2Ja\xff\n\nlast words"))), "1",
                 "mesh train: rank 0 failed first, after 1s: killed by SIGKILL\n"
                 "  | a?\n  | last words\nmesh train: rank 1 was stopped\n");
}

static void an_error_is_quoted_however_much_noise_follows(void **state)
{
    (void)state;
    assert_block(judge(EXITS(EXITED(0, 1000, EXIT(1), .tail = RAISED "1\n2\n3\n4\n5\n6\n"))), "",
                 "mesh train: rank 0 failed first, after 1s: exit 1\n"
                 "  | ValueError: bad batch\n  | ...\n  | 4\n  | 5\n  | 6\n");
}

static void an_exit_that_is_reported_twice_counts_once(void **state)
{
    (void)state;
    assert_blame("[0] sure, exit 1, code 1, victims []",
                 EXITS(EXITED(0, 1, EXIT(1)), EXITED(0, 1, EXIT(1))));
}

static void a_lost_node_names_its_ranks(void **state)
{
    (void)state;
    struct rankset ranks = {0};
    struct evidence lost = {
        .ranks = &ranks, .nodes = "n2", .cause = "silent for 30s", .duration = 30 * SECOND};

    rankset_add(&ranks, 4, 7);
    assert_block(as_json(evidence_node_loss(&lost, 90 * SECOND)), "0-3",
                 "mesh train: lost n2 with ranks 4-7, after 1m: silent for 30s\n"
                 "mesh train: ranks 0-3 were stopped\n");
    rankset_clear(&ranks);
}

static void the_block_is_short_for_a_hundred_thousand_failures(void **state)
{
    (void)state;
    struct failure_set *set = failure_set_create(0);
    struct text block = {0};
    char node[16];

    for (uint32_t rank = 0; rank < 100000; rank++) {
        int status = rank % 3 == 0 ? SIGSEGV : rank % 3 == 1 ? SIGPIPE : EXIT(1 + rank % 100);

        snprintf(node, sizeof node, "n%u", rank / 8);
        assert_true(
            failure_set_add(set, &(struct rank_exit)EXITED(rank, rank, status, .node = node)));
    }

    struct verdict *verdict = failure_set_verdict(set);

    verdict_format(verdict, "train", NULL, &block);
    assert_non_null(strstr(text_string(&block), "(33334 in all) on 12500 nodes failed alike"));
    assert_true(block.length < 1000);
    text_clear(&block);
    verdict_destroy(verdict);
    failure_set_destroy(set);
}

/* One rank fails by itself and the others lose it, at random times. */
static void no_order_of_exits_puts_the_blame_on_a_victim(void **state)
{
    (void)state;
    static const struct rank_exit faults[] = {
        EXITED(0, 0, SIGSEGV),
        EXITED(0, 0, SIGKILL),
        EXITED(0, 0, EXIT(1)),
        EXITED(0, 0, EXIT(1), .tail = RAISED),
        EXITED(0, 0, SIGKILL, .tail = ABORTED),
        EXITED(0, 0, SIGTERM, .on_purpose = true, .tail = RAISED),
    };

    for (unsigned round = 0, seed = 1; round < 300; round++) {
        struct rank_exit exits[8];
        uint32_t culprit = (uint32_t)rand_r(&seed) % 8;

        for (uint32_t rank = 0; rank < 8; rank++) {
            exits[rank] = rank == culprit ? faults[round % 6]
                                          : (struct rank_exit)EXITED(0, 0, EXIT(1), .tail = CLOSED);
            exits[rank].rank = rank;
            exits[rank].time = rand_r(&seed) % (3 * SECOND);
        }

        json_t *verdict = judge(exits, 8);

        assert_string_equal(field_text(verdict, "culprit"), ((char[]){(char)('0' + culprit), 0}));
        json_decref(verdict);
    }
}

static const char stored[] =
    "{\"kind\": \"hang\", \"culprit\": \"2,5-6\", \"nodes\": \"n1,n2\", \"cause\": \"stalled\", "
    "\"tag\": \"stalled\", \"exit_code\": 124, \"confidence\": \"likely\", \"victims\": \"0\", "
    "\"stderr\": [\"a\"], \"after\": 1.25, \"headline\": \"h\", \"error\": \"e\", "
    "\"symptom\": \"s\", \"stack\": [\"f\"], \"notes\": []}";

static void a_stored_verdict_is_decoded_whole(void **state)
{
    json_t *json = json_loads(stored, 0, NULL);
    json_t *again = as_json(verdict_decode(json));

    assert_true(json_equal(json, again));
    json_decref(json);
    json_decref(again);
}

static void a_verdict_with_a_missing_or_mistyped_field_is_refused(void **state)
{
    json_t *whole = json_loads(stored, 0, NULL);
    const char *key;
    json_t *value;

    json_object_foreach(whole, key, value) {
        json_t *json = json_deep_copy(whole);

        json_object_set_new(json, key, json_true());
        assert_null(verdict_decode(json));
        json_object_del(json, key);

        struct verdict *verdict = verdict_decode(json);

        assert_int_equal(verdict != NULL, strstr("error symptom stack notes", key) != NULL);
        verdict_destroy(verdict);
        json_decref(json);
    }
    json_decref(whole);
}

static void an_abort_is_decoded_whole_or_not_at_all(void **state)
{
    json_t *json = abort_encode(&(struct abort){ABORT_BY_POOL, "reclaimed", 75, 2 * SECOND});
    struct abort decoded = abort_decode(json);

    assert_string_equal(field_text(json, "by"), "pool");
    assert_true(decoded.by == ABORT_BY_POOL && decoded.exit_code == 75 &&
                decoded.killed_after == 2 * SECOND);
    assert_string_equal(decoded.reason, "reclaimed");
    json_object_set_new(json, "by", json_string("nobody"));
    assert_int_equal(abort_decode(json).by, ABORT_NONE);
    assert_null(abort_encode(&(struct abort){0}));
    json_decref(json);
}

static void each_kind_of_verdict_gets_its_policy(void **state)
{
    static const struct {
        enum verdict_kind kind;
        const char *tag, *on_failure, *on_hang, *expected;
    } cases[] = {
        {VERDICT_FAILURE, TAG_STALL, "warn", "restart", "warn"},
        {VERDICT_HANG, TAG_NO_PROGRESS, "abort", "warn", "warn"},
        {VERDICT_HANG, TAG_DEADLINE, "abort", "warn", "abort"},
        {VERDICT_HANG, TAG_DEADLINE, "ignore", "warn", "warn"},
        {VERDICT_NODE_LOSS, TAG_NODE_LOST, "warn", "abort", "warn"},
        {VERDICT_NODE_LOSS, TAG_NODE_LOST, "warn", "restart", "restart"},
    };

    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        struct verdict *verdict = verdict_create(cases[i].kind, cases[i].tag, 1, 0);
        struct settings settings = {0};

        settings_set(&settings, SETTING_ON_FAILURE, cases[i].on_failure, ORIGIN_FLAG, NULL);
        settings_set(&settings, SETTING_ON_HANG, cases[i].on_hang, ORIGIN_FLAG, NULL);
        assert_string_equal(verdict_policy(verdict, &settings)->name, cases[i].expected);
        settings_clear(&settings);
        verdict_destroy(verdict);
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
        cmocka_unit_test(an_exit_without_a_message_is_not_sure_while_others_live),
        cmocka_unit_test(ranks_that_fail_alike_are_one_culprit),
        cmocka_unit_test(a_logged_reset_does_not_excuse_a_crash),
        cmocka_unit_test(lack_of_memory_is_named),
        cmocka_unit_test(stderr_is_quoted_sanitized_even_without_a_newline),
        cmocka_unit_test(an_error_is_quoted_however_much_noise_follows),
        cmocka_unit_test(an_exit_that_is_reported_twice_counts_once),
        cmocka_unit_test(a_lost_node_names_its_ranks),
        cmocka_unit_test(the_block_is_short_for_a_hundred_thousand_failures),
        cmocka_unit_test(no_order_of_exits_puts_the_blame_on_a_victim),
        cmocka_unit_test(a_stored_verdict_is_decoded_whole),
        cmocka_unit_test(a_verdict_with_a_missing_or_mistyped_field_is_refused),
        cmocka_unit_test(an_abort_is_decoded_whole_or_not_at_all),
        cmocka_unit_test(each_kind_of_verdict_gets_its_policy),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
