/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/sim/slurm.h"

#include <assert.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "plugin/agent/agent.h"
#include "tests/sim/events.h"
#include "tests/sim/invariants.h"
#include "tests/sim/kernel.h"
#include "tests/sim/network.h"
#include "tests/sim/rank.h"

#define RPC_TIME_MAX (30 * MILLISECOND)
#define RPC_RETRY (500 * MILLISECOND)
#define REPORT_TIMEOUT (6 * SECOND) /* that slurmstepd gives the agent after the last exit */
#define STOP_DELAY (2 * SECOND)     /* from a suspension's SIGTSTP to its SIGSTOP */

/* It ends only the steps in which a failure may have gone unreported, and ranks wait for ever. */
#define TIME_LIMIT (2 * MINUTE)

/* The longest that a controller keeps an exit by SIGKILL to itself, unsure who sent the signal. */
#define HOLD_TIME (6 * SECOND)

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define EACH_STEPD(stepd, step)                                                                    \
    for (struct sim_stepd *stepd = (step)->stepds; stepd < (step)->stepds + (step)->node_count;    \
         stepd++)
#define EACH_RANK(rank, on)                                                                        \
    for (struct sim_rank *rank = (on)->step->ranks; rank < (on)->step->ranks + (on)->step->size;   \
         rank++)                                                                                   \
        if (rank->stepd == (on))
/* NOLINTEND(bugprone-macro-parentheses) */

/* A message from srun or slurmctld to a slurmstepd, or back. */
struct rpc {
    struct sim_stepd *stepd;
    void (*handle)(struct sim_stepd *stepd, int signal);
    int signal;
};

struct exit {
    struct sim_rank *rank;
    int wait_status;
};

static struct sim_step *steps[SIM_STEPS_MAX];
static bool suspended;

static void start_agent(void *arg);

struct sim_host *sim_node(const char *name)
{
    assert(name[0] == 'n' && name[1] >= '1' && name[1] < '1' + SIM_NODES);
    return &sim_job.nodes[name[1] - '1'];
}

static struct sim_stepd *find_stepd(struct sim_step *step, const struct sim_host *host)
{
    for (uint32_t n = 0; step && n < step->node_count; n++) {
        if (step->stepds[n].host == host)
            return &step->stepds[n];
    }
    return NULL;
}

static void deliver_rpc(void *arg)
{
    struct rpc *rpc = arg;

    if (rpc->stepd->host->cut_off)
        sim_after(rpc->stepd->process, RPC_RETRY, deliver_rpc, rpc);
    else
        rpc->handle(rpc->stepd, rpc->signal);
}

/* It is repeated until the node can be reached. */
static void send_rpc(struct sim_stepd *stepd, int64_t delay,
                     void (*handle)(struct sim_stepd *stepd, int signal), int signal)
{
    struct rpc *rpc = sim_alloc(sizeof(*rpc));

    *rpc = (struct rpc){stepd, handle, signal};
    sim_after(stepd->process, delay + sim_delay(100, RPC_TIME_MAX), deliver_rpc, rpc);
}

/* ---- The end of a step ---- */

