/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Lets Slurm complete a step whose attempt has ended: it releases the agents, and ends an srun that
 * would otherwise wait minutes for a lost node. */
#include <stdlib.h>

#include "common/os/timer.h"
#include "plugin/controller/attempt.h"
#include "plugin/controller/comment.h"
#include "plugin/controller/decision.h"
#include "plugin/controller/peer.h"
#include "plugin/controller/work_queue.h"
#include "plugin/slurm/job.h"

/* The time that srun gets to print the output of the nodes that did end. */
#define QUIT_DELAY SECOND

/* The answer to the last agent of a job that is one srun's. Once the agent has it, the step ends
 * and srun completes the job with the ranks' exit codes, after which Slurm refuses updates. */
struct last_goodbye {
    struct controller *controller;
    struct pending_reply *reply;
    int exit_code; /* that the job must be given first, or 0 */
};

/* On the work queue. */
static void fail_job(void *arg)
{
    const struct last_goodbye *last = arg;

    job_complete(last->controller->job.identity.job, last->exit_code, NULL);
}

static void send_last_goodbye(void *arg)
{
    struct last_goodbye *last = arg;

    pending_reply_send(last->reply, MESSAGE_PACK(goodbye));
    free(last);
}

static void on_last_comment(bool written, void *arg)
{
    struct last_goodbye *last = arg;

    if (!last->exit_code ||
        work_queue_add(last->controller->slurm, fail_job, send_last_goodbye, last) < 0)
        send_last_goodbye(last);
}

/* Slurm would call the job COMPLETED if all ranks answered our SIGTERM by exiting with 0. */
static int hidden_exit_code(const struct mesh *mesh)
{
    for (uint32_t i = 0; i < mesh->size; i++) {
        if (mesh->ranks[i].wait_status != 0)
            return 0;
    }
    return mesh->abort.exit_code;
}

static void on_done(struct mesh *mesh, struct node *node, const union message *message)
{
    if (!attempt_has_ended(mesh) || !mesh->controller->single_srun || mesh->launcher_awaited) {
        peer_send(node->agent, MESSAGE_PACK(goodbye));
        return;
    }

    struct last_goodbye *last = must(malloc(sizeof(*last)));

    *last = (struct last_goodbye){mesh->controller, peer_defer_reply(node->agent),
                                  mesh->owns_job ? hidden_exit_code(mesh) : 0};
    comment_flush(mesh->controller, on_last_comment, last);
}

static void on_quit(evutil_socket_t fd, short what, void *arg)
{
    struct mesh *mesh = arg;
    int code = mesh->abort.exit_code;

    decision_print(mesh);
    if (mesh->srun && mesh->srun_awaited)
        peer_send(mesh->srun, MESSAGE_PACK(quit, .exit_code = code ? code : 1));
}

/* Where there is a launcher, that ends srun. */
static void attempt_ended(struct mesh *mesh)
{
    bool all_done = true;

    MESH_EACH_NODE(mesh, node)
        all_done &= node->done;
    if (all_done || !attempt_was_stopped(mesh) || !mesh->srun_awaited || mesh->launcher_awaited)
        return;
    timer_arm(attempt_timer(mesh, on_quit), QUIT_DELAY);
    if (mesh->controller->single_srun)
        comment_flush(mesh->controller, NULL, NULL);
}

const struct service completion_service = {
    .reports = (const struct report_handler[]){{&msg_done, on_done}, {0}},
    .attempt_ended = attempt_ended,
};
