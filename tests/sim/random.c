/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/sim/random.h"

#include <signal.h>
#include <stdio.h>
#include <utlist.h>

#include "tests/sim/commands.h"
#include "tests/sim/events.h"
#include "tests/sim/kernel.h"
#include "tests/sim/network.h"
#include "tests/sim/rank.h"
#include "tests/sim/slurm.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define ONE_OF(...) pick((const char *[]){__VA_ARGS__}, COUNT(((const char *[]){__VA_ARGS__})))

#define LOST (6 * SECOND)
#define RUNS_MAX 4

static struct sim_run *runs[RUNS_MAX];
static int run_count;
static bool uses_pool;

static const char *pick(const char *const *choices, size_t count)
{
    return choices[sim_random(0, (int64_t)count - 1)];
}

static const char *any_bundles(void)
{
    return ONE_OF("2:gpu=1", "3:cpu=1:gpu=2", "2:cpu=4", "5:cpu=1:gpu=1");
}

static struct sim_run *any_run(void)
{
    return runs[sim_random(0, run_count - 1)];
}

/* A rank of some run's latest attempt, or NULL. */
static struct sim_rank *any_rank(void)
{
    struct sim_step *step = sim_step_of(any_run());

    return step && step->launched ? &step->ranks[sim_random(0, step->size - 1)] : NULL;
}

static struct sim_lease *any_lease(void)
{
    struct sim_lease *lease = sim_leases;

    while (lease && lease->next && sim_chance(50))
        lease = lease->next;
    return lease;
}

/* Each field is drawn in a statement of its own, since C gives initializers no order. */
static struct sim_program any_program(bool can_end_a_wait)
{
    struct sim_program program = {.notifies = true};

    program.run_time = sim_random(1, sim_chance(60) ? 5 : 20) * SECOND;
    program.on_signal = sim_chance(50) ? SIGNAL_KILLS : sim_random(0, SIGNAL_MAKES_IT_EXIT);
    program.exit_delay = sim_delay(MILLISECOND, 3 * SECOND);
    program.exit_code = sim_chance(50) ? 0 : 1;
    program.on_peer_failure =
        sim_random(0, can_end_a_wait ? PEER_IS_AWAITED : PEER_FAILURE_SPREADS);
    return program;
}

/* Any row of the table. A failure is more often aborted for, and a hang more often not. */
static const struct policy *any_policy(bool for_hangs)
{
    for (;;) {
        const struct policy *policy = &policy_table[sim_random(0, POLICY_COUNT - 1)];

        if ((policy->for_hangs || !for_hangs) && (policy->aborts != for_hangs || sim_chance(45)))
            return policy;
    }
}

static void start_run(void)
{
    const struct sim_lease *lease = sim_chance(60) ? any_lease() : NULL;
    struct sim_srun srun = {.lease = lease && *lease->id ? lease : NULL};
    struct text options = {0};

    if (run_count == RUNS_MAX)
        return;
    text_add(&options, "lost=%s restarts=2 hang=4s", duration_format(LOST).text);

    const struct policy *on_hang = any_policy(true);

    text_add(&options, " on-failure=%s on-hang=%s", any_policy(false)->name, on_hang->name);
    text_add(&options, " grace=%s", ONE_OF("0s", "1s", "3s"));
    text_add(&options, "%s", ONE_OF("", "", "", " ready=3s", " watchdog=4s"));
    if (uses_pool && !srun.lease)
        text_add(&options, " bundles=%s", any_bundles());
    srun.options = text_take(&options);
    srun.nodes = (uint32_t)sim_random(1, 3);
    srun.ranks = (uint32_t)sim_random(srun.nodes, 5);
    srun.cyclic = sim_chance(30);
    srun.owns_job = !uses_pool && sim_chance(30);
    srun.program = any_program(on_hang->aborts);
    runs[run_count++] = sim_srun(srun);
}

/* ---- What can happen to a rank, its node or its run ---- */

static void exit_with_error(struct sim_rank *rank)
{
    sim_exit_rank(rank, 3, sim_chance(50) ? "ValueError: no data\n" : NULL);
}

static void crash(struct sim_rank *rank)
{
    sim_crash_rank(rank, sim_chance(70) ? SIGSEGV : SIGKILL);
}

static void exit_early(struct sim_rank *rank)
{
    sim_exit_rank(rank, 0, NULL);
}

static void end_stall(void *rank)
{
    sim_unstall_rank(rank);
}

