/* SPDX-License-Identifier: MIT */
/* Maps the buffers of a layout to their addresses in the program's memory. */
#pragma once

#include "common/checkpoint/byteplan.h"

/* Start from {.layout = ...}; the layout is borrowed. */
struct memory {
    struct layout *layout;
    void *by_name;
    void *by_address; /* as they were added; no two of these overlap */
};

void memory_clear(struct memory *memory);

/* These implement the calls of smesh.h. An invalid argument fails with errno EINVAL. */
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

/* Fails unless all of the plan's buffers can be located. */
int memory_check(const struct memory *memory, const struct byteplan *plan, struct error *error);

/* Copies the plan's ranges into `out`, packed. */
int memory_gather(const struct memory *memory, const struct byteplan *plan, char *out,
                  struct error *error);

/* Fails if the end of a range has changed since memory_gather made `copy`. */
int memory_check_ends(const struct memory *memory, const struct byteplan *plan, const char *copy,
                      struct error *error);
