/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/table.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/text/sanitize.h"
#include "plugin/cli/colour.h"

#define COLUMNS_MAX 32

/* A longer cell, such as a set of scattered ranks, does not widen its column. */
#define WIDTH_MAX 100

void table_add(struct table *table, const char *format, ...)
{
    char *raw;
    va_list args;

    va_start(args, format);
    int length = vasprintf(&raw, format, args);
    va_end(args);

    size_t size = (size_t)length + 4;
    char *clean = length < 0 ? NULL : malloc(size);

    if (!table->cells)
        table->cells = json_array();
    json_array_append_new(table->cells,
                          json_string(clean ? sanitize_string(clean, size, raw) : ""));
    free(clean);
    if (length >= 0)
        free(raw);
}

static void print_row(const char *const *cells, const int *widths, size_t count, bool parsable)
{
    while (!parsable && count > 1 && *cells[count - 1] == '\0')
        count--;
    for (size_t i = 0; i < count; i++) {
        bool last = i + 1 == count;

        if (parsable) {
            for (const char *c = cells[i]; *c; c++)
                putchar(*c == '|' ? '/' : *c);
            putchar(last ? '\n' : '|');
        } else {
            const char *colour = colour_of(cells[i]);

            printf("%s%s%s%*s%s", colour, cells[i], *colour ? COLOUR_OFF : "",
                   last ? 0 : MAX(widths[i] - (int)strlen(cells[i]), 0) + 2, "", last ? "\n" : "");
        }
    }
}

void table_print(struct table *table, const struct command_args *args)
{
    bool parsable = args_flag(args, "parsable2");
    const char *row[COLUMNS_MAX];
    int widths[COLUMNS_MAX];
    size_t columns = 0;
    size_t i;
    json_t *cell;

    do
        widths[columns] = (int)strlen(table->headers[columns]);
    while (table->headers[++columns]);
    json_array_foreach(table->cells, i, cell) {
        if (json_string_length(cell) <= WIDTH_MAX)
            widths[i % columns] = MAX(widths[i % columns], (int)json_string_length(cell));
    }
    if (!args_flag(args, "noheader"))
        print_row(table->headers, widths, columns, parsable);
    json_array_foreach(table->cells, i, cell) {
        row[i % columns] = json_string_value(cell);
        if (i % columns == columns - 1)
            print_row(row, widths, columns, parsable);
    }
    json_decref(table->cells);
    table->cells = NULL;
}
