/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "common/record/record.h"
#include "plugin/controller/controller.h"

/* Opens the job's record and reads what an earlier controller left there. That is done on a thread,
 * so that a controller can start while the file system hangs. */
struct record_reader {
    const struct controller *controller;
    pthread_t thread;
    atomic_uint progress;

    /* To be read once it is finished. */
    int result;
    struct error error;
    struct record record;
    json_t *found; /* from record_read_live; the caller takes the reference */
};

/* Starts the thread. `takeover` must be zeroed but for its `controller`. */
int record_reader_start(struct record_reader *reader, struct error *error);

/* Waits for as long as it makes progress, with a longer timeout if something is `expected` to be
 * there. Returns whether it is finished. If not, the caller must join `thread`. */
bool record_reader_await(struct record_reader *reader, bool expected);

/* What the next controller needs of a record, or NULL if it is empty:
 *
 *   job, options  those documents
 *   pool          the entries of that append log
 *   mesh_count    as record_mesh_count
 *   meshes        {"id", "view"} for each that was live
 *   events        their events, which may be newer than their views
 *   closed_steps  the last step of each mesh that was closed
 *
 * It adds to `progress` after each read. */
json_t *record_read_live(const struct record *record, atomic_uint *progress);
