/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/comment.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <utlist.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/record/comment_entry.h"
#include "common/record/comment_text.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/work_queue.h"

#define BURST 5
#define GATHER_DELAY (300 * MILLISECOND)
#define URGENT_DELAY (400 * MILLISECOND) /* long enough for the verdict to be in */
#define FINISHED_SHOWN 3
#define RETRIES_MAX 2
#define USER_PAUSE (250 * MILLISECOND)

/* Why a write is made, from the weakest reason to the strongest. */
enum cause {
    CAUSE_CHANGE,
    CAUSE_LIKELY_END, /* the job may end now, or may go on to its next step */
    CAUSE_REQUIRED,   /* a failure, the job's end or the lease's mark */
};

struct waiter {
    void (*done)(bool written, void *arg);
    void *arg;
    struct waiter *next;
};

struct comment {
    struct controller *controller;
    struct work_queue *queue;
    struct event *timer;
    int64_t changes_budget; /* see budget_wait */
    int64_t ends_budget;
    bool urgent;
    bool shows_live; /* the Comment may be showing a mesh as live */
    bool user_edits; /* the user has been seen to change the Comment */
    bool warned_no_room;
    enum cause cause; /* of the waiters */
    int failures;
    json_t *finished; /* the entries of the last meshes that were closed */
    char *mark;
    json_t *written; /* what the Comment holds, as far as we know */
    struct waiter *waiters;

    /* The write in flight, which only the queue's thread touches. */
    struct comment_text text;
    json_t *writing;
    enum cause writing_cause;
    bool writing_live;
    struct waiter *writing_waiters;
    bool user_changed;
    enum {
        WRITE_DONE,
        WRITE_FAILED,
        WRITE_UNANSWERED, /* slurmctld is down, so this is retried without limit */
        WRITE_YIELDED,    /* to the user */
        WRITE_UNMARKED,   /* the user's text leaves no place for the mark */
    } outcome;
};

/* A budget allows a burst of writes, and then one for each interval. It is kept as the time at
 * which it is full again. Returns the time until it allows a write. */
static int64_t budget_wait(const struct comment *comment, int64_t budget)
{
    return budget - (BURST - 1) * comment->controller->site.comment_interval - clock_steady();
}

static void budget_spend(const struct comment *comment, int64_t *budget)
{
    *budget = MAX(*budget, clock_steady()) + comment->controller->site.comment_interval;
}

static json_t *comment_entry_of(const struct mesh *mesh)
{
    return comment_entry_create(mesh->name, mesh->attempt, mesh->statuses, mesh->verdict);
}

/* {"entries": [...], "mark": WORD}. A mesh of a name that is live again is no longer shown. */
static json_t *wanted_content(const struct comment *comment)
{
    const struct controller *controller = comment->controller;
    json_t *entries = json_array();
    json_t *entry;
    size_t i;

    if (controller->site.comment_interval) {
        json_array_foreach(comment->finished, i, entry) {
            if (!mesh_find(controller, comment_entry_name(entry)))
                json_array_append_new(entries, json_deep_copy(entry));
        }
        for (const struct mesh *mesh = controller->meshes; mesh; mesh = mesh->next)
            json_array_append_new(entries, comment_entry_of(mesh));
    }
    return json_pack("{so ss?}", "entries", entries, "mark", comment->mark);
}

/* On the work queue. Returns as comment_text_read does. */
static int read_comment(struct comment *comment, char **old)
{
    free(*old);
    *old = job_read_comment(comment->controller->job.identity.job, NULL);
    comment->outcome = !*old && errno == EIO ? WRITE_UNANSWERED : WRITE_FAILED;

    int changed = *old ? comment_text_read(&comment->text, *old) : -1;

    comment->user_changed |= changed > 0;
    return changed;
}

/* On the work queue. This lets the first write tell whether the user changes the Comment. */
static void run_first_read(void *arg)
{
    char *old = NULL;

    read_comment(arg, &old);
    free(old);
}

