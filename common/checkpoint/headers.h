/* SPDX-License-Identifier: MIT */
/* The two headers of docs/checkpoint-format.md: that of a part, and the deed. */
#pragma once

#include "common/checkpoint/state_list.h"
#include "common/text/text.h"

/* A folder's epoch rises each time that a mesh takes ownership of the folder. */
#define EPOCH_MAX (INT64_MAX - 1)

#define PART_LABEL_SIZE 128

/* A boundary, as written in one epoch. */
struct boundary {
    int64_t epoch;
    int64_t number;
    uint32_t size; /* of the mesh */
};

/* Boundaries are ordered by epoch, and then by number. */
static inline bool boundary_is_later(const struct boundary *a, const struct boundary *b)
{
    return a->epoch != b->epoch ? a->epoch > b->epoch : a->number > b->number;
}

/* One epoch's growth file, from its start up to and including the block for `boundary`. */
struct segment {
    int64_t epoch;
    int64_t boundary;
    uint64_t checksum;
};

/* The header of a part: the file that one rank saved at one boundary. */
struct part_header {
    struct boundary boundary;
    uint32_t rank;
    int64_t saved; /* on the wall clock */
    uint64_t label_hash;
    char label[PART_LABEL_SIZE]; /* truncated, for messages */
    uint64_t checksum;           /* of the whole states, which follow the header */
    struct segment *segments;    /* where the growing states are, oldest first */
    size_t segment_count;
    struct state_list *state_list;
};

/* The encoded length does not depend on the values of numbers. */
void part_header_encode(const struct part_header *header, struct text *out);

/* Fails as envelope_open does, with `header` empty. The decoded layout is sealed. */
int part_header_decode(struct part_header *header, const char *bytes, size_t count,
                       struct error *error);

/* Frees the segments and the layout. */
void part_header_clear(struct part_header *header);

/* A folder's ownership record, stored as deed.EPOCH: which mesh took the folder, and which
 * boundaries were committed at that time. */
struct deed {
    int64_t epoch;
    int64_t token; /* random, and above 0 */
    uint32_t size;
    uint32_t attempt;
    char run[128];
    char holder[128];           /* for messages: "job 42 on n1" */
    struct boundary *inherited; /* oldest first */
    size_t inherited_count;
};

void deed_encode(const struct deed *deed, struct text *out);

/* Fails as envelope_open does, with `deed` empty. */
int deed_decode(struct deed *deed, const char *bytes, size_t count, struct error *error);
void deed_clear(struct deed *deed);
