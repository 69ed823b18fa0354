/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/journal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <utlist.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/record/logbook.h"
#include "common/wire/field.h"
#include "plugin/controller/peer.h"
#include "plugin/controller/view.h"
#include "plugin/controller/worker.h"

/* A mesh is stored whole, so a large one is stored less often. */
#define STORE_DELAY (300 * MILLISECOND)
#define STORE_DELAY_PER_RANK 50

/* What a stuck file system may hold up. Beyond it, writes are dropped. */
#define BACKLOG_MAX (256 << 20)

#define RANGES_IN_NEWS 32

struct follower {
    struct peer *peer;
    struct follower *next;
};

/* A status event that more ranks may still join, until this turn of the loop ends. */
struct news {
    const struct mesh *mesh; /* NULL if there is none */
    struct rankvalue value;  /* it owns the message */
    struct rankset ranks;
};

struct journal {
    struct controller *controller;
    struct path state;
    struct record record;
    bool has_record;
    struct error trouble; /* the first write that failed */
    bool told;
    struct worker *worker;
    size_t backlog;

    json_t *head;
    struct news news;
    struct text lines; /* events that the worker has not been given */
    int64_t sequence;
    int64_t last_time;
    struct follower *followers;
    struct event *append;
    struct event *store;
    struct event *refresh;
};

/* One write. Without `put` it appends to the events. */
struct write {
    struct journal *journal;
    int (*put)(const struct record *record, const char *name, const char *text,
               struct error *error);
    char name[64];
    char *text;
    void (*lost)(void *arg); /* or NULL, and then the user is told */
    void *arg;
    bool failed;
    bool superseded;
    struct error error;
};

static void tell_of_trouble(struct journal *journal)
{
    struct mesh *mesh = journal->controller->meshes;

    while (mesh && mesh->passive)
        mesh = mesh->next;
    if (!mesh || journal->told || *journal->trouble.text == '\0')
        return;
    journal->told = true;
    mesh_warn(mesh,
              "%s; the ranks run on, but their record is not kept: mend that, or set "
              "SMESH_STATE_DIR to a folder that you can write",
              journal->trouble.text);
}

/* On the worker. A controller that another has replaced must write no more. */
static void run_write(void *arg)
{
    struct write *write = arg;
    const struct record *record = &write->journal->record;

    if (!write->put) {
        write->failed = record_append(record, write->text, &write->error) < 0;
        return;
    }

    json_t *head = record_load(record, "job", NULL);

    write->superseded = field_number(head, "epoch") > write->journal->controller->epoch;
    write->failed =
        !write->superseded && write->put(record, write->name, write->text, &write->error) < 0;
    json_decref(head);
}

static void end_write(void *arg)
{
    struct write *write = arg;
    struct journal *journal = write->journal;

    if (write->superseded)
        _exit(0);
    if (write->failed && write->lost)
        write->lost(write->arg);
    else if (write->failed && *journal->trouble.text == '\0')
        journal->trouble = write->error;
    journal->backlog -= strlen(write->text);
    free(write->text);
    free(write);
    tell_of_trouble(journal);
}

/* Takes the text of `model`. */
static void begin_write(struct journal *journal, const char *name, struct write model)
{
    bool stuck = journal->backlog >= BACKLOG_MAX;
    struct write *write =
        model.text && journal->has_record && !stuck ? malloc(sizeof(*write)) : NULL;

    if (stuck && *journal->trouble.text == '\0')
        error_set(&journal->trouble, "the state folder's file system did not keep up");
    if (write) {
        *write = model;
        write->journal = journal;
        snprintf(write->name, sizeof(write->name), "%s", name);
        if (worker_add(journal->worker, run_write, end_write, write) == 0) {
            journal->backlog += strlen(model.text);
            return;
        }
    }
    free(write);
    free(model.text);
    if (model.lost && journal->has_record)
        model.lost(model.arg);
}

/* Takes `text`. */
static void store_text(struct journal *journal, const char *name, char *text)
{
    begin_write(journal, name, (struct write){.put = record_store, .text = text});
}

static void add_event(struct journal *journal, const struct mesh *mesh, json_t *event)
{
    const struct controller *controller = journal->controller;
    int64_t now = clock_wall();

    if (now > journal->last_time)
        journal->last_time = now;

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
        peer_send(follower->peer, json_pack("{ss sO}", "type", "event", "event", whole));
    json_decref(whole);
}

static void publish_news(struct journal *journal)
{
    struct news *news = &journal->news;

    if (!news->mesh)
        return;

    json_t *event = view_of_value(&news->value, &news->ranks);

    json_object_set_new(event, "event", json_string("status"));
    add_event(journal, news->mesh, event);
    free((char *)news->value.message);
    rankset_clear(&news->ranks);
    news->mesh = NULL;
}

static void on_append(evutil_socket_t fd, short what, void *arg)
{
    struct journal *journal = arg;

    publish_news(journal);
    if (journal->lines.length > 0)
        begin_write(journal, "", (struct write){.text = text_take(&journal->lines)});
}

void journal_event(struct controller *controller, const struct mesh *mesh, json_t *event)
{
    publish_news(controller->journal);
    add_event(controller->journal, mesh, event);
}

void journal_status(const struct mesh *mesh, const struct rankvalue *value,
                    const struct rankset *ranks)
{
    struct journal *journal = mesh->controller->journal;
    struct news *news = &journal->news;

    if (news->mesh != mesh || !rankvalue_equal(&news->value, value) ||
        news->ranks.count >= RANGES_IN_NEWS) {
        publish_news(journal);
        news->mesh = mesh;
        news->value = *value;
        news->value.message = value->message ? must(strdup(value->message)) : NULL;
    }
    rankset_add_set(&news->ranks, ranks);
    timer_arm_once(journal->append, 0);
}

