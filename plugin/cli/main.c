/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh: finds the command that was asked for, and runs it. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/os/path.h"
#include "config.h"
#include "paths.h"
#include "plugin/cli/commands.h"

/* A separate program, so that smesh does not need libarchive. */
static const struct command reshard_command = {
    .name = "reshard",
    .summary = "Sort, shuffle and resize the shards of a data set",
    .program = "smesh-reshard",
};

static const struct command *const commands[] = {
    &list_command,
    &status_command,
    &wait_command,
    &events_command,
    &stop_command,
    &update_command,
    &top_command,
    &stacks_command,
    &notify_command,
    &offers_command,
    &plan_command,
    &lease_acquire_command,
    &lease_renew_command,
    &lease_release_command,
    &lease_list_command,
    &suspects_command,
    &checkpoint_inspect_command,
    &checkpoint_verify_command,
    &reshard_command,
    &doctor_command,
    &doctor_node_command,
};

#define COMMAND_COUNT (sizeof(commands) / sizeof(commands[0]))

static bool first_word_is(const struct command *command, const char *word)
{
    size_t length = strcspn(command->name, " ");

    return strlen(word) == length && strncmp(command->name, word, length) == 0;
}

/* Lists the commands whose first word is `word`; for NULL, all but the internal doctor-node. */
static void print_usage(FILE *out, const char *word)
{
    fputs("Usage: smesh COMMAND [OPTION...]\n\n", out);
    for (size_t i = 0; i < COMMAND_COUNT; i++) {
        if (word ? first_word_is(commands[i], word) : commands[i] != &doctor_node_command)
            fprintf(out, "  %-19s %s\n", commands[i]->name, commands[i]->summary);
    }
    fputs("\n`smesh COMMAND --help` lists a command's options. `srun --mesh` starts a mesh.\n"
          "Exit status: 0 yes or done, 1 no or failed, 2 wrong usage or bad input.\n",
          out);
}

static int run(const struct command *command, int argc, char **argv)
{
    if (!command->program)
        return command_run(command, argc, argv);

    struct path path = path_format("%s/%s", MESH_LIBEXECDIR, command->program);

    argv[0] = path.text;
    execv(path.text, argv);
    return command_fail(EXIT_NO, "cannot run %s: %s", path.text, strerror(errno));
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

static int dispatch(int argc, char **argv)
{
    const char *group = NULL;

    if (argc > 1 && (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0)) {
        puts("smesh (" PACKAGE_NAME ") " PACKAGE_VERSION);
        return EXIT_YES;
    }
    if (argc > 2 && strcmp(argv[1], "help") == 0) {
        memmove(argv + 1, argv + 2, (size_t)(argc - 2) * sizeof(*argv));
        argv[argc - 1] = "--help";
    }
    for (size_t i = 0; argc > 1 && i < COMMAND_COUNT; i++) {
        if (!first_word_is(commands[i], argv[1]))
            continue;

        const char *space = strchr(commands[i]->name, ' ');

        if (!space)
            return run(commands[i], argc - 1, argv + 1);
        if (argc > 2 && strcmp(space + 1, argv[2]) == 0)
            return run(commands[i], argc - 2, argv + 2);
        group = argv[1];
    }

    const char *word = argv[group ? 2 : 1];

    if (word && !asks_for_help(word))
        return command_fail(EXIT_USAGE, "there is no command '%s%s%s': see `smesh --help`",
                            group ? group : "", group ? " " : "", word);
    print_usage(word ? stdout : stderr, group);
    return word ? EXIT_YES : EXIT_USAGE;
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);

    if (fflush(stdout) != 0 || ferror(stdout))
        return command_fail(EXIT_NO, "cannot write the output: %s", strerror(errno));
    return status;
}
