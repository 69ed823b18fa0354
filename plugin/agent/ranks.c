/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/agent/ranks.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/os/cgroup.h"
#include "common/os/clock.h"
#include "common/os/file.h"
#include "common/os/process.h"
#include "common/os/timer.h"
#include "common/os/wait_status.h"
#include "plugin/agent/cancel.h"
#include "plugin/agent/signals.h"
#include "plugin/agent/stepd.h"
#include "plugin/agent/tail.h"
#include "plugin/agent/uplink.h"

/* Ranks start and finish in bursts, so their reports are batched. A failure is sent at once. */
#define BATCH_DELAY (20 * MILLISECOND)

/* A restart is not reported if Slurm killed the agent with its ranks, so wait for their exits. */
#define RESTART_REPORT_DELAY (500 * MILLISECOND)

#define CGROUP_FILE_MAX 16384

struct reporter {
    struct event *wakeup;
    struct event *timer;
    int64_t due; /* when `timer` fires, or 0 */
    struct event *restart_timer;
    bool restart_unreported;
    bool port_reported;
};

/* The cgroup in which a rank's out-of-memory kills are counted. Ranks may share one. */
struct memory_cgroup {
    struct cgroup group;
    uint64_t kills_claimed; /* by earlier exits */
};

/* Call it while the process lives. */
static struct memory_cgroup *find_memory_cgroup(const struct agent *agent, pid_t pid)
{
    struct memory_cgroup found = {0};

    if (!cgroup_of(pid, "memory", &found.group) || !strstr(found.group.name, "/step_"))
        return NULL;

    /* Slurm removes a task's own cgroup when it exits; the one above also counts its kills. */
    char *task = found.group.version == 2 ? strstr(found.group.name, "/task_") : NULL;

    if (task)
        *task = '\0';
    for (const struct rank *rank = agent->ranks; rank < agent->ranks + agent->rank_count; rank++) {
        if (rank->cgroup && strcmp(rank->cgroup->group.name, found.group.name) == 0)
            return rank->cgroup;
    }

    struct memory_cgroup *copy = malloc(sizeof(*copy));

    return copy ? memcpy(copy, &found, sizeof(found)) : NULL;
}

/* Whether the kernel has made an out-of-memory kill that no earlier exit accounts for. */
static bool claim_oom_kill(struct memory_cgroup *cgroup)
{
    const char *file = cgroup->group.version == 1 ? "memory.oom_control" : "memory.events";
    char *counts = file_read(cgroup_file(&cgroup->group, file).text, CGROUP_FILE_MAX, NULL, NULL);
    bool claimed = counts && procfs_count(counts, "oom_kill ") > cgroup->kills_claimed;

    cgroup->kills_claimed += claimed;
    free(counts);
    return claimed;
}

static void schedule_report(struct agent *agent, int64_t time)
{
    struct reporter *reporter = agent->reporter;

    if (reporter->due && reporter->due <= time)
        return;
    reporter->due = time;
    timer_arm(reporter->timer, time - clock_steady());
}

bool ranks_are_stopping(const struct agent *agent)
{
    for (const struct rank *rank = agent->ranks; rank < agent->ranks + agent->rank_count; rank++) {
        if (rank->stop_stage == STOP_REQUESTED || rank->stop_stage == STOP_TERM_SENT)
            return true;
    }
    return false;
}

void ranks_mark_changed(struct rank *rank)
{
    struct agent *agent = rank->agent;
    bool urgent = rank->exited && (rank->wait_status != 0 || stepd_all_tasks_exited(agent));

    rank->dirty = true;
    schedule_report(agent, clock_steady() + (urgent ? 0 : BATCH_DELAY));
    SERVICES_CALL(agent, rank_changed, rank);
}

