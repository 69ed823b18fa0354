/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/record/record.h"
#include "plugin/controller/controller.h"

/* Writes the job's record on a work queue, so that no file system can block the event loop. The
 * user is warned once of a write that fails, or of a file system that hangs. */
struct record_writer;

/* Opens the record. If record_reader_await times out, the opening continues in the background.
 * `earlier` is set to what record_read_live found in time, or NULL. */
struct record_writer *record_writer_open(struct controller *controller, bool expected,
                                         json_t **earlier, struct error *error);

struct write_request {
    /* Without it, the text is appended to the events. */
    int (*put)(const struct record *record, const char *name, const char *text,
               struct error *error);
    char *text;
    void (*done)(bool written, void *arg); /* or NULL, and then the user is warned of a failure */
    void *arg;
};

/* Takes the text, which may be NULL. `done` is called in order, or at once if it is dropped. */
void record_writer_add(struct record_writer *writer, const char *name,
                       struct write_request request);

/* As journal_flush, whose timeout `no_timeout` turns off. */
void record_writer_flush(struct record_writer *writer, bool no_timeout, void (*done)(void *arg),
                         void *arg);

/* Whether writes may succeed: the record is open, or is still being opened. */
bool record_writer_has_record(const struct record_writer *writer);

/* NULL unless it is open. */
const struct record *record_writer_record(const struct record_writer *writer);
struct work_queue *record_writer_queue(const struct record_writer *writer);

/* A warning needs a mesh to be printed by, so call this when there is a new one. */
void record_writer_warn_of_error(struct record_writer *writer);
