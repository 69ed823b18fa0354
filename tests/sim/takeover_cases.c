/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Controllers and agents that are killed or stopped. */
#include "tests/sim/case.h"

CASE("a controller that takes over keeps the verdict, and does not print it again")
{
    struct sim_run *run = SRUN("", .nodes = 2);

    sim_exit_rank(RANK(run, 1), 3, "ValueError: no data");
    sim_wait(SECOND);
    sim_signal(sim_job.controller, SIGKILL);
    sim_wait(SECOND);
    EXPECT_SENT("agent 0.n1", "{'type': 'welcome', 'epoch': 2}");
    sim_finish_ranks(run);
    EXPECT_EXIT(run, 3);
    EXPECT_PRINTED(run, "rank 1 on n2 failed first");
    EXPECT_STORED(run, "{'verdict': {'culprit': '1', 'stderr': ['ValueError: no data']}}");
}

CASE("no rank is stopped while a controller that was stopped is replaced")
{
    struct sim_run *run = SRUN("lost=4s on-failure=restart");
    struct sim_process *helper = sim_session_process(run->helper);
    struct sim_process *launcher = sim_session_process(run->launcher);

    sim_signal(helper, SIGSTOP);
    sim_signal(launcher, SIGSTOP);
    sim_signal(sim_job.controller, SIGSTOP);
    sim_wait(3 * SECOND);
    sim_signal(sim_job.controller, SIGKILL);
    sim_wait(MINUTE);
    sim_signal(helper, SIGCONT);
    sim_signal(launcher, SIGCONT);
    sim_wait(SECOND);
    EXPECT_SENT("agent", "{'type': 'welcome', 'epoch': 2}");
    sim_finish_ranks(run);
    EXPECT_EXIT(run, 0);
    EXPECT_STORED(run, "{'attempt': 0}");
}

CASE("an agent's death is reported also if the controller is slow to welcome the next")
{
    struct sim_run *run = SRUN("");

    sim_signal(sim_job.controller, SIGSTOP);
    sim_kill_agent(run, "n1");
    sim_wait(2 * SECOND);
    sim_signal(sim_job.controller, SIGCONT);
    sim_wait(SECOND);
    EXPECT_PRINTED(run, "agent on n1 died");
    sim_finish_ranks(run);
    EXPECT_EXIT(run, 0);
}

CASE("a node that has finished is not lost to a controller that takes over at that moment")
{
    struct sim_run *run = SRUN("on-failure=abort", .nodes = 2);

    sim_work_time = 200 * MILLISECOND;
    sim_exit_rank(RANK(run, 1), 0, NULL);
    sim_await_sent("agent 0.n2", "{'type': 'goodbye'}");
    sim_signal(sim_job.controller, SIGKILL);
    sim_wait(MINUTE);
    EXPECT_STORED(run, "{'ranks': {'Running': '0', 'Stopped': '1'}, 'verdict': null}");
}

CASE("a node that finishes while the controller is stopped is Unknown, and stops no other rank")
{
    struct sim_run *run = SRUN("lost=6s on-failure=abort", .nodes = 2);

    sim_signal(sim_job.controller, SIGSTOP);
    sim_wait(4 * SECOND); /* until the agents have given up on their connections */
    sim_exit_rank(RANK(run, 1), 0, NULL);
    sim_wait(MINUTE);
    sim_signal(sim_job.controller, SIGCONT);
    sim_wait(MINUTE);
    EXPECT_STORED(run, "{'ranks': {'Running': '0', 'Unknown': '1'}, 'verdict': null}");
    EXPECT_PRINTED(run, "ended there while no controller was listening");
    sim_finish_ranks(run);
    EXPECT_EXIT(run, 0);
}

CASE("a node that dies while the controller is stopped is lost")
{
    struct sim_run *run = SRUN("lost=6s", .nodes = 2);

    sim_signal(sim_job.controller, SIGSTOP);
    sim_wait(4 * SECOND);
    sim_kill_node("n2");
    sim_wait(4 * SECOND);
    sim_signal(sim_job.controller, SIGCONT);
    sim_wait(20 * SECOND);
    EXPECT_STORED(run, "{'verdict': {'kind': 'node-loss', 'nodes': 'n2'}}");
}

CASE("a failure that is in the record gets its verdict, though its agent never comes back")
{
    struct sim_run *run = SRUN("", .ranks = 2);

    sim_crash_rank(RANK(run, 0), SIGSEGV);
    sim_await_sent("agent", "{'type': 'report'}");
    sim_wait(10 * MILLISECOND);
    sim_signal(sim_job.controller, SIGSTOP);
    sim_finish_ranks(run);
    sim_wait(5 * SECOND);
    sim_signal(sim_job.controller, SIGKILL);
    EXPECT_EXIT(run, 139);
    EXPECT_STORED(run, "{'verdict': {'culprit': '0', 'confidence': 'likely'}}");
}

