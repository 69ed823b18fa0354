/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "plugin/launcher/cmdline.h"

#define PARSE(tool, command, ...)                                                                  \
    cmdline_parse(tool, "/bin/echo", (char *[]){"srun", __VA_ARGS__, NULL}, command)

/* Runs the command line, whose program is echo, and compares what it prints. */
static void assert_words(struct cmdline *cmdline, const char *expected)
{
    char words[512] = "";
    int ends[2];

    assert_int_equal(pipe(ends), 0);

    pid_t pid = fork();

    if (pid == 0) {
        dup2(ends[1], STDOUT_FILENO);
        _exit(cmdline_exec(cmdline, NULL));
    }
    close(ends[1]);
    waitpid(pid, NULL, 0);
    assert_true(read(ends[0], words, sizeof(words) - 1) > 0);
    close(ends[0]);
    assert_string_equal(words, expected);
    cmdline_destroy(cmdline);
}

static void an_option_is_found_however_it_is_spelled(void **state)
{
    struct cmdline *srun = PARSE(TOOL_SRUN, 9, "-lN2", "--ntasks", "4", "--nodel=a", "-n", "6",
                                 "--exclusive", "--time-min=5", "program", "-w", "b");

    (void)state;
    assert_string_equal(cmdline_value(srun, "nodes"), "2");
    assert_string_equal(cmdline_value(srun, "ntasks"), "6");
    assert_string_equal(cmdline_value(srun, "nodelist"), "a");
    assert_string_equal(cmdline_value(srun, "exclusive"), "");
    assert_null(cmdline_value(srun, "time"));
    assert_string_equal(cmdline_command(srun)[2], "b");
    assert_null(cmdline_command(srun)[3]);
    cmdline_destroy(srun);
    assert_words(PARSE(TOOL_SRUN, 4, "--tasks-per-node", "2", "--cpu_bind=none", "a"),
                 "--ntasks-per-node=2 --cpu-bind=none a\n");
}

static void edits_leave_the_other_words_alone(void **state)
{
    struct cmdline *srun = PARSE(TOOL_SRUN, 9, "-lN2", "--mpi", "pmi2", "-o", "-N7", "-K",
                                 "--mesh-restarts=2", "--", "program", "-N3");
    struct cmdline *copy = cmdline_copy(srun);

    (void)state;
    cmdline_add(copy, "--nodes=3");
    cmdline_remove(copy, "nodes");
    cmdline_add(copy, "--ntasks=%d", 5);
    assert_words(
        copy, "-l --mpi=pmi2 -o-N7 --kill-on-bad-exit --mesh-restarts=2 --ntasks=5 program -N3\n");
    assert_words(
        srun, "-l --nodes=2 --mpi=pmi2 -o-N7 --kill-on-bad-exit --mesh-restarts=2 program -N3\n");
}

static void a_value_that_starts_with_a_dash_stays_a_value(void **state)
{
    struct cmdline *srun = PARSE(TOOL_SRUN, 5, "--comment", "-x is odd", "--nice", "-N2", "a");

    (void)state;
    assert_null(cmdline_value(srun, "exclude"));
    assert_string_equal(cmdline_value(srun, "nodes"), "2");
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
    assert_int_equal(cmdline_number("1k-2K", &end), 1024);
    assert_int_equal(cmdline_number(end + 1, NULL), 2048);
    assert_int_equal(cmdline_number("k80", &end), 0);
    assert_string_equal(end, "k80");
    assert_int_equal(cmdline_number(NULL, NULL), 0);
    assert_int_equal(cmdline_number("-1", NULL), 0);
    assert_int_equal(cmdline_number("4294967295", NULL), INT32_MAX);
    assert_in_range(cmdline_number("99999999999999999999k", NULL), 1 << 30, INT32_MAX);
}

static void directives_are_read_as_sbatch_reads_them(void **state)
{
    char script[] = "#!/bin/sh\n\n#SBATCH -p gpu#why\n # note\n##SBATCH -N9\n"
                    "#SBATCH\t-J \"a #b\" -C x\\ y\nsrun true\n#SBATCH -N2\n";
    const char *expected[] = {"-p", "gpu", "-J", "a #b", "-C", "x y"};
    char *words[DIRECTIVE_WORDS_MAX];

    assert_int_equal(cmdline_split_directives(script, words), 6);
    for (int i = 0; i < 6; i++)
        assert_string_equal(words[i], expected[i]);
}

static void several_words_are_added_one_by_one(void **state)
{
    struct cmdline *srun = PARSE(TOOL_SRUN, 1, "program");

    cmdline_add_words(srun, "--mem=0 --exclusive --nodes=2 ");
    cmdline_remove(srun, "exclusive");
    assert_words(srun, "--mem=0 --nodes=2 program\n");
}

static void an_option_overrides_its_variable(void **state)
{
    struct cmdline *srun = PARSE(TOOL_SRUN, 2, "--mpi=pmix", "program");

    setenv("TEST_OPTION", "variable", 1);
    assert_string_equal(cmdline_value_or_env(srun, "mpi", "TEST_OPTION"), "pmix");
    assert_string_equal(cmdline_value_or_env(srun, "wait", "TEST_OPTION"), "variable");
    cmdline_destroy(srun);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_option_is_found_however_it_is_spelled),
        cmocka_unit_test(edits_leave_the_other_words_alone),
        cmocka_unit_test(a_value_that_starts_with_a_dash_stays_a_value),
        cmocka_unit_test(letters_differ_between_the_tools),
        cmocka_unit_test(a_count_may_be_in_k_and_stays_in_range),
        cmocka_unit_test(directives_are_read_as_sbatch_reads_them),
        cmocka_unit_test(several_words_are_added_one_by_one),
        cmocka_unit_test(an_option_overrides_its_variable),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
