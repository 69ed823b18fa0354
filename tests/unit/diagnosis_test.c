/* SPDX-License-Identifier: MIT */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "common/hang/diagnosis.h"
#include "common/hang/sample_set.h"
#include "common/hang/timing.h"
#include "common/text/units.h"
#include "common/wire/field.h"

#define STALL (10 * MINUTE)

static void add_rank(json_t *samples, uint32_t rank, char letter)
{
    struct rank_activity activity = {.state = RANK_BLOCKED, .still = STALL};
    json_t *stack = json_pack("[s#]", &letter, 1);

    if (letter == 'w' || letter == 'v')
        activity = (struct rank_activity){.has_waiter = true, .waited = STALL, .still = STALL};
    else if (letter == 'c')
        activity = (struct rank_activity){.state = RANK_BUSY};
    else if (letter == 't')
        activity.state = RANK_STOPPED;
    sample_set_add_rank(samples, rank, &activity, json_string_value(json_array_get(stack, 0)),
                        stack, 0);
    json_decref(stack);
}

/* A letter for each rank, which is also its stack: w and v wait, c computes, t is stopped, a dot
 * has finished, and any other is blocked. Each rank comes from a node of its own. */
static json_t *samples_of(const char *ranks, struct rankset *finished)
{
    json_t *samples = sample_set_create();

    for (uint32_t rank = 0; ranks[rank]; rank++) {
        json_t *node = sample_set_create();

        if (ranks[rank] == '.')
            rankset_add(finished, rank, rank);
        else
            add_rank(node, rank, ranks[rank]);
        sample_set_merge(samples, node);
        json_decref(node);
    }
    return samples;
}

static json_t *verdict_of(const char *ranks)
{
    struct rankset finished = {0};
    json_t *samples = samples_of(ranks, &finished);
    struct diagnosis diagnosis = diagnosis_make(samples, rankset_size(&finished));
    struct evidence hang = {
        .samples = samples, .ranks = &finished, .nodes = "n1", .duration = STALL};
    struct verdict *verdict =
        sample_set_stall(samples) == STALL ? diagnosis_verdict(&diagnosis, &hang, 0) : NULL;
    json_t *json = verdict_encode(verdict);

    verdict_destroy(verdict);
    rankset_clear(&diagnosis.culprit);
    rankset_clear(&finished);
    json_decref(samples);
    return json;
}

static void the_outliers_are_named(void **state)
{
    static const char *const cases[][4] = {
        /* ranks, culprit, victims, confidence */
        {"wwsw", "2", "0-1,3", "likely"}, {"wc", "1", "0", "likely"},
        {"wvcv", "2", "0-1,3", "likely"}, {"wsct", "3", "0-2", "likely"},
        {"wwsc", "2-3", "0-1", "unsure"}, {"vwww", "0", "1-3", "unsure"},
        {"sssx", "3", "0-2", "unsure"},   {"...s", "3", "", "likely"},
        {"...w", "3", "", "likely"},      {".s", "1", "", "likely"},
        {"wwww", "", "", "unsure"},       {"ssss", "", "", "unsure"},
        {"wwvv", "", "", "unsure"},       {"ww.w", "", "", "unsure"},
        {".w", "", "", "unsure"},         {"tt", "", "", "unsure"},
        {"s", "", "", "unsure"},
    };

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        json_t *verdict = verdict_of(cases[i][0]);

        assert_string_equal(field_text(verdict, "kind"), "hang");
        assert_string_equal(field_text(verdict, "culprit"), cases[i][1]);
        assert_string_equal(field_text(verdict, "victims"), cases[i][2]);
        assert_string_equal(field_text(verdict, "confidence"), cases[i][3]);
        json_decref(verdict);
    }
}

static void ranks_that_compute_are_not_hung(void **state)
{
    (void)state;
    assert_null(verdict_of("cccc"));
    assert_null(verdict_of("sssc"));
    assert_null(verdict_of("...c"));
    assert_null(verdict_of("wccc"));
    assert_null(verdict_of("...."));
}

