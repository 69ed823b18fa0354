/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/finish.h"

#include <stdlib.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/verdict/ending.h"
#include "common/wire/field.h"
#include "plugin/controller/comment.h"
#include "plugin/controller/contact.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/judge.h"
#include "plugin/controller/peer.h"
#include "plugin/controller/registry.h"
#include "plugin/controller/reports.h"
#include "plugin/controller/view.h"
#include "plugin/controller/work_queue.h"
#include "plugin/slurm/job_status.h"

#define ACKNOWLEDGE_TIMEOUT (2 * SECOND)

/* What srun is given to print the output of the nodes that did end. */
#define QUIT_DELAY SECOND

struct finish {
    struct ending *ending;
    bool srun_gone;
    uint32_t done_count;
    const char *reason;
    int64_t deadline;
    struct event *timer;
    struct event *review;
    struct event *quit;
};

/* Slurm's signal stops only the ranks that let it, and the others may take as long as they like. */
static bool is_stopping(const struct mesh *mesh)
{
    return mesh->abort && !field_is(mesh->abort, "by", "slurm");
}

static void begin(struct mesh *mesh, int64_t timeout)
{
    struct finish *finish = mesh->finish;
    int64_t now = clock_steady();

    if (!finish->deadline || now + timeout < finish->deadline) {
        finish->deadline = now + timeout;
        timer_arm(finish->timer, timeout);
    }
    ending_begin(finish->ending, finish->deadline);
    ending_tick(finish->ending, now);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct mesh *mesh = arg;

    ending_tick(mesh->finish->ending, mesh->finish->deadline);
}

/* Slurm would keep srun waiting for a lost node for minutes. */
static void on_quit(evutil_socket_t fd, short what, void *arg)
{
    struct mesh *mesh = arg;
    int64_t code = field_number(mesh->abort, "exit_code");

    judge_speak(mesh);
    if (mesh->keeper && mesh->keeper_awaited)
        peer_send(mesh->keeper,
                  json_pack("{ss sI}", "type", "quit", "exit_code", (json_int_t)(code ? code : 1)));
}

static void settle_ranks(struct mesh *mesh)
{
    const char *reason = mesh->finish->reason;
    struct rankset open = {0};

    for (uint32_t i = 0; mesh_live_count(mesh) > 0 && i < mesh->size; i++) {
        if (!status_is_final(mesh_status(mesh, i)) && mesh_status(mesh, i) != STATUS_TIMEOUT)
            rankset_add(&open, i, i);
    }
    mesh_mark(mesh, &open,
              &(struct rankvalue){reason ? STATUS_STOPPED : STATUS_UNKNOWN, reason, 0});
    rankset_clear(&open);
}

static void close_account(void *arg)
{
    struct mesh *mesh = arg;
    struct finish *finish = mesh->finish;

    event_del(finish->timer);
    if (mesh->ended)
        return;
    reports_conclude(mesh);
    if (!finish->reason)
        contact_conclude(mesh);
    settle_ranks(mesh);
    SERVICES_CALL(attempt_ended, mesh);
    judge_conclude(mesh);
    mesh->ended = clock_wall();
    journal_event(mesh->controller, mesh,
                  json_pack("{ss ss}", "event", "end", "state", mesh_state(mesh)));
    mesh_touch(mesh);
    if (is_stopping(mesh) && finish->done_count < mesh->node_count && !finish->srun_gone &&
        !mesh->launcher_awaited) {
        timer_arm(finish->quit, QUIT_DELAY);
        if (mesh->controller->lone)
            comment_flush(mesh->controller, NULL, NULL);
    }
    finish_tell_launcher(mesh);
    registry_review(mesh->controller);
}

/* After an abort, a node that does not answer is waited for until it counts as lost, so that the
 * verdict and the next attempt know of it. */
static void on_review(evutil_socket_t fd, short what, void *arg)
{
    struct mesh *mesh = arg;
    struct finish *finish = mesh->finish;

    if (is_stopping(mesh))
        begin(mesh, settings_number(&mesh->settings, SETTING_GRACE) +
                        settings_number(&mesh->settings, SETTING_LOST) + ACKNOWLEDGE_TIMEOUT);
    if (finish->done_count == mesh->node_count)
        begin(mesh, 0);
    for (uint32_t i = 0; finish->deadline && i < mesh->node_count; i++) {
        const struct node *node = &mesh->nodes[i];

        if (node->contact == CONTACT_LOST || node->contact == CONTACT_UNTRACKED ||
            (finish->srun_gone && !node->joined))
            ending_acknowledge(finish->ending, i);
    }
}

