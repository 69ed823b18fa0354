/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/comment.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/record/caption.h"
#include "plugin/controller/view.h"
#include "plugin/controller/worker.h"

#define BURST 5
#define GATHER_DELAY (300 * MILLISECOND)
#define HURRY_DELAY (400 * MILLISECOND) /* long enough for the verdict to be in */
#define FINISHED_SHOWN 3
#define RETRIES_MAX 2

/* A burst of writes, and then one for each interval. `clear` is when all of it has come back. */
struct budget {
    int64_t clear;
};

struct waiter {
    void (*done)(bool written, void *arg);
    void *arg;
    struct waiter *next;
};

struct comment {
    struct controller *controller;
    struct worker *worker;
    struct event *timer;
    struct budget changes;
    struct budget ends;
    bool hurried;
    bool shows_live; /* the last write had a live mesh in it */
    int failures;
    json_t *finished; /* the captions of the last meshes that were closed */
    char *mark;
    json_t *written; /* what the Comment holds, as far as we know */
    struct waiter *waiters;

    /* The write in flight, which is the worker's alone. */
    json_t *writing;
    struct waiter *served;
    bool succeeded;
    bool unanswered; /* slurmctld is away, which is no reason to give up */
};

static int64_t budget_wait(const struct comment *comment, const struct budget *budget)
{
    return budget->clear - (BURST - 1) * comment->controller->site.comment_interval -
           clock_steady();
}

static void budget_spend(const struct comment *comment, struct budget *budget)
{
    int64_t now = clock_steady();

    budget->clear =
        (budget->clear > now ? budget->clear : now) + comment->controller->site.comment_interval;
}

static json_t *caption_of(const struct mesh *mesh)
{
    json_t *view = view_of_mesh(mesh, VIEW_ATTEMPT);
    json_t *caption = caption_create(view);

    json_decref(view);
    return caption;
}

/* {"captions": [...], "mark": WORD}. A mesh of a name that is live again is no longer shown. */
static json_t *wanted(const struct comment *comment)
{
    const struct controller *controller = comment->controller;
    json_t *captions = json_array();
    json_t *caption;
    size_t i;

    if (controller->site.comment_interval) {
        json_array_foreach(comment->finished, i, caption) {
            if (!mesh_find(controller, caption_name(caption)))
                json_array_append_new(captions, json_deep_copy(caption));
        }
        for (const struct mesh *mesh = controller->meshes; mesh; mesh = mesh->next)
            json_array_append_new(captions, caption_of(mesh));
    }
    return json_pack("{so ss?}", "captions", captions, "mark", comment->mark);
}

/* On the worker. The Comment is read each time, since the user may have changed their part. */
static void run_write(void *arg)
{
    struct comment *comment = arg;
    uint32_t job = comment->controller->job.identity.job;
    const char *mark = json_string_value(json_object_get(comment->writing, "mark"));
    char *old = job_read_comment(job, NULL);

    comment->unanswered = !old && errno == EIO;

    char *new =
        old ? caption_compose(old, json_object_get(comment->writing, "captions"), mark) : NULL;

    comment->succeeded = new && (strcmp(old, new) == 0 || job_write_comment(job, new, NULL) == 0) &&
                         (!mark || strstr(new, mark));
    free(old);
    free(new);
}

static void release(struct waiter *waiters, bool written)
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

static void end_write(void *arg)
{
    struct comment *comment = arg;
    struct waiter *served = comment->served;
    bool succeeded = comment->succeeded;

    json_decref(comment->written);
    comment->written = succeeded ? json_incref(comment->writing) : NULL;
    comment->failures = succeeded ? 0 : comment->failures + !comment->unanswered;
    json_decref(comment->writing);
    comment->writing = NULL;
    comment->served = NULL;
    if (comment->waiters)
        begin_write(comment);
    else if (comment->failures <= RETRIES_MAX)
        comment_touch(comment->controller);
    release(served, succeeded);
}

/* Returns whether a write has begun. */
static bool begin_write(struct comment *comment)
{
    struct waiter *waiters = comment->waiters;

    if (comment->writing)
        return false;
    comment->waiters = NULL;
    comment->hurried = false;
    comment->writing = wanted(comment);
    comment->served = waiters;

    bool same = json_equal(comment->writing, comment->written);

    if (!same && comment->writing &&
        worker_add(comment->worker, run_write, end_write, comment) == 0) {
        comment->shows_live = comment->controller->meshes != NULL;
        return true;
    }
    json_decref(comment->writing);
    comment->writing = NULL;
    comment->served = NULL;
    release(waiters, same);
    return false;
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct comment *comment = arg;
    int64_t wait = comment->hurried ? 0 : budget_wait(comment, &comment->changes);
    bool charged = !comment->hurried;

    if (wait > 0)
        timer_arm(comment->timer, wait);
    else if (begin_write(comment) && charged)
        budget_spend(comment, &comment->changes);
}

void comment_touch(struct controller *controller)
{
    timer_arm_once(controller->comment->timer, GATHER_DELAY);
}

void comment_hurry(struct controller *controller)
{
    if (!controller->comment->hurried)
        timer_arm(controller->comment->timer, HURRY_DELAY);
    controller->comment->hurried = true;
}

void comment_flush(struct controller *controller, void (*done)(bool written, void *arg), void *arg)
{
    struct waiter *waiter = malloc(sizeof(*waiter));

    if (!waiter) {
        if (done)
            done(false, arg);
        return;
    }
    *waiter = (struct waiter){done, arg, NULL};
    LL_APPEND(controller->comment->waiters, waiter);
    begin_write(controller->comment);
}

void comment_settle(struct controller *controller, void (*done)(bool written, void *arg), void *arg)
{
    struct comment *comment = controller->comment;

    if (budget_wait(comment, &comment->ends) <= 0) {
        budget_spend(comment, &comment->ends);
    } else if (!comment->hurried && !comment->shows_live) {
        done(false, arg);
        return;
    }
    comment_flush(controller, done, arg);
}

void comment_set_mark(struct controller *controller, const char *word)
{
    free(controller->comment->mark);
    controller->comment->mark = word ? strdup(word) : NULL;
}

static void mesh_closed(struct mesh *mesh)
{
    json_t *finished = mesh->controller->comment->finished;

    for (size_t i = json_array_size(finished); i-- > 0;) {
        if (strcmp(caption_name(json_array_get(finished, i)), mesh->name) == 0)
            json_array_remove(finished, i);
    }
    json_array_append_new(finished, caption_of(mesh));
    if (json_array_size(finished) > FINISHED_SHOWN)
        json_array_remove(finished, 0);
    comment_touch(mesh->controller);
}

static int start(struct controller *controller, struct error *error)
{
    static struct comment comment;

    comment.controller = controller;
    comment.finished = json_array();
    comment.timer = evtimer_new(controller->base, on_timer, &comment);
    if (!comment.timer)
        return error_errno(error, "cannot keep the Comment");
    controller->comment = &comment;
    /* The job's first controller has written nothing; what a later one finds is not known. */
    if (controller->epoch == 1)
        comment.written = wanted(&comment);
    comment.worker = worker_create(controller->base, error);
    return comment.worker ? 0 : -1;
}

const struct service comment_service = {.start = start, .mesh_closed = mesh_closed};