static json_t *pack_report(const struct rank *rank)
{
    bool failed = rank->exited && rank->wait_status != 0;
    char *tail = failed ? tail_read(rank) : NULL;
    struct msg_rank_report report = {
        .type = &msg_rank_report,
        .rank = rank->number,
        .incarnation = rank->incarnation,
        .pid = rank->pid,
        .status = rank->status,
        .started = rank->started,
        .progress = rank->status_text,
        .stopped = rank->stop_reason,
        .tail = tail,
        .task_ended = failed && rank->slot->phase == SLOT_EXITED,
        .out_of_memory = failed && rank->out_of_memory,
    };

    if (rank->exited) {
        report.ended = rank->ended;
        report.wait_status = (struct maybe_number){true, rank->wait_status};
        report.cancelled = rank->stop_reason ? 0 : cancel_cause(rank);
        report.with_agent = !report.cancelled && cancel_may_be_missed(rank);
    } else if (rank->status == STATUS_TIMEOUT) {
        report.overdue = rank->overdue;
        report.after = rank->overdue_after;
    }

    json_t *json = message_pack(&report);

    free(tail);
    return json;
}

/* Without slurmstepd nobody posts exits on the board, so the pidfd has to do. */
static bool is_gone(const struct rank *rank)
{
    if (!rank->agent->stepd_died)
        return rank->exited && rank->slot->phase == SLOT_EXITED;
    return rank->ended || !rank->pid;
}

void ranks_report(struct agent *agent)
{
    json_t *entries = json_array();
    int64_t now = clock_steady();
    bool finished = !ranks_are_stopping(agent);

    signals_read(agent);
    for (uint32_t i = 0; i < agent->rank_count; i++) {
        struct rank *rank = &agent->ranks[i];

        if (rank->dirty && rank->hold_until > now && !cancel_cause(rank)) {
            schedule_report(agent, rank->hold_until);
        } else if (rank->dirty) {
            json_array_append_new(entries, pack_report(rank));
            rank->dirty = false;
        }
        finished = finished && !rank->dirty && is_gone(rank);
    }
    if (json_array_size(entries) > 0)
        uplink_send(agent, MESSAGE_PACK(report, .ranks = entries));
    else
        json_decref(entries);
    if (finished)
        uplink_finish(agent);
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct agent *agent = arg;

    agent->reporter->due = 0;
    ranks_report(agent);
}

static void close_pidfd(struct rank *rank)
{
    int fd = rank->pidfd ? event_get_fd(rank->pidfd) : -1;

    timer_free(rank->pidfd);
    rank->pidfd = NULL;
    file_close(fd);
}

/* slurmstepd reports deaths that come close together late and out of order. A pidfd does not. */
static void on_pidfd(evutil_socket_t fd, short what, void *arg)
{
    struct rank *rank = arg;

    rank->ended = rank->pidfd_fired = clock_steady();
    close_pidfd(rank);
    if (rank->agent->stepd_died)
        ranks_report(rank->agent);
}

static void record_start(struct rank *rank, pid_t pid, int64_t started, bool alive)
{
    struct agent *agent = rank->agent;
    int fd = alive ? process_pidfd(pid) : -1;

    rank->pid = pid;
    rank->started = started;
    rank->status =
        settings_number(&agent->settings, SETTING_READY) ? STATUS_INITIALIZING : STATUS_RUNNING;
    if (alive && !rank->cgroup)
        rank->cgroup = find_memory_cgroup(agent, pid);
    if (fd >= 0 && (rank->pidfd = event_new(agent->base, fd, EV_READ, on_pidfd, rank)))
        event_add(rank->pidfd, NULL);
    ranks_mark_changed(rank);
}

void ranks_record_exit(struct rank *rank, int wait_status)
{
    bool killed = wait_status_signal(wait_status) == SIGKILL;

    close_pidfd(rank);
    if (!rank->ended)
        rank->ended = clock_steady();
    rank->exited = true;
    rank->wait_status = wait_status;
    rank->out_of_memory =
        killed && !rank->stop_reason && rank->cgroup && claim_oom_kill(rank->cgroup);
    rank->hold_until = rank->ended + cancel_hold_time(rank);
    ranks_mark_changed(rank);
}

