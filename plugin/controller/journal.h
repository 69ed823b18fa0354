/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* The journal writes the job's record, on a worker of its own, and feeds those who follow it. A
 * write that fails is told to the user once. */

/* Adds an event, taking the reference to {"event": KIND, ...}; it adds the time. `mesh` may be
 * NULL. An event with a "text" needs nothing else to be shown. */
void journal_event(struct controller *controller, const struct mesh *mesh, json_t *event);

/* Stores the mesh soon. Many calls make one write. */
void journal_mesh(struct mesh *mesh);

/* Stores a document of a service as NAME.json, taking the reference. */
void journal_store(struct controller *controller, const char *name, json_t *document);

/* What an earlier controller of this job stored under `name`, or NULL. For a service's start. */
json_t *journal_load(struct controller *controller, const char *name);

/* Calls `done` when all that was given so far is written, or has failed. */
void journal_flush(struct controller *controller, void (*done)(void *arg), void *arg);
