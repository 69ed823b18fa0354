/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

enum level {
    LEVEL_OK,
    LEVEL_UNCHECKED,
    LEVEL_WARNING, /* meshes work, but something less well */
    LEVEL_PROBLEM,
};

/* What the checks have found: objects with check, level, text, cure and hosts. */
struct findings {
    json_t *list;
    const char *host; /* of those that are added next; NULL for the cluster as a whole */
};

/* `cure` is NULL if nothing needs doing. Text is made harmless. A finding that differs from an
 * earlier one only in its host joins it. */
void findings_add(struct findings *findings, const char *check, enum level level, const char *cure,
                  const char *format, ...) __attribute__((format(printf, 5, 6)));

/* Adds a finding that another program has made. */
void findings_adopt(struct findings *findings, const json_t *finding);

size_t findings_count(const struct findings *findings, enum level level);

/* Puts the findings in the order of their checks, and their hosts in natural order. */
void findings_sort(struct findings *findings);

void findings_print(const struct findings *findings);
