/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/sim/rank.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "common/hang/sample_set.h"
#include "common/hang/thread_info.h"
#include "common/os/spawn.h"
#include "common/wire/field.h"
#include "plugin/proto/supervisor.h"
#include "tests/sim/invariants.h"
#include "tests/sim/kernel.h"

#define SUPERVISOR_RETRY (20 * MILLISECOND)
#define BEATS_PER_WATCHDOG 4

static void start_process(struct sim_rank *rank);

static const struct sim_program *program_of(const struct sim_rank *rank)
{
    return &rank->step->run->srun.program;
}

static bool is_running(const struct sim_rank *rank)
{
    return sim_is_alive(rank->process) && !rank->process->stopped && !rank->process->host->frozen;
}

/* ---- The program ---- */

static void exit_program(struct sim_rank *rank, int exit_code, const char *last_words)
{
    struct slot *slot = rank->slot;

    for (const char *c = last_words; c && *c; c++)
        slot->tail[slot->tail_bytes++ % TAIL_SIZE] = *c;
    sim_exit(rank->process, W_EXITCODE(exit_code, 0));
}

void sim_exit_rank(struct sim_rank *rank, int exit_code, const char *last_words)
{
    if (!is_running(rank))
        return;
    if (exit_code)
        rank->failed = rank->step->failed = true;
    exit_program(rank, exit_code, last_words);
}

void sim_crash_rank(struct sim_rank *rank, int signal)
{
    if (!is_running(rank))
        return;
    rank->failed = rank->step->failed = true;
    sim_exit(rank->process, signal);
}

void sim_notify(struct sim_rank *rank, const char *message)
{
    if (!is_running(rank))
        return;
    sim_trace("%s sends %.*s", rank->process->name, (int)strcspn(message, "\n"), message);
    sim_deliver(rank->notify_socket, message, strlen(message));
}

static void set_idle(struct sim_rank *rank, bool idle)
{
    if (rank->process && idle != (rank->process->idle_since != 0))
        rank->process->idle_since = idle ? sim_now : 0;
}

static void set_stalled(struct sim_rank *rank, bool stalled)
{
    struct sim_step *step = rank->step;

    sim_trace("rank %u %s", rank->number, stalled ? "stalls" : "goes on");
    step->stalled = true;
    for (uint32_t r = 0; r < step->size; r++)
        set_idle(&step->ranks[r], stalled);
    step->straggler = stalled ? rank : NULL;
}

void sim_stall_rank(struct sim_rank *rank)
{
    if (is_running(rank))
        set_stalled(rank, true);
}

void sim_unstall_rank(struct sim_rank *rank)
{
    if (rank->step->straggler == rank)
        set_stalled(rank, false);
}

static void finish_work(void *arg)
{
    struct sim_rank *rank = arg;

    if (rank->process->idle_since)
        sim_after(rank->process, SECOND, finish_work, rank);
    else
        sim_exit_rank(rank, 0, NULL);
}

static void beat(void *arg)
{
    struct sim_rank *rank = arg;
    int64_t limit = settings_number(&rank->step->run->settings, SETTING_WATCHDOG);

    if (!rank->process->idle_since)
        sim_notify(rank, "READY=1\nWATCHDOG=1");
    if (limit || rank->process->idle_since)
        sim_after(rank->process, limit ? limit / BEATS_PER_WATCHDOG : SECOND, beat, rank);
}

static void lose_peer(void *arg)
{
    struct sim_rank *rank = arg;

    if (program_of(rank)->on_peer_failure == PEER_FAILURE_SPREADS) {
        if (!rank->step->cancelled)
            rank->failed = rank->step->failed = true;
        exit_program(rank, 1, SIM_PEER_ERROR);
    } else {
        rank->step->stalled = true;
        set_idle(rank, true);
    }
}

static void exit_on_signal(void *rank)
{
    exit_program(rank, program_of(rank)->exit_code, NULL);
}

static void take_signal(void *arg)
{
    struct sim_rank *rank = arg;

    if (program_of(rank)->on_signal == SIGNAL_KILLS)
        sim_exit(rank->process, rank->pending_signal);
    else if (program_of(rank)->on_signal == SIGNAL_MAKES_IT_EXIT)
        sim_after(rank->process, program_of(rank)->exit_delay, exit_on_signal, rank);
}

