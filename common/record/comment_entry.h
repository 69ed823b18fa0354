/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/status/rankmap.h"
#include "common/verdict/verdict.h"

/* An entry is what a job's Comment says of one mesh:
 *
 *     mesh{train:Running=0-1,3-7;Failed=2;culprit=2@n1(SIGSEGV)}
 *
 * Other users can read it, so it never holds a rank's output or messages. */

/* `verdict` may be NULL. */
json_t *comment_entry_create(const char *name, uint32_t attempt, const struct rankmap *statuses,
                             const struct verdict *verdict);

const char *comment_entry_name(const json_t *entry);
bool comment_entry_has_verdict(const json_t *entry);

/* Whether `text` starts as an entry does. */
bool comment_entry_starts(const char *text);

/* Adds as much of the array `entries` as fits in `room` bytes, with spaces between. To save room,
 * sets of ranks are replaced by counts, and then the first meshes are left out. */
void comment_entry_fit(struct text *out, const json_t *entries, size_t room);
