/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/status/status.h"

static void names_parse_in_any_letter_case(void **state)
{
    (void)state;
    enum status read;

    for (enum status status = 0; status < STATUS_COUNT; status++) {
        assert_true(status_parse(status_name(status), &read));
        assert_int_equal(read, status);
    }
    assert_true(status_parse("notEXIST", &read));
    assert_int_equal(read, STATUS_NOT_EXIST);
    assert_false(status_parse("Run", &read));
    assert_false(status_parse("", &read));
}

static void statuses_fall_into_classes(void **state)
{
    (void)state;
    for (enum status status = 0; status < STATUS_COUNT; status++) {
        assert_int_equal(status_is_healthy(status), ".xx....."[status] == 'x');
        assert_int_equal(status_is_failure(status), ".....xx."[status] == 'x');
        assert_int_equal(status_is_final(status), "....xx.."[status] == 'x');
    }
}

static void ranks_move_only_forward(void **state)
{
    (void)state;
    static const char *const allowed[STATUS_COUNT] = {
        [STATUS_NOT_EXIST] = "xxxxxxxx", [STATUS_INITIALIZING] = ".xxxxxxx",
        [STATUS_RUNNING] = "..xxxxxx",   [STATUS_STOPPING] = "...xxxxx",
        [STATUS_STOPPED] = "........",   [STATUS_FAILED] = "........",
        [STATUS_TIMEOUT] = ".xxxxxxx",   [STATUS_UNKNOWN] = ".xxxxxxx",
    };

    for (enum status to = 0; to < STATUS_COUNT; to++) {
        for (enum status from = 0; from < STATUS_COUNT; from++)
            assert_int_equal(status_may_follow(from, to, false), allowed[from][to] == 'x');
        assert_false(status_may_follow(STATUS_TIMEOUT, to, true));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_parse_in_any_letter_case),
        cmocka_unit_test(statuses_fall_into_classes),
        cmocka_unit_test(ranks_move_only_forward),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
