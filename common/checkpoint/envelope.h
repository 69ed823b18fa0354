/* SPDX-License-Identifier: MIT */
/* The framing of every header in a checkpoint: a magic word, a version and a size, then numbers and
 * strings, then a checksum. The framing is the same in all versions, so that a damaged header is
 * never mistaken for a newer format. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/checkpoint/errors.h"
#include "common/text/text.h"

#define ENVELOPE_VERSION 1
#define ENVELOPE_HEAD 24
#define ENVELOPE_SIZE_MAX (UINT64_C(256) << 20)

/* Writing, to an empty text. `magic` has 8 characters. */
void envelope_begin(struct text *out, const char *magic);
void envelope_put(struct text *out, uint64_t number);
void envelope_put_string(struct text *out, const char *string);
void envelope_end(struct text *out);

/* The size of the envelope that starts with these bytes, or 0 if that size is invalid. */
size_t envelope_size(const char head[ENVELOPE_HEAD]);

/* Reading. A value that is missing or out of range reads as `least`, and sets `bad`. */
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

/* Reads the length of a list whose items take at least `item_size` bytes each. */
size_t envelope_get_count(struct envelope *envelope, size_t item_size);

/* Fails with errno EBADMSG if a value was bad, or if bytes are left unread. */
int envelope_close(const struct envelope *envelope, struct error *error);
