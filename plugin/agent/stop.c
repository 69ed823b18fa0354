/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Stops ranks with all their processes: SIGTERM first, and SIGKILL after the grace period. */
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/hang/thread_info.h"
#include "common/os/cgroup.h"
#include "common/os/clock.h"
#include "common/os/process.h"
#include "common/os/timer.h"
#include "common/status/rankset.h"
#include "plugin/agent/ranks.h"
#include "plugin/proto/variables.h"

#define ENVIRONMENT_MAX (4 << 20)
#define TREE_MAX 4096
/* What a dead rank left behind may be a filter, such as tee, that is still writing its output. */
#define DRAIN_TIME (500 * MILLISECOND)
#define POLL_INTERVAL (25 * MILLISECOND)

/* What it takes to stop one rank. The stage is in struct rank. */
struct stop_request {
    char *reason;
    int64_t deadline;
    pid_t *pids; /* its processes as last seen, since they may be orphaned once it dies */
    size_t pid_count;
};

struct stop {
    struct event *timer;
    struct stop_request requests[];
};

static bool is_alive(pid_t pid)
{
    struct process process;

    return process_read(pid, &process) && process.state != 'Z';
}

static void add_pid(struct stop_request *request, pid_t pid)
{
    for (size_t i = 0; i < request->pid_count; i++) {
        if (request->pids[i] == pid)
            return;
    }

    pid_t *pids = reallocarray(request->pids, request->pid_count + 1, sizeof(*pids));

    if (pids) {
        request->pids = pids;
        pids[request->pid_count++] = pid;
    }
}

static void add_tree(struct stop_request *request, pid_t root)
{
    pid_t pids[TREE_MAX];
    size_t count = process_tree(root, pids, TREE_MAX);

    for (size_t i = 0; i < count; i++)
        add_pid(request, pids[i]);
}

static struct stop_request *request_of(const struct rank *rank)
{
    return &rank->agent->stop->requests[rank - rank->agent->ranks];
}

static struct rank *rank_from_environment(struct agent *agent, pid_t pid)
{
    char prefix[128];
    size_t length = 0;
    size_t prefix_length =
        (size_t)snprintf(prefix, sizeof(prefix), ENV_NOTIFY_SOCKET "=@%s/", agent->board->sockets);
    char *environment = process_file(pid, "environ", ENVIRONMENT_MAX, &length);
    const char *found = environment ? memmem(environment, length, prefix, prefix_length) : NULL;
    unsigned long local = found ? strtoul(found + prefix_length, NULL, 10) : agent->rank_count;

    free(environment);
    return local < agent->rank_count ? &agent->ranks[local] : NULL;
}

/* Each slurmstepd has a session of its own, and so has a rank on a terminal. */
static bool is_in_step_session(const struct rank *rank, pid_t pid)
{
    pid_t session = getsid(pid);

    return session > 0 && (session == rank->slot->session || session == rank->pid);
}

/* The step cannot end while such a process lives. */
static bool holds_output(const struct rank *rank, pid_t pid)
{
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        ino_t pipe = thread_info_pipe_inode(pid, fd);

        if (pipe && (pipe == rank->slot->pipes[0] || pipe == rank->slot->pipes[1]))
            return true;
    }
    return false;
}

/* Adds the processes of the ranks at `stage`, including those whose parent has died.
 *
 * NOTIFY_SOCKET says which rank a process came from. That alone proves nothing, since a whole
 * environment can be carried into another job. So the process must also show something that only
 * fork passes on: the step's session, its cgroup (which the agent shares under proctrack/cgroup),
 * or the pipe of the rank's output. */
static void add_orphans(struct agent *agent, enum stop_stage stage)
{
    DIR *processes = opendir("/proc");

    for (struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct rank *rank = pid > 0 ? rank_from_environment(agent, pid) : NULL;

        if (rank && rank->stop_stage == stage &&
            (is_in_step_session(rank, pid) || cgroup_same_step(getpid(), pid) ||
             holds_output(rank, pid)))
            add_pid(request_of(rank), pid);
    }
    if (processes)
        closedir(processes);
}

static void signal_all(const struct stop_request *request, int number)
{
    for (size_t i = 0; i < request->pid_count; i++)
        kill(request->pids[i], number);
}

/* A rank that was dead before the signal has failed by itself, and gets no reason. */
static void send_term(struct rank *rank)
{
    struct stop_request *request = request_of(rank);

    if (!rank->ended && is_alive(rank->pid)) {
        rank->stop_reason = request->reason;
        if (rank->status != STATUS_TIMEOUT)
            rank->status = STATUS_STOPPING;
        add_tree(request, rank->pid);
    }
    rank->stop_stage = STOP_TERM_SENT;
    signal_all(request, SIGTERM);
    signal_all(request, SIGCONT);
    ranks_mark_changed(rank);
}