static void progress_on_one_rank_rules_out_a_hang(void **state)
{
    json_t *samples = samples_of("wwsw", NULL);
    json_t *node = sample_set_create();

    (void)state;
    sample_set_add_progress(node);
    sample_set_merge(samples, node);
    assert_int_equal(sample_set_stall(samples), 0);
    json_decref(node);
    json_decref(samples);
}

static void headlines_state_facts(void **state)
{
    static const char *const cases[][2] = {
        {"wwcw", "hang: 3 ranks have waited 10m for rank 2 on n1, which is busy in c"},
        {"wt", "hang: 1 rank has waited 10m for rank 1 on n1, which is stopped by a signal in t"},
        {"...s", "hang: no progress for 10m; rank 3 on n1 is blocked in s"},
        {"www", "hang: no progress for 10m, and no rank stands out; all 3 are waiting in w"},
    };

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        json_t *verdict = verdict_of(cases[i][0]);

        assert_string_equal(field_text(verdict, "headline"), cases[i][1]);
        json_decref(verdict);
    }
}

static void a_verdict_on_a_thousand_ranks_is_short(void **state)
{
    char ranks[1001] = "";

    (void)state;
    for (size_t i = 0; i < 1000; i++)
        ranks[i] = (char)(i % 2 ? 'w' : 'A' + i % 26);

    json_t *verdict = verdict_of(ranks);

    assert_in_range(strlen(field_text(verdict, "headline")), 1, 160);
    assert_int_equal(json_array_size(json_object_get(verdict, "notes")), 3);
    json_decref(verdict);
}

static void malformed_samples_add_nothing(void **state)
{
    json_t *samples = sample_set_create();
    json_t *empty = sample_set_create();
    json_t *bad = json_pack("{s:[i, {s:s, s:[]}, {s:s}], s:s, s:[n], s:i}", "groups", 1, "ranks",
                            "x", "stack", "ranks", "1", "threads", "", "notes", "ranks", -1);

    (void)state;
    sample_set_merge(samples, bad);
    sample_set_merge(samples, NULL);
    assert_true(json_equal(samples, empty));
    json_decref(bad);
    json_decref(empty);
    json_decref(samples);
}

static void a_small_mesh_is_named_on_time_after_enough_rounds(void **state)
{
    (void)state;
    for (int64_t limit = SECOND; limit < DAY; limit *= 3) {
        int64_t late = timing_progress_check(limit, 0) + timing_silence(limit) +
                       timing_first_round(limit, 8, 2 * MILLISECOND);
        int64_t stall = 0;
        int rounds = 0;

        for (; stall < limit; rounds++)
            stall += timing_next_round(limit, 8, 2 * MILLISECOND, stall);
        assert_in_range(late + stall, limit, limit + 4 * SECOND);
        assert_in_range(rounds, 8, 60);
    }
}

static void large_or_costly_meshes_are_sampled_less(void **state)
{
    (void)state;
    assert_int_equal(timing_next_round(STALL, 8, MILLISECOND, 0), 3 * SECOND);
    assert_int_equal(timing_next_round(STALL, 8, 20 * MILLISECOND, 0), 8 * SECOND);
    assert_int_equal(timing_next_round(STALL, 100000, MILLISECOND, 0), STALL / 8);
    assert_int_equal(timing_progress_check(STALL, 10 * MILLISECOND), 20 * SECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_outliers_are_named),
        cmocka_unit_test(ranks_that_compute_are_not_hung),
        cmocka_unit_test(progress_on_one_rank_rules_out_a_hang),
        cmocka_unit_test(headlines_state_facts),
        cmocka_unit_test(a_verdict_on_a_thousand_ranks_is_short),
        cmocka_unit_test(malformed_samples_add_nothing),
        cmocka_unit_test(a_small_mesh_is_named_on_time_after_enough_rounds),
        cmocka_unit_test(large_or_costly_meshes_are_sampled_less),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
