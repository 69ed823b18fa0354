/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Nodes that freeze, die or are cut off. */
#include "tests/sim/case.h"

CASE("a silent node's ranks are Unknown after a third of --mesh-lost, and Timeout after all of it")
{
    struct sim_run *run = SRUN("lost=30s on-failure=abort", .nodes = 3);

    sim_kill_node("n2");
    sim_wait(9 * SECOND);
    EXPECT_STORED(run, "{'ranks': {'Running': '0-2'}}");
    sim_wait(3 * SECOND);
    EXPECT_STORED(run, "{'ranks': {'Running': '0,2', 'Unknown': '1'}}");
    sim_wait(17 * SECOND);
    EXPECT_STORED(run, "{'verdict': null}");
    EXPECT_EXIT(run, 1);
    EXPECT_SENT("srun", "{'type': 'quit', 'exit_code': 1}");
    EXPECT_STORED(run, "{'ranks': {'Stopped': '0,2', 'Timeout': '1'}, 'lost': 'n2'}");
}

CASE("two nodes that die together get one verdict")
{
    struct sim_run *run = SRUN("lost=4s", .nodes = 3);

    sim_kill_node("n2");
    sim_kill_node("n3");
    sim_wait(6 * SECOND);
    EXPECT_STORED(run, "{'verdict': {'kind': 'node-loss', 'culprit': '1-2', 'nodes': 'n2,n3'}}");
    EXPECT(sim_count_events("{'event': 'verdict'}") == 1);
}

CASE("nodes that stopped their ranks are lost, though they are back before the controller gives up")
{
    struct sim_run *run = SRUN("lost=8s on-failure=restart", .nodes = 2);

    sim_signal(sim_job.controller, SIGSTOP); /* so that its time does not run */
    sim_cut_off_node("n1", 9 * SECOND);
    sim_cut_off_node("n2", 9 * SECOND);
    sim_wait(9 * SECOND);
    EXPECT(!sim_is_alive(RANK(run, 0)->process) && !sim_is_alive(RANK(run, 1)->process));
    sim_signal(sim_job.controller, SIGCONT);
    sim_wait(15 * SECOND);
    sim_finish_ranks(run);
    EXPECT_EXIT(run, 0);
    EXPECT_STORED(run, "{'attempts': [{'verdict': {'kind': 'node-loss', 'nodes': 'n1,n2'}}, {}]}");
}

CASE("under restart, the ranks of a cut-off node are gone before the next attempt starts")
{
    struct sim_run *run =
        SRUN("on-failure=restart", .nodes = 2, .program.on_signal = SIGNAL_IS_IGNORED);

    sim_cut_off_node("n2", HOUR);
    sim_wait(MINUTE);
    EXPECT_STORED(run, "{'attempt': 1, 'layout': {'n1': '0', 'n3': '1'}}");
    EXPECT(!sim_is_alive(run->steps[0]->ranks[1].process));
}

CASE("a node that is cut off just after its hello stops its ranks too")
{
    struct sim_run *run = sim_srun((struct sim_srun){.options = "on-failure=restart"});

    sim_await_sent("agent", "{'type': 'welcome'}");
    sim_cut_off_node("n1", HOUR);
    sim_wait(MINUTE);
    EXPECT_STORED(run, "{'attempt': 1}");
    EXPECT(!sim_is_alive(run->steps[0]->ranks[0].process));
}

CASE("no node is lost when a job is resumed, whichever agent reconnects first")
{
    struct sim_run *run = SRUN("lost=2s on-failure=abort", .nodes = 4);

    sim_network.latency = 100 * MILLISECOND;
    for (int times = 0; times < 50; times++) {
        sim_suspend();
        sim_wait(10 * SECOND + sim_random(0, SECOND));
        sim_resume();
        sim_wait(2 * SECOND);
    }
    EXPECT_STORED(run, "{'ranks': {'Running': '0-3'}, 'verdict': null}");
}

CASE("a node that is cut off just after a resume stops its ranks in time")
{
    struct sim_run *run = SRUN("on-failure=restart", .nodes = 2);

    sim_suspend();
    sim_wait(5 * SECOND);
    sim_resume();
    sim_await_sent("agent 0.n2", "{'type': 'paused', 'paused': false}");
    sim_cut_off_node("n2", HOUR);
    sim_wait(MINUTE);
    EXPECT_STORED(run, "{'attempt': 1}");
}

CASE("a node that was out of reach when the job was suspended is not lost meanwhile")
{
    struct sim_run *run = SRUN("lost=6s", .nodes = 2);

    sim_cut_off_node("n2", 20 * SECOND);
    sim_suspend();
    sim_wait(2 * MINUTE);
    EXPECT(sim_count_events("{'event': 'verdict'}") == 0);
    sim_resume();
    sim_wait(10 * SECOND);
    EXPECT_STORED(run, "{'ranks': {'Running': '0-1'}, 'verdict': null}");
}
