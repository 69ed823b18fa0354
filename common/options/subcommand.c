/* SPDX-License-Identifier: MIT */
#include "common/options/subcommand.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/text/sanitize.h"
#include "common/text/units.h"

/* What getopt_long returns for --help, and for a command's flags. */
enum {
    HELP_FLAG = 256,
    FIRST_FLAG
};

const char *args_flag(const struct command_args *args, const char *name)
{
    for (size_t i = 0; args->command->flags[i].name; i++) {
        if (strcmp(args->command->flags[i].name, name) == 0)
            return args->values[i];
    }
    return NULL;
}

int args_time(const struct command_args *args, const char *name, int64_t least, int64_t most,
              int64_t *time)
{
    const char *text = args_flag(args, name);
    struct error error;

    if (text && duration_parse(text, time, &error) < 0)
        return command_fail(EXIT_USAGE, "--%s=%s", name, error.text);
    if (text && (*time < least || *time > most))
        return command_fail(EXIT_USAGE, "--%s=%s is too %s is %s", name, text,
                            *time < least ? "short: the least" : "long: the most",
                            duration_format(*time < least ? least : most).text);
    return EXIT_YES;
}

int command_fail(int status, const char *format, ...)
{
    char line[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(line, sizeof(line), format, args);
    va_end(args);
    fflush(stdout);
    fprintf(stderr, "smesh: %s\n", SANITIZED(line, sizeof(line)));
    return status;
}

void command_print_json(json_t *document)
{
    json_dumpf(document, stdout, JSON_REAL_PRECISION(14));
    putchar('\n');
    json_decref(document);
}

static int print_help(const struct command *command)
{
    printf("Usage: smesh %s [OPTION...]%s%s\n%s.\n\n", command->name, *command->operands ? " " : "",
           command->operands, command->summary);
    for (const struct flag *flag = command->flags; flag->name; flag++) {
        char left[64];

        snprintf(left, sizeof(left), "--%s%s%s", flag->name, flag->argument ? "=" : "",
                 flag->argument ? flag->argument : "");
        printf("  %-22s %s\n", left, flag->help);
    }
    printf("  %-22s %s\n", "--help", "print this");
    return EXIT_YES;
}

static int refuse_unknown(const struct command *command, const char *word)
{
    return command_fail(EXIT_USAGE, "%s has no option %s: see `smesh %s --help`", command->name,
                        optopt ? (char[]){'-', (char)optopt, '\0'} : word, command->name);
}

/* getopt_long has taken `word` for `flag`, as it does any prefix that is unique. A script that
 * relied on one would break when a later release adds a flag. */
static int check_flag(const struct command *command, const struct flag *flag, const char *word,
                      bool refused)
{
    int length = (int)strcspn(word, "=");

    if (flag->name[length - 2] != '\0')
        return command_fail(EXIT_USAGE, "%s has no option %.*s: write --%s in full", command->name,
                            length, word, flag->name);
    if (refused)
        return command_fail(EXIT_USAGE, "--%s %s value: see `smesh %s --help`", flag->name,
                            flag->argument ? "needs a" : "takes no", command->name);
    return EXIT_YES;
}

/* An empty --name= is most likely a variable that is not set, and must not match every mesh. */
static int check(const struct command_args *args)
{
    const struct command *command = args->command;

    for (size_t i = 0; command->flags[i].name; i++) {
        const struct flag *flag = &command->flags[i];

        if (flag->argument && strcmp(flag->argument, "TEXT") != 0 && args->values[i] &&
            !*args->values[i])
            return command_fail(EXIT_USAGE, "--%s is empty: write --%s=%s, or leave it out",
                                flag->name, flag->name, flag->argument);
    }
    if (args->operand_count < command->least_operands ||
        args->operand_count > command->most_operands)
        return command_fail(EXIT_USAGE, "too %s arguments: write `smesh %s [OPTION...]%s%s`",
                            args->operand_count < command->least_operands ? "few" : "many",
                            command->name, *command->operands ? " " : "", command->operands);
    return EXIT_YES;
}

int command_run(const struct command *command, int argc, char **argv)
{
    static const struct flag help = {.name = "help"};
    struct option options[FLAGS_MAX + 2] = {{help.name, no_argument, NULL, HELP_FLAG}};
    struct command_args args = {.command = command};
    int found;

    for (int i = 0; command->flags[i].name; i++) {
        int has_argument = command->flags[i].argument ? required_argument : no_argument;

        options[i + 1] =
            (struct option){command->flags[i].name, has_argument, NULL, FIRST_FLAG + i};
    }
    while ((found = getopt_long(argc, argv, ":h", options, NULL)) != -1) {
        bool refused = found == '?' || found == ':';
        int code = refused ? optopt : found;

        if (found == 'h')
            return print_help(command);
        if (code < HELP_FLAG)
            return refuse_unknown(command, argv[optind - 1]);

        const struct flag *flag = code == HELP_FLAG ? &help : &command->flags[code - FIRST_FLAG];
        const char *word = argv[optind - (optarg == argv[optind - 1] ? 2 : 1)];

        if (check_flag(command, flag, word, refused) != EXIT_YES)
            return EXIT_USAGE;
        if (code == HELP_FLAG)
            return print_help(command);
        args.values[code - FIRST_FLAG] = optarg ? optarg : "";
    }
    args.operands = argv + optind;
    args.operand_count = argc - optind;
    return check(&args) == EXIT_YES ? command->run(&args) : EXIT_USAGE;
}
