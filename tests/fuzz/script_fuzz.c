/* SPDX-License-Identifier: GPL-2.0-or-later */

/* The words of a script's directives lie within it, in order, and span no lines. The same text
 * is also read as a command line of srun, sbatch or salloc, and of smesh. */
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "common/options/subcommand.c" /* NOLINT(bugprone-suspicious-include): it is in no library */
#include "plugin/launcher/cmdline.h"

#define WORDS_MAX 32

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int use_args(const struct command_args *args)
{
    int64_t time = SECOND;
    const char *name = args_flag(args, "name");

    assert(args->operand_count <= 1 && (!name || *name));
    return args_time(args, "timeout", 0, DURATION_MAX, &time);
}

/* No error message may contain a terminal control character. */
static void read_as_smesh(int argc, char **argv)
{
    static const struct flag flags[] = {
        {"name", "NAME", ""}, {"timeout", "TIME", ""}, {"to", "TEXT", ""}, FLAGS_TABLE, {0}};
    FILE *real_out = stdout;
    FILE *real_err = stderr;
    char *printed;
    size_t length;

    optind = 0;
    stdout = stderr = open_memstream(&printed, &length);

    int status =
        command_run(&(struct command){"try", "[JOB]", "", 0, 1, flags, use_args, NULL}, argc, argv);

    fclose(stdout);
    stdout = real_out;
    stderr = real_err;
    assert(status == EXIT_YES || strchr(printed, '\n') == printed + length - 1);
    assert(!strpbrk(printed, "\033\r\a\b"));
    free(printed);
}

static void read_as_options(const char *text)
{
    char *words = strdup(text);
    char *argv[WORDS_MAX + 1] = {"srun"};
    int argc = 1;

    for (char *rest = words; rest && argc < WORDS_MAX;)
        argv[argc++] = strsep(&rest, " ");

    struct cmdline *cmdline = cmdline_parse((enum tool)(argc % 3), "srun", argv, argc - 1);

    cmdline_remove(cmdline, "nodes");
    assert(!cmdline_value(cmdline, "nodes"));
    assert(strcmp(cmdline_command(cmdline)[0], argv[argc - 1]) == 0);
    cmdline_destroy(cmdline);
    read_as_smesh(argc, argv);
    free(words);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *script = strndup((const char *)data, size);
    char *words[DIRECTIVE_WORDS_MAX];
    int count = cmdline_split_directives(script, words);

    for (int i = 0; i < count; i++) {
        assert(words[i] + strlen(words[i]) <= script + size && !strchr(words[i], '\n'));
        assert(i == 0 || words[i] > words[i - 1] + strlen(words[i - 1]));
    }
    read_as_options(script);
    free(script);
    return 0;
}