static int exit_code_of(const struct sim_step *step)
{
    int highest = 0;

    for (const struct sim_rank *rank = step->ranks; rank < step->ranks + step->size; rank++) {
        int status = rank->slot->phase == SLOT_EXITED ? rank->slot->wait_status : W_EXITCODE(1, 0);

        highest = MAX(highest, WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
    }
    return highest;
}

static void stop_waiting_for(struct sim_stepd *stepd)
{
    struct sim_step *step = stepd->step;
    bool all_ended = true;

    stepd->ended = true;
    EACH_STEPD(other, step)
        all_ended = all_ended && other->ended;
    if (all_ended && !step->ended) {
        step->ended = true;
        step->on_end(step, exit_code_of(step));
    }
}

static void complete_step(struct sim_stepd *stepd, int unused)
{
    sim_exit(stepd->process, 0);
    stop_waiting_for(stepd);
}

static bool all_tasks_exited(const struct sim_stepd *stepd)
{
    for (uint32_t i = 0; i < stepd->board->slot_count; i++) {
        if (stepd->board->slots[i].phase != SLOT_EXITED)
            return false;
    }
    return true;
}

static void dismiss_agent(void *arg)
{
    struct sim_stepd *stepd = arg;

    if (stepd->agent)
        stepd->agent->on_exit = NULL;
    sim_exit(stepd->agent, SIGKILL);
    send_rpc(stepd, 0, complete_step, 0);
}

/* ---- The board and the agent ---- */

static void ring(struct sim_stepd *stepd)
{
    sim_deliver(stepd->bell, "", 1);
}

static void post_exit(void *arg)
{
    const struct exit *exit = arg;
    struct sim_stepd *stepd = exit->rank->stepd;
    struct slot *slot = exit->rank->slot;
    int64_t grace = settings_number(&stepd->step->run->settings, SETTING_GRACE);

    slot->wait_status = exit->wait_status;
    slot->exited = clock_steady();
    slot->phase = SLOT_EXITED;
    ring(stepd);
    if (all_tasks_exited(stepd))
        sim_after(stepd->process, sim_is_alive(stepd->agent) ? grace + REPORT_TIMEOUT : SECOND,
                  dismiss_agent, stepd);
}

/* slurmstepd reaps its tasks up to 100 ms late, and out of order. */
static void on_task_exit(struct sim_rank *rank, int wait_status)
{
    struct exit *exit = sim_alloc(sizeof(*exit));

    *exit = (struct exit){rank, wait_status};
    sim_after(rank->stepd->process, sim_delay(200, 100 * MILLISECOND), post_exit, exit);
}

static void cancel_run(void *run)
{
    sim_scancel(run);
}

/* An agent has exited, and its last reports have died with a controller. If they were of a failure,
 * the other ranks wait until the job's time limit, as they would without a mesh. */
static void note_unheard(struct sim_step *step)
{
    sim_after(NULL, TIME_LIMIT, cancel_run, step->run);
}

static void after_hold(void *arg)
{
    const struct sim_stepd *stepd = arg;

    EACH_RANK(rank, stepd) {
        if (rank->process->wait_status == SIGKILL && stepd->last_controller->dead)
            note_unheard(stepd->step);
    }
}

static void reap_agent(void *arg)
{
    struct sim_stepd *stepd = arg;

    if (stepd->agent->wait_status == 0) {
        stepd->last_controller = sim_job.controller;
        if (sim_job.controller->stopped || (stepd->host->cut_off && !stepd->reported))
            note_unheard(stepd->step);
        else if (stepd->board->agent_restarts)
            sim_after(NULL, HOLD_TIME, after_hold, stepd);
        if (all_tasks_exited(stepd))
            send_rpc(stepd, 0, complete_step, 0);
        return;
    }
    stepd->board->agent_killed = clock_steady();
    stepd->board->agent_restarts++;
    start_agent(stepd);
}

static void on_agent_exit(void *arg)
{
    struct sim_stepd *stepd = arg;

    sim_after(stepd->process, 0, reap_agent, stepd);
}

static void exec_agent(void *arg)
{
    const struct sim_stepd *stepd = arg;
    struct error error = {""};

    sim_trace("starts");
    if (!agent_start(sim_event_base(), stepd->board, &error))
        sim_fail("the agent cannot start: %s", error.text);
}

static void discard_packet(void *socket)
{
    sim_receive(socket, &(char){0}, 1);
}

static void start_agent(void *arg)
{
    struct sim_stepd *stepd = arg;
    struct sim_process *agent =
        sim_spawn(stepd->host, "agent %u.%s", stepd->step->id, stepd->host->name);
    struct sim_socket *control = sim_socket_pair();

    control->on_packet = discard_packet;
    control->arg = control;
    stepd->process->fds[AGENT_FD_CONTROL] = control;
    agent->fds[AGENT_FD_CONTROL] = control->peer;
    agent->fds[AGENT_FD_WAKEUP] = stepd->bell;
    agent->fds[AGENT_FD_REQUESTS] = stepd->requests;
    EACH_RANK(rank, stepd)
        agent->fds[AGENT_FD_NOTIFY + (rank->slot - stepd->board->slots)] = rank->notify_socket;
    agent->signals = sim_socket();
    agent->on_exit = on_agent_exit;
    agent->arg = stepd;
    stepd->agent = agent;
    sim_after(agent, sim_delay(MILLISECOND, 20 * MILLISECOND), exec_agent, stepd);
}

static struct sim_socket *shared_socket(void)
{
    struct sim_socket *socket = sim_socket();

    socket->shared = true;
    return socket;
}

static void create_board(struct sim_stepd *stepd)
{
    const struct sim_step *step = stepd->step;
    struct text settings = {0};
    struct site site;
    uint32_t count = 0;

    EACH_RANK(rank, stepd)
        count++;

    struct board *board = stepd->board = sim_alloc(board_size(count));

    site_init(&site);
    board->version = BOARD_VERSION;
    board->ticket = (struct ticket){.identity = {SIM_CLUSTER, SIM_JOB, .uid = getuid()},
                                    .step = step->id,
                                    .attempt = step->attempt,
                                    .tracked = true,
                                    .ports = site.ports};
    memcpy(board->ticket.token, step->run->token, SIM_TOKEN_SIZE);
    snprintf(board->node, sizeof(board->node), "%s", stepd->host->name);
    snprintf(board->sockets, sizeof(board->sockets), "%u.%s", step->id, board->node);
    settings_encode(&step->run->settings, &settings);
    snprintf(board->settings, sizeof(board->settings), "%s", text_string(&settings));
    text_clear(&settings);
    board->size = step->size;
    board->node_index = (uint32_t)(stepd - step->stepds);
    EACH_RANK(rank, stepd) {
        rank->slot = &board->slots[board->slot_count++];
        rank->slot->rank = rank->number;
        rank->slot->relayed = true;
        rank->notify_socket = shared_socket();
    }
    stepd->bell = shared_socket();
    stepd->requests = shared_socket();
}

/* ---- The launch ---- */

struct sim_step *sim_create_step(struct sim_run *run, struct sim_host *const *hosts, uint32_t size)
{
    struct sim_step *step = sim_alloc(sizeof(*step));

    assert(size <= SIM_RANKS_MAX && run->step_count < SIM_ATTEMPTS_MAX &&
           sim_job.step_count < SIM_STEPS_MAX);
    step->run = run;
    step->id = sim_job.step_count++;
    step->attempt = run->step_count++;
    step->size = size;
    steps[step->id] = run->steps[step->attempt] = step;
    for (uint32_t r = 0; r < size; r++) {
        struct sim_stepd *stepd = find_stepd(step, hosts[r]);

        if (!stepd) {
            stepd = &step->stepds[step->node_count++];
            *stepd = (struct sim_stepd){.step = step, .host = hosts[r]};
        }
        step->ranks[r] = (struct sim_rank){
            .step = step, .stepd = stepd, .number = r, .on_task_exit = on_task_exit};
    }
    EACH_STEPD(stepd, step)
        create_board(stepd);
    return step;
}

static void launch_tasks(struct sim_stepd *stepd, int unused)
{
    if (suspended) {
        send_rpc(stepd, RPC_RETRY, launch_tasks, 0);
        return;
    }
    stepd->step->slow_launch |= sim_now - stepd->step->launched > 5 * SECOND;
    start_agent(stepd);
    EACH_RANK(rank, stepd) {
        rank->slot->pid = sim_start_task(rank)->pid;
        rank->slot->started = clock_steady();
        rank->slot->phase = SLOT_STARTED;
    }
    ring(stepd);
}

static void on_node_timeout(void *arg);

void sim_launch_step(struct sim_step *step, void (*on_end)(struct sim_step *step, int exit_code))
{
    step->launched = sim_now;
    step->on_end = on_end;
    sim_job.steps[step->id].on_lease = step->devices;
    EACH_STEPD(stepd, step) {
        stepd->process = sim_spawn(stepd->host, "stepd %u.%s", step->id, stepd->host->name);
        stepd->board->ticket.port = sim_network.port;
        sim_job.steps[step->id].stepds[stepd->host - sim_job.nodes] = stepd->process;
        send_rpc(stepd, 0, launch_tasks, 0);
        if (stepd->host->cut_off) {
            step->lost_node = true;
            sim_after(NULL, SIM_SLURMD_TIMEOUT, on_node_timeout, stepd);
        }
    }
}

/* ---- Signals ---- */

/* The processes get it one after the other, so a rank may die before its agent has the signal. */
static void signal_processes(struct sim_stepd *stepd, int signal)
{
    if (signal == SIGKILL && !stepd->step->killed_under)
        stepd->step->killed_under = sim_job.controller->pid;
    EACH_RANK(rank, stepd) {
        sim_signal(rank->supervisor, signal);
        sim_signal(rank->process, signal == SIGTSTP ? SIGSTOP : signal);
    }
    sim_signal(stepd->agent, signal);
}

static void take_signal(struct sim_stepd *stepd, int signal)
{
    if (stepd->agent)
        signal_processes(stepd, signal);
    else
        send_rpc(stepd, RPC_RETRY, take_signal, signal);
}

/* `signal` is followed at once by SIGKILL for Ctrl-C, and later for a cancel. */
static void take_cancel(struct sim_stepd *stepd, int signal)
{
    if (!stepd->agent) {
        send_rpc(stepd, 0, take_cancel, signal);
        return;
    }
    if (signal == SIGTERM)
        signal_processes(stepd, SIGCONT);
    signal_processes(stepd, signal);
    if (signal != SIGKILL)
        send_rpc(stepd, signal == SIGTERM ? SIM_KILL_WAIT : 0, take_signal, SIGKILL);
}

static void signal_step(struct sim_step *step, void (*handle)(struct sim_stepd *, int), int signal)
{
    if (!step || !step->launched)
        return;
    sim_trace("Slurm signals step %u with %d", step->id, signal);
    step->cancelled = true;
    EACH_STEPD(stepd, step)
        send_rpc(stepd, 0, handle, signal);
}

void sim_scancel_signal(struct sim_run *run, int signal)
{
    run->cancelled = run->cancelled || signal == SIGKILL;
    signal_step(sim_step_of(run), take_signal, signal);
}

void sim_scancel(struct sim_run *run)
{
    run->cancelled = true;
    signal_step(sim_step_of(run), take_cancel, SIGTERM);
}

void sim_ctrl_c(struct sim_run *run)
{
    run->cancelled = true;
    signal_step(sim_step_of(run), take_cancel, SIGINT);
}

void sim_kill_step(struct sim_step *step)
{
    step->ended = true;
    signal_step(step, take_cancel, SIGKILL);
}

static void take_suspension(struct sim_stepd *stepd, int signal)
{
    if (suspended != (signal != SIGCONT))
        return;
    signal_processes(stepd, signal);
    if (signal == SIGTSTP)
        send_rpc(stepd, STOP_DELAY, take_suspension, SIGSTOP);
}

static void set_suspended(bool now)
{
    sim_trace("the job is %s", now ? "suspended" : "resumed");
    suspended = now;
    for (uint32_t id = 0; id < sim_job.step_count; id++) {
        EACH_STEPD(stepd, steps[id]) {
            if (stepd->agent)
                send_rpc(stepd, 0, take_suspension, now ? SIGTSTP : SIGCONT);
        }
    }
}

void sim_suspend(void)
{
    set_suspended(true);
}

void sim_resume(void)
{
    set_suspended(false);
}

/* ---- Faults ---- */

/* Slurm marks the node down, and ends the step on the others. */
static void on_node_timeout(void *arg)
{
    struct sim_stepd *stepd = arg;

    if (stepd->ended || (sim_is_alive(stepd->process) && !stepd->host->cut_off))
        return;
    EACH_RANK(rank, stepd) {
        sim_exit(rank->supervisor, SIGKILL);
        sim_exit(rank->process, SIGKILL);
    }
    signal_step(stepd->step, take_cancel, SIGKILL);
    stop_waiting_for(stepd);
}

static void note_outage(struct sim_host *host, int64_t duration)
{
    for (uint32_t id = 0; id < sim_job.step_count; id++) {
        struct sim_stepd *stepd = find_stepd(steps[id], host);

        if (!stepd || !steps[id]->launched || stepd->ended)
            continue;
        stepd->misses_outage |=
            sim_now < stepd->agent_away_until || sim_is_in_handshake(stepd->agent);
        steps[id]->stalled |= host->frozen;
        sim_note_outage(steps[id], duration);
        if (duration >= SIM_SLURMD_TIMEOUT)
            sim_after(NULL, SIM_SLURMD_TIMEOUT, on_node_timeout, stepd);
    }
}

static void end_outage(void *arg)
{
    struct sim_host *host = arg;

    if (--host->outages > 0)
        return;
    host->frozen = false;
    sim_reconnect(host);
    sim_requeue_overdue();
}

void sim_cut_off_node(const char *node, int64_t duration)
{
    struct sim_host *host = sim_node(node);

    host->outages++;
    sim_cut_off(host);
    note_outage(host, duration);
    sim_after(NULL, duration, end_outage, host);
}

void sim_freeze_node(const char *node, int64_t duration)
{
    sim_trace("%s freezes", node);
    sim_node(node)->frozen = true;
    sim_cut_off_node(node, duration);
}

/* To the other hosts, a node that has lost power is one that never thaws. */
void sim_kill_node(const char *node)
{
    sim_freeze_node(node, DAY);
}

void sim_kill_agent(struct sim_run *run, const char *node)
{
    struct sim_stepd *stepd = find_stepd(sim_step_of(run), sim_node(node));

    if (!stepd || stepd->host->frozen)
        return;
    stepd->misses_outage |= stepd->host->cut_off;
    stepd->agent_away_until = sim_now + 100 * MILLISECOND;
    stepd->step->agent_killed |= stepd->step->cancelled;
    sim_exit(stepd->agent, SIGKILL);
}

void sim_kill_stepd(struct sim_run *run, const char *node)
{
    struct sim_stepd *stepd = find_stepd(sim_step_of(run), sim_node(node));

    if (!stepd || !sim_is_alive(stepd->agent) || stepd->host->frozen)
        return;
    stepd->step->lost_node = true;
    sim_exit(stepd->process, SIGKILL);
    sim_after(NULL, SIM_SLURMD_TIMEOUT, on_node_timeout, stepd);
}
