/* SPDX-License-Identifier: MIT */
/* The list of states that one rank saves. States are added, then the layout is sealed and read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/checkpoint/errors.h"

#define STATE_LIST_NAME_MAX 255
#define STATE_LIST_STATES_MAX 262144
#define STATE_LIST_OVERLAP                                                                         \
    "states '%s' and '%s' overlap without being identical in range, kind and type"

/* A range of a named buffer. With a stride of 0 the state is whole: all of it is saved. Otherwise
 * it is growing: boundary * stride bytes are saved, and `size` is only its capacity. */
struct state {
    const char *name;
    const char *buffer;
    const char *type;
    uint64_t offset;
    uint64_t size;
    uint64_t stride;
};

struct state_list;

struct state_list *state_list_new(void);
void state_list_free(struct state_list *state_list);

/* Fails with errno EINVAL unless `name` is valid. `noun` is "state", "buffer" or "type". */
int state_list_check_name(const char *noun, const char *name, struct error *error);

/* Fails with errno EINVAL if the layout is sealed, so that `name` cannot be added. */
int state_list_check_open(const struct state_list *state_list, const char *name,
                          struct error *error);

/* Copies a state in, in O(log states). Fails with errno EINVAL on a duplicate name, an end beyond
 * 2^63, or an overlap with a state that differs in range, kind or type. */
int state_list_add(struct state_list *state_list, const struct state *state, struct error *error);

/* Forbids further states. Sealing twice is harmless. */
void state_list_seal(struct state_list *state_list);
bool state_list_is_sealed(const struct state_list *state_list);

/* The states of a sealed layout are in order of buffer name, offset and name. */
size_t state_list_count(const struct state_list *state_list);
const struct state *state_list_at(const struct state_list *state_list, size_t index);

/* A hash of everything that decides what the saved bytes mean. It leaves out the order of adding,
 * and the capacity of growing states, so that a finished run can be extended. */
uint64_t state_list_fingerprint(const struct state_list *state_list);

/* Returns 0 if the layouts match, else -1 with errno EINVAL and the first difference in `error`. */
int state_list_compare(const struct state_list *saved, const struct state_list *ours,
                       struct error *error);
