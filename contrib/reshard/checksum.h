/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The checksum of a shard: XXH3 with 128 bits, as xxh128sum prints it. */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

struct checksum {
    char text[33];
};

/* The checksum of what `state` has been given so far. */
static inline struct checksum checksum_of(const XXH3_state_t *state)
{
    XXH128_hash_t hash = XXH3_128bits_digest(state);
    struct checksum checksum;

    snprintf(checksum.text, sizeof(checksum.text), "%016" PRIx64 "%016" PRIx64, hash.high64,
             hash.low64);
    return checksum;
}

static inline bool checksum_equal(const struct checksum *a, const struct checksum *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}