static void on_signal(void *arg, int signal, const struct sim_process *sender)
{
    struct sim_rank *rank = arg;

    if (signal == SIGCONT || signal == SIGSTOP)
        return;
    if (sender && sender == rank->stepd->agent) {
        sim_check_stop(rank);
        /* Under `respawn`, a rank that is killed for missing its deadline counts as failed. */
        if (rank->supervisor && rank->step->stalled)
            rank->failed = rank->step->failed = true;
    } else {
        rank->signalled_by_slurm = true;
    }
    rank->pending_signal = signal;
    sim_after(rank->process, sim_delay(10, 2 * MILLISECOND), take_signal, rank);
}

/* ---- The supervisor ---- */

static void report_to_agent(struct sim_rank *rank)
{
    struct supervisor_report report = {.slot = (uint32_t)(rank->slot - rank->stepd->board->slots),
                                       .incarnation = rank->incarnation,
                                       .pid = rank->process->pid,
                                       .ended = rank->process->dead,
                                       .wait_status = rank->process->wait_status};

    if (rank->to_agent)
        sim_deliver(rank->to_agent->peer, &report, sizeof(report));
}

static void connect_to_agent(void *arg)
{
    struct sim_rank *rank = arg;
    char name[128];

    snprintf(name, sizeof(name), "%s" RESPAWN_SOCKET, rank->stepd->board->sockets);

    struct sim_socket *listener = sim_find_listener(name);

    if (!listener) {
        if (rank->process->dead && !sim_is_alive(rank->stepd->process))
            sim_exit(rank->supervisor, rank->process->wait_status);
        sim_after(rank->supervisor, SUPERVISOR_RETRY, connect_to_agent, rank);
        return;
    }
    rank->to_agent = sim_socket_pair();
    rank->to_agent->reader = &rank->agent_reply;
    sim_enqueue(listener, rank->to_agent->peer);
    report_to_agent(rank);
}

static void on_agent_reply(void *arg)
{
    struct sim_rank *rank = arg;
    char reply = 0;

    if (!rank->to_agent || sim_receive(rank->to_agent, &reply, 1) < 0)
        return;
    sim_arm(&rank->agent_reply, 0);
    if (!reply) {
        rank->to_agent = NULL;
        sim_after(rank->supervisor, SUPERVISOR_RETRY, connect_to_agent, rank);
    } else if (reply == RESPAWN_END) {
        sim_exit(rank->supervisor, rank->process->wait_status);
    } else if (rank->process->dead) {
        rank->incarnation++;
        start_process(rank);
        report_to_agent(rank);
    }
}

static void reap_rank(void *arg)
{
    struct sim_rank *rank = arg;

    if (rank->process->wait_status == 0)
        sim_exit(rank->supervisor, 0);
    else
        report_to_agent(rank);
}

static void on_supervisor_exit(void *arg)
{
    struct sim_rank *rank = arg;

    if (rank->to_agent)
        sim_close(rank->to_agent);
    rank->on_task_exit(rank, rank->supervisor->wait_status);
}

/* ---- Start and exit ---- */

static void on_process_exit(void *arg)
{
    struct sim_rank *rank = arg;
    struct sim_step *step = rank->step;
    int wait_status = rank->process->wait_status;

    for (struct sim_rank *peer = step->ranks; peer < step->ranks + step->size; peer++) {
        if (wait_status && program_of(rank)->on_peer_failure && sim_is_alive(peer->process))
            sim_after(peer->process, sim_delay(MILLISECOND, 400 * MILLISECOND), lose_peer, peer);
    }
    if (step->straggler == rank)
        set_stalled(rank, false);
    if (rank->supervisor)
        sim_after(rank->supervisor, 0, reap_rank, rank);
    else
        rank->on_task_exit(rank, wait_status);
}