void ranks_record_respawn(struct rank *rank, pid_t pid, uint32_t incarnation, int64_t started)
{
    if (rank->dirty && rank->exited)
        uplink_send(rank->agent,
                    MESSAGE_PACK(report, .ranks = json_pack("[o]", pack_report(rank))));
    close_pidfd(rank);
    free(rank->status_text);
    rank->status_text = NULL;
    rank->incarnation = incarnation;
    rank->exited = false;
    rank->ended = rank->pidfd_fired = rank->notified = rank->hold_until = 0;
    record_start(rank, pid, started, true);
}

static void read_board(struct agent *agent)
{
    for (uint32_t i = 0; i < agent->rank_count; i++) {
        struct rank *rank = &agent->ranks[i];
        const struct slot *slot = rank->slot;
        int phase = slot->phase;

        if (slot->adopted && rank->pid != slot->pid)
            ranks_record_respawn(rank, slot->pid, slot->incarnation, clock_steady());
        if (phase != SLOT_EMPTY && !rank->pid && slot->pid)
            record_start(rank, slot->pid, slot->started, phase == SLOT_STARTED);
        if (phase == SLOT_EXITED && !rank->exited) {
            if (!rank->ended || rank->ended > slot->exited)
                rank->ended = slot->exited;
            ranks_record_exit(rank, slot->wait_status);
        }
    }
    if (stepd_all_tasks_exited(agent))
        schedule_report(agent, clock_steady());
}

static void on_wakeup(evutil_socket_t fd, short what, void *arg)
{
    struct agent *agent = arg;
    char bytes[256];

    if (read(fd, bytes, sizeof(bytes)) == 0)
        event_del(agent->reporter->wakeup);
    read_board(agent);
}

static void report_restart(struct agent *agent)
{
    if (agent->reporter->restart_unreported && uplink_send(agent, MESSAGE_PACK(agent_restarted)))
        agent->reporter->restart_unreported = false;
}

/* The controller may be a new one, or may have marked this node as out of contact. */
static void report_all(struct agent *agent)
{
    for (uint32_t i = 0; i < agent->rank_count; i++)
        agent->ranks[i].dirty = agent->ranks[i].pid || agent->ranks[i].exited;
    if (agent->board->port_taken && !agent->board->agent_restarts &&
        !agent->reporter->port_reported)
        agent->reporter->port_reported =
            uplink_send(agent, MESSAGE_PACK(port_taken, .port = agent->board->port_taken));
    report_restart(agent);
    ranks_report(agent);
}

static void handle_resend(struct agent *agent, const union message *message)
{
    report_all(agent);
}

static void on_restart_timer(evutil_socket_t fd, short what, void *arg)
{
    struct agent *agent = arg;

    agent->reporter->restart_unreported = !stepd_all_tasks_exited(agent);
    report_restart(agent);
}

static int start(struct agent *agent)
{
    struct reporter *reporter = agent->reporter = calloc(1, sizeof(*reporter));

    if (!reporter)
        return -1;
    reporter->timer = evtimer_new(agent->base, on_timer, agent);
    reporter->restart_timer = evtimer_new(agent->base, on_restart_timer, agent);
    reporter->wakeup =
        event_new(agent->base, AGENT_FD_WAKEUP, EV_READ | EV_PERSIST, on_wakeup, agent);
    if (!reporter->timer || !reporter->restart_timer || !reporter->wakeup)
        return -1;
    event_add(reporter->wakeup, NULL);
    if (agent->board->agent_restarts)
        timer_arm(reporter->restart_timer, RESTART_REPORT_DELAY);
    read_board(agent);
    return 0;
}

const struct service agent_ranks_service = {
    .handlers = (const struct agent_handler[]){{&msg_resend, handle_resend}, {0}},
    .start = start,
    .connected = report_all,
    .stepd_died = ranks_report,
};
