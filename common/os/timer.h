/* SPDX-License-Identifier: MIT */
#pragma once

/* Conveniences for the timers of libevent. */

#include <event2/event.h>
#include <stdint.h>

/* Arms or re-arms a timer, to fire `delay` microseconds from now. */
void timer_arm(struct event *timer, int64_t delay);

/* The same, unless it is armed already. */
void timer_arm_once(struct event *timer, int64_t delay);

/* Like event_free, but accepts NULL. */
void timer_free(struct event *timer);
