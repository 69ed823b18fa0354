/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <string.h>

#include "common/options/shape.h"
#include "common/options/site.h"
#include "common/text/units.h"

static void every_default_passes_its_own_parser(void **state)
{
    int64_t number;

    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        const struct setting_info *info = setting_info(setting);

        assert_int_equal(setting_find(info->key), setting);
        if (info->fallback)
            assert_int_equal(info->parse(info->fallback, &number, NULL), 0);
    }
}

static void a_later_origin_outranks_an_earlier_in_any_order(void **state)
{
    struct settings settings = {0};

    assert_int_equal(settings_number(&settings, SETTING_HANG), 10 * MINUTE);
    settings_set(&settings, SETTING_HANG, " 1h\r", ORIGIN_FLAG, NULL);
    settings_set(&settings, SETTING_HANG, "2h", ORIGIN_VARIABLE, NULL);
    assert_int_equal(settings_set(&settings, SETTING_HANG, "never", ORIGIN_FLAG, NULL), -1);
    assert_string_equal(settings_text(&settings, SETTING_HANG), "1h");
    settings_clear(&settings);
}

static void settings_pass_through_text_with_their_origins(void **state)
{
    struct settings settings = {0};
    struct settings copy = {0};
    struct text encoded = {0};

    settings_set(&settings, SETTING_BUNDLES, "@my 100% file", ORIGIN_JOB, NULL);
    settings_set(&settings, SETTING_ON_FAILURE, "ABORT", ORIGIN_FLAG, NULL);
    settings_encode(&settings, &encoded);
    text_add(&encoded, "of-a-later-release:4:x");
    assert_int_equal(settings_decode(&copy, text_string(&encoded), NULL), 0);
    assert_int_equal(settings_decode(&copy, "hang:4:20", NULL), -1);
    assert_string_equal(settings_text(&copy, SETTING_BUNDLES), "@my 100% file");
    assert_int_equal(copy.origin[SETTING_BUNDLES], ORIGIN_JOB);
    assert_string_equal(settings_policy(&copy, SETTING_ON_FAILURE)->name, "abort");
    settings_clear(&settings);
    settings_clear(&copy);
    text_clear(&encoded);
}

static void a_site_keeps_its_good_words_and_its_defaults_for_the_bad(void **state)
{
    struct site site;

    site_init(&site);
    site_set_line(
        &site, "Ports=5000-5010\tcomment=5 state_dir=relative default=ON On_Hang=abort keep=off\r");
    assert_int_equal(site.ports.low, 5000);
    assert_int_equal(site.ports.high, 5010);
    assert_int_equal(site.comment_interval, 30 * SECOND);
    assert_string_equal(site.state_dir, "");
    assert_true(site.default_on);
    assert_int_equal(site.keep, 0);
    assert_string_equal(settings_policy(&site.defaults, SETTING_ON_HANG)->name, "abort");
    assert_int_equal(site_set(&site, "ports=9-8", NULL), -1);
    assert_int_equal(site_set(&site, "default=off\r", NULL), 0);
    assert_int_equal(site_set(&site, "state_dir=/var/mesh\r", NULL), 0);
    assert_int_equal(site_set(&site, "\r", NULL), 0);
    assert_false(site.default_on);
    assert_string_equal(site.state_dir, "/var/mesh");
    site_clear(&site);
}

static void coordinates_count_with_the_last_dimension_fastest(void **state)
{
    struct shape shape;
    uint32_t rank = 0;

    assert_int_equal(shape_fit(&shape, "dp=2,pp=-1,tp=4", 24, NULL), 0);
    for (uint32_t dp = 0; dp < 2; dp++) {
        for (uint32_t pp = 0; pp < 3; pp++) {
            for (uint32_t tp = 0; tp < 4; tp++, rank++) {
                assert_int_equal(shape_coordinate(&shape, rank, 0), dp);
                assert_int_equal(shape_coordinate(&shape, rank, 1), pp);
                assert_int_equal(shape_coordinate(&shape, rank, 2), tp);
            }
        }
    }
}

static void shapes_that_cannot_hold_the_ranks_are_refused(void **state)
{
    static const char *const cases[] = {
        "",    "a=0",  "a=-1,b=-1", "a=3,b=-1",
        "a=4", "1a=8", "a=8,",      "a=16777216,b=16777216,c=16777216"};
    struct shape shape;

    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
        assert_int_equal(shape_fit(&shape, cases[i], 8, NULL), -1);
    assert_int_equal(shape_fit(&shape, "dp=2,tp=-1", 0, NULL), -1);
}

/* Adds "a, b or c". */
static void list_policies(bool for_hangs, struct text *out)
{
    const char *last = NULL;

    for (size_t i = 0; i < POLICY_COUNT; i++) {
        if (for_hangs && !policy_table[i].for_hangs)
            continue;
        if (last)
            text_add_item(out, ", ", "%s", last);
        last = policy_table[i].name;
    }
    text_add(out, " or %s", last);
}

static void the_help_lists_the_policies_of_the_table(void **state)
{
    struct text list = {0};

    list_policies(false, &list);
    assert_string_equal(text_string(&list), POLICIES_ON_FAILURE);
    text_clear(&list);
    list_policies(true, &list);
    assert_string_equal(text_string(&list), POLICIES_ON_HANG);
    text_clear(&list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_default_passes_its_own_parser),
        cmocka_unit_test(a_later_origin_outranks_an_earlier_in_any_order),
        cmocka_unit_test(settings_pass_through_text_with_their_origins),
        cmocka_unit_test(a_site_keeps_its_good_words_and_its_defaults_for_the_bad),
        cmocka_unit_test(coordinates_count_with_the_last_dimension_fastest),
        cmocka_unit_test(shapes_that_cannot_hold_the_ranks_are_refused),
        cmocka_unit_test(the_help_lists_the_policies_of_the_table),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