static void start_process(struct sim_rank *rank)
{
    const struct sim_program *program = program_of(rank);
    struct sim_process *process =
        sim_spawn(rank->stepd->host, "rank %u.%u", rank->step->id, rank->number);

    sim_trace("starts %s", process->name);
    process->parent = (rank->supervisor ? rank->supervisor : rank->stepd->process)->pid;
    process->ignored = program->on_signal == SIGNAL_IS_IGNORED ? UINT64_MAX : 0;
    process->on_signal = on_signal;
    process->on_exit = on_process_exit;
    process->arg = rank;
    rank->process = process;
    rank->signalled_by_slurm = false;
    if (program->run_time)
        sim_after(process, program->run_time + sim_delay(0, SECOND), finish_work, rank);
    if (program->notifies)
        sim_after(process, sim_delay(MILLISECOND, 100 * MILLISECOND), beat, rank);
    sim_check_start(rank);
}

struct sim_process *sim_start_task(struct sim_rank *rank)
{
    if (settings_policy(&rank->step->run->settings, SETTING_ON_FAILURE)->respawns) {
        rank->supervisor =
            sim_spawn(rank->stepd->host, "supervisor %u.%u", rank->step->id, rank->number);
        rank->supervisor->on_exit = on_supervisor_exit;
        rank->supervisor->arg = rank;
        rank->agent_reply =
            (struct sim_timer){.owner = rank->supervisor, .fire = on_agent_reply, .arg = rank};
    }
    start_process(rank);
    if (rank->supervisor)
        connect_to_agent(rank);
    return rank->supervisor ? rank->supervisor : rank->process;
}

/* ---- What /proc and the sampler show ---- */

FAKE(size_t, thread_info_list_processes, pid_t root,
     struct process_state processes[RANK_PROCESSES_MAX])
{
    processes[0] = (struct process_state){.pid = root};
    return sim_find_process(root) != NULL;
}

/* A rank that works writes a byte each millisecond. */
FAKE(uint64_t, thread_info_io_bytes, pid_t pid, pid_t tid)
{
    const struct sim_process *process = sim_find_process(pid);

    return (uint64_t)(process->idle_since ? process->idle_since : sim_now) / MILLISECOND;
}

static void add_sample(json_t *samples, const struct sim_rank *rank)
{
    int64_t idle = rank->process->idle_since ? sim_now - rank->process->idle_since : 0;
    bool waits = idle && rank != rank->step->straggler;
    const char *place = waits ? "reduce (train.c:20)" : "load (train.c:10)";
    json_t *stack =
        json_pack("[ss]", waits ? "MPI_Allreduce (libmpi.so)" : "read (libc.so)", place);
    struct rank_activity activity = {.state = waits  ? RANK_WAITING
                                              : idle ? RANK_BLOCKED
                                                     : RANK_BUSY,
                                     .has_waiter = waits,
                                     .advanced = !idle,
                                     .waited = waits ? idle : 0,
                                     .still = idle};

    sample_set_add_rank(samples, rank->number, &activity, place, stack, 0);
    json_decref(stack);
}

/* It answers at once, since the agent may block for the answer. */
static void on_sample_request(void *arg)
{
    struct sim_socket *socket = arg;
    const struct sim_stepd *stepd = sim_current->arg;
    const struct sim_step *step = stepd->step;
    char line[4096];
    json_t *request = json_loadb(line, (size_t)sim_receive(socket, line, sizeof(line)), 0, NULL);
    json_t *samples = sample_set_create();

    for (const struct sim_rank *rank = step->ranks; rank < step->ranks + step->size; rank++) {
        if (rank->stepd == stepd && sim_is_alive(rank->process))
            add_sample(samples, rank);
    }
    json_object_set(samples, "round", json_object_get(request, "round"));

    size_t length = json_dumpb(samples, line, sizeof(line) - 1, JSON_COMPACT);

    line[length] = '\n';
    sim_deliver(socket->peer, line, length + 1);
    json_decref(samples);
    json_decref(request);
}

/* The only program that an agent starts is smesh-sampler. */
FAKE(pid_t, spawn_program, const struct spawn *spawn)
{
    struct sim_socket *socket = sim_socket_of(sim_current, spawn->fds[0]);

    socket->shared = true;
    socket->on_packet = on_sample_request;
    socket->arg = socket;
    return sim_spawn(sim_current->host, "sampler")->pid;
}
