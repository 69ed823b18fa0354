/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/checkpoint/layout.h"

/* Which bytes a plan is to cover. */
struct byteplan_scope {
    enum {
        BYTEPLAN_ALL,
        BYTEPLAN_WHOLE,
        BYTEPLAN_PREFIXES
    } states;
    int64_t since;    /* prefixes leave out the bytes that they had at this boundary */
    int64_t boundary; /* 1 or more, and above `since` */
};

struct byterange {
    uint64_t offset; /* in the buffer */
    uint64_t size;
    uint64_t packed; /* its offset in the compact copy */
};

/* The ranges of one buffer: ascending, not empty, and not touching. */
struct bytebuffer {
    const char *name;
    struct byterange *ranges;
    size_t count;
    uint64_t size;
};

/* The bytes that are live at a boundary. It borrows its names from the layout. */
struct byteplan {
    uint64_t fingerprint;
    uint64_t size;              /* of the compact copy: the space to reserve */
    struct bytebuffer *buffers; /* those that have live bytes, in name order */
    size_t count;
    struct byterange *ranges;
};

/* Plans for a sealed layout, in O(states). A boundary below 1, a prefix past its state's end and an
 * overflow are refused by name, with errno EINVAL and `plan` empty. */
int byteplan_make(struct byteplan *plan, const struct layout *layout, struct byteplan_scope scope,
                  struct error *error);

/* Frees what the plan holds, and leaves it empty. */
void byteplan_clear(struct byteplan *plan);
