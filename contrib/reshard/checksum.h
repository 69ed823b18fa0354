/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The checksum of a shard: XXH3 with 128 bits, as xxh128sum prints it. */
#pragma once

#include <stdbool.h>
#include <xxhash.h>

struct checksum {
    char text[33];
};

/* The checksum of what `state` has been given so far. */
struct checksum checksum_of(const XXH3_state_t *state);

bool checksum_equal(const struct checksum *a, const struct checksum *b);
