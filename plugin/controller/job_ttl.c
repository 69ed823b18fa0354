/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The job's own lease, under --mesh-ttl. Steps, work in the script and requests renew it. Once it
 * has expired, a mark in the Comment tells the scheduler plugins that the job is on offer. To be
 * safe, whatever is uncertain counts as a renewal: a restart of the controller, or a step that may
 * have run until just now. */
#include <stdlib.h>
#include <sys/param.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/scheduler/lease_mark.h"
#include "plugin/controller/comment.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/peer.h"
#include "plugin/controller/script_activity.h"
#include "plugin/controller/work_queue.h"
#include "plugin/slurm/allocation.h"
#include "plugin/slurm/step.h"

#define CHECKS_PER_TTL 4
#define CHECK_INTERVAL_MIN (250 * MILLISECOND)
#define CHECK_INTERVAL_MAX MINUTE

/* One check of whether the job is in use. The work queue owns it until it is done. */
struct usage_check {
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
    struct job_ttl *lease;
    struct pending_reply *renewal; /* that waits for it, or NULL */
    uint64_t change;
};

struct job_ttl {
    struct controller *controller;
    struct event *timer;
    int64_t ttl;
    int64_t expires;  /* on the steady clock */
    bool expired;     /* and so the Comment is to have the mark */
    uint64_t changes; /* of `expired` */
    uint64_t written; /* the last change that is known to be in the Comment */
    bool was_busy;
    struct usage_check check;
    struct script_activity script; /* the work queue's */
};

static int64_t expires_on_wall(const struct job_ttl *lease)
{
    return clock_wall() + lease->expires - clock_steady();
}

static json_t *renewal(const struct job_ttl *lease)
{
    return MESSAGE_PACK(renewed, .expires = expires_on_wall(lease));
}

static void on_written(bool written, void *arg)
{
    struct write *write = arg;
    struct job_ttl *lease = write->lease;

    if (written)
        lease->written = MAX(lease->written, write->change);
    pending_reply_send(
        write->renewal,
        written
            ? renewal(lease)
            : MESSAGE_PACK(refusal,
                           .error = "the lease is not renewed: Slurm did not take the change to "
                                    "the job's Comment, so the job may still be reclaimed"));
    free(write);
}

static void write_comment(struct job_ttl *lease, struct pending_reply *pending)
{
    struct write *write = must(malloc(sizeof(*write)));

    *write = (struct write){lease, pending, lease->changes};
    comment_flush(lease->controller, on_written, write);
}

static void set_expired(struct job_ttl *lease, bool expired, const char *text)
{
    struct controller *controller = lease->controller;
    struct lease_mark_word word =
        lease_mark_word(controller->job.identity.restarts, expires_on_wall(lease));

    lease->expired = expired;
    lease->changes++;
    comment_set_mark(controller, expired ? word.text : NULL);
    journal_event(controller, NULL, json_pack("{ss ss}", "event", "job-lease", "text", text));
}

static void renew(struct job_ttl *lease)
{
    lease->expires = clock_steady() + lease->ttl;
    if (lease->expired)
        set_expired(lease, false, "the job's lease was renewed");
}

static void run_check(void *arg)
{
    struct job_ttl *lease = arg;
    struct usage_check *check = &lease->check;
    json_t *shells = check->is_due ? step_shell_nodes(check->job) : json_object();
    json_t *busy = allocation_busy_nodes(check->job, NULL);
    char *comment = check->expects_mark ? job_read_comment(check->job, NULL) : NULL;
    struct lease_mark mark;

    check->answered = busy && shells;
    check->busy = json_object_size(busy) + json_object_size(shells) > 0;
    check->script_works = script_activity_seen(&lease->script, &lease->controller->job.identity);
    check->mark_gone = comment && !lease_mark_read(&mark, comment);
    json_decref(busy);
    json_decref(shells);
    free(comment);
}

/* The longer a job has been abandoned, the less often it is checked. */
static int64_t time_to_next_check(const struct job_ttl *lease)
{
    int64_t left = lease->expires - clock_steady();
    int64_t interval = MIN(MAX(lease->ttl, -left) / CHECKS_PER_TTL, CHECK_INTERVAL_MAX);

    interval = MAX(interval, CHECK_INTERVAL_MIN);
    return left > 0 ? MIN(left, interval) : interval;
}

/* slurmctld removes the mark when a step runs, however briefly. */
static void end_check(void *arg)
{
    struct job_ttl *lease = arg;
    const struct usage_check *check = &lease->check;
    bool busy = check->busy || lease->controller->meshes;

    if (busy || lease->was_busy || check->script_works || check->mark_gone)
        renew(lease);
    else if (check->answered && check->is_due && !lease->expired &&
             clock_steady() >= lease->expires)
        set_expired(lease, true,
                    "the job's lease expired: a pending job may reclaim its resources");
    lease->was_busy = busy;
    if (lease->written < lease->changes)
        write_comment(lease, NULL);
    timer_arm(lease->timer, time_to_next_check(lease));
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct job_ttl *lease = arg;

    lease->check =
        (struct usage_check){.job = lease->controller->job.identity.job,
                             .is_due = clock_steady() >= lease->expires,
                             .expects_mark = lease->expired && lease->written == lease->changes};
    work_queue_add(lease->controller->slurm, run_check, end_check, lease);
}

static json_t *handle_renew(struct controller *controller, struct peer *peer,
                            const union message *message, struct error *error)
{
    struct job_ttl *lease = controller->job_ttl;

    if (!lease) {
        error_set(error, "job %s has no lease of its own: it was submitted without --mesh-ttl",
                  controller->job.label);
        return NULL;
    }
    renew(lease);
    if (lease->written == lease->changes)
        return renewal(lease);
    write_comment(lease, peer_defer_reply(peer));
    return REPLY_LATER;
}

static int start(struct controller *controller, struct error *error)
{
    int64_t ttl = settings_number(&controller->settings, SETTING_TTL);

    if (!ttl)
        return 0;

    struct job_ttl *lease = must(malloc(sizeof(*lease)));

    /* It starts with a change to write, since an earlier controller may have left its mark. */
    *lease = (struct job_ttl){.controller = controller, .ttl = ttl, .changes = 1};
    lease->timer = must(evtimer_new(controller->base, on_timer, lease));
    controller->job_ttl = lease;
    renew(lease);
    timer_arm(lease->timer, 0);
    return 0;
}

static void note_attempt(struct mesh *mesh)
{
    if (mesh->controller->job_ttl)
        renew(mesh->controller->job_ttl);
}

const struct service job_ttl_service = {
    .requests = (const struct request_handler[]){{&msg_renew, handle_renew}, {0}},
    .start = start,
    .attempt_began = note_attempt,
    .attempt_ended = note_attempt,
};
