/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Tests common/os: wait statuses, children, paths and cgroups. */
#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "common/os/cgroup.h"
#include "common/os/clock.h"
#include "common/os/process.h"
#include "common/os/spawn.h"
#include "common/os/wait_status.h"

static void a_signal_is_also_found_behind_a_shells_exit_code(void **state)
{
    assert_int_equal(wait_status_code(W_EXITCODE(3, 0)), 3);
    assert_int_equal(wait_status_code(W_EXITCODE(0, SIGKILL)), 137);
    assert_int_equal(wait_status_signal(W_EXITCODE(0, SIGSEGV) | WCOREFLAG), SIGSEGV);
    assert_int_equal(wait_status_signal(W_EXITCODE(137, 0)), SIGKILL);
    assert_int_equal(wait_status_signal(W_EXITCODE(128, 0)), 0);
    assert_int_equal(wait_status_signal(W_EXITCODE(255, 0)), 0);
    assert_string_equal(signal_name(SIGSEGV).text, "SIGSEGV");
    assert_string_equal(signal_name(40).text, "signal 40");
    assert_string_equal(signal_name(-1).text, "signal -1");
}

static void output_is_captured_up_to_a_limit(void **state)
{
    char *argv[] = {"/bin/sh", "-c", "echo error >&2; echo 123456; exit 3", NULL};
    struct text output = {0};

    assert_int_equal(wait_status_code(spawn_capture(argv, false, MINUTE, 4, &output)), 3);
    assert_string_equal(text_string(&output), "1234");
    text_clear(&output);
}

static void a_child_that_outlasts_its_timeout_is_killed(void **state)
{
    char *argv[] = {"/bin/sleep", "600", NULL};

    assert_int_equal(spawn_capture(argv, false, 10 * MILLISECOND, 0, &(struct text){0}), -1);
    assert_int_equal(errno, ETIMEDOUT);
}

static void waiting_ends_at_the_deadline_or_with_the_child(void **state)
{
    struct process zombie;
    int status = 0;
    pid_t child = fork();

    if (child == 0)
        _exit((int)sleep(600));
    assert_int_equal(spawn_wait(child, clock_steady() + MILLISECOND, &status), 0);
    kill(child, SIGKILL);
    assert_int_equal(waitid(P_PID, (id_t)child, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);
    assert_true(process_read(child, &zombie));
    assert_int_equal(spawn_wait(child, clock_steady() + MINUTE, &status), child);
    assert_int_equal(wait_status_signal(status), SIGKILL);
    assert_int_equal(zombie.state, 'Z');
    assert_int_equal(spawn_wait(child, clock_steady() + MINUTE, NULL), -1);
}

static void a_path_never_overflows(void **state)
{
    assert_string_equal(path_format("%s/%d", "/a", 7).text, "/a/7");
    assert_int_equal(strlen(path_format("%*s", 2 * PATH_MAX, "").text), PATH_MAX - 1);
}

static void a_relative_name_is_resolved_beside_a_file(void **state)
{
    assert_string_equal(path_beside("/etc/slurm/slurm.conf", "a.conf").text, "/etc/slurm/a.conf");
    assert_string_equal(path_beside("/etc/slurm/slurm.conf", "/a.conf").text, "/a.conf");
    assert_string_equal(path_beside("slurm.conf", "a.conf").text, "a.conf");
}

static void a_controller_is_in_v2_unless_v1_has_it(void **state)
{
    struct cgroup cgroup;

    assert_true(cgroup_parse("0::/two\n4:memory:/one\n", "memory", &cgroup));
    assert_int_equal(cgroup.version, 1);
    assert_string_equal(cgroup.name, "/one");
    assert_true(cgroup_parse("3:cpu:/one\n0::/two\n", "memory", &cgroup));
    assert_int_equal(cgroup.version, 2);
    assert_string_equal(cgroup.name, "/two");
    assert_false(cgroup_parse("3:cpu:/one\n", "memory", &cgroup));
    assert_false(cgroup_parse(path_format("0::/%0600d\n", 0).text, "memory", &cgroup));
    assert_string_equal(cgroup_file(&(struct cgroup){1, "unmounted", "/"}, "tasks").text, "");
}

static void a_step_is_identified_by_its_whole_path(void **state)
{
    const char *agent = "1:cpu:/\n0::/slurm/job_7/step_1/slurm\n";

    assert_true(cgroup_texts_same_step(agent, "1:cpu:/\n0::/slurm/job_7/step_1/user/task_0\n"));
    assert_true(cgroup_texts_same_step("6:freezer:/job_7/step_1", "6:freezer:/job_7/step_1"));
    assert_false(cgroup_texts_same_step(agent, "1:cpu:/\n0::/slurm/job_7/step_12/user/task_0\n"));
    assert_false(cgroup_texts_same_step(agent, "1:cpu:/\n0::/slurm/job_8/step_1/user/task_0\n"));
    assert_false(cgroup_texts_same_step("0::/\n", "0::/\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_signal_is_also_found_behind_a_shells_exit_code),
        cmocka_unit_test(output_is_captured_up_to_a_limit),
        cmocka_unit_test(a_child_that_outlasts_its_timeout_is_killed),
        cmocka_unit_test(waiting_ends_at_the_deadline_or_with_the_child),
        cmocka_unit_test(a_path_never_overflows),
        cmocka_unit_test(a_relative_name_is_resolved_beside_a_file),
        cmocka_unit_test(a_controller_is_in_v2_unless_v1_has_it),
        cmocka_unit_test(a_step_is_identified_by_its_whole_path),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
