/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Lets Slurm complete a step whose attempt has ended: it releases the agents, and ends an srun that
 * would otherwise wait minutes for a lost node. */
#include <stdlib.h>

#include "common/os/timer.h"
#include "plugin/controller/attempt.h"
#include "plugin/controller/comment.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/peer.h"
#include "plugin/controller/verdict_printer.h"
#include "plugin/controller/work_queue.h"
#include "plugin/slurm/job.h"

/* The time that srun gets to print the output of the nodes that did end. */
#define QUIT_DELAY SECOND

/* The answer to an agent's `done`. The agent then exits and cannot repeat its reports to a
 * controller that takes over, so the answer waits until the record has them. */
struct goodbye {
    struct goodbye *next;
    struct controller *controller;
    struct pending_reply *reply;
    int exit_code; /* that the job must be given first, or 0 */
};

static void send_goodbyes(void *list)
{
    for (struct goodbye *goodbye = list, *next; goodbye; goodbye = next) {
        next = goodbye->next;
        pending_reply_send(goodbye->reply, MESSAGE_PACK(goodbye));
        free(goodbye);
    }
}

static void on_goodbyes(evutil_socket_t fd, short what, void *arg)
{
    struct controller *controller = arg;

    journal_flush(controller, send_goodbyes, controller->goodbyes);
    controller->goodbyes = NULL;
}

/* All goodbyes of one turn of the loop share a flush. */
static void queue_goodbye(void *arg)
{
    struct goodbye *goodbye = arg;
    struct controller *controller = goodbye->controller;

    if (!controller->goodbyes)
        event_base_once(controller->base, -1, EV_TIMEOUT, on_goodbyes, controller, NULL);
    goodbye->next = controller->goodbyes;
    controller->goodbyes = goodbye;
}

/* On the work queue. */
static void fail_job(void *arg)
{
    const struct goodbye *last = arg;

    job_complete(last->controller->job.identity.job, last->exit_code, NULL);
}

static void on_last_comment(bool written, void *arg)
{
    struct goodbye *last = arg;

    if (last->exit_code)
        work_queue_add(last->controller->slurm, fail_job, queue_goodbye, last);
    else
        queue_goodbye(last);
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

/* In a job that is one srun's, the last goodbye lets srun complete the job with the ranks' exit
 * codes, after which Slurm refuses updates. */
static void on_done(struct mesh *mesh, struct node *node, const union message *message)
{
    struct goodbye *goodbye = must(malloc(sizeof(*goodbye)));

    *goodbye =
        (struct goodbye){.controller = mesh->controller, .reply = peer_defer_reply(node->agent)};
    if (attempt_has_ended(mesh) && mesh->controller->single_srun && !mesh->launcher_awaited) {
        goodbye->exit_code = mesh->owns_job ? hidden_exit_code(mesh) : 0;
        comment_flush(mesh->controller, on_last_comment, goodbye);
    } else {
        queue_goodbye(goodbye);
    }
}

static void on_quit(struct mesh *mesh)
{
    int code = mesh->abort.exit_code;

    verdict_printer_flush(mesh);
    if (mesh->srun && mesh->srun_awaited)
        peer_send(mesh->srun, MESSAGE_PACK(quit, .exit_code = code ? code : 1));
}

/* Has srun quit if it would wait for a lost node. A launcher ends its srun by itself. */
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

const struct service step_completion_service = {
    .reports = (const struct report_handler[]){{&msg_done, on_done}, {0}},
    .attempt_ended = attempt_ended,
};
