/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/journal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/record/append_log.h"
#include "common/record/prune.h"
#include "common/wire/field.h"
#include "plugin/controller/peer.h"
#include "plugin/controller/record_reader.h"
#include "plugin/controller/record_writer.h"
#include "plugin/controller/view.h"
#include "plugin/controller/work_queue.h"

/* A mesh is stored whole, so a large one is stored less often. */
#define STORE_DELAY (300 * MILLISECOND)
#define STORE_DELAY_PER_RANK 50

/* A local record is written daily, so one of this age was left by a controller that was killed. */
#define LOCAL_KEEP (3 * DAY)

#define BATCH_RANGES_MAX 32

struct follower {
    struct peer *peer;
    struct follower *prev, *next;
};

/* A status event that more ranks may still join, until this turn of the loop ends. */
struct status_batch {
    const struct mesh *mesh; /* NULL if there is none */
    struct rankvalue value;  /* it owns the message */
    struct rankset ranks;
};

struct journal {
    struct controller *controller;
    struct record_writer *writer;
    struct record local;
    json_t *earlier;       /* what the last controller left in the record; NULL after the start */
    json_t *earlier_local; /* and in the local one */

    json_t *head; /* job.json */
    struct status_batch batch;
    struct text lines; /* events that have not been queued for writing */
    int64_t sequence;
    int64_t last_time;
    struct follower *followers;
    struct event *append;
    struct event *store;
    struct event *refresh;
};

static void add_event(struct journal *journal, const struct mesh *mesh, json_t *event)
{
    const struct controller *controller = journal->controller;
    int64_t now = clock_wall();

    journal->last_time = MAX(journal->last_time, now);

    json_t *whole =
        json_pack("{so sI sI sI}", "time", field_from_seconds(journal->last_time), "job",
                  (json_int_t)controller->job.identity.job, "epoch", (json_int_t)controller->epoch,
                  "sequence", (json_int_t)++journal->sequence);

    if (mesh) {
        json_object_set_new(whole, "name", json_string(mesh->name));
        json_object_set_new(whole, "step", json_integer(mesh->step));
        json_object_set_new(whole, "attempt", json_integer(mesh->attempt));
    }
    json_object_update(whole, event);
    json_decref(event);

    char *line = record_encode(whole);

    if (line)
        text_add(&journal->lines, "%s\n", line);
    free(line);
    timer_arm_once(journal->append, 0);
    for (struct follower *follower = journal->followers; follower; follower = follower->next)
        peer_send(follower->peer, MESSAGE_PACK(event, .event = json_incref(whole)));
    json_decref(whole);
}

static void flush_batch(struct journal *journal)
{
    struct status_batch *batch = &journal->batch;

    if (!batch->mesh)
        return;

    json_t *event = view_of_value(&batch->value, &batch->ranks);

    json_object_set_new(event, "event", json_string("status"));
    add_event(journal, batch->mesh, event);
    free((char *)batch->value.message);
    rankset_clear(&batch->ranks);
    batch->mesh = NULL;
}

static void on_append(evutil_socket_t fd, short what, void *arg)
{
    struct journal *journal = arg;

    flush_batch(journal);
    if (journal->lines.length > 0)
        record_writer_add(journal->writer, "",
                          (struct write_request){.text = text_take(&journal->lines)});
}

/* Takes `text`. A commit syncs the events too, so the events before it are queued first. */
static void store_text(struct journal *journal, const char *name, char *text, bool commit)
{
    if (commit)
        on_append(-1, 0, journal);
    record_writer_add(
        journal->writer, name,
        (struct write_request){.put = commit ? record_commit : record_store, .text = text});
}

void journal_event(struct controller *controller, const struct mesh *mesh, json_t *event)
{
    flush_batch(controller->journal);
    add_event(controller->journal, mesh, event);
}

/* The same change on many nodes at once makes few events. */
static void ranks_changed(struct mesh *mesh, const struct rankset *ranks,
                          const struct rankvalue *value)
{
    struct journal *journal = mesh->controller->journal;
    struct status_batch *batch = &journal->batch;

    if (batch->mesh != mesh || !rankvalue_equal(&batch->value, value) ||
        batch->ranks.count >= BATCH_RANGES_MAX) {
        flush_batch(journal);
        batch->mesh = mesh;
        batch->value = *value;
        batch->value.message = value->message ? must(strdup(value->message)) : NULL;
    }
    rankset_add_set(&batch->ranks, ranks);
    timer_arm_once(journal->append, 0);
}