CASE("a controller that takes over does not blame the victims of a cancel")
{
    struct sim_run *run = SRUN("", .nodes = 3, .program.on_signal = SIGNAL_IS_HANDLED);

    sim_exit_rank(RANK(run, 0), 1, SIM_PEER_ERROR);
    sim_scancel(run);
    sim_wait(40 * MILLISECOND);
    sim_exit_rank(RANK(run, 1), 1, NULL);
    sim_await_sent("agent 0.n2", "{'type': 'goodbye'}");
    sim_signal(sim_job.controller, SIGKILL);
    sim_await_end(run);
    EXPECT_STORED(run, "{'verdict': null}");
}

CASE("a controller that takes over does not turn victims into culprits")
{
    struct sim_run *run = SRUN("", .nodes = 2);

    sim_cut_off_node("n2", 8 * SECOND); /* so that no survivor's stack is to blame */
    sim_exit_rank(RANK(run, 0), 1, SIM_PEER_ERROR);
    sim_wait(SECOND);
    sim_signal(sim_job.controller, SIGKILL);
    sim_wait(5 * SECOND);
    EXPECT(sim_count_events("{'verdict': {'culprit': '0'}}") == 0);
    EXPECT_STORED(run, "{'verdict': {'victims': '0'}}");
}

CASE("a controller that takes over withdraws the verdict on a node that comes back")
{
    struct sim_run *run = SRUN("lost=4s watchdog=10s", .nodes = 2, .program.notifies = true);

    sim_cut_off_node("n2", 20 * SECOND);
    sim_wait(18 * SECOND);
    sim_signal(sim_job.controller, SIGKILL);
    sim_wait(SECOND);
    EXPECT_STORED(run, "{'verdict': {'kind': 'node-loss'}}");
    sim_wait(10 * SECOND);
    EXPECT_STORED(run, "{'ranks': {'Running': '0-1'}, 'verdict': null}");
}

CASE("under respawn, a rank stays ready when its agent is restarted")
{
    struct sim_run *run = SRUN("on-failure=respawn ready=2s grace=0s", .program.notifies = true);

    for (uint32_t incarnation = 0; incarnation < 2; incarnation++) {
        sim_kill_agent(run, "n1");
        sim_wait(MINUTE);
        EXPECT(RANK(run, 0)->incarnation == incarnation);
        EXPECT_STORED(run, "{'ranks': {'Running': '0'}}");
        sim_crash_rank(RANK(run, 0), SIGSEGV);
        sim_wait(SECOND);
    }
}

CASE("an agent ignores a message that lacks a field")
{
    struct sim_run *run = SRUN("");

    sim_inject(RANK(run, 0)->stepd->agent, "{\"type\": \"stop\", \"ranks\": \"0\"}");
    sim_wait(MINUTE);
    EXPECT_STORED(run, "{'ranks': {'Running': '0'}}");
}

CASE("a controller that finds only the last attempt in the record does not stop the next")
{
    struct sim_run *run = SRUN("on-failure=restart");

    sim_crash_rank(RANK(run, 0), SIGSEGV);
    sim_await_sent("launcher", "{'type': 'reply', 'mesh': {}}");
    sim_work_time = MINUTE;
    sim_wait(20 * MILLISECOND);
    sim_signal(sim_session_process(run->helper), SIGSTOP);
    sim_signal(sim_job.controller, SIGKILL);
    sim_work_time = MILLISECOND;
    sim_wait(SECOND);
    EXPECT_SENT("agent 1.n1", "{'type': 'stranger'}");
    sim_signal(sim_session_process(run->helper), SIGCONT);
    sim_wait(10 * SECOND);
    EXPECT_STORED(run, "{'attempt': 1, 'ranks': {'Running': '0'}}");
}

CASE("a verdict that has reached only the events survives a take-over")
{
    struct sim_run *run = SRUN("on-failure=respawn");

    sim_crash_rank(RANK(run, 0), SIGSEGV);
    while (sim_count_events("{'event': 'verdict'}") == 0)
        EXPECT(sim_step(sim_now + SECOND));
    sim_signal(sim_job.controller, SIGKILL);
    EXPECT_STORED(run, "{'verdict': null}");
    sim_wait(SECOND);
    EXPECT_STORED(run, "{'verdict': {'culprit': '0'}}");
}

CASE("a mesh is recorded once, though its controller dies between closing it and replying to srun")
{
    struct sim_run *run = SRUN("");

    sim_finish_ranks(run);
    while (!sim_step_of(run)->closed)
        EXPECT(sim_step(sim_now + SECOND));
    sim_signal(sim_job.controller, SIGKILL);
    EXPECT_EXIT(run, 0);
    EXPECT_SENT("srun", "{'type': 'reply', 'name': '', 'epoch': 2}");
    EXPECT(sim_count_events("{'event': 'start'}") == 1);
}
