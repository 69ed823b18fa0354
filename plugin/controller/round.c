/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/round.h"

#include <stdlib.h>

#include <utlist.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/text/sanitize.h"
#include "common/wire/field.h"
#include "plugin/controller/peer.h"

struct round {
    struct round *next;
    struct round **list;
    struct mesh *mesh;
    struct round_plan plan;
    int64_t id;
    struct event *deadline;
    json_t *survey;
    uint32_t awaited;
    uint32_t missing; /* how many nodes gave no samples */
    char first_missing[400];
    bool awaits[]; /* by node */
};

static void destroy(struct round *round)
{
    timer_free(round->deadline);
    json_decref(round->survey);
    free(round);
}

static void miss(struct round *round, const struct node *node, const char *why)
{
    if (round->missing++ == 0)
        snprintf(round->first_missing, sizeof(round->first_missing), "%s: %s",
                 SANITIZED(node->name, 64), SANITIZED(why, 300));
}

static void finish(struct round *round)
{
    struct text note = {0};

    for (uint32_t i = 0; i < round->mesh->node_count; i++) {
        if (round->awaits[i])
            miss(round, &round->mesh->nodes[i], "it did not answer in time");
    }
    if (round->missing > 1)
        text_add(&note, "no samples from %u nodes, such as %s", round->missing,
                 round->first_missing);
    else
        text_add(&note, "no samples from %s", round->first_missing);
    if (round->missing > 0)
        sample_set_add_note(round->survey, text_string(&note));
    text_clear(&note);
    round->plan.done(round->mesh, round->survey, round->missing == 0, round->plan.arg);
    destroy(round);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct round *round = arg;

    LL_DELETE(*round->list, round);
    finish(round);
}

static void ask_nodes(struct round *round)
{
    json_t *order =
        json_pack("{ss sI si sb sb}", "type", "sample", "round", (json_int_t)round->id, "detail",
                  round->plan.detail, "urgent", round->plan.urgent, "gentle", round->plan.gentle);

    for (uint32_t i = 0; i < round->mesh->node_count; i++) {
        const struct node *node = &round->mesh->nodes[i];

        if (node->done)
            continue;
        if (node->paused) {
            miss(round, node, "the job is suspended");
        } else if (!node->agent || node->contact != CONTACT_GOOD) {
            miss(round, node, "it is out of contact");
        } else {
            peer_send(node->agent, json_incref(order));
            round->awaits[i] = true;
            round->awaited++;
        }
    }
    json_decref(order);
}

void round_begin(struct round **rounds, struct mesh *mesh, const struct round_plan *plan)
{
    static int64_t last_id;
    struct round *round = must(calloc(1, sizeof(*round) + mesh->node_count * sizeof(bool)));

    round->deadline = must(evtimer_new(mesh->controller->base, on_deadline, round));
    round->survey = must(sample_set_create());

    /* An answer that was meant for an earlier controller must fit no round of ours. */
    round->id = last_id = last_id ? last_id + 1 : clock_wall();
    round->list = rounds;
    round->mesh = mesh;
    round->plan = *plan;
    LL_APPEND(*rounds, round);
    ask_nodes(round);
    timer_arm(round->deadline, round->awaited ? plan->timeout : 0);
}

static bool awaits(const struct round *round, const struct node *node)
{
    return round->awaits[node - round->mesh->nodes];
}

static void tick_off(struct round *round, const struct node *node)
{
    round->awaits[node - round->mesh->nodes] = false;
    if (--round->awaited == 0)
        timer_arm(round->deadline, 0);
}

void round_take(struct round **rounds, const struct node *node, const json_t *report)
{
    const json_t *survey = json_object_get(report, "survey");
    struct round *round;

    LL_FOREACH(*rounds, round) {
        if (!awaits(round, node) || (survey && round->id != field_number(report, "round")))
            continue;
        if (survey)
            sample_set_merge(round->survey, survey);
        else
            miss(round, node, field_text(report, "error"));
        tick_off(round, node);
    }
}

void round_excuse(struct round **rounds, const struct node *node)
{
    struct round *round;

    LL_FOREACH(*rounds, round) {
        if (awaits(round, node))
            tick_off(round, node);
    }
}

void round_end_all(struct round **rounds)
{
    for (struct round *round; (round = *rounds);) {
        *rounds = round->next;
        finish(round);
    }
}

void round_cancel(struct round **rounds, const void *arg)
{
    for (struct round *round; (round = *rounds);) {
        if (round->plan.arg == arg) {
            *rounds = round->next;
            destroy(round);
        } else {
            rounds = &round->next;
        }
    }
}
