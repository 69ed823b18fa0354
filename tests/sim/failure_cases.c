/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Verdicts on ranks that fail, and the policies for them. */
#include "tests/sim/case.h"

CASE("under abort, the others are told to stop and srun returns the culprit's code")
{
    struct sim_run *run = SRUN("on-failure=abort", .nodes = 4);

    sim_crash_rank(RANK(run, 2), SIGSEGV);
    EXPECT_EXIT(run, 139);
    EXPECT_SENT("agent 0.n1", "{'type': 'stop', 'ranks': '0'}");
    EXPECT_PRINTED(run, "mesh m0: rank 2 on n3 failed first");
    EXPECT_PRINTED(run, "ranks 0-1,3 were stopped");
    EXPECT_STORED(run, "{'state': 'aborted', 'ranks': {'Stopped': '0-1,3', 'Failed': '2'},"
                       " 'verdict': {'kind': 'failure', 'culprit': '2', 'nodes': 'n3',"
                       " 'cause': 'killed by SIGSEGV', 'exit_code': 139, 'confidence': 'sure'}}");
}

CASE("the policy is applied 250 ms after the first failure")
{
    struct sim_run *run = SRUN("on-failure=abort", .nodes = 2);

    sim_crash_rank(RANK(run, 1), SIGSEGV);
    sim_wait(250 * MILLISECOND);
    EXPECT_NOT_SENT("", "{'type': 'stop'}");
    sim_wait(110 * MILLISECOND);
    EXPECT_SENT("", "{'type': 'stop'}");
}

CASE("a rank that exits 0 early stops nothing under abort")
{
    struct sim_run *run = SRUN("on-failure=abort", .nodes = 2, .ranks = 3);

    sim_exit_rank(RANK(run, 0), 0, NULL);
    sim_wait(MINUTE);
    EXPECT_STORED(run, "{'ranks': {'Running': '1-2', 'Stopped': '0'}}");
    sim_finish_ranks(run);
    EXPECT_EXIT(run, 0);
    EXPECT(run->printed.length == 0);
}

CASE("when only victims have died, the culprit is given the grace to show itself")
{
    struct sim_run *run = SRUN("on-failure=abort grace=10m", .nodes = 3);

    sim_exit_rank(RANK(run, 0), 1, SIM_PEER_ERROR);
    sim_exit_rank(RANK(run, 1), 1, SIM_PEER_ERROR);
    sim_wait(9 * MINUTE);
    EXPECT_STORED(run,
                  "{'ranks': {'Running': '2', 'Failed': '0-1'}, 'verdict': {'victims': '0-1'}}");
    sim_exit_rank(RANK(run, 2), 5, "ValueError: mine");
    EXPECT_EXIT(run, 5);
    EXPECT_STORED(run, "{'verdict': {'culprit': '2', 'victims': '0-1'}}");
}

CASE("an exit without a message is sure only once no other rank can turn out to be its cause")
{
    struct sim_run *run = SRUN("", .ranks = 2);

    sim_exit_rank(RANK(run, 1), 4, NULL);
    sim_wait(MINUTE);
    EXPECT_STORED(run, "{'verdict': {'culprit': '1', 'confidence': 'likely'}}");
    sim_finish_ranks(run);
    EXPECT_EXIT(run, 4);
    EXPECT_STORED(run, "{'verdict': {'culprit': '1', 'confidence': 'sure'}}");
}

CASE("a rank that ignores SIGTERM is killed when the grace is over")
{
    struct sim_run *run = SRUN("grace=1m", .program.on_signal = SIGNAL_IS_IGNORED);

    sim_smesh_stop(run, NULL);
    sim_wait(59 * SECOND);
    EXPECT_STORED(run, "{'ranks': {'Stopping': '0'}}");
    sim_wait(2 * SECOND);
    EXPECT(RANK(run, 0)->process->wait_status == SIGKILL);
    EXPECT_EXIT(run, 143);
    EXPECT_STORED(run, "{'ranks': {'Stopped': '0'}, 'verdict': null}");
}

CASE("under restart, a failure is followed by a new attempt")
{
    struct sim_run *run = SRUN("on-failure=restart", .nodes = 2);

    sim_crash_rank(RANK(run, 1), SIGSEGV);
    sim_wait(2 * SECOND);
    sim_finish_ranks(run);
    EXPECT_EXIT(run, 0);
    EXPECT_STORED(run, "{'state': 'finished', 'attempts': [{'verdict': {'culprit': '1'}},"
                       " {'verdict': null, 'ranks': {'Stopped': '0-1'}}]}");
}

CASE("a respawned rank that was killed together with its agent does not stay Failed")
{
    struct sim_run *run = SRUN("on-failure=respawn", .nodes = 2);

    sim_kill_agent(run, "n2");
    sim_crash_rank(RANK(run, 1), SIGKILL);
    sim_wait(10 * SECOND);
    EXPECT(RANK(run, 1)->incarnation == 1);
    EXPECT_STORED(run, "{'ranks': {'Running': '0-1'}, 'verdict': {'culprit': '1'}}");
    sim_finish_ranks(run);
    EXPECT_EXIT(run, 0);
    EXPECT_STORED(run, "{'ranks': {'Stopped': '0-1'}}");
}

CASE("a rank that exits 0 is blamed if libsmesh's error names it")
{
    struct sim_run *run = SRUN("", .ranks = 4);

    sim_exit_rank(RANK(run, 2), 0, NULL);
    sim_exit_rank(RANK(run, 0), 1, "barrier: the ranks cannot all meet: rank 2 has ended");
    sim_wait(SECOND);
    EXPECT_STORED(run, "{'verdict': {'culprit': '2', 'tag': 'exit 0', 'victims': '0'}}");
}

CASE("a rank that exits 0 is not blamed for a collective that a stopped rank broke")
{
    struct sim_run *run = SRUN("", .ranks = 4);

    sim_smesh_stop(run, "3");
    sim_wait(SECOND);
    sim_exit_rank(RANK(run, 2), 0, NULL);
    for (int rank = 0; rank < 2; rank++)
        sim_exit_rank(RANK(run, rank), 1, "barrier: the ranks cannot all meet: rank 3 has ended");
    sim_wait(SECOND);
    EXPECT_STORED(run, "{'verdict': {'culprit': '', 'victims': '0-1'}}");
}

CASE("under respawn, a failure that a take-over found in the record hides no later one")
{
    struct sim_run *run = SRUN("on-failure=respawn restarts=0", .nodes = 3);

    sim_exit_rank(RANK(run, 0), 3, NULL);
    sim_wait(5 * SECOND);
    sim_signal(sim_job.controller, SIGKILL);
    sim_wait(5 * SECOND);
    sim_exit_rank(RANK(run, 1), 4, NULL);
    sim_wait(SECOND);
    EXPECT_STORED(run, "{'verdict': {'culprit': '1', 'exit_code': 4}}");
}
