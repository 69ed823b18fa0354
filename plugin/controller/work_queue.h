/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <event2/event.h>

#include "common/text/error.h"

/* A thread that runs blocking calls in order, so that the event loop never waits. */
struct work_queue;

struct work_queue *work_queue_create(struct event_base *base, struct error *error);

/* Calls `run` on the thread, and then `done` on the loop. Either may be NULL. */
void work_queue_add(struct work_queue *queue, void (*run)(void *arg), void (*done)(void *arg),
                    void *arg);
