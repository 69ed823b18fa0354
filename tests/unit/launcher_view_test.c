/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "plugin/launcher/view.h"

static struct view view;
static struct error error;

/* Decodes an ended attempt of four ranks on two nodes, with the fields of `changes` replaced. */
static int decode(json_t *changes)
{
    json_t *json = MESSAGE_PACK(view, .name = "train", .size = 4, .state = "aborted", .lost = "",
                                .ended = SECOND,
                                .ranks = json_pack("{ss ss}", "Stopped", "0-2", "Failed", "3"),
                                .layout = json_pack("{ss ss}", "n1", "0-1", "n2", "2-3"));

    json_object_update(json, changes);
    view_clear(&view);

    int result = view_decode(&view, json, &error);

    json_decref(changes);
    json_decref(json);
    return result;
}

static const char *blamed_node(enum verdict_kind kind, enum confidence confidence,
                               const char *culprit)
{
    struct verdict *verdict = verdict_create(kind, "exit 1", 1, SECOND);

    verdict->confidence = confidence;
    rankset_parse(&verdict->culprit, culprit, NULL);
    text_add(&verdict->nodes, "n2");
    assert_int_equal(decode(json_pack("{so}", "verdict", verdict_encode(verdict))), 0);
    verdict_destroy(verdict);
    return view_culprit_node(&view);
}

static void a_node_is_blamed_only_if_it_surely_ran_every_culprit(void **state)
{
    assert_string_equal(blamed_node(VERDICT_FAILURE, CONFIDENCE_LIKELY, "2-3"), "n2");
    assert_null(blamed_node(VERDICT_FAILURE, CONFIDENCE_SURE, "1-2"));
    assert_null(blamed_node(VERDICT_FAILURE, CONFIDENCE_SURE, ""));
    assert_null(blamed_node(VERDICT_FAILURE, CONFIDENCE_UNSURE, "3"));
    assert_null(blamed_node(VERDICT_NODE_LOSS, CONFIDENCE_SURE, "2-3"));
}

static void srun_is_stuck_if_an_ended_attempt_has_a_lost_or_unfinished_node(void **state)
{
    decode(json_object());
    assert_false(view_is_stuck(&view));
    decode(json_pack("{ss}", "lost", "n2"));
    assert_true(view_is_stuck(&view));
    decode(json_pack("{s{ss ss}}", "ranks", "Stopped", "0-2", "Unknown", "3"));
    assert_true(view_is_stuck(&view));
    decode(json_pack("{ss sn}", "lost", "n2", "ended"));
    assert_false(view_is_stuck(&view));
}

static bool was_stopped(enum abort_source by)
{
    assert_int_equal(decode(json_pack("{so?}", "abort", abort_encode(&(struct abort){.by = by}))),
                     0);
    return view_was_stopped(&view);
}

static void only_the_user_a_rank_or_the_pool_stops_a_run(void **state)
{
    assert_true(was_stopped(ABORT_BY_USER) && was_stopped(ABORT_BY_RANK) &&
                was_stopped(ABORT_BY_POOL));
    assert_false(was_stopped(ABORT_NONE) || was_stopped(ABORT_BY_VERDICT) ||
                 was_stopped(ABORT_BY_SLURM));
}

/* Otherwise a stop by the user could read as no abort, and the mesh would be restarted. */
static void a_malformed_view_is_refused(void **state)
{
    assert_int_equal(decode(json_pack("{si}", "lost", 1)), -1);
    assert_non_null(strstr(error.text, "\"lost\""));
    assert_int_equal(decode(json_pack("{s{ss}}", "verdict", "kind", "failure")), -1);
    assert_int_equal(decode(json_pack("{s{ss}}", "abort", "by", "user")), -1);
    assert_null(view.json);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_node_is_blamed_only_if_it_surely_ran_every_culprit),
        cmocka_unit_test(srun_is_stuck_if_an_ended_attempt_has_a_lost_or_unfinished_node),
        cmocka_unit_test(only_the_user_a_rank_or_the_pool_stops_a_run),
        cmocka_unit_test(a_malformed_view_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
