/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <jansson.h>

/* Parses and runs the subcommands of smesh. */

enum {
    EXIT_YES,
    EXIT_NO,
    EXIT_USAGE
};

/* A flag of one command. Commands list theirs in an array that ends with {0}. */
struct flag {
    const char *name;     /* "timeout" */
    const char *argument; /* "TIME", or NULL if it takes none */
    const char *help;
};

/* clang-format off */
#define FLAG_JSON {"json", NULL, "print JSON"}
#define FLAGS_TABLE FLAG_JSON, \
    {"noheader", NULL, "leave out the header line"}, \
    {"parsable2", NULL, "put | between the fields, and do not align them"}
/* clang-format on */

#define FLAGS_MAX 32

/* A parsed command line. */
struct command_args {
    const struct command *command;
    const char *values[FLAGS_MAX];
    char **operands;
    int operand_count;
};

struct command {
    const char *name;     /* one word, or two: "lease acquire" */
    const char *operands; /* for help: "[JOB]" */
    const char *summary;
    int least_operands;
    int most_operands;
    const struct flag *flags;
    int (*run)(const struct command_args *args); /* returns the exit status */
    const char *program; /* in place of `run`: a program in libexec that parses its own flags */
};

/* The value of a flag: "" if it takes none, and NULL if it was not given. */
const char *args_flag(const struct command_args *args, const char *name);

/* Reads a flag that is a TIME, and leaves `*time` alone if it was not given. Returns EXIT_YES, or
 * prints the error and returns EXIT_USAGE. */
int args_time(const struct command_args *args, const char *name, int64_t least, int64_t most,
              int64_t *time);

/* Prints "smesh: " and a line on stderr, and returns `status`. */
int command_fail(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Prints a document on stdout, and drops the reference to it. */
void command_print_json(json_t *document);

/* Parses the arguments after the command's name, answers --help, and runs the command. */
int command_run(const struct command *command, int argc, char **argv);
