/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

/* Collects, sorts and prints the results of doctor's checks. */

enum level {
    LEVEL_OK,
    LEVEL_UNCHECKED,
    LEVEL_WARNING, /* meshes work, but with some limitation */
    LEVEL_PROBLEM,
};

/* `list` holds objects with check, level, text, cure and hosts. */
struct findings {
    json_t *list;
    const char *host; /* of the findings that are added next; NULL for the whole cluster */
};

/* `cure` is NULL if nothing needs fixing. The text is sanitized. A finding that differs from an
 * earlier one only in its host is merged into that one. */
void findings_add(struct findings *findings, const char *check, enum level level, const char *cure,
                  const char *format, ...) __attribute__((format(printf, 5, 6)));

/* An unknown name is LEVEL_PROBLEM. */
enum level findings_parse_level(const char *name);

size_t findings_count(const struct findings *findings, enum level level);

/* Sorts the findings by check, and their hosts in natural order. */
void findings_sort(struct findings *findings);

void findings_print(const struct findings *findings);
