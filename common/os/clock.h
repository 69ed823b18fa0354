/* SPDX-License-Identifier: MIT */
#pragma once

/* The monotonic clock and the wall clock. */

#include <stdint.h>

#include "common/text/units.h"

/* Microseconds on CLOCK_MONOTONIC. Values from different hosts cannot be compared. */
int64_t clock_steady(void);

/* Microseconds since 1970. */
int64_t clock_wall(void);

/* The milliseconds until a deadline on the steady clock, for poll; 0 once it has passed. */
int clock_poll_timeout(int64_t deadline);
