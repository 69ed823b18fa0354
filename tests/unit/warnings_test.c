/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/text/warnings.h"

static void all_warnings_are_counted_and_the_first_are_kept(void **state)
{
    (void)state;
    struct warnings ours = {0};
    struct warnings merged = {0};

    warnings_add(&ours, "bad \xff byte");
    for (int i = 1; i < 1000; i++)
        warnings_add(&ours, "again");

    json_t *json = warnings_to_json(&ours);

    assert_int_equal(json_array_size(json_object_get(json, "first")), WARNINGS_KEPT);
    warnings_add(&merged, "earlier");
    warnings_from_json(&merged, json);
    assert_int_equal(merged.count, 1001);
    assert_int_equal(merged.kept, WARNINGS_KEPT);
    assert_string_equal(merged.first[1], "bad ? byte");
    json_decref(json);
    warnings_clear(&ours);
    warnings_clear(&merged);
}

static void the_valid_part_of_damaged_json_is_loaded(void **state)
{
    (void)state;
    json_t *json = json_loads("{\"count\": -4, \"first\": [1, \"kept\"]}", 0, NULL);
    struct warnings warnings = {0};

    warnings_from_json(&warnings, NULL);
    warnings_from_json(&warnings, json);
    assert_int_equal(warnings.count, 1);
    assert_string_equal(warnings.first[0], "kept");
    json_decref(json);
    warnings_clear(&warnings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_warnings_are_counted_and_the_first_are_kept),
        cmocka_unit_test(the_valid_part_of_damaged_json_is_loaded),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