static void remove_dead_pids(struct stop_request *request)
{
    for (size_t i = request->pid_count; i-- > 0;) {
        if (!is_alive(request->pids[i]))
            request->pids[i] = request->pids[--request->pid_count];
    }
}

static void send_kill(struct rank *rank)
{
    struct stop_request *request = request_of(rank);

    for (size_t i = 0, known = request->pid_count; i < known; i++)
        add_tree(request, request->pids[i]);
    signal_all(request, SIGKILL);
    request->pid_count = 0;
    rank->stop_stage = STOP_KILL_SENT;
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct agent *agent = arg;
    struct rank *end = agent->ranks + agent->rank_count;
    bool searched = false;

    for (struct rank *rank = agent->ranks; rank < end; rank++) {
        struct stop_request *request = request_of(rank);

        if (rank->stop_stage == STOP_REQUESTED && (rank->pid || rank->exited)) {
            if (!searched)
                add_orphans(agent, STOP_REQUESTED);
            searched = true;
            remove_dead_pids(request);
            if (!rank->ended || request->pid_count == 0 ||
                clock_steady() > rank->ended + DRAIN_TIME)
                send_term(rank);
        } else if (rank->stop_stage == STOP_TERM_SENT) {
            remove_dead_pids(request);
        }
        if (rank->stop_stage == STOP_TERM_SENT &&
            (request->pid_count == 0 || clock_steady() >= request->deadline))
            send_kill(rank);
    }
    if (ranks_are_stopping(agent)) {
        timer_arm(agent->stop->timer, POLL_INTERVAL);
        return;
    }
    /* Kill whatever was forked in the meantime. */
    add_orphans(agent, STOP_KILL_SENT);
    for (struct rank *rank = agent->ranks; rank < end; rank++) {
        if (rank->stop_stage == STOP_KILL_SENT)
            send_kill(rank);
    }
    ranks_report(agent);
}

/* Of several requests, the first reason and the earliest deadline count. A rank that has not
 * started yet is stopped when it starts. */
static void request_stop(struct rank *rank, const char *reason, int64_t grace)
{
    struct stop_request *request = request_of(rank);
    int64_t deadline = clock_steady() + grace;

    if (rank->stop_stage == STOP_NONE) {
        rank->stop_stage = STOP_REQUESTED;
        *request = (struct stop_request){.reason = strdup(reason), .deadline = deadline};
    } else if (deadline < request->deadline) {
        request->deadline = deadline;
    }
    timer_arm(rank->agent->stop->timer, 0);
}

static void stop_all(struct agent *agent, const char *reason, int64_t grace)
{
    for (uint32_t i = 0; i < agent->rank_count; i++)
        request_stop(&agent->ranks[i], reason, grace);
}

static void handle_stop_ranks(struct agent *agent, const union message *message)
{
    struct rankset ranks = {0};

    rankset_parse(&ranks, message->stop_ranks.ranks, NULL);
    for (uint32_t i = 0; i < agent->rank_count; i++) {
        if (rankset_has(&ranks, agent->ranks[i].number))
            request_stop(&agent->ranks[i], message->stop_ranks.reason,
                         settings_number(&agent->settings, SETTING_GRACE));
    }
    rankset_clear(&ranks);
}

/* Stops what a failed rank left behind, without waiting for the controller. If this was the node's
 * last rank, the agent would exit before `stop_ranks` arrived. */
static void on_rank_changed(struct rank *rank)
{
    const struct settings *settings = &rank->agent->settings;

    if (rank->exited && rank->wait_status != 0 && rank->stop_stage == STOP_NONE &&
        settings_policy(settings, SETTING_ON_FAILURE)->aborts)
        request_stop(rank, "it failed", settings_number(settings, SETTING_GRACE));
}

static void on_stepd_died(struct agent *agent)
{
    if (settings_restart(&agent->settings))
        stop_all(agent, "its slurmstepd died", 0);
}

static int start(struct agent *agent)
{
    agent->stop = calloc(1, sizeof(struct stop) + agent->rank_count * sizeof(struct stop_request));
    return agent->stop && (agent->stop->timer = evtimer_new(agent->base, on_timer, agent)) ? 0 : -1;
}

const struct service agent_stop_service = {
    .handlers = (const struct agent_handler[]){{&msg_stop_ranks, handle_stop_ranks}, {0}},
    .start = start,
    .rank_changed = on_rank_changed,
    .stepd_died = on_stepd_died,
    .fence = stop_all,
};
