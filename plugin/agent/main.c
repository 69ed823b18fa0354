/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh-agent. slurmstepd starts it as the job's user, one for each node of a step. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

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
    /* After an upgrade in mid-run, slurmstepd may have laid the board out for another release. */
    return board_size(board->slot_count) == (size_t)status.st_size ? board : NULL;
}

int main(void)
{
    const struct board *board = map_board();
    struct rlimit files;

    if (!board) {
        fputs("smesh-agent is started by slurmstepd, and not by hand\n", stderr);
        return 2;
    }
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    struct event_base *base = event_base_new();

    if (!base || chdir("/") < 0 || !agent_start(base, board, NULL))
        return 1;
    return event_base_dispatch(base) < 0;
}