static void stall(struct sim_rank *rank)
{
    if (rank->step->straggler)
        return;
    sim_stall_rank(rank);
    sim_after(NULL, sim_random(SECOND, 12 * SECOND), end_stall, rank);
}

static void kill_agent(struct sim_rank *rank)
{
    sim_kill_agent(rank->step->run, rank->stepd->host->name);
}

static void kill_stepd(struct sim_rank *rank)
{
    sim_kill_stepd(rank->step->run, rank->stepd->host->name);
}

static void reset_connections(struct sim_rank *rank)
{
    sim_reset_connections(sim_chance(70) ? rank->stepd->host : &sim_job.batch_host);
}

static int64_t any_outage(void)
{
    return sim_chance(40) ? sim_random(MILLISECOND, LOST / 3) : sim_random(LOST / 3, 2 * LOST);
}

static void cut_off_node(struct sim_rank *rank)
{
    sim_cut_off_node(rank->stepd->host->name, any_outage());
}

static void freeze_node(struct sim_rank *rank)
{
    sim_freeze_node(rank->stepd->host->name, any_outage());
}

static void kill_node(struct sim_rank *rank)
{
    sim_kill_node(rank->stepd->host->name);
}

static void cancel(struct sim_rank *rank)
{
    if (sim_chance(50))
        sim_scancel(rank->step->run);
    else if (sim_chance(50))
        sim_ctrl_c(rank->step->run);
    else
        sim_scancel_signal(rank->step->run, SIGKILL);
}

static void stop(struct sim_rank *rank)
{
    char number[16];

    snprintf(number, sizeof(number), "%u", rank->number);
    sim_smesh_stop(rank->step->run, sim_chance(50) ? number : NULL);
}

/* ---- What can happen to the job ---- */

static void kill_controller(struct sim_rank *unused)
{
    sim_signal(sim_job.controller, SIGKILL);
}

static void continue_controller(void *controller)
{
    sim_signal(controller, SIGCONT);
}

static void stop_controller(struct sim_rank *unused)
{
    sim_signal(sim_job.controller, SIGSTOP);
    sim_after(NULL, sim_delay(MILLISECOND, 20 * SECOND), continue_controller, sim_job.controller);
}

static void suspend(struct sim_rank *unused)
{
    sim_suspend();
    sim_wait(sim_random(100 * MILLISECOND, 2 * LOST));
    sim_resume();
}

static void acquire_lease(void)
{
    const char *bundles = any_bundles();

    sim_smesh_lease_acquire(bundles, sim_delay(SECOND, 10 * SECOND));
}

static void use_pool(void)
{
    struct sim_lease *lease = any_lease();

    if (sim_chance(30))
        start_run();
    else if (lease && sim_chance(30))
        sim_smesh_lease_release(lease);
    else
        acquire_lease();
}

static const struct {
    void (*happen)(struct sim_rank *rank);
    int weight;
} faults[] = {
    {exit_with_error, 8},
    {crash, 8},
    {exit_early, 3},
    {stall, 6},
    {kill_agent, 8},
    {kill_stepd, 1},
    {reset_connections, 8},
    {cut_off_node, 9},
    {freeze_node, 3},
    {kill_node, 1},
    {cancel, 6},
    {stop, 4},
    {kill_controller, 14},
    {stop_controller, 3},
    {suspend, 3},
};

static void cause_fault(void)
{
    struct sim_rank *rank = any_rank();
    int64_t total = 0;
    size_t i = 0;

    for (size_t each = 0; each < COUNT(faults); each++)
        total += faults[each].weight;
    for (int64_t draw = sim_random(0, total - 1); draw >= faults[i].weight; i++)
        draw -= faults[i].weight;
    if (rank)
        faults[i].happen(rank);
}

/* Most pauses are short, so that a fault meets the reaction to the one before. */
void sim_play_random_history(void)
{
    sim_network.latency = sim_chance(70) ? MILLISECOND : 50 * MILLISECOND;
    sim_network.repeat_percent = sim_chance(30) ? 10 : 0;
    sim_work_time = sim_chance(70) ? 5 * MILLISECOND : 200 * MILLISECOND;
    sim_job.has_local_record = sim_chance(90);
    uses_pool = sim_chance(20);
    if (uses_pool) {
        acquire_lease();
        sim_wait(500 * MILLISECOND);
    }
    start_run();
    sim_wait(sim_random(0, SECOND));
    for (int64_t left = sim_random(1, 6); left > 0; left--) {
        if (uses_pool)
            use_pool();
        cause_fault();
        sim_wait(sim_delay(0, LOST));
    }
}