/* On the work queue. */
static void run_write(void *arg)
{
    struct comment *comment = arg;
    uint32_t job = comment->controller->job.identity.job;
    const json_t *entries = json_object_get(comment->writing, "entries");
    const char *mark = json_string_value(json_object_get(comment->writing, "mark"));
    char *old = NULL;
    int changed = read_comment(comment, &old);

    /* The job may not be ending, so do not risk overwriting a user who is still editing. */
    if (changed > 0 && comment->writing_cause == CAUSE_LIKELY_END) {
        usleep(USER_PAUSE);
        changed = read_comment(comment, &old);
    }
    if (changed > 0 && comment->writing_cause != CAUSE_REQUIRED) {
        comment->outcome = WRITE_YIELDED;
    } else if (changed >= 0) {
        const char *new = comment_text_compose(&comment->text, entries, mark);

        if (new && (strcmp(old, new) == 0 || job_write_comment(job, new, NULL) == 0))
            comment->outcome = !mark || strstr(new, mark) ? WRITE_DONE : WRITE_UNMARKED;
    }
    free(old);
}

static void notify_waiters(struct waiter *waiters, bool written)
{
    struct waiter *waiter;
    struct waiter *next;

    LL_FOREACH_SAFE(waiters, waiter, next) {
        if (waiter->done)
            waiter->done(written, waiter->arg);
        free(waiter);
    }
}

static bool begin_write(struct comment *comment);

static void warn_no_room(struct comment *comment)
{
    if (!comment->warned_no_room)
        journal_event(
            comment->controller, NULL,
            json_pack("{ss ss}", "event", "job-lease", "text",
                      "the job cannot be reclaimed, since its Comment has no place for "
                      "the lease's mark: shorten it, or if it is JSON make it an object"));
    comment->warned_no_room = true;
}

static void end_write(void *arg)
{
    struct comment *comment = arg;
    struct waiter *writing_waiters = comment->writing_waiters;
    bool succeeded = comment->outcome == WRITE_DONE;
    bool failed = comment->outcome == WRITE_FAILED || comment->outcome == WRITE_UNMARKED;

    comment->user_edits = comment->user_changed;
    if (succeeded)
        comment->shows_live = comment->writing_live && comment->text.has_ours;
    else if (comment->outcome == WRITE_YIELDED)
        comment->shows_live = comment->text.has_ours;
    else if (comment->user_edits && comment->writing_cause == CAUSE_REQUIRED)
        comment->urgent = true; /* no other write would make up for it */
    if (comment->outcome == WRITE_UNMARKED)
        warn_no_room(comment);
    json_decref(comment->written);
    comment->written = succeeded ? json_incref(comment->writing) : NULL;
    comment->failures = succeeded ? 0 : comment->failures + failed;
    json_decref(comment->writing);
    comment->writing = NULL;
    comment->writing_waiters = NULL;
    if (comment->waiters)
        begin_write(comment);
    else if (comment->failures <= RETRIES_MAX)
        timer_arm_once(comment->timer, GATHER_DELAY);
    notify_waiters(writing_waiters, succeeded);
}

/* Returns whether a write has begun. */
static bool begin_write(struct comment *comment)
{
    struct waiter *waiters = comment->waiters;

    if (comment->writing)
        return false;
    comment->waiters = NULL;
    comment->writing_cause = comment->urgent ? CAUSE_REQUIRED : comment->cause;
    comment->cause = CAUSE_CHANGE;
    comment->urgent = false;

    json_t *content = must(wanted_content(comment));

    if (json_equal(content, comment->written)) {
        json_decref(content);
        notify_waiters(waiters, true);
        return false;
    }
    comment->writing = content;
    comment->writing_live = comment->controller->meshes != NULL;
    comment->writing_waiters = waiters;
    comment->shows_live |= comment->writing_live;
    work_queue_add(comment->queue, run_write, end_write, comment);
    return true;
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct comment *comment = arg;
    int64_t wait = comment->urgent ? 0 : budget_wait(comment, comment->changes_budget);
    bool charged = !comment->urgent;

    if (comment->user_edits && !comment->urgent)
        return;
    if (wait > 0)
        timer_arm(comment->timer, wait);
    else if (begin_write(comment) && charged)
        budget_spend(comment, &comment->changes_budget);
}

