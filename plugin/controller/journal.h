/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/record/record.h"
#include "plugin/controller/mesh.h"

/* The journal writes the job's record, on a worker of its own, and feeds those who follow it. A
 * write that fails is told to the user once. Verdicts, ends and documents of services are synced.
 * What the next controller cannot do without is also in the local record, see record_create_local.
 */

/* Adds an event, taking the reference to {"event": KIND, ...}; it adds the time. `mesh` may be
 * NULL. An event with a "text" needs nothing else to be shown. */
void journal_event(struct controller *controller, const struct mesh *mesh, json_t *event);

/* Adds the event that `ranks` now have `value`. Such news from many nodes at once makes few. */
void journal_status(const struct mesh *mesh, const struct rankvalue *value,
                    const struct rankset *ranks);

/* Stores the mesh soon. Many calls make one write. */
void journal_mesh(struct mesh *mesh);

/* Stores the mesh as it is now. */
void journal_mesh_now(struct mesh *mesh);

/* Stores the mesh for the last time. Returns the text of its document, which the caller frees. */
char *journal_mesh_last(const struct mesh *mesh);

/* Marks the record as final. */
void journal_seal(struct controller *controller);

/* The record, or NULL if there is none. Read it on journal_queue, behind the writes. */
const struct record *journal_record(const struct controller *controller);
struct work_queue *journal_queue(const struct controller *controller);

/* From now on `peer` is sent each event. */
void journal_follow(struct controller *controller, struct peer *peer);

/* Stores a document of a service as NAME.json, taking the reference. */
void journal_store(struct controller *controller, const char *name, json_t *document);

/* The same, and in the local record too. */
void journal_store_twice(struct controller *controller, const char *name, json_t *document);

/* Adds `entry`, which it takes, to the logbook `name`, or begins that anew if it is the `first`.
 * `done` is called in order, but at once if the entry is dropped. The user is told of no failure.
 */
void journal_log(struct controller *controller, const char *name, char *entry, bool first,
                 void (*done)(bool written, void *arg), void *arg);

/* The same in the local record, at once. If it returns false, the logbook there is gone. */
bool journal_log_locally(struct controller *controller, const char *name, const char *entry,
                         bool first);

/* A member of what takeover_read found in the record, or in the local one; or NULL. It lasts until
 * the loop runs. */
json_t *journal_earlier(const struct controller *controller, const char *key);
json_t *journal_earlier_locally(const struct controller *controller, const char *key);

/* Calls `done` when all that was given so far is written or has failed; but after 2 s at
 * the latest, and at once while the file system is that far behind. Once the record is sealed, the
 * deadline is the caller's. */
void journal_flush(struct controller *controller, void (*done)(void *arg), void *arg);
