/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdint.h>

#include "common/text/error.h"

enum tool {
    TOOL_SRUN,
    TOOL_SBATCH,
    TOOL_SALLOC
};

/* An editable command line of srun, sbatch or salloc, with changes to its environment. Options are
 * addressed by their long names, however the user spelled them; cmdline.c lists the known names.
 * The words of the command are borrowed, and must outlive it and its copies. Running out of memory
 * is remembered, and reported by cmdline_exec. */
struct cmdline;

/* `argv` is a line that Slurm has accepted, whose command or script starts at `command`. */
struct cmdline *cmdline_parse(enum tool tool, const char *program, char *const *argv, int command);
struct cmdline *cmdline_copy(const struct cmdline *cmdline);
void cmdline_destroy(struct cmdline *cmdline);

#define DIRECTIVE_WORDS_MAX 1024

/* Splits the #SBATCH lines at the top of a batch script into words, in place and as sbatch would.
 * Returns the number of words. Those past DIRECTIVE_WORDS_MAX are left out. */
int cmdline_split_directives(char *script, char *words[DIRECTIVE_WORDS_MAX]);

/* A new command line for the same program, with no options. `command` ends with NULL. */
struct cmdline *cmdline_create_like(const struct cmdline *cmdline, const char *const *command);

/* The last value that the line gives an option: "" if it has none, NULL if it is absent. */
const char *cmdline_value(const struct cmdline *cmdline, const char *name);

/* The same, or else the value of the environment variable by which Slurm also takes the option. */
const char *cmdline_value_or_env(const struct cmdline *cmdline, const char *name,
                                 const char *variable);

/* The count at the start of a value such as "4" or "1k-2k", clamped to 0..INT32_MAX; 0 for NULL.
 * `end`, unless it is NULL, gets the rest of the value. */
int64_t cmdline_number(const char *value, char **end);

/* The words of the command or script, which end with NULL. */
const char *const *cmdline_command(const struct cmdline *cmdline);

void cmdline_remove(struct cmdline *cmdline, const char *name);

/* Adds one word, such as "--nodes=2", after the other options, which it therefore overrides. */
void cmdline_add(struct cmdline *cmdline, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Adds each word of a text such as "--overlap --mem=0". */
void cmdline_add_words(struct cmdline *cmdline, const char *words);

/* Both change the environment of this command only. putenv's format gives "NAME=VALUE". unsetenv
 * also accepts that form, and ignores the value. */
void cmdline_putenv(struct cmdline *cmdline, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void cmdline_unsetenv(struct cmdline *cmdline, const char *name);

/* Returns only on failure. */
int cmdline_exec(const struct cmdline *cmdline, struct error *error);
