/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/text/error.h"
#include "common/text/text.h"

/* An envelope holds numbers and strings, after a magic word, a version and its size, and before a
 * checksum. That much is the same in all versions, so that damage is never taken for a new one. */

#define ENVELOPE_VERSION 1
#define ENVELOPE_HEAD 24
#define ENVELOPE_SIZE_MAX (UINT64_C(256) << 20)

/* Writing, to an empty text. `magic` has 8 characters. */
void envelope_begin(struct text *out, const char *magic);
void envelope_put(struct text *out, uint64_t number);
void envelope_put_string(struct text *out, const char *string);
void envelope_end(struct text *out);

/* The size of the envelope that starts so, or 0 if no envelope does. */
size_t envelope_size(const char head[ENVELOPE_HEAD]);

/* Reading. A value that is missing or out of range reads as the least one, and sets `bad`. */
struct envelope {
    const char *next;
    const char *end;
    bool bad;
};

/* Fails with errno EBADMSG if the bytes are damaged, or ENOTSUP if they are of a later version. */
int envelope_open(struct envelope *envelope, const char *magic, const char *bytes, size_t count,
                  struct error *error);
uint64_t envelope_get(struct envelope *envelope, uint64_t least, uint64_t most);
const char *envelope_get_string(struct envelope *envelope);

/* The length of a list, each item of which takes `item_size` bytes or more. */
size_t envelope_get_count(struct envelope *envelope, size_t item_size);

/* Fails with errno EBADMSG unless all was good, and all has been read. */
int envelope_close(const struct envelope *envelope, struct error *error);