void finish_review(struct mesh *mesh)
{
    timer_arm(mesh->finish->review, 0);
}

void finish_begin(struct mesh *mesh)
{
    mesh->finish->srun_gone = true;
    begin(mesh, ACKNOWLEDGE_TIMEOUT);
    finish_review(mesh);
}

void finish_now(struct mesh *mesh, const char *reason)
{
    mesh->finish->srun_gone = true;
    mesh->finish->reason = reason;
    begin(mesh, 0);
}

void finish_tell_launcher(struct mesh *mesh)
{
    if (mesh->launcher && mesh->abort)
        peer_send(mesh->launcher,
                  json_pack("{ss sI so}", "type", "aborted", "attempt", (json_int_t)mesh->attempt,
                            "mesh", view_of_mesh(mesh, VIEW_MESH)));
}

/* The answer to the last agent of a job that is one srun's. Once it has that, its step ends, and
 * srun completes the job with the ranks' exit codes. */
struct last_goodbye {
    struct controller *controller;
    struct promise *promise;
    int exit_code; /* that the job must be given first, or 0 */
};

static void say_goodbye(struct promise *promise)
{
    promise_keep(promise, json_pack("{ss}", "type", "goodbye"));
}

/* On the worker. */
static void fail_job(void *arg)
{
    const struct last_goodbye *last = arg;

    job_complete(last->controller->job.identity.job, last->exit_code, NULL);
}

static void say_last_goodbye(void *arg)
{
    struct last_goodbye *last = arg;

    say_goodbye(last->promise);
    free(last);
}

static void on_last_comment(bool written, void *arg)
{
    struct last_goodbye *last = arg;

    if (!last->exit_code ||
        work_queue_add(last->controller->slurm, fail_job, say_last_goodbye, last) < 0)
        say_last_goodbye(last);
}

/* Slurm would call the job COMPLETED if all ranks answered our SIGTERM by exiting with 0. */
static int hidden_exit_code(const struct mesh *mesh)
{
    for (uint32_t i = 0; i < mesh->size; i++) {
        if (mesh->ranks[i].wait_status != 0)
            return 0;
    }
    return (int)field_number(mesh->abort, "exit_code");
}

static void take_done(struct mesh *mesh, struct node *node, const json_t *report)
{
    struct finish *finish = mesh->finish;
    struct promise *promise = peer_promise(node->agent);

    finish->done_count += !node->done;
    node->done = true;
    ending_acknowledge(finish->ending, (uint32_t)(node - mesh->nodes));
    if (finish->done_count == mesh->node_count)
        begin(mesh, 0);
    SERVICES_CALL(node_changed, mesh, node);
    if (!mesh->ended || !mesh->controller->lone || mesh->launcher_awaited) {
        say_goodbye(promise);
        return;
    }

    struct last_goodbye *last = must(malloc(sizeof(*last)));

    *last = (struct last_goodbye){mesh->controller, promise,
                                  mesh->owns_job ? hidden_exit_code(mesh) : 0};
    comment_flush(mesh->controller, on_last_comment, last);
}

static void attempt_began(struct mesh *mesh)
{
    static const struct ending_hooks hooks = {.clean_final = close_account};
    struct event_base *base = mesh->controller->base;
    struct finish *finish = mesh->finish = must(calloc(1, sizeof(*finish)));

    finish->ending = must(ending_create(mesh->node_count, &hooks, mesh));
    finish->timer = must(evtimer_new(base, on_deadline, mesh));
    finish->quit = must(evtimer_new(base, on_quit, mesh));
    finish->review = must(evtimer_new(base, on_review, mesh));
    for (uint32_t i = 0; i < mesh->node_count; i++) {
        finish->done_count += mesh->nodes[i].done;
        if (mesh->nodes[i].done)
            ending_acknowledge(finish->ending, i);
    }
    finish_review(mesh);
}

static void attempt_freed(struct mesh *mesh)
{
    ending_destroy(mesh->finish->ending);
    timer_free(mesh->finish->timer);
    timer_free(mesh->finish->quit);
    timer_free(mesh->finish->review);
    free(mesh->finish);
    mesh->finish = NULL;
}

const struct service finish_service = {
    .reports = (const struct report_handler[]){{"done", take_done}, {0}},
    .attempt_began = attempt_began,
    .attempt_freed = attempt_freed,
};