void journal_store(struct controller *controller, const char *name, json_t *document)
{
    if (record_writer_has_record(controller->journal->writer))
        store_text(controller->journal, name, record_encode(document), true);
    json_decref(document);
}

/* Call this before every use: systemd removes the directory when the user's last session on the
 * host ends, and then anyone can take its name. */
static bool open_local(struct journal *journal)
{
    const struct job *job = &journal->controller->job;

    return record_create_local(&journal->local, &job->identity, job->submitted, NULL) == 0;
}

static void store_locally(struct journal *journal, const char *name, json_t *document)
{
    char *text = must(record_encode(document));

    if (!field_flag(journal->head, "sealed") && open_local(journal))
        record_store(&journal->local, name, text, NULL);
    free(text);
}

void journal_store_twice(struct controller *controller, const char *name, json_t *document)
{
    store_locally(controller->journal, name, document);
    journal_store(controller, name, document);
}

bool journal_log_locally(struct controller *controller, const char *name, const char *entry,
                         bool first)
{
    struct journal *journal = controller->journal;

    if (field_flag(journal->head, "sealed"))
        return true;
    if (!open_local(journal))
        return false;
    if (first)
        store_locally(journal, "job", journal->head);
    if ((first ? append_log_begin : append_log_add)(&journal->local, name, entry, NULL) == 0)
        return true;
    append_log_remove(&journal->local, name);
    return false;
}

void journal_log(struct controller *controller, const char *name, char *entry, bool first,
                 void (*done)(bool written, void *arg), void *arg)
{
    on_append(-1, 0, controller->journal);
    record_writer_add(controller->journal->writer, name,
                      (struct write_request){.put = first ? append_log_begin : append_log_add,
                                             .text = entry,
                                             .done = done,
                                             .arg = arg});
}

json_t *journal_earlier(const struct controller *controller, const char *key)
{
    return json_object_get(controller->journal->earlier, key);
}

json_t *journal_earlier_locally(const struct controller *controller, const char *key)
{
    return json_object_get(controller->journal->earlier_local, key);
}

void journal_mesh_now(struct mesh *mesh)
{
    struct journal *journal = mesh->controller->journal;

    mesh->store_due = 0;
    if (record_writer_has_record(journal->writer))
        store_text(journal, record_mesh_name(mesh->id).text, view_encode(mesh, true),
                   mesh->verdict || mesh->abort.by || mesh->ended);
}

char *journal_mesh_last(const struct mesh *mesh)
{
    char *text = must(view_encode(mesh, false));

    store_text(mesh->controller->journal, record_mesh_name(mesh->id).text, strdup(text), true);
    return text;
}

/* Many calls make one write. */
static void store_mesh_soon(struct mesh *mesh)
{
    if (!mesh->store_due)
        mesh->store_due = clock_steady() + STORE_DELAY + (int64_t)mesh->size * STORE_DELAY_PER_RANK;
    timer_arm_once(mesh->controller->journal->store, STORE_DELAY);
}

static void on_store(evutil_socket_t fd, short what, void *arg)
{
    struct journal *journal = arg;

    for (struct mesh *mesh = journal->controller->meshes; mesh; mesh = mesh->next) {
        if (mesh->store_due > clock_steady() + STORE_DELAY / 2)
            timer_arm_once(journal->store, STORE_DELAY);
        else if (mesh->store_due)
            journal_mesh_now(mesh);
    }
}

void journal_flush(struct controller *controller, void (*done)(void *arg), void *arg)
{
    struct journal *journal = controller->journal;

    on_append(-1, 0, journal);
    record_writer_flush(journal->writer, field_flag(journal->head, "sealed"), done, arg);
}

void journal_seal(struct controller *controller)
{
    json_t *head = controller->journal->head;

    json_object_set_new(head, "ended", field_from_seconds(clock_wall()));
    json_object_set_new(head, "sealed", json_true());
    journal_store(controller, "job", json_incref(head));
    event_del(controller->journal->refresh);
    if (open_local(controller->journal))
        prune_record(&controller->journal->local);
}

const struct record *journal_record(const struct controller *controller)
{
    return record_writer_record(controller->journal->writer);
}

struct work_queue *journal_queue(const struct controller *controller)
{
    on_append(-1, 0, controller->journal);
    return record_writer_queue(controller->journal->writer);
}

static json_t *handle_follow(struct controller *controller, struct peer *peer,
                             const union message *message, struct error *error)
{
    struct follower *follower = must(malloc(sizeof(*follower)));

    follower->peer = peer;
    DL_APPEND(controller->journal->followers, follower);
    return json_object();
}

