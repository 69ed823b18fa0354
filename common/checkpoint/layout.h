/* SPDX-License-Identifier: MIT */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/text/error.h"

#define LAYOUT_NAME_MAX 255
#define LAYOUT_STATES_MAX 262144
#define LAYOUT_OVERLAP                                                                             \
    "states '%s' and '%s' overlap without being identical in range, kind and type"

/* How a program's bad input is refused. */
#define REFUSE(error, ...) (errno = EINVAL, error_set(error, __VA_ARGS__))

/* A range of a named buffer. With a stride of 0 it is whole: all of it is saved. Otherwise it is a
 * prefix: boundary * stride bytes are saved, and `size` is only how far it can grow. */
struct state {
    const char *name;
    const char *buffer;
    const char *type;
    uint64_t offset;
    uint64_t size;
    uint64_t stride;
};

/* A layout lists the states that one rank saves. It is filled, then sealed, then read. */
struct layout;

struct layout *layout_new(void);
void layout_free(struct layout *layout);

/* Whether `name` will do for a state, buffer or type, which `noun` says. Sets errno EINVAL. */
int layout_check_name(const char *noun, const char *name, struct error *error);

/* Whether there is still time to add `name`. Sets errno EINVAL. */
int layout_check_open(const struct layout *layout, const char *name, struct error *error);

/* Copies a state in, at a cost of O(log states). Refuses by name, with errno EINVAL, a name that is
 * taken, an end beyond 2^63, and an overlap with a state that differs in range, kind or type. */
int layout_add(struct layout *layout, const struct state *state, struct error *error);

/* Ends the adding. It can be repeated. */
void layout_seal(struct layout *layout);
bool layout_is_sealed(const struct layout *layout);

/* The states of a sealed layout are in order of buffer name, offset and name. */
size_t layout_count(const struct layout *layout);
const struct state *layout_state(const struct layout *layout, size_t index);

/* A hash of all that gives saved bytes their meaning. That leaves out the order of adding, and how
 * far a prefix can grow, so that a finished run can be made longer. */
uint64_t layout_fingerprint(const struct layout *layout);

/* Returns 0 if the two mean the same, else -1 with errno EINVAL and the first difference. */
int layout_compare(const struct layout *saved, const struct layout *ours, struct error *error);
