/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/sample_round.h"

#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/text/sanitize.h"
#include "plugin/controller/peer.h"

struct sample_round {
    struct sample_round *prev, *next;
    struct mesh *mesh;
    struct sample_request request;
    int64_t id;
    struct event *deadline;
    json_t *samples;
    uint32_t awaited;
    uint32_t missing; /* how many nodes gave no samples */
    char first_missing[400];
    bool awaits[]; /* by node */
};

static void destroy(struct sample_round *round)
{
    timer_free(round->deadline);
    json_decref(round->samples);
    free(round);
}

static bool *awaits(struct sample_round *round, const struct node *node)
{
    return &round->awaits[node - round->mesh->nodes];
}

static void note_missing(struct sample_round *round, const struct node *node, const char *why)
{
    if (round->missing++ == 0)
        snprintf(round->first_missing, sizeof(round->first_missing), "%s: %s",
                 SANITIZED(node->name, 64), SANITIZED(why, 300));
}

static void finish(struct mesh *mesh, struct sample_round *round)
{
    struct text note = {0};

    DL_DELETE(mesh->services.rounds, round);
    MESH_EACH_NODE(mesh, node) {
        if (*awaits(round, node))
            note_missing(round, node, "it did not answer in time");
    }
    if (round->missing > 1)
        text_add(&note, "no samples from %u nodes, such as %s", round->missing,
                 round->first_missing);
    else
        text_add(&note, "no samples from %s", round->first_missing);
    if (round->missing > 0)
        sample_set_add_note(round->samples, text_string(&note));
    text_clear(&note);
    round->request.done(mesh, round->samples, round->missing == 0, round->request.arg);
    destroy(round);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct sample_round *round = arg;

    finish(round->mesh, round);
}

static void ask_nodes(struct sample_round *round)
{
    json_t *order = MESSAGE_PACK(sample, .round = round->id, .detail = round->request.detail,
                                 .urgent = round->request.urgent, .gentle = round->request.gentle);

    MESH_EACH_NODE(round->mesh, node) {
        if (node->done)
            continue;
        if (node->paused) {
            note_missing(round, node, "the job is suspended");
        } else if (!node->agent || node->liveness != NODE_ALIVE) {
            note_missing(round, node, "it is out of contact");
        } else {
            peer_send(node->agent, json_incref(order));
            *awaits(round, node) = true;
            round->awaited++;
        }
    }
    json_decref(order);
}

void sample_round_begin(struct mesh *mesh, const struct sample_request *request)
{
    struct controller *controller = mesh->controller;
    struct sample_round *round = must(calloc(1, sizeof(*round) + mesh->node_count * sizeof(bool)));

    /* An answer that was meant for an earlier controller must match no round of this one. */
    if (!controller->last_round)
        controller->last_round = clock_wall();
    round->id = ++controller->last_round;
    round->mesh = mesh;
    round->request = *request;
    round->deadline = must(evtimer_new(controller->base, on_deadline, round));
    round->samples = must(sample_set_create());
    DL_APPEND(mesh->services.rounds, round);
    ask_nodes(round);
    timer_arm(round->deadline, round->awaited ? request->timeout : 0);
}

void sample_round_cancel(struct mesh *mesh, const void *arg)
{
    struct sample_round *round, *next;

    DL_FOREACH_SAFE(mesh->services.rounds, round, next) {
        if (round->request.arg == arg) {
            DL_DELETE(mesh->services.rounds, round);
            destroy(round);
        }
    }
}

static void stop_awaiting(struct sample_round *round, const struct node *node)
{
    *awaits(round, node) = false;
    if (--round->awaited == 0)
        timer_arm(round->deadline, 0);
}

static void on_samples(struct mesh *mesh, struct node *node, const union message *message)
{
    const struct msg_samples *report = &message->samples;

    for (struct sample_round *round = mesh->services.rounds; round; round = round->next) {
        if (!*awaits(round, node) || (report->set && round->id != report->round))
            continue;
        if (report->set)
            sample_set_merge(round->samples, report->set);
        else
            note_missing(round, node, report->error);
        stop_awaiting(round, node);
    }
}

static void node_changed(struct mesh *mesh, struct node *node)
{
    for (struct sample_round *round = mesh->services.rounds; round; round = round->next) {
        if (node->done && *awaits(round, node))
            stop_awaiting(round, node);
    }
}

static void finish_all(struct mesh *mesh)
{
    while (mesh->services.rounds)
        finish(mesh, mesh->services.rounds);
}

static void peer_gone(struct controller *controller, struct peer *peer)
{
    for (struct mesh *mesh = controller->meshes; mesh; mesh = mesh->next)
        sample_round_cancel(mesh, peer);
}

const struct service sample_round_service = {
    .reports = (const struct report_handler[]){{&msg_samples, on_samples}, {0}},
    .attempt_conclude = finish_all,
    .node_changed = node_changed,
    .peer_gone = peer_gone,
};
