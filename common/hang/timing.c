/* SPDX-License-Identifier: MIT */
#include "common/hang/timing.h"

#include <sys/param.h>

#include "common/text/units.h"

#define SHORTEST (50 * MILLISECOND)
#define SILENCE (2 * SECOND)
#define PERIOD (3 * SECOND)
#define MIN_ROUNDS 8

/* Progress checks may take 0.05% of a core on each node, and samples 0.25%. The budget does not
 * grow with the ranks: where no core is free, ranks in lockstep all wait for the one that lost its
 * core. */
#define CHECK_COST_RATIO 2000
#define SAMPLE_COST_RATIO 400

/* A sample delays a spinning rank by up to 0.2 ms, and in a program that works in lockstep all the
 * others wait for it. This keeps the sum of those delays to 0.2% of the time. */
#define PERIOD_PER_RANK (100 * MILLISECOND)

int64_t timing_silence(int64_t limit)
{
    return MIN(limit / 4, SILENCE);
}

int64_t timing_progress_check(int64_t limit, int64_t cost)
{
    int64_t period = MAX(timing_silence(limit) / 3, cost * CHECK_COST_RATIO);

    return MAX(MIN(period, limit / MIN_ROUNDS), SHORTEST);
}

static int64_t period(int64_t limit, uint32_t size, int64_t cost)
{
    int64_t affordable = MAX(size * PERIOD_PER_RANK, MIN(cost, MINUTE) * SAMPLE_COST_RATIO);

    return MIN(MAX(affordable, PERIOD), limit / MIN_ROUNDS);
}

int64_t timing_first_round(int64_t limit, uint32_t size, int64_t cost)
{
    return MAX(period(limit, size, cost) - PERIOD, 0);
}

int64_t timing_first_stop(int64_t limit)
{
    return limit / 3;
}

int64_t timing_max_backdate(int64_t limit)
{
    return limit / 2;
}

int64_t timing_next_round(int64_t limit, uint32_t size, int64_t cost, int64_t stall)
{
    /* The longer a stall has lasted, the less one more sample tells. */
    int64_t delay = MAX(period(limit, size, cost), MIN(stall / 4, limit / MIN_ROUNDS));

    if (stall < limit)
        delay = MIN(delay, limit - stall);
    return MAX(delay, SHORTEST);
}
