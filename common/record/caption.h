/* SPDX-License-Identifier: MIT */
#pragma once

#include <jansson.h>

/* A caption is what a job's Comment says of one mesh:
 *
 *     mesh{train:Running=0-1,3-7;Failed=2;culprit=2@n1(SIGSEGV)}
 *
 * Other users can read it, so it never holds a rank's output or messages. */

#define CAPTION_COMMENT_MAX 1024

/* From a mesh as `smesh status --json` shows it. */
json_t *caption_create(const json_t *mesh);
const char *caption_name(const json_t *caption);

/* A new Comment: the user's part of `old`, which is never cut, and after it as much of the array
 * `captions` as fits. Ranks give way to counts, and then the first meshes are left out. A `mark`
 * that is not NULL stands last, as mesh-lease{MARK}, and has the first claim to the room. */
char *caption_compose(const char *old, const json_t *captions, const char *mark);
