/* SPDX-License-Identifier: MIT */
#pragma once

#include <jansson.h>

#include "common/text/text.h"

/* A caption is what a job's Comment says of one mesh:
 *
 *     mesh{train:Running=0-1,3-7;Failed=2;culprit=2@n1(SIGSEGV)}
 *
 * Other users can read it, so it never holds a rank's output or messages. */

/* From a mesh as `smesh status --json` shows it. */
json_t *comment_entry_create(const json_t *mesh);
const char *comment_entry_name(const json_t *caption);

/* Whether its mesh has a verdict. */
bool comment_entry_has_verdict(const json_t *caption);

/* Whether `text` starts as a caption does. */
bool comment_entry_starts(const char *text);

/* Adds as much of the array `captions` as fits in `room` bytes, with spaces between. Ranks give way
 * to counts, and then the first meshes are left out. */
void comment_entry_fit(struct text *out, const json_t *captions, size_t room);
