/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/checkpoint/byteplan.h"

/* Where the buffers of a layout really are. Start from {.layout = ...}; the layout is borrowed. */
struct memory {
    struct layout *layout;
    void *by_name;
    void *by_address; /* as they were added; no two of these overlap */
};

void memory_clear(struct memory *memory);

/* These three are the calls of smesh.h. A refusal has errno EINVAL. */
int memory_add_buffer(struct memory *memory, const char *name, void *data, size_t size,
                      struct error *error);
int memory_move(struct memory *memory, const char *name, void *data, size_t size,
                struct error *error);

/* Fills in the state's buffer and offset from where `data` lies, and adds it to the layout. */
int memory_add_state(struct memory *memory, struct state state, void *data, struct error *error);

/* The start of one of the plan's buffers. NULL if the plan is of another layout, or reaches past
 * the buffer as it is now. */
char *memory_locate(const struct memory *memory, const struct byteplan *plan, size_t index,
                    struct error *error);

/* Whether all of the plan's buffers can be located. */
int memory_check(const struct memory *memory, const struct byteplan *plan, struct error *error);

/* Makes the plan's compact copy in `out`. */
int memory_gather(const struct memory *memory, const struct byteplan *plan, char *out,
                  struct error *error);

/* Refuses a buffer in which the end of a range differs from `copy`, which memory_gather made. */
int memory_check_ends(const struct memory *memory, const struct byteplan *plan, const char *copy,
                      struct error *error);
