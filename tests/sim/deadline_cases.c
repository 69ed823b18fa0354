/* SPDX-License-Identifier: GPL-2.0-or-later */
/* --mesh-ready, --mesh-watchdog and --mesh-hang. */
#include "tests/sim/case.h"

/* The invariants allow a verdict of kind hang only in a step that has stalled. */
static struct sim_run *stalled(struct sim_run *run)
{
    sim_step_of(run)->stalled = true;
    return run;
}

CASE("a rank that is not ready in time is Timeout, and Running when it is after all")
{
    struct sim_run *run = stalled(SRUN("ready=4s", .nodes = 2));

    sim_notify(RANK(run, 0), "READY=1");
    sim_wait(3 * SECOND);
    EXPECT_STORED(run, "{'ranks': {'Running': '0', 'Initializing': '1'}, 'verdict': null}");
    sim_wait(2 * SECOND);
    EXPECT_STORED(run, "{'ranks': {'Running': '0', 'Timeout': '1'}, 'verdict': {'culprit': '1'},"
                       " 'messages': [{'message': 'sent no READY=1'}]}");
    EXPECT_PRINTED(run, "rank 1 on n2");
    sim_notify(RANK(run, 1), "READY=1");
    sim_wait(SECOND);
    EXPECT_STORED(run, "{'ranks': {'Running': '0-1'}, 'verdict': null}");
    sim_finish_ranks(run);
    EXPECT_EXIT(run, 0);
}

CASE("EXTEND_TIMEOUT_USEC moves one rank's deadline")
{
    struct sim_run *run = stalled(SRUN("ready=2s", .nodes = 2));

    sim_notify(RANK(run, 0), "EXTEND_TIMEOUT_USEC=600000000");
    sim_wait(599 * SECOND);
    EXPECT_STORED(run,
                  "{'ranks': {'Initializing': '0', 'Timeout': '1'}, 'verdict': {'culprit': '1'}}");
    sim_wait(2 * SECOND);
    EXPECT_STORED(run, "{'ranks': {'Timeout': '0-1'}}");
}

CASE("ranks that miss their watchdog after a crash do not take its blame")
{
    struct sim_run *run = stalled(SRUN("watchdog=2s on-hang=abort", .ranks = 3));

    sim_crash_rank(RANK(run, 1), SIGSEGV);
    EXPECT_EXIT(run, 139);
    EXPECT_STORED(run, "{'verdict': {'kind': 'failure', 'culprit': '1'}}");
}

CASE("a missed deadline names every node of its ranks, and warn outranks ignore")
{
    struct sim_run *run =
        stalled(SRUN("on-failure=ignore ready=3s", .nodes = 2, .ranks = 4, .cyclic = true));

    sim_notify(RANK(run, 0), "READY=1");
    sim_notify(RANK(run, 3), "READY=1");
    sim_wait(5 * SECOND);
    EXPECT_STORED(run, "{'verdict': {'culprit': '1-2', 'nodes': 'n1,n2'}}");
    EXPECT_PRINTED(run, "on n1,n2");
    sim_finish_ranks(run);
    EXPECT_EXIT(run, 0);
}

CASE("a hang is named after the default ten minutes, and withdrawn when the ranks move on")
{
    struct sim_run *run = SRUN("", .nodes = 2, .ranks = 4);

    sim_stall_rank(RANK(run, 2));
    sim_wait(10 * MINUTE - SECOND);
    EXPECT_STORED(run, "{'verdict': null}");
    sim_wait(5 * MINUTE);
    EXPECT_STORED(run, "{'verdict': {'kind': 'hang', 'culprit': '2', 'nodes': 'n2'}}");
    sim_unstall_rank(RANK(run, 2));
    sim_wait(2 * MINUTE);
    EXPECT_STORED(run, "{'verdict': null}");
    EXPECT_PRINTED(run, "the verdict is withdrawn");
}

CASE("smesh update aborts a hang that has been named")
{
    struct sim_run *run = SRUN("hang=10s", .ranks = 3);

    sim_stall_rank(RANK(run, 0));
    sim_wait(MINUTE);
    EXPECT_STORED(run, "{'state': 'running', 'verdict': {'kind': 'hang', 'culprit': '0'}}");
    sim_smesh_update(run, "on-hang=abort");
    EXPECT_EXIT(run, 124);
}
