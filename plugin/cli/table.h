/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/options/subcommand.h"

/* A table of text, printed aligned or as --noheader and --parsable2 ask. */
struct table {
    const char *const *headers; /* ends with NULL */
    json_t *cells;
};

/* Adds the next cell, sanitized. A row is full when it has as many cells as there are headers. */
void table_add(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Prints the table on stdout and frees its cells. On a terminal, statuses are in colour. */
void table_print(struct table *table, const struct command_args *args);
