/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <event2/event.h>

#include "tests/sim/loop.h"

/* libevent, work queues and threads, on the simulator's timers. */

/* An event loop for the current process, which exits with 0 when the loop is broken. */
struct event_base *sim_event_base(void);

/* The longest that an item of a work queue takes: a write of the record or a call of Slurm. */
extern int64_t sim_work_time;
