/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sys/wait.h>
#include <unistd.h>

#include "plugin/launcher/invocation.h"

#define PARSE(tool, command, ...)                                                                  \
    invocation_parse(tool, "/bin/echo", (char *[]){"srun", __VA_ARGS__, NULL}, command)

/* Runs it, and so reads its words from echo. */
static void assert_words(struct invocation *invocation, const char *expected)
{
    char words[512] = "";
    int ends[2];

    assert_int_equal(pipe(ends), 0);

    pid_t pid = fork();

    if (pid == 0) {
        dup2(ends[1], STDOUT_FILENO);
        _exit(invocation_exec(invocation, NULL));
    }
    close(ends[1]);
    waitpid(pid, NULL, 0);
    assert_true(read(ends[0], words, sizeof(words) - 1) > 0);
    close(ends[0]);
    assert_string_equal(words, expected);
    invocation_destroy(invocation);
}

static void an_option_is_found_however_it_is_spelled(void **state)
{
    struct invocation *srun = PARSE(TOOL_SRUN, 9, "-lN2", "--ntasks", "4", "--nodel=a", "-n", "6",
                                    "--exclusive", "--time-min=5", "program", "-w", "b");

    (void)state;
    assert_string_equal(invocation_value(srun, "nodes"), "2");
    assert_string_equal(invocation_value(srun, "ntasks"), "6");
    assert_string_equal(invocation_value(srun, "nodelist"), "a");
    assert_string_equal(invocation_value(srun, "exclusive"), "");
    assert_null(invocation_value(srun, "time"));
    assert_string_equal(invocation_word(srun, 2), "b");
    assert_null(invocation_word(srun, 3));
    invocation_destroy(srun);
    assert_words(PARSE(TOOL_SRUN, 4, "--tasks-per-node", "2", "--cpu_bind=none", "a"),
                 "--ntasks-per-node=2 --cpu-bind=none a\n");
}

static void edits_leave_the_other_words_alone(void **state)
{
    struct invocation *srun = PARSE(TOOL_SRUN, 9, "-lN2", "--mpi", "pmi2", "-o", "-N7", "-K",
                                    "--mesh-restarts=2", "--", "program", "-N3");
    struct invocation *copy = invocation_copy(srun);

    (void)state;
    invocation_add(copy, "--nodes=3");
    invocation_drop(copy, "nodes");
    invocation_add(copy, "--ntasks=%d", 5);
    assert_words(
        copy, "-l --mpi=pmi2 -o-N7 --kill-on-bad-exit --mesh-restarts=2 --ntasks=5 program -N3\n");
    assert_words(
        srun, "-l --nodes=2 --mpi=pmi2 -o-N7 --kill-on-bad-exit --mesh-restarts=2 program -N3\n");
}

static void a_value_that_starts_with_a_dash_stays_a_value(void **state)
{
    struct invocation *srun = PARSE(TOOL_SRUN, 5, "--comment", "-x is odd", "--nice", "-N2", "a");

    (void)state;
    assert_null(invocation_value(srun, "exclude"));
    assert_string_equal(invocation_value(srun, "nodes"), "2");
    assert_words(srun, "--comment=-x is odd --nice --nodes=2 a\n");
}

static void letters_differ_between_the_tools(void **state)
{
    (void)state;
    assert_words(PARSE(TOOL_SBATCH, 3, "-W", "-N2", "script"), "-W --nodes=2 script\n");
    assert_words(PARSE(TOOL_SRUN, 3, "-W", "5", "program"), "--wait=5 program\n");
    assert_words(PARSE(TOOL_SBATCH, 3, "--wait", "-N2", "script"), "--wait --nodes=2 script\n");
    assert_words(PARSE(TOOL_SALLOC, 2, "-K", "shell"), "-K shell\n");
}

static void a_count_may_be_in_k_and_stays_in_range(void **state)
{
    char *end;

    (void)state;
    assert_int_equal(invocation_number("1k-2K", &end), 1024);
    assert_int_equal(invocation_number(end + 1, NULL), 2048);
    assert_int_equal(invocation_number("k80", &end), 0);
    assert_string_equal(end, "k80");
    assert_int_equal(invocation_number(NULL, NULL), 0);
    assert_int_equal(invocation_number("-1", NULL), 0);
    assert_int_equal(invocation_number("4294967295", NULL), INT32_MAX);
    assert_in_range(invocation_number("99999999999999999999k", NULL), 1 << 30, INT32_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_option_is_found_however_it_is_spelled),
        cmocka_unit_test(edits_leave_the_other_words_alone),
        cmocka_unit_test(a_value_that_starts_with_a_dash_stays_a_value),
        cmocka_unit_test(letters_differ_between_the_tools),
        cmocka_unit_test(a_count_may_be_in_k_and_stays_in_range),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
