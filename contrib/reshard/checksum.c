/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/checksum.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct checksum checksum_of(const XXH3_state_t *state)
{
    XXH128_hash_t hash = XXH3_128bits_digest(state);
    struct checksum checksum;

    snprintf(checksum.text, sizeof(checksum.text), "%016" PRIx64 "%016" PRIx64, hash.high64,
             hash.low64);
    return checksum;
}

bool checksum_equal(const struct checksum *a, const struct checksum *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}
