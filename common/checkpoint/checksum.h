/* SPDX-License-Identifier: MIT */
/* xxHash, compiled in so that libsmesh loads nothing but libc. XXH3 is stable from 0.8 on. */
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

_Static_assert(XXH_VERSION_NUMBER >= 800, "xxHash 0.8 or later is needed");
