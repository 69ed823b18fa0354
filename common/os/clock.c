/* SPDX-License-Identifier: MIT */
#include "common/os/clock.h"

#include <limits.h>
#include <time.h>

static int64_t read_clock(clockid_t id)
{
    struct timespec now;

    clock_gettime(id, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

int64_t clock_steady(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t clock_wall(void)
{
    return read_clock(CLOCK_REALTIME);
}

int clock_poll_timeout(int64_t deadline)
{
    int64_t left = deadline - clock_steady();

    if (left <= 0)
        return 0;
    return left / MILLISECOND < INT_MAX ? (int)(left / MILLISECOND) + 1 : INT_MAX;
}
