/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/record/record.h"
#include "plugin/controller/controller.h"

/* Writes the job's record on a worker, so that no file system can hold up the loop. A write that
 * fails, or a file system that hangs, is told to the user once. */
struct writer;

/* Opens the record, or goes on doing so after the deadline of takeover_await. `earlier` is set to
 * what takeover_read found in time, or NULL. */
struct writer *writer_open(struct controller *controller, bool expected, json_t **earlier,
                           struct error *error);

struct writing {
    /* Without it, the text is appended to the events. */
    int (*put)(const struct record *record, const char *name, const char *text,
               struct error *error);
    char *text;
    void (*done)(bool written, void *arg); /* or NULL, and then the user is told of a failure */
    void *arg;
};

/* Takes the text, which may be NULL. `done` is called in order, or at once if it is dropped. */
void writer_add(struct writer *writer, const char *name, struct writing writing);

/* As journal_flush, which has its deadline unless it is `patient`. */
void writer_flush(struct writer *writer, bool patient, void (*done)(void *arg), void *arg);

/* Whether writes may succeed: the record is open, or is still being opened. */
bool writer_has_record(const struct writer *writer);

/* NULL unless it is open. */
const struct record *writer_record(const struct writer *writer);
struct work_queue *writer_queue(const struct writer *writer);

/* Trouble is told through a mesh, so call this when there is a new one. */
void writer_tell_of_trouble(struct writer *writer);
