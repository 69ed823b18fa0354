/* SPDX-License-Identifier: MIT */
#include "common/restart/backoff.h"

#include <sys/param.h>

#include "common/text/units.h"

#define QUICK (5 * SECOND)
#define PAUSE_LEAST (500 * MILLISECOND)
#define PAUSE_MOST (30 * SECOND)

int64_t backoff_after(struct backoff *backoff, int64_t ran)
{
    int64_t pause = backoff->next;

    if (ran >= QUICK) {
        backoff->next = 0;
        return 0;
    }
    backoff->next = pause ? MIN(2 * pause, PAUSE_MOST) : PAUSE_LEAST;
    return pause;
}
