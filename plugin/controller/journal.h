/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/record/record.h"
#include "plugin/controller/mesh.h"

/* Writes the job's record through record_writer.h, and sends events to the clients that follow
 * them. It stores each mesh soon after it changes. Verdicts, ends and the documents of services are
 * synced. What the next controller cannot do without is also in the local record: see
 * record_create_local. */

/* Adds an event, taking the reference to {"event": KIND, ...}; it adds the time. `mesh` may be
 * NULL. An event with a "text" needs nothing else to be shown. */
void journal_event(struct controller *controller, const struct mesh *mesh, json_t *event);

/* Stores the mesh as it is now. */
void journal_mesh_now(struct mesh *mesh);

/* Stores the mesh for the last time. Returns the text of its document, which the caller frees. */
char *journal_mesh_last(const struct mesh *mesh);

/* Marks the record as final. */
void journal_seal(struct controller *controller);

/* The record, or NULL if there is none. Read it on journal_queue, after the writes. */
const struct record *journal_record(const struct controller *controller);
struct work_queue *journal_queue(const struct controller *controller);

/* Stores a document of a service as NAME.json, taking the reference. */
void journal_store(struct controller *controller, const char *name, json_t *document);

/* The same, and in the local record too. */
void journal_store_twice(struct controller *controller, const char *name, json_t *document);

/* Adds `entry`, which it takes, to the append log `name`, or restarts that log if it is the
 * `first`. `done` is called in order, but at once if the entry is dropped. The user is not warned
 * of a failure. */
void journal_log(struct controller *controller, const char *name, char *entry, bool first,
                 void (*done)(bool written, void *arg), void *arg);

/* The same in the local record, at once. If it returns false, the log there has been removed. */
bool journal_log_locally(struct controller *controller, const char *name, const char *entry,
                         bool first);

/* A member of what record_read_live found in the record, or in the local one; or NULL. It is valid
 * until the event loop starts. */
json_t *journal_earlier(const struct controller *controller, const char *key);
json_t *journal_earlier_locally(const struct controller *controller, const char *key);

/* Calls `done` when every earlier write has finished or failed; but after 2 s at the latest, and at
 * once while the file system is more than that behind. Once the record is sealed there is no
 * timeout. */
void journal_flush(struct controller *controller, void (*done)(void *arg), void *arg);
