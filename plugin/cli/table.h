/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stddef.h>

#include "common/options/command.h"

/* Rows of text, printed aligned or as the call's --noheader and --parsable2 say. */
struct table {
    const char *const *headers; /* ends with NULL */
    json_t *cells;
};

/* Adds the next cell, made harmless. Rows follow from the number of headers. */
void table_add(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Prints the table on stdout and frees its cells. On a terminal, statuses are in colour. */
void table_print(struct table *table, const struct call *call);
