/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Slurm's signals, and which exits they explain. */
#include "tests/sim/case.h"

CASE("ranks that scancel ends are Stopped, and nobody is blamed")
{
    struct sim_run *run = SRUN("on-failure=abort", .nodes = 2, .ranks = 4,
                               .program.on_peer_failure = PEER_FAILURE_SPREADS);

    sim_scancel(run);
    sim_await_end(run);
    EXPECT_STORED(run, "{'state': 'aborted', 'verdict': null, 'abort': {'by': 'slurm'}}");
    EXPECT(run->printed.length == 0);
}

CASE("a rank that handles Slurm's signal runs on, for as long as it likes")
{
    struct sim_run *run =
        SRUN("grace=0s lost=1s", .ranks = 2, .program.on_signal = SIGNAL_IS_HANDLED);

    sim_scancel_signal(run, SIGTERM);
    sim_wait(100 * MILLISECOND);
    sim_exit_rank(RANK(run, 1), 1, NULL);
    sim_wait(5 * MINUTE);
    EXPECT(sim_is_alive(RANK(run, 0)->process));
    sim_finish_ranks(run);
    EXPECT_EXIT(run, 1);
}

CASE("a crash that comes well after a handled signal is still a crash")
{
    struct sim_run *run =
        SRUN("on-failure=abort", .ranks = 2, .program.on_signal = SIGNAL_IS_HANDLED);

    sim_scancel_signal(run, SIGHUP);
    sim_wait(1100 * MILLISECOND);
    sim_crash_rank(RANK(run, 1), SIGSEGV);
    EXPECT_EXIT(run, 139);
    EXPECT_STORED(run, "{'verdict': {'culprit': '1'}}");
}

CASE("an incarnation that began after a signal is respawned, however it ends")
{
    struct sim_run *run = SRUN("on-failure=respawn", .program.on_signal = SIGNAL_IS_HANDLED);

    sim_scancel_signal(run, SIGHUP);
    sim_wait(1500 * MILLISECOND);
    sim_crash_rank(RANK(run, 0), SIGSEGV);
    sim_wait(SECOND);
    sim_exit_rank(RANK(run, 0), 3, NULL);
    sim_wait(2 * SECOND);
    EXPECT(RANK(run, 0)->incarnation == 2);
    sim_finish_ranks(run);
    EXPECT_EXIT(run, 0);
}

CASE("a rank that takes its time over scancel and then exits 255 has not failed")
{
    struct sim_run *run = SRUN(
        "",
        .program = {.on_signal = SIGNAL_MAKES_IT_EXIT, .exit_delay = 2 * SECOND, .exit_code = 255});

    sim_scancel(run);
    EXPECT_EXIT(run, 255);
    EXPECT_STORED(run, "{'state': 'aborted', 'ranks': {'Stopped': '0'}, 'verdict': null}");
}

CASE("ranks that outlast a cancel's SIGTERM are not blamed for its SIGKILL, though a node is dead")
{
    struct sim_run *run = SRUN("", .nodes = 2, .program.on_signal = SIGNAL_IS_IGNORED);

    sim_kill_node("n2");
    sim_scancel(run);
    sim_wait(SIM_KILL_WAIT + 10 * SECOND);
    EXPECT_STORED(run, "{'ranks': {'Stopped': '0'}, 'verdict': null}");
}

CASE("a rank is not blamed for a cancel that its agent did not live to report")
{
    struct sim_run *run = SRUN("");

    sim_signal(RANK(run, 0)->stepd->agent, SIGSTOP);
    sim_scancel_signal(run, SIGTERM);
    sim_wait(200 * MILLISECOND);
    sim_kill_agent(run, "n1");
    sim_await_end(run);
    EXPECT_STORED(run, "{'ranks': {'Stopped': '0'}, 'verdict': null}");
}

CASE("a rank that exits between two cancels is not blamed")
{
    struct sim_run *run = SRUN("", .ranks = 2, .program.on_signal = SIGNAL_IS_HANDLED);
    struct sim_stepd *stepd = RANK(run, 0)->stepd;

    sim_scancel(run);
    sim_wait(SECOND);
    sim_signal(stepd->process, SIGSTOP); /* so that the exit is posted late */
    sim_exit_rank(RANK(run, 0), 1, NULL);
    sim_wait(MILLISECOND);
    sim_current = stepd->process;
    sim_signal(stepd->agent, SIGCONT);
    sim_signal(stepd->agent, SIGTERM);
    sim_current = NULL;
    sim_wait(MILLISECOND);
    sim_signal(stepd->process, SIGCONT);
    sim_await_end(run);
    EXPECT_STORED(run, "{'ranks': {'Stopped': '0-1'}, 'verdict': null}");
}

CASE("the SIGKILL of a cancel is nobody's fault, also if the controller is stopped meanwhile")
{
    struct sim_run *run = SRUN("", .ranks = 8);

    sim_scancel_signal(run, SIGKILL);
    sim_await_sent("agent 0.n1", "{'type': 'report'}");
    sim_wait(2 * MILLISECOND);
    sim_signal(sim_job.controller, SIGSTOP);
    sim_wait(3 * SECOND);
    sim_signal(sim_job.controller, SIGCONT);
    sim_await_end(run);
    EXPECT(sim_count_events("{'event': 'verdict'}") == 0);
}
