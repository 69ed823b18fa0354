/* SPDX-License-Identifier: MIT */
#include "common/restart/backoff.h"

#include <sys/param.h>

#include "common/text/units.h"

#define SHORT_RUN (5 * SECOND)
#define DELAY_MIN (500 * MILLISECOND)
#define DELAY_MAX (30 * SECOND)

int64_t backoff_after(struct backoff *backoff, int64_t ran)
{
    int64_t delay = backoff->next;

    if (ran >= SHORT_RUN) {
        backoff->next = 0;
        return 0;
    }
    backoff->next = delay ? MIN(2 * delay, DELAY_MAX) : DELAY_MIN;
    return delay;
}
