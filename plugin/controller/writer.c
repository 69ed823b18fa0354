/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/writer.h"

#include <stdlib.h>
#include <string.h>

#include "common/os/timer.h"
#include "common/text/units.h"
#include "common/wire/field.h"
#include "plugin/controller/mesh.h"
#include "plugin/controller/takeover.h"
#include "plugin/controller/work_queue.h"

/* What a stuck file system may hold up. Beyond it, writes are dropped. */
#define BACKLOG_MAX (256 << 20)

/* How long anyone waits for writes, and how long they may stand still before the user is told. */
#define FLUSH_TIMEOUT (2 * SECOND)
#define STUCK_TIMEOUT (10 * SECOND)

struct writer {
    struct controller *controller;
    struct work_queue *worker;
    struct takeover *takeover;
    struct record record;
    bool writable; /* the worker's: whether `record` is open */
    bool has_record;
    bool opening;

    struct error trouble; /* the first */
    bool told;
    size_t backlog;
    bool behind; /* a flush has timed out, and the worker has not caught up since */
    struct event *stuck;
};

struct write {
    struct writer *writer;
    struct writing what;
    char name[64];
    bool failed;
    bool superseded;
    struct error error;
};

/* Someone who waits for the writes that were given before. */
struct flush {
    struct writer *writer;
    struct event *timeout;
    void (*done)(void *arg); /* NULL once it has been called */
    void *arg;
};

void writer_tell_of_trouble(struct writer *writer)
{
    struct mesh *mesh = writer->controller->meshes;

    while (mesh && mesh->passive)
        mesh = mesh->next;
    if (!mesh || writer->told || *writer->trouble.text == '\0')
        return;
    writer->told = true;
    mesh_warn(mesh,
              "%s; the ranks run on, but their record may be lost: mend that, or set "
              "SMESH_STATE_DIR to a folder that you can write",
              writer->trouble.text);
}

static void note_trouble(struct writer *writer, const char *text)
{
    if (*writer->trouble.text == '\0')
        error_set(&writer->trouble, "%s", text);
    writer_tell_of_trouble(writer);
}

static void on_stuck(evutil_socket_t fd, short what, void *arg)
{
    note_trouble(arg, "the state folder's file system does not answer");
}

/* On the worker. A controller that another has replaced must write no more. */
static void run_write(void *arg)
{
    struct write *write = arg;
    const struct record *record = &write->writer->record;

    if (!write->writer->writable) {
        write->failed = true;
        return;
    }
    if (!write->what.put) {
        write->failed = record_append(record, write->what.text, &write->error) < 0;
        return;
    }

    json_t *head = record_load(record, "job", NULL);

    write->superseded = field_number(head, "epoch") > write->writer->controller->epoch;
    write->failed = !write->superseded &&
                    write->what.put(record, write->name, write->what.text, &write->error) < 0;
    json_decref(head);
}

static void end_write(void *arg)
{
    struct write *write = arg;
    struct writer *writer = write->writer;

    if (write->superseded)
        _exit(0);
    writer->backlog -= strlen(write->what.text);
    if (writer->backlog > 0) {
        timer_arm(writer->stuck, STUCK_TIMEOUT);
    } else {
        event_del(writer->stuck);
        writer->behind = false;
    }
    if (write->what.done)
        write->what.done(!write->failed, write->what.arg);
    else if (write->failed)
        note_trouble(writer, write->error.text);
    free(write->what.text);
    free(write);
}

void writer_add(struct writer *writer, const char *name, struct writing writing)
{
    struct write *write = writing.text && writer->has_record && writer->backlog < BACKLOG_MAX
                              ? malloc(sizeof(*write))
                              : NULL;

    if (write) {
        *write = (struct write){.writer = writer, .what = writing};
        snprintf(write->name, sizeof(write->name), "%s", name);
        if (work_queue_add(writer->worker, run_write, end_write, write) == 0) {
            writer->backlog += strlen(writing.text);
            timer_arm_once(writer->stuck, STUCK_TIMEOUT);
            return;
        }
    }
    if (writer->backlog >= BACKLOG_MAX)
        note_trouble(writer, "the state folder's file system did not keep up");
    free(write);
    free(writing.text);
    if (writing.done)
        writing.done(false, writing.arg);
}

static void end_wait(struct flush *flush)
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
    end_wait(flush);
}

static void on_flushed(void *arg)
{
    struct flush *flush = arg;

    end_wait(flush);
    event_free(flush->timeout);
    free(flush);
}

void writer_flush(struct writer *writer, bool patient, void (*done)(void *arg), void *arg)
{
    struct flush *flush = must(malloc(sizeof(*flush)));
    struct event *timeout = must(evtimer_new(writer->controller->base, on_flush_timeout, flush));

    *flush = (struct flush){writer, timeout, done, arg};
    if (!patient)
        timer_arm(timeout, writer->behind ? 0 : FLUSH_TIMEOUT);
    if (work_queue_add(writer->worker, NULL, on_flushed, flush) < 0)
        on_flushed(flush);
}

/* On the worker, before any write. This controller has started without what an earlier one left,
 * and would write over that. */
static void run_late_opening(void *arg)
{
    struct writer *writer = arg;
    struct takeover *takeover = writer->takeover;

    takeover_join(takeover);
    writer->record = takeover->record;
    writer->writable = takeover->result == 0 && !takeover->found;
}

static void end_late_opening(void *arg)
{
    struct writer *writer = arg;

    writer->opening = false;
    writer->has_record = writer->writable;
    takeover_destroy(writer->takeover);
}

static void open_record(struct writer *writer, bool expected, json_t **earlier)
{
    struct takeover *takeover = writer->takeover;

    if (takeover_await(takeover, expected)) {
        writer->record = takeover->record;
        writer->has_record = writer->writable = takeover->result == 0;
        *earlier = json_incref(takeover->found);
        if (!writer->has_record)
            writer->trouble = takeover->error;
        takeover_destroy(takeover);
        return;
    }
    on_stuck(-1, 0, writer);
    writer->has_record = writer->opening = writer->behind = true;
    if (work_queue_add(writer->worker, run_late_opening, end_late_opening, writer) < 0)
        must(NULL);
}

struct writer *writer_open(struct controller *controller, bool expected, json_t **earlier,
                           struct error *error)
{
    struct writer *writer = must(calloc(1, sizeof(*writer)));

    writer->controller = controller;
    if (!(writer->worker = work_queue_create(controller->base, error)) ||
        !(writer->takeover = takeover_begin(controller, error))) {
        free(writer);
        return NULL;
    }
    writer->stuck = must(evtimer_new(controller->base, on_stuck, writer));
    open_record(writer, expected, earlier);
    return writer;
}

bool writer_has_record(const struct writer *writer)
{
    return writer->has_record;
}

const struct record *writer_record(const struct writer *writer)
{
    return writer->has_record && !writer->opening ? &writer->record : NULL;
}

struct work_queue *writer_queue(const struct writer *writer)
{
    return writer->worker;
}
