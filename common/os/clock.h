/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>

#include "common/text/units.h"

/* Microseconds on a clock that never steps. It means something on this host only. */
int64_t clock_steady(void);

/* Microseconds since 1970. */
int64_t clock_wall(void);

/* The time left until a deadline on the steady clock, as poll takes it: 0 once it has passed. */
int clock_poll_timeout(int64_t deadline);
