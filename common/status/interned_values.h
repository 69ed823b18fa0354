/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/status/rankmap.h"

/* Interns the values of a rankmap: each distinct value gets a 32-bit code.
 *
 * The low bits of a code hold the status plus one. The other bits number the entry that holds the
 * message and the duration. Most values have neither, and need no entry and no lookup. An entry has
 * one reference for each rank that uses it, and is freed with the last. Start from {0}. */
struct interned_values {
    void *by_content; /* trees of <search.h>: unlike hash tables, they shrink again */
    void *by_number;
    uint32_t last_number;
    size_t footprint;
};

#define CODE_NONE 0 /* of a rank that has no value */
#define STATUS_BITS 4
#define STATUS_CODES (1U << STATUS_BITS)

static inline uint32_t status_bits_of_status(enum status status)
{
    return (uint32_t)status + 1;
}

static inline uint32_t status_bits_of_code(uint32_t code)
{
    return code % STATUS_CODES;
}

static inline enum status status_of_code(uint32_t code)
{
    return (enum status)(status_bits_of_code(code) - 1);
}

void interned_values_clear(struct interned_values *values);

/* The code of `value`, with `ranks` more references; or CODE_NONE if memory ran out. */
uint32_t interned_values_ref(struct interned_values *values, const struct rankvalue *value,
                             uint32_t ranks);
void interned_values_unref(struct interned_values *values, uint32_t code, uint32_t ranks);

/* The value of a code that still has references. */
struct rankvalue interned_values_get(const struct interned_values *values, uint32_t code);
