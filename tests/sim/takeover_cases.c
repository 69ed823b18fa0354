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
