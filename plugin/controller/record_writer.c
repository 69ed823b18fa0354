/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/record_writer.h"

#include <stdlib.h>
#include <string.h>

#include "common/os/timer.h"
#include "common/text/units.h"
#include "common/wire/field.h"
#include "plugin/controller/mesh.h"
#include "plugin/controller/record_reader.h"
#include "plugin/controller/work_queue.h"

/* The most bytes that may wait for a stuck file system. Further writes are dropped. */
#define BACKLOG_MAX (256 << 20)

/* How long anyone waits for writes, and how long they may be stuck before the user is warned. */
#define FLUSH_TIMEOUT (2 * SECOND)
#define STUCK_TIMEOUT (10 * SECOND)

struct record_writer {
    struct controller *controller;
    struct work_queue *queue;
    struct record_reader reader; /* it holds the record */
    bool writable;               /* the record is open. Only the queue's thread uses this */
    bool superseded;             /* a later controller has written to the record. Likewise */
    bool has_record;
    bool opening;

    struct error first_error;
    bool warned;
    size_t backlog;
    bool behind; /* a flush has timed out, and the queue has not caught up since */
    struct event *stuck;
};

struct write {
    struct record_writer *writer;
    struct write_request request;
    char name[64];
    bool failed;
    bool superseded;
    struct error error;
};

/* A caller that waits for the earlier writes. */
struct flush {
    struct record_writer *writer;
    struct event *timeout;
    void (*done)(void *arg); /* NULL once it has been called */
    void *arg;
};

void record_writer_warn_of_error(struct record_writer *writer)
{
    struct mesh *mesh = writer->controller->meshes;

    while (mesh && mesh->passive)
        mesh = mesh->next;
    if (!mesh || writer->warned || *writer->first_error.text == '\0')
        return;
    writer->warned = true;
    mesh_warn(mesh,
              "%s; the ranks run on, but their record may be lost: mend that, or set "
              "SMESH_STATE_DIR to a folder that you can write",
              writer->first_error.text);
}

static void note_error(struct record_writer *writer, const char *text)
{
    if (*writer->first_error.text == '\0')
        error_set(&writer->first_error, "%s", text);
    record_writer_warn_of_error(writer);
}

static void on_stuck(evutil_socket_t fd, short what, void *arg)
{
    note_error(arg, "the state folder's file system does not answer");
}

/* On the work queue. A controller that another has replaced must write no more. */
static void run_write(void *arg)
{
    struct write *write = arg;
    const struct record *record = &write->writer->reader.record;

    write->superseded = write->writer->superseded;
    if (!write->writer->writable || write->superseded) {
        write->failed = true;
        return;
    }
    if (!write->request.put) {
        write->failed = record_append(record, write->request.text, &write->error) < 0;
        return;
    }

    json_t *head = record_load(record, "job", NULL);

    write->superseded = write->writer->superseded =
        field_number(head, "epoch") > write->writer->controller->epoch;
    write->failed = !write->superseded &&
                    write->request.put(record, write->name, write->request.text, &write->error) < 0;
    json_decref(head);
}

static void end_write(void *arg)
{
    struct write *write = arg;
    struct record_writer *writer = write->writer;

    if (write->superseded) {
        free(write->request.text);
        free(write);
        event_base_loopbreak(writer->controller->base);
        return;
    }
    writer->backlog -= strlen(write->request.text);
    if (writer->backlog > 0) {
        timer_arm(writer->stuck, STUCK_TIMEOUT);
    } else {
        event_del(writer->stuck);
        writer->behind = false;
    }
    if (write->request.done)
        write->request.done(!write->failed, write->request.arg);
    else if (write->failed)
        note_error(writer, write->error.text);
    free(write->request.text);
    free(write);
}

void record_writer_add(struct record_writer *writer, const char *name, struct write_request request)
{
    if (request.text && writer->has_record && writer->backlog < BACKLOG_MAX) {
        struct write *write = must(malloc(sizeof(*write)));

        *write = (struct write){.writer = writer, .request = request};
        snprintf(write->name, sizeof(write->name), "%s", name);
        writer->backlog += strlen(request.text);
        timer_arm_once(writer->stuck, STUCK_TIMEOUT);
        work_queue_add(writer->queue, run_write, end_write, write);
        return;
    }
    if (writer->backlog >= BACKLOG_MAX)
        note_error(writer, "the state folder's file system did not keep up");
    free(request.text);
    if (request.done)
        request.done(false, request.arg);
}

static void notify_flush_caller(struct flush *flush)
{
    void (*done)(void *arg) = flush->done;

    flush->done = NULL;
    if (done)
        done(flush->arg);
}

static void on_flush_timeout(evutil_socket_t fd, short what, void *arg)
{
    struct flush *flush = arg;

    flush->writer->behind = flush->writer->backlog > 0;
    notify_flush_caller(flush);
}

static void on_flushed(void *arg)
{
    struct flush *flush = arg;

    notify_flush_caller(flush);
    event_free(flush->timeout);
    free(flush);
}

void record_writer_flush(struct record_writer *writer, bool no_timeout, void (*done)(void *arg),
                         void *arg)
{
    struct flush *flush = must(malloc(sizeof(*flush)));
    struct event *timeout = must(evtimer_new(writer->controller->base, on_flush_timeout, flush));

    *flush = (struct flush){writer, timeout, done, arg};
    if (!no_timeout)
        timer_arm(timeout, writer->behind ? 0 : FLUSH_TIMEOUT);
    work_queue_add(writer->queue, NULL, on_flushed, flush);
}

/* On the work queue, before any write. This controller has started without reading an earlier
 * controller's record, and must not overwrite it. */
static void run_late_opening(void *arg)
{
    struct record_writer *writer = arg;

    pthread_join(writer->reader.thread, NULL);
    writer->writable = writer->reader.result == 0 && !writer->reader.found;
    json_decref(writer->reader.found);
}

static void end_late_opening(void *arg)
{
    struct record_writer *writer = arg;

    writer->opening = false;
    writer->has_record = writer->writable;
}

struct record_writer *record_writer_open(struct controller *controller, bool expected,
                                         json_t **earlier, struct error *error)
{
    struct record_writer *writer = must(calloc(1, sizeof(*writer)));
    struct record_reader *reader = &writer->reader;

    reader->controller = writer->controller = controller;
    if (!(writer->queue = work_queue_create(controller->base, error)) ||
        record_reader_start(reader, error) < 0) {
        free(writer);
        return NULL;
    }
    writer->stuck = must(evtimer_new(controller->base, on_stuck, writer));
    if (record_reader_await(reader, expected)) {
        writer->has_record = writer->writable = reader->result == 0;
        *earlier = reader->found;
        if (!writer->has_record)
            writer->first_error = reader->error;
    } else {
        on_stuck(-1, 0, writer);
        writer->has_record = writer->opening = writer->behind = true;
        work_queue_add(writer->queue, run_late_opening, end_late_opening, writer);
    }
    return writer;
}

bool record_writer_has_record(const struct record_writer *writer)
{
    return writer->has_record;
}

const struct record *record_writer_record(const struct record_writer *writer)
{
    return writer->has_record && !writer->opening ? &writer->reader.record : NULL;
}

struct work_queue *record_writer_queue(const struct record_writer *writer)
{
    return writer->queue;
}
