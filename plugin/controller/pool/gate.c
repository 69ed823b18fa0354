/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/pool/gate.h"

#include <stdlib.h>
#include <utlist.h>

#include "common/os/clock.h"
#include "plugin/controller/peer.h"
#include "plugin/controller/pool/store.h"
#include "plugin/controller/pool/strays.h"
#include "plugin/controller/work_queue.h"
#include "plugin/slurm/allocation.h"

/* A job can lose nodes behind our back: its user shrinks it, or one fails under --no-kill. */
#define FRESH (10 * SECOND)

struct visitor {
    struct visitor *prev, *next;
    const struct pool_handler *handler;
    struct peer *peer;
    json_t *request;
};

struct gate {
    struct leasing *leasing;
    struct visitor *visitors;
    bool shut;
    bool asking;
    int64_t asked;

    /* The worker's, while `asking`. */
    uint32_t job;
    bool lists_steps;
    json_t *steps;
    struct offers allocation;
    struct error error;
    int result;
};

struct gate *gate_create(struct leasing *leasing)
{
    struct gate *gate = must(calloc(1, sizeof(*gate)));

    gate->leasing = leasing;
    gate->job = leasing->controller->job.identity.job;
    return gate;
}

static void dismiss(struct gate *gate, struct visitor *visitor)
{
    DL_DELETE(gate->visitors, visitor);
    json_decref(visitor->request);
    free(visitor);
}

static void admit_all(struct gate *gate)
{
    while (gate->visitors && !gate->shut) {
        struct visitor *visitor = gate->visitors;
        struct error error = gate->leasing->ledger ? (struct error){0} : gate->error;
        json_t *reply = NULL;

        if (gate->leasing->ledger)
            reply = visitor->handler->handle(gate->leasing->controller, visitor->peer,
                                             visitor->request, &error);
        if (!reply)
            peer_refuse(visitor->peer, error.text);
        else if (reply != REPLY_LATER)
            peer_reply(visitor->peer, reply);
        dismiss(gate, visitor);
    }
}

static void create_ledger(struct gate *gate)
{
    struct leasing *leasing = gate->leasing;
    const char *more = settings_text(&leasing->controller->settings, SETTING_RESOURCES);

    if (more && offers_add_resources(&gate->allocation, more, &gate->error) < 0) {
        error_prefix(&gate->error, "--mesh-resources");
        return;
    }
    leasing->ledger = must(ledger_create(&gate->allocation));
    store_restore(leasing->store);
    strays_judge(leasing->strays, gate->steps);
}

static void close_lost_nodes(struct gate *gate)
{
    struct ledger *ledger = gate->leasing->ledger;
    const struct offers *total = ledger_total(ledger);
    struct error why;

    for (uint32_t n = 0; gate->allocation.count < total->count && n < total->count; n++) {
        if (total->nodes[n].closed || offers_find(&gate->allocation, total->nodes[n].node) >= 0)
            continue;
        error_set(&why, "the job no longer has %s", total->nodes[n].node);
        ledger_close_node(ledger, n, why.text);
    }
}

static void ask_slurm(void *arg)
{
    struct gate *gate = arg;

    gate->result = allocation_load(gate->job, &gate->allocation, &gate->error);
    gate->steps =
        gate->result == 0 && gate->lists_steps ? strays_list_steps(gate->job) : json_array();
}

static void on_answer(void *arg)
{
    struct gate *gate = arg;

    gate->asking = false;
    if (gate->result == 0 && gate->leasing->ledger)
        close_lost_nodes(gate);
    else if (gate->result == 0)
        create_ledger(gate);
    offers_clear(&gate->allocation);
    json_decref(gate->steps);
    leasing_settle(gate->leasing);
    admit_all(gate);
}

void gate_refresh(struct gate *gate)
{
    int64_t now = clock_steady();

    if (gate->asking || (gate->leasing->ledger && now - gate->asked < FRESH))
        return;
    gate->asked = now;
    gate->lists_steps = !gate->leasing->ledger && !store_is_complete(gate->leasing->store);
    gate->asking =
        work_queue_add(gate->leasing->controller->slurm, ask_slurm, on_answer, gate) == 0;
}

json_t *gate_pass(struct gate *gate, const struct pool_handler *handler, struct peer *peer,
                  const json_t *request, struct error *error)
{
    gate_refresh(gate);
    if (gate->leasing->ledger && !gate->shut)
        return handler->handle(gate->leasing->controller, peer, request, error);

    struct visitor *visitor = must(malloc(sizeof(*visitor)));

    *visitor =
        (struct visitor){.handler = handler, .peer = peer, .request = json_deep_copy(request)};
    DL_APPEND(gate->visitors, visitor);
    return REPLY_LATER;
}

void gate_shut(struct gate *gate)
{
    gate->shut = true;
}

void gate_open(struct gate *gate)
{
    gate->shut = false;
    admit_all(gate);
}

void gate_forget(struct gate *gate, const struct peer *peer)
{
    struct visitor *visitor, *next;

    DL_FOREACH_SAFE(gate->visitors, visitor, next) {
        if (visitor->peer == peer)
            dismiss(gate, visitor);
    }
}
