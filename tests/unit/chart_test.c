/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "common/verdict/verdict.h"
#include "plugin/cli/top/chart.h"

/* All ranks run, except for one that has failed. */
static json_t *mesh_of(uint32_t nodes, uint32_t each, uint32_t failed)
{
    json_t *layout = json_object();
    char name[32];

    for (uint32_t i = 0; i < nodes; i++) {
        snprintf(name, sizeof(name), "n%u", i + 1);
        json_object_set_new(layout, name, json_sprintf("%u-%u", i * each, (i + 1) * each - 1));
    }
    return json_pack("{sI so s{so} s{so so}}", "size", (json_int_t)nodes * each, "layout", layout,
                     "settings", "shape", json_sprintf("dp=%u,tp=%u", nodes, each), "ranks",
                     "Running", json_sprintf("0-%u", nodes * each - 1), "Failed",
                     json_sprintf("%u", failed));
}

static uint32_t count_of(const char *text, char letter)
{
    uint32_t count = 0;

    for (; *text; text++)
        count += *text == letter;
    return count;
}

static void check_fit(const struct grouping *grouping, struct screen_size screen)
{
    struct text map = {0};
    uint32_t scale = chart_draw(grouping, screen, &map);
    const char *text = text_string(&map);
    uint32_t cells = count_of(text, 'o') + 1;

    assert_in_range(count_of(text, '\n'), 1, screen.height);
    for (const char *line = text; *line; line = strchr(line, '\n') + 1)
        assert_in_range(strcspn(line, "\n"), 1, screen.width);
    assert_int_equal(count_of(text, 'X'), 1);
    assert_in_range(grouping->size, cells, cells * scale);
    text_clear(&map);
}

static void every_size_fits_every_screen_and_shows_its_one_failure(void **state)
{
    static const uint32_t sizes[][2] = {{1, 1},  {2, 4},   {7, 3},    {1, 256},
                                        {64, 8}, {3, 999}, {1000, 1}, {12500, 8}};
    static const struct screen_size screens[] = {{20, 1}, {21, 5}, {80, 11}, {133, 40}, {400, 100}};
    static const char *const keys[] = {"node", "dp", "tp"};

    for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
        json_t *mesh = mesh_of(sizes[i][0], sizes[i][1], sizes[i][0] * sizes[i][1] * 5 / 7);

        for (size_t key = 0; key < sizeof(keys) / sizeof(*keys); key++) {
            struct grouping grouping;

            assert_int_equal(grouping_init(&grouping, mesh, keys[key], NULL), 0);
            for (size_t screen = 0; screen < sizeof(screens) / sizeof(*screens); screen++)
                check_fit(&grouping, screens[screen]);
            grouping_clear(&grouping);
        }
        json_decref(mesh);
    }
}

static void check_map(json_t *mesh, const char *by, struct screen_size screen, const char *expected)
{
    struct grouping grouping;
    struct text map = {0};

    assert_int_equal(grouping_init(&grouping, mesh, by, NULL), 0);
    chart_draw(&grouping, screen, &map);
    assert_string_equal(text_string(&map), expected);
    text_clear(&map);
    grouping_clear(&grouping);
    json_decref(mesh);
}

static void detail_is_dropped_step_by_step(void **state)
{
    check_map(mesh_of(2, 2, 2), "node", (struct screen_size){20, 2},
              "n1   0 o   1 o \nn2   2 X   3 o \n");
    check_map(mesh_of(4, 4, 9), "node", (struct screen_size){20, 2},
              "n1 oooo  n3 oXoo\nn2 oooo  n4 oooo\n");
    check_map(mesh_of(20, 2, 39), "dp", (struct screen_size){20, 2},
              "dp=0..9   oooooooooo\ndp=10..19 oooooooooX\n");
}

static json_t *verdict_on_rank_1(enum verdict_kind kind)
{
    struct verdict *verdict = verdict_create(kind, "tag", 1, SECOND);

    rankset_add(&verdict->culprit, 1, 1);

    json_t *json = verdict_encode(verdict);

    verdict_destroy(verdict);
    return json;
}

static void an_earlier_attempts_culprit_is_not_marked_but_a_hung_one_is(void **state)
{
    json_t *mesh = mesh_of(1, 4, 3);

    json_object_set_new(mesh, "verdict", verdict_on_rank_1(VERDICT_FAILURE));
    check_map(json_incref(mesh), "node", (struct screen_size){20, 1}, "n1 oooX\n");
    json_object_set_new(mesh, "verdict", verdict_on_rank_1(VERDICT_HANG));
    check_map(mesh, "node", (struct screen_size){20, 1}, "n1 o!oX\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_fits_every_screen_and_shows_its_one_failure),
        cmocka_unit_test(detail_is_dropped_step_by_step),
        cmocka_unit_test(an_earlier_attempts_culprit_is_not_marked_but_a_hung_one_is),
    };

    setenv("NO_COLOR", "1", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
