/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/status/rankmap.h"

/* A palette gives each value of a rankmap a 32-bit code, and equal values the same one.
 *
 * The low bits of a code are its shade: the status plus one. The rest number its note, which is the
 * message and the duration. Most values have no note, and cost no memory and no search. A note is
 * counted once for each rank that has it, and is freed with the last. Start from {0}. */
struct palette {
    void *by_content; /* trees of <search.h>: unlike hash tables, they shrink again */
    void *by_number;
    uint32_t last_number;
    size_t footprint;
};

#define CODE_NONE 0 /* of a rank that has no value */
#define SHADE_BITS 4
#define SHADE_COUNT (1U << SHADE_BITS)

static inline uint32_t shade_of_status(enum status status)
{
    return (uint32_t)status + 1;
}

static inline uint32_t shade_of_code(uint32_t code)
{
    return code % SHADE_COUNT;
}

static inline enum status status_of_code(uint32_t code)
{
    return (enum status)(shade_of_code(code) - 1);
}

void palette_clear(struct palette *palette);

/* The code of `value`, now held by `ranks` more ranks; or CODE_NONE if memory ran out. */
uint32_t palette_hold(struct palette *palette, const struct rankvalue *value, uint32_t ranks);
void palette_release(struct palette *palette, uint32_t code, uint32_t ranks);

/* The value of a code that is held. */
struct rankvalue palette_value(const struct palette *palette, uint32_t code);
