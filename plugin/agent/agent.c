/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The agent's services, in the order in which they start and are told of things. */
#include "plugin/agent/agent.h"

#include <stdlib.h>

#include "common/os/clock.h"

extern const struct service agent_parent_service;
extern const struct service agent_stopper_service;
extern const struct service agent_notifier_service;
extern const struct service agent_watcher_service;
extern const struct service agent_requests_service;
extern const struct service agent_respawner_service;
extern const struct service agent_uplink_service;
extern const struct service agent_roster_service;

const struct service *const agent_services[] = {
    &agent_parent_service,  &agent_stopper_service,  &agent_notifier_service,
    &agent_watcher_service, &agent_requests_service, &agent_respawner_service,
    &agent_uplink_service,  &agent_roster_service,   NULL,
};

struct agent *agent_start(struct event_base *base, const struct board *board, struct error *error)
{
    struct agent *agent = calloc(1, sizeof(*agent) + board->slot_count * sizeof(struct rank));

    if (!agent) {
        error_errno(error, "cannot start the agent");
        return NULL;
    }
    agent->base = base;
    agent->board = board;
    agent->started = clock_steady();
    agent->rank_count = board->slot_count;
    agent->ranks = (struct rank *)(agent + 1);
    for (uint32_t i = 0; i < agent->rank_count; i++) {
        const struct slot *slot = &board->slots[i];

        agent->ranks[i] = (struct rank){.agent = agent, .number = slot->rank, .slot = slot};
    }
    if (settings_decode(&agent->settings, board->settings, error) < 0)
        return NULL;
    for (const struct service *const *service = agent_services; *service; service++) {
        if ((*service)->start && service_runs(*service, agent) &&
            (*service)->start(agent, error) < 0)
            return NULL;
    }
    return agent;
}
