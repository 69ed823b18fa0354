/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The job's own lease, under --mesh-ttl. Steps, work in the script and requests renew it. Once it
 * has expired, a mark in the Comment tells the scheduler plugins that the job is on offer. Every
 * doubt counts as a renewal: a controller that starts again, or a step that may have run until just
 * now. */
#include <stdlib.h>
#include <sys/param.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/scheduler/lease_mark.h"
#include "common/wire/field.h"
#include "plugin/controller/comment.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/peer.h"
#include "plugin/controller/pool/script_load.h"
#include "plugin/controller/work_queue.h"
#include "plugin/slurm/allocation.h"
#include "plugin/slurm/usage.h"

#define LOOKS_PER_TTL 4
#define LOOK_INTERVAL_MIN (250 * MILLISECOND)
#define LOOK_INTERVAL_MAX MINUTE

/* One look at Slurm. The worker owns it until it is done. */
struct look {
    uint32_t job;
    bool is_due;
    bool expects_mark;
    bool answered;
    bool busy;
    bool script_works;
    bool mark_gone;
};

/* A write of the Comment that is under way. */
struct write {
    struct expiry *expiry;
    struct promise *renewal; /* that waits for it, or NULL */
    uint64_t change;
};

struct expiry {
    struct controller *controller;
    struct event *timer;
    int64_t ttl;
    int64_t expires;  /* on the steady clock */
    bool expired;     /* and so the Comment is to have the mark */
    uint64_t changes; /* of `expired` */
    uint64_t written; /* the last change that is known to be in the Comment */
    bool was_busy;
    struct look look;
    struct script_load script; /* the worker's */
};

static int64_t expires_on_wall(const struct expiry *expiry)
{
    return clock_wall() + expiry->expires - clock_steady();
}

static json_t *renewal(const struct expiry *expiry)
{
    return json_pack("{so}", "expires", field_from_seconds(expires_on_wall(expiry)));
}

static void on_written(bool written, void *arg)
{
    struct write *write = arg;
    struct expiry *expiry = write->expiry;

    if (written)
        expiry->written = MAX(expiry->written, write->change);
    promise_keep(write->renewal,
                 written ? renewal(expiry)
                         : json_pack("{ss}", "error",
                                     "the lease is not renewed: Slurm did not take the change to "
                                     "the job's Comment, so the job may still be reclaimed"));
    free(write);
}

static void write_comment(struct expiry *expiry, struct promise *promise)
{
    struct write *write = must(malloc(sizeof(*write)));

    *write = (struct write){expiry, promise, expiry->changes};
    comment_flush(expiry->controller, on_written, write);
}

static void change(struct expiry *expiry, bool expired, const char *text)
{
    struct controller *controller = expiry->controller;
    struct lease_mark_word word =
        lease_mark_word(controller->job.identity.restarts, expires_on_wall(expiry));

    expiry->expired = expired;
    expiry->changes++;
    comment_set_mark(controller, expired ? word.text : NULL);
    journal_event(controller, NULL, json_pack("{ss ss}", "event", "job-lease", "text", text));
}

static void renew(struct expiry *expiry)
{
    expiry->expires = clock_steady() + expiry->ttl;
    if (expiry->expired)
        change(expiry, false, "the job's lease was renewed");
}

static void run_look(void *arg)
{
    struct expiry *expiry = arg;
    struct look *look = &expiry->look;
    json_t *shells = look->is_due ? usage_shell_nodes(look->job) : json_object();
    json_t *busy = allocation_busy_nodes(look->job, NULL);
    char *comment = look->expects_mark ? job_read_comment(look->job, NULL) : NULL;
    struct lease_mark mark;

    look->answered = busy && shells;
    look->busy = json_object_size(busy) + json_object_size(shells) > 0;
    look->script_works = script_load_works(&expiry->script, &expiry->controller->job.identity);
    look->mark_gone = comment && !lease_mark_read(&mark, comment);
    json_decref(busy);
    json_decref(shells);
    free(comment);
}

/* The longer a job has been abandoned, the less often it is looked at. */
static int64_t time_to_next_look(const struct expiry *expiry)
{
    int64_t left = expiry->expires - clock_steady();
    int64_t interval = MIN(MAX(expiry->ttl, -left) / LOOKS_PER_TTL, LOOK_INTERVAL_MAX);

    interval = MAX(interval, LOOK_INTERVAL_MIN);
    return left > 0 ? MIN(left, interval) : interval;
}

/* slurmctld removes the mark when a step runs, however briefly. */
static void on_looked(void *arg)
{
    struct expiry *expiry = arg;
    const struct look *look = &expiry->look;
    bool busy = look->busy || expiry->controller->meshes;

    if (busy || expiry->was_busy || look->script_works || look->mark_gone)
        renew(expiry);
    else if (look->answered && look->is_due && !expiry->expired &&
             clock_steady() >= expiry->expires)
        change(expiry, true, "the job's lease expired: a pending job may reclaim its resources");
    expiry->was_busy = busy;
    if (expiry->written < expiry->changes)
        write_comment(expiry, NULL);
    timer_arm(expiry->timer, time_to_next_look(expiry));
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct expiry *expiry = arg;

    expiry->look =
        (struct look){.job = expiry->controller->job.identity.job,
                      .is_due = clock_steady() >= expiry->expires,
                      .expects_mark = expiry->expired && expiry->written == expiry->changes};
    if (work_queue_add(expiry->controller->slurm, run_look, on_looked, expiry) < 0)
        timer_arm(expiry->timer, LOOK_INTERVAL_MAX);
}

static json_t *handle_renew(struct controller *controller, struct peer *peer, const json_t *request,
                            struct error *error)
{
    struct expiry *expiry = controller->expiry;

    if (!expiry) {
        error_set(error, "job %s has no lease of its own: it was submitted without --mesh-ttl",
                  controller->job.label);
        return NULL;
    }
    renew(expiry);
    if (expiry->written == expiry->changes)
        return renewal(expiry);
    write_comment(expiry, peer_promise(peer));
    return REPLY_LATER;
}

static int start(struct controller *controller, struct error *error)
{
    static struct expiry expiry;

    expiry.ttl = settings_number(&controller->settings, SETTING_TTL);
    if (!expiry.ttl)
        return 0;
    expiry.controller = controller;
    expiry.timer = must(evtimer_new(controller->base, on_timer, &expiry));
    expiry.changes = 1; /* an earlier controller may have left its mark */
    controller->expiry = &expiry;
    renew(&expiry);
    timer_arm(expiry.timer, 0);
    return 0;
}

static void note_attempt(struct mesh *mesh)
{
    struct expiry *expiry = mesh->controller->expiry;

    if (expiry)
        renew(expiry);
}

const struct service expiry_service = {
    .requests = (const struct request_handler[]){{"renew", handle_renew}, {0}},
    .start = start,
    .attempt_began = note_attempt,
    .attempt_ended = note_attempt,
};
