/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/farewell.h"

#include <poll.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/verdict/ending.h"

/* Well within the default of --mesh-grace. */
#define LEADER_TIMEOUT (2 * SECOND)
#define FOLLOWER_TIMEOUT (3 * SECOND)
#define POLL_MILLISECONDS 20

static struct path acknowledgement(const struct job *job, int rank)
{
    return work_path(&job->work, "ended.%d", rank);
}

static void clean_local(void *arg)
{
    struct job *job = arg;
    struct path path = acknowledgement(job, job->rank);

    work_unlock(&job->work);
    work_mark(&path);
}

static void clean_final(void *arg)
{
    const struct job *job = arg;

    work_remove_folder(job->work.folder.text);
}

/* Rank 0 waits for each rank's file, and the others for the folder to go. */
static bool has_ended(const struct job *job, int party)
{
    if (job->rank == 0 && access(acknowledgement(job, party).text, F_OK) == 0)
        return true;
    return access(job->work.folder.text, F_OK) < 0;
}

void farewell(struct job *job, bool together)
{
    if (together && job->rank != 0)
        return;

    int parties = together ? 0 : job->rank == 0 ? job->size : 1;
    struct ending *ending =
        ending_create((uint32_t)parties, &(struct ending_hooks){clean_local, clean_final}, job);

    if (!ending)
        return;
    ending_begin(ending, clock_steady() + (job->rank == 0 ? LEADER_TIMEOUT : FOLLOWER_TIMEOUT));
    for (int party = 0; !ending_is_over(ending); ending_tick(ending, clock_steady())) {
        if (has_ended(job, party))
            ending_acknowledge(ending, (uint32_t)party++);
        else
            poll(NULL, 0, POLL_MILLISECONDS);
    }
    ending_destroy(ending);
}