void journal_store(struct controller *controller, const char *name, json_t *document)
{
    if (controller->journal->has_record)
        store_text(controller->journal, name, record_encode(document));
    json_decref(document);
}

void journal_log(struct controller *controller, const char *name, char *entry, bool first,
                 void (*lost)(void *arg), void *arg)
{
    on_append(-1, 0, controller->journal);
    begin_write(
        controller->journal, name,
        (struct write){
            .put = first ? logbook_begin : logbook_add, .text = entry, .lost = lost, .arg = arg});
}

json_t *journal_load(struct controller *controller, const char *name)
{
    const struct record *record = journal_record(controller);

    return record && controller->epoch > 1 ? record_load(record, name, NULL) : NULL;
}

void journal_mesh_now(struct mesh *mesh)
{
    struct journal *journal = mesh->controller->journal;

    mesh->store_due = 0;
    if (journal->has_record)
        store_text(journal, record_mesh_name(mesh->id).text, view_encode(mesh, true));
}

char *journal_mesh_last(const struct mesh *mesh)
{
    char *text = must(view_encode(mesh, false));

    store_text(mesh->controller->journal, record_mesh_name(mesh->id).text, strdup(text));
    return text;
}

void journal_mesh(struct mesh *mesh)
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
    on_append(-1, 0, controller->journal);
    if (worker_add(controller->journal->worker, NULL, done, arg) < 0 && done)
        done(arg);
}

void journal_seal(struct controller *controller)
{
    json_t *head = controller->journal->head;

    json_object_set_new(head, "ended", field_from_seconds(clock_wall()));
    json_object_set_new(head, "sealed", json_true());
    journal_store(controller, "job", json_incref(head));
}

const struct record *journal_record(const struct controller *controller)
{
    return controller->journal->has_record ? &controller->journal->record : NULL;
}

struct worker *journal_worker(const struct controller *controller)
{
    on_append(-1, 0, controller->journal);
    return controller->journal->worker;
}

void journal_follow(struct controller *controller, struct peer *peer)
{
    struct follower *follower = malloc(sizeof(*follower));

    if (follower) {
        follower->peer = peer;
        LL_PREPEND(controller->journal->followers, follower);
    }
}

static void peer_gone(struct controller *controller, struct peer *peer)
{
    for (struct follower **link = &controller->journal->followers; *link;) {
        struct follower *follower = *link;

        if (follower->peer == peer) {
            *link = follower->next;
            free(follower);
        } else {
            link = &follower->next;
        }
    }
}

static void attempt_began(struct mesh *mesh)
{
    tell_of_trouble(mesh->controller->journal);
}

static void attempt_freed(struct mesh *mesh)
{
    publish_news(mesh->controller->journal);
}

/* The record of a job that is quiet for long must not look abandoned to those who prune. */
static void on_refresh(evutil_socket_t fd, short what, void *arg)
{
    struct journal *journal = arg;
    struct controller *controller = journal->controller;

    journal_store(controller, "job", json_incref(journal->head));
    if (controller->site.keep)
        timer_arm(journal->refresh, MAX(controller->site.keep / 4, SECOND));
}

static void prune(void *arg)
{
    struct journal *journal = arg;

    record_prune(&journal->state, clock_wall() - journal->controller->site.keep);
}

static void open_record(struct journal *journal)
{
    struct controller *controller = journal->controller;
    const struct job *job = &controller->job;

    journal->has_record = state_folder(&journal->state, controller->site.state_dir,
                                       job->identity.cluster, true, &journal->trouble) == 0 &&
                          record_create(&journal->record, &journal->state, &job->identity,
                                        job->submitted, &journal->trouble) == 0;

    json_t *earlier = journal->has_record ? record_load(&journal->record, "job", NULL) : NULL;

    controller->epoch = field_number(earlier, "epoch") + 1;
    journal->head = json_pack(
        "{ss sI ss sI so so sI sb}", "cluster", job->identity.cluster, "job",
        (json_int_t)job->identity.job, "label", job->label, "restarts",
        (json_int_t)job->identity.restarts, "submitted", field_from_seconds(job->submitted),
        "started", field_from_seconds(earlier ? field_seconds(earlier, "started") : clock_wall()),
        "epoch", (json_int_t)controller->epoch, "sealed", false);
    json_decref(earlier);
}

static int start(struct controller *controller, struct error *error)
{
    static struct journal journal;

    journal.controller = controller;
    journal.append = evtimer_new(controller->base, on_append, &journal);
    journal.store = evtimer_new(controller->base, on_store, &journal);
    journal.refresh = evtimer_new(controller->base, on_refresh, &journal);
    if (!journal.append || !journal.store || !journal.refresh)
        return error_errno(error, "cannot start the journal");
    if (!(journal.worker = worker_create(controller->base, error)))
        return -1;
    controller->journal = &journal;
    open_record(&journal);
    on_refresh(-1, 0, &journal);
    if (controller->epoch > 1)
        journal_event(controller, NULL,
                      json_pack("{ss ss}", "event", "controller", "text",
                                "the controller was started again"));
    else if (journal.has_record && controller->site.keep)
        worker_add(controller->slurm, prune, NULL, &journal);
    return 0;
}

const struct service journal_service = {
    .start = start,
    .attempt_began = attempt_began,
    .attempt_freed = attempt_freed,
    .peer_gone = peer_gone,
};
