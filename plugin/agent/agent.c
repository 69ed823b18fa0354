/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/agent/agent.h"

#include <stdlib.h>

#include "common/os/clock.h"

extern const struct service agent_stepd_service, agent_signals_service, agent_stop_service,
    agent_sd_notify_service, agent_progress_service, agent_sampler_service,
    agent_collectives_service, agent_respawn_service, agent_uplink_service, agent_ranks_service;

/* Services start, and their hooks are called, in this order. */
static const struct service *const all_services[] = {&agent_stepd_service,
                                                     &agent_signals_service,
                                                     &agent_stop_service,
                                                     &agent_sd_notify_service,
                                                     &agent_progress_service,
                                                     &agent_sampler_service,
                                                     &agent_collectives_service,
                                                     &agent_respawn_service,
                                                     &agent_uplink_service,
                                                     &agent_ranks_service,
                                                     NULL};

/* A passive mesh only records statuses. */
static const struct service *const passive_services[] = {
    &agent_stepd_service, &agent_signals_service, &agent_uplink_service, &agent_ranks_service,
    NULL};

static int start_services(struct agent *agent)
{
    for (const struct service *const *service = agent->services; *service; service++) {
        if ((*service)->start && (*service)->start(agent) < 0)
            return -1;
    }
    return 0;
}

struct agent *agent_start(struct event_base *base, const struct board *board, struct error *error)
{
    struct agent *agent = malloc(sizeof(*agent) + board->slot_count * sizeof(struct rank));

    if (agent) {
        *agent = (struct agent){
            .base = base,
            .board = board,
            .services = board->passive ? passive_services : all_services,
            .ranks = (struct rank *)(agent + 1),
            .rank_count = board->slot_count,
            .started = clock_steady(),
        };
        for (uint32_t i = 0; i < agent->rank_count; i++) {
            const struct slot *slot = &board->slots[i];

            agent->ranks[i] = (struct rank){.agent = agent, .number = slot->rank, .slot = slot};
        }
        if (settings_decode(&agent->settings, board->settings, error) < 0) {
            free(agent);
            return NULL;
        }
        if (start_services(agent) == 0)
            return agent;
    }
    error_errno(error, "cannot start the agent");
    return NULL;
}
