/* SPDX-License-Identifier: MIT */
/* Maps the buffers of a layout to their addresses in the program's memory. */
#pragma once

#include "common/checkpoint/byteplan.h"

/* Start from {.layout = ...}; the layout is borrowed. */
struct buffer_map {
    struct state_list *state_list;
    void *by_name;
    void *by_address; /* as they were added; no two of these overlap */
};

void buffer_map_clear(struct buffer_map *buffers);

/* These implement the calls of smesh.h. An invalid argument fails with errno EINVAL. */
int buffer_map_add_buffer(struct buffer_map *buffers, const char *name, void *data, size_t size,
                          struct error *error);
int buffer_map_move(struct buffer_map *buffers, const char *name, void *data, size_t size,
                    struct error *error);

/* Fills in the state's buffer and offset from where `data` lies, and adds it to the layout. */
int buffer_map_add_state(struct buffer_map *buffers, struct state state, void *data,
                         struct error *error);

/* The start of one of the plan's buffers. NULL if the plan is of another layout, or reaches past
 * the buffer as it is now. */
char *buffer_map_locate(const struct buffer_map *buffers, const struct byteplan *plan, size_t index,
                        struct error *error);

/* Copies the plan's ranges into `out`, packed. */
int buffer_map_gather(const struct buffer_map *buffers, const struct byteplan *plan, char *out,
                      struct error *error);

/* Fails unless the buffers hold all bytes of `scope`. `copy` is NULL, or what buffer_map_gather
 * made for that scope: then it also fails if the end of a range has changed since. */
int buffer_map_check(const struct buffer_map *buffers, struct byteplan_scope scope,
                     const char *copy, struct error *error);
