/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The agent watches the ranks of one step on one node. slurmstepd starts it as the job's user. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "plugin/agent/agent.h"

static const struct board *map_board(void)
{
    struct stat status;

    if (fstat(AGENT_FD_BOARD, &status) < 0 || (size_t)status.st_size < sizeof(struct board))
        return NULL;

    const struct board *board =
        mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, AGENT_FD_BOARD, 0);

    if (board == MAP_FAILED || board->version != BOARD_VERSION)
        return NULL;
    /* After an upgrade in mid-run, slurmstepd may have laid it out for another release. */
    return board_size(board->slot_count) == (size_t)status.st_size ? board : NULL;
}

int main(void)
{
    static struct agent agent;
    struct rlimit files;
    struct error error;

    agent.board = map_board();
    if (!agent.board || settings_decode(&agent.settings, agent.board->settings, NULL) < 0) {
        fputs("smesh-agent is started by slurmstepd, and not by hand\n", stderr);
        return 2;
    }
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    agent.started = clock_steady();
    agent.base = event_base_new();
    agent.rank_count = agent.board->slot_count;
    agent.ranks = calloc(agent.rank_count, sizeof(*agent.ranks));
    if (!agent.base || !agent.ranks || chdir("/") < 0)
        return 1;
    for (uint32_t i = 0; i < agent.rank_count; i++) {
        const struct slot *slot = &agent.board->slots[i];

        agent.ranks[i] = (struct rank){.agent = &agent, .number = slot->rank, .slot = slot};
    }
    for (const struct service *const *service = services; *service; service++) {
        if ((*service)->start && service_runs(*service, &agent) &&
            (*service)->start(&agent, &error) < 0)
            return 1;
    }
    return event_base_dispatch(agent.base) < 0;
}
