/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Leases, and the meshes that run on them. */
#include "tests/sim/case.h"

#define ALL_GPUS "4:gpu=2"

CASE("a waiting request gets the devices of a lease when that expires")
{
    struct sim_lease *first = sim_smesh_lease_acquire(ALL_GPUS, HOUR);

    sim_wait(SECOND);

    struct sim_lease *second = sim_smesh_lease_acquire(ALL_GPUS, HOUR);

    sim_wait(HOUR - 2 * SECOND);
    EXPECT(first->devices && !second->devices);
    sim_wait(2 * SECOND);
    EXPECT(second->devices == first->devices);
}

CASE("the ranks on a reclaimed lease are gone before the next lease is granted")
{
    struct sim_lease *first = sim_smesh_lease_acquire(ALL_GPUS, 2 * SECOND);

    sim_wait(SECOND);

    struct sim_run *run = SRUN("grace=20s", .lease = first, .program.on_signal = SIGNAL_IS_IGNORED);
    struct sim_lease *second = sim_smesh_lease_acquire(ALL_GPUS, HOUR);

    sim_wait(20 * SECOND);
    EXPECT(!second->devices);
    EXPECT_EXIT(run, 1);
    EXPECT_STORED(run, "{'ranks': {'Stopped': '0-3'}, 'verdict': null, 'abort': {'by': 'pool'}}");
    sim_wait(SECOND);
    EXPECT(second->devices);
}

CASE("a mesh keeps its bundles through a take-over")
{
    struct sim_run *first = SRUN("bundles=" ALL_GPUS);

    sim_signal(sim_job.controller, SIGKILL);

    struct sim_run *second = SRUN("bundles=" ALL_GPUS);

    sim_wait(MINUTE);
    EXPECT(second->step_count == 0);
    sim_finish_ranks(first);
    EXPECT_EXIT(first, 0);
    sim_wait(SECOND);
    EXPECT_STORED(second, "{'ranks': {'Running': '0-3'}}");
}

CASE("a lease whose ranks were not seen to end is held until its launcher has killed srun")
{
    struct sim_lease *first = sim_smesh_lease_acquire(ALL_GPUS, HOUR);

    sim_wait(SECOND);

    struct sim_run *run = SRUN("lost=6s", .lease = first);
    struct sim_lease *second = sim_smesh_lease_acquire(ALL_GPUS, HOUR);

    sim_step_of(run)->outage = SECOND;
    for (int64_t end = sim_now + 3 * SECOND; sim_now < end; sim_wait(MILLISECOND))
        sim_kill_agent(run, "n1");
    sim_smesh_lease_release(first);
    for (int64_t end = sim_now + MINUTE; !second->devices && sim_now < end; sim_wait(MILLISECOND))
        sim_kill_agent(run, "n1");
    EXPECT(second->devices && sim_step_of(run)->ended);
}
