/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/sweeper.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "plugin/scheduler/leases.h"

static pthread_t thread;
static bool joinable;
static atomic_bool wanted;

static void *sweep(void *unused)
{
    const slurmctld_lock_t jobs = {.job = WRITE_LOCK};

    for (bool again = true; again;) {
        sleep(1);
        lock_slurmctld(jobs);
        leases_sweep();
        if (!leases_exist())
            wanted = false;
        again = wanted;
        unlock_slurmctld(jobs);
    }
    return NULL;
}

static void join(void)
{
    if (joinable)
        pthread_join(thread, NULL);
    joinable = false;
}

void sweeper_start(void)
{
    if (wanted)
        return;
    join(); /* the last one takes no lock again */
    wanted = joinable = pthread_create(&thread, NULL, sweep, NULL) == 0;
    if (!joinable)
        error("mesh: cannot start a thread: steps renew leases only when a job is scheduled");
}

void sweeper_stop(void)
{
    wanted = false;
    join();
}