static void mesh_changed(struct mesh *mesh)
{
    timer_arm_once(mesh->controller->comment->timer, GATHER_DELAY);
}

void comment_write_soon(struct controller *controller)
{
    if (!controller->comment->urgent)
        timer_arm(controller->comment->timer, URGENT_DELAY);
    controller->comment->urgent = true;
}

static void write_now(struct comment *comment, enum cause cause,
                      void (*done)(bool written, void *arg), void *arg)
{
    struct waiter *waiter = must(malloc(sizeof(*waiter)));

    *waiter = (struct waiter){done, arg, NULL};
    LL_APPEND(comment->waiters, waiter);
    comment->cause = MAX(comment->cause, cause);
    begin_write(comment);
}

void comment_flush(struct controller *controller, void (*done)(bool written, void *arg), void *arg)
{
    write_now(controller->comment, CAUSE_REQUIRED, done, arg);
}

/* Where the user changes the Comment too, a series of meshes gets no burst of writes. */
void comment_write_at_end(struct controller *controller, void (*done)(bool written, void *arg),
                          void *arg)
{
    struct comment *comment = controller->comment;
    bool affordable = comment->user_edits ? comment->ends_budget <= clock_steady()
                                          : budget_wait(comment, comment->ends_budget) <= 0;

    if (affordable)
        budget_spend(comment, &comment->ends_budget);
    if (affordable || comment->urgent || comment->shows_live)
        write_now(comment, CAUSE_LIKELY_END, done, arg);
    else
        done(false, arg);
}

void comment_set_mark(struct controller *controller, const char *word)
{
    free(controller->comment->mark);
    controller->comment->mark = word ? strdup(word) : NULL;
}

/* Drops the oldest entry, unless it is the latest one with a verdict. */
static void drop_oldest(json_t *finished)
{
    bool is_latest_verdict = comment_entry_has_verdict(json_array_get(finished, 0));

    for (size_t i = 1; i < json_array_size(finished); i++)
        is_latest_verdict &= !comment_entry_has_verdict(json_array_get(finished, i));
    json_array_remove(finished, is_latest_verdict ? 1 : 0);
}

static void mesh_closed(struct mesh *mesh)
{
    json_t *finished = mesh->controller->comment->finished;

    for (size_t i = json_array_size(finished); i-- > 0;) {
        if (strcmp(comment_entry_name(json_array_get(finished, i)), mesh->name) == 0)
            json_array_remove(finished, i);
    }
    json_array_append_new(finished, comment_entry_of(mesh));
    if (json_array_size(finished) > FINISHED_SHOWN)
        drop_oldest(finished);
    mesh_changed(mesh);
}

static int start(struct controller *controller, struct error *error)
{
    struct comment *comment = must(calloc(1, sizeof(*comment)));

    comment->controller = controller;
    comment->finished = json_array();
    comment->timer = must(evtimer_new(controller->base, on_timer, comment));
    controller->comment = comment;
    /* The job's first controller has written nothing; what a later one finds is not known. */
    if (controller->epoch == 1)
        comment->written = wanted_content(comment);
    comment->text.inherited = controller->epoch != 1 || controller->job.identity.restarts > 0;
    comment->queue = work_queue_create(controller->base, error);
    if (comment->queue && controller->site.comment_interval)
        work_queue_add(comment->queue, run_first_read, NULL, comment);
    return comment->queue ? 0 : -1;
}

const struct service comment_service = {
    .start = start, .mesh_changed = mesh_changed, .mesh_closed = mesh_closed};
