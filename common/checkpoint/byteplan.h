/* SPDX-License-Identifier: MIT */
/* Which bytes of a layout one save covers, and where each goes in the packed copy on disk. */
#pragma once

#include "common/checkpoint/state_list.h"

struct byteplan_scope {
    enum {
        BYTEPLAN_ALL,
        BYTEPLAN_WHOLE,
        BYTEPLAN_GROWING
    } states;
    int64_t since;    /* growing states leave out what was saved up to this boundary */
    int64_t boundary; /* 1 or more, and above `since` */
};

struct byterange {
    uint64_t offset; /* in the buffer */
    uint64_t size;
    uint64_t packed; /* its offset in the packed copy */
};

/* The ranges of one buffer: ascending, not empty, and not touching. */
struct bytebuffer {
    const char *name;
    struct byterange *ranges;
    size_t count;
};

/* A plan borrows its names from the layout. */
struct byteplan {
    uint64_t fingerprint;
    uint64_t size;              /* of the packed copy */
    struct bytebuffer *buffers; /* the buffers that have live bytes, in name order */
    size_t count;
    struct byterange *ranges;
};

/* Plans for a sealed layout, in O(states). Fails with errno EINVAL and `plan` empty on a boundary
 * below 1, a growing state past its end, or an overflow. */
int byteplan_make(struct byteplan *plan, const struct state_list *state_list,
                  struct byteplan_scope scope, struct error *error);

/* Frees what the plan holds, and leaves it empty. */
void byteplan_clear(struct byteplan *plan);