static void peer_gone(struct controller *controller, struct peer *peer)
{
    struct follower *follower, *next;

    DL_FOREACH_SAFE(controller->journal->followers, follower, next) {
        if (follower->peer == peer) {
            DL_DELETE(controller->journal->followers, follower);
            free(follower);
        }
    }
}

static void mesh_warned(struct mesh *mesh, const char *warning)
{
    journal_event(mesh->controller, mesh,
                  json_pack("{ss ss}", "event", "warning", "text", warning));
    store_mesh_soon(mesh);
}

static void attempt_began(struct mesh *mesh)
{
    record_writer_warn_of_error(mesh->controller->journal->writer);
}

static void attempt_freed(struct mesh *mesh)
{
    flush_batch(mesh->controller->journal);
}

/* The record of a job that is quiet for long must not look abandoned, or it would be pruned. */
static void on_refresh(evutil_socket_t fd, short what, void *arg)
{
    struct journal *journal = arg;
    struct controller *controller = journal->controller;
    int64_t keep = controller->site.keep;

    journal_store_twice(controller, "job", json_incref(journal->head));
    timer_arm(journal->refresh, keep ? MIN(MAX(keep / 4, SECOND), DAY) : DAY);
}

/* On a work queue of its own, since it may take minutes. */
static void prune(void *arg)
{
    const struct controller *controller = arg;
    struct path state;

    prune_local_records(clock_wall() - LOCAL_KEEP);
    if (controller->site.keep &&
        state_directory(&state, controller->site.state_dir, controller->job.identity.cluster, false,
                        NULL) == 0)
        prune_records(&state, clock_wall() - controller->site.keep);
}

static void begin_pruning(struct controller *controller)
{
    struct work_queue *queue = work_queue_create(controller->base, NULL);

    if (queue)
        work_queue_add(queue, prune, NULL, controller);
}

static void make_head(struct journal *journal)
{
    struct controller *controller = journal->controller;
    const struct job *job = &controller->job;
    const json_t *stored = journal_earlier(controller, "job");
    const json_t *local = journal_earlier_locally(controller, "job");
    int64_t started = field_seconds(stored ? stored : local, "started");

    controller->epoch = MAX(field_number(stored, "epoch"), field_number(local, "epoch")) + 1;
    journal->head = json_pack("{ss sI ss sI so so sI sb}", "cluster", job->identity.cluster, "job",
                              (json_int_t)job->identity.job, "label", job->label, "restarts",
                              (json_int_t)job->identity.restarts, "submitted",
                              field_from_seconds(job->submitted), "started",
                              field_from_seconds(started ? started : clock_wall()), "epoch",
                              (json_int_t)controller->epoch, "sealed", false);
}

static void on_started(evutil_socket_t fd, short what, void *arg)
{
    struct journal *journal = arg;

    json_decref(journal->earlier);
    json_decref(journal->earlier_local);
    journal->earlier = journal->earlier_local = NULL;
}

static int start(struct controller *controller, struct error *error)
{
    struct journal *journal = controller->journal = must(calloc(1, sizeof(*journal)));
    atomic_uint progress = 0;

    journal->controller = controller;
    journal->append = must(evtimer_new(controller->base, on_append, journal));
    journal->store = must(evtimer_new(controller->base, on_store, journal));
    journal->refresh = must(evtimer_new(controller->base, on_refresh, journal));
    if (event_base_once(controller->base, -1, EV_TIMEOUT, on_started, journal, NULL) < 0)
        return error_errno(error, "cannot start the journal");
    if (open_local(journal))
        journal->earlier_local = record_read_live(&journal->local, &progress);
    journal->writer =
        record_writer_open(controller, journal->earlier_local, &journal->earlier, error);
    if (!journal->writer)
        return -1;
    make_head(journal);
    on_refresh(-1, 0, journal);
    if (controller->epoch > 1)
        journal_event(controller, NULL,
                      json_pack("{ss ss}", "event", "controller", "text",
                                "the controller was started again"));
    else
        begin_pruning(controller);
    return 0;
}

const struct service journal_service = {
    .requests = (const struct request_handler[]){{&msg_follow, handle_follow}, {0}},
    .start = start,
    .attempt_began = attempt_began,
    .attempt_freed = attempt_freed,
    .ranks_changed = ranks_changed,
    .mesh_changed = store_mesh_soon,
    .mesh_warned = mesh_warned,
    .peer_gone = peer_gone,
};
