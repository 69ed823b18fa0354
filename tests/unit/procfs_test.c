/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/os/procfs.h"

static void stat_allows_spaces_and_parentheses_in_the_name(void **state)
{
    struct process process;

    assert_true(procfs_stat("42 (a) R 1 (b) S 7 42 42 0 -1 4194304 81 0 0 0 12 3 4 5 20 0 2 0 5000 "
                            "5603328 226 18446744073709551615 1 1 0 0 0 0 0 6 0 0 0 0 17 1\n",
                            &process));
    assert_string_equal(process.name, "a) R 1 (b");
    assert_int_equal(process.state, 'S');
    assert_int_equal(process.parent, 7);
    assert_int_equal(process.user_ticks, 12);
    assert_int_equal(process.system_ticks, 3);
    assert_int_equal(process.threads, 2);
    assert_int_equal(process.ignored, 6);
    assert_int_equal(process.reaped_ticks, 9);
    assert_int_equal(process.wait_status, -1);
    assert_true(procfs_stat("42 (a) Z 7 42 42 0 -1 4227148 81 0 0 0 0 0 0 0 20 0 1 0 5000 0 0 "
                            "18446744073709551615 0 0 0 0 0 0 0 0 0 1 0 0 17 1 0 0 0 0 0 0 0 0 0 0 "
                            "0 0 768\n",
                            &process));
    assert_int_equal(process.wait_status, 768);
    assert_false(procfs_stat("42 (a) S", &process));
}

static void a_thread_may_be_blocked_outside_any_call(void **state)
{
    struct system_call call;

    assert_true(procfs_syscall("-1 0x7ffc 0x401\n", &call));
    assert_true(!call.running && call.number == -1 && call.sp == 0x7ffc && call.pc == 0x401);
    assert_true(procfs_syscall("running\n", &call) && call.running);
}

static void a_label_counts_only_at_the_start_of_a_line(void **state)
{
    assert_int_equal(procfs_count("cancelled_write_bytes: 1\nwrite_bytes: 2\n", "write_bytes:"), 2);
    assert_int_equal(procfs_count("oom_kill_disable 1\noom_kill 3\n", "oom_kill "), 3);
}

static void a_mappings_name_is_not_taken_for_its_permissions(void **state)
{
    struct mapping mapping;

    assert_true(procfs_mapping("1000-3000 r--p 00000000 00:19 5    /a rw-s b", &mapping));
    assert_true(mapping.start == 0x1000 && mapping.size == 0x2000 && !mapping.writes_shared);
    assert_string_equal(mapping.name, "/a rw-s b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stat_allows_spaces_and_parentheses_in_the_name),
        cmocka_unit_test(a_thread_may_be_blocked_outside_any_call),
        cmocka_unit_test(a_label_counts_only_at_the_start_of_a_line),
        cmocka_unit_test(a_mappings_name_is_not_taken_for_its_permissions),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
