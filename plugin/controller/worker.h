/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <event2/event.h>

#include "common/text/error.h"

/* A thread that runs blocking tasks in order, so that the event loop never waits. */
struct worker;

struct worker *worker_create(struct event_base *base, struct error *error);

/* Calls `run` on the thread, and then `done` on the loop. Either may be NULL. Returns -1, and calls
 * neither, if memory ran out. */
int worker_add(struct worker *worker, void (*run)(void *arg), void (*done)(void *arg), void *arg);
