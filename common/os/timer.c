/* SPDX-License-Identifier: MIT */
#include "common/os/timer.h"

#include "common/text/units.h"

void timer_arm(struct event *timer, int64_t delay)
{
    if (delay < 0)
        delay = 0;
    event_add(timer, &(struct timeval){.tv_sec = delay / SECOND, .tv_usec = delay % SECOND});
}

void timer_arm_once(struct event *timer, int64_t delay)
{
    if (!evtimer_pending(timer, NULL))
        timer_arm(timer, delay);
}

void timer_free(struct event *timer)
{
    if (timer)
        event_free(timer);
}
