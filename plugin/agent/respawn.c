/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Decides, under `respawn`, whether a failed rank runs again; plugin/proto/supervisor.h has the
 * protocol. It needs no controller, so ranks are also respawned on a node that is cut off. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/os/abstract.h"
#include "common/os/clock.h"
#include "common/os/process.h"
#include "common/os/timer.h"
#include "common/restart/backoff.h"
#include "plugin/agent/cancel.h"
#include "plugin/agent/ranks.h"
#include "plugin/agent/signals.h"
#include "plugin/proto/supervisor.h"

/* How often to check, during the back-off, whether the rank may still run again. */
#define POLL_INTERVAL (100 * MILLISECOND)

#define TREE_MAX 256

/* What the agent keeps for one rank's supervisor. */
struct respawn_slot {
    struct rank *rank;
    int fd; /* or -1 */
    bool reported;
    struct event *timer;
    struct event *kill_timer;
    struct backoff backoff;
    int64_t due;
};

/* A signal that arrives between two incarnations ends the rank, as it would end a program with no
 * handler yet. Slurm's SIGKILL needs no check, since it kills the supervisor too. */
static bool was_cancelled(const struct rank *rank)
{
    const struct agent *agent = rank->agent;
    int cause = cancel_cause(rank);

    return cancel_is_under_way(agent) || agent->cancelled > rank->ended ||
           (cause && cause != SIGKILL);
}

static bool may_run_again(const struct rank *rank)
{
    struct agent *agent = rank->agent;

    signals_read(agent);
    return settings_policy(&agent->settings, SETTING_ON_FAILURE)->respawns &&
           rank->incarnation < settings_number(&agent->settings, SETTING_RESTARTS) &&
           !was_cancelled(rank) && rank->stop_stage == STOP_NONE && !agent->stepd_died;
}

static void on_backoff_timer(evutil_socket_t fd, short what, void *arg)
{
    struct respawn_slot *slot = arg;
    int64_t left = slot->due - clock_steady();
    char answer = may_run_again(slot->rank) ? RESPAWN_AGAIN : RESPAWN_END;

    if (answer == RESPAWN_AGAIN && left > 0)
        timer_arm(slot->timer, MIN(left, POLL_INTERVAL));
    else
        send(slot->fd, &answer, 1, MSG_NOSIGNAL);
}

/* The reply is not due before `hold_until`, since a signal from Slurm may yet explain the exit. */
static void handle_exit(struct respawn_slot *slot, int wait_status)
{
    struct rank *rank = slot->rank;

    if (!rank->exited)
        ranks_record_exit(rank, wait_status);
    slot->due = rank->ended + backoff_after(&slot->backoff, rank->ended - rank->started);
    slot->due = MAX(slot->due, rank->hold_until);
    timer_arm(slot->timer, 0);
}

static void kill_overdue(evutil_socket_t fd, short what, void *arg)
{
    const struct rank *rank = arg;
    pid_t pids[TREE_MAX];

    if (rank->ended || rank->stop_stage != STOP_NONE)
        return;
    for (size_t i = 0, count = process_tree(rank->pid, pids, TREE_MAX); i < count; i++)
        kill(pids[i], SIGKILL);
}

/* A rank that misses its deadline is killed unless it recovers within the grace period. */
static void on_rank_changed(struct rank *rank)
{
    struct agent *agent = rank->agent;
    struct respawn_slot *slot =
        agent->respawn_slots ? &agent->respawn_slots[rank - agent->ranks] : NULL;

    if (slot && rank->status == STATUS_TIMEOUT && !rank->exited)
        timer_arm_once(slot->kill_timer, settings_number(&agent->settings, SETTING_GRACE));
    else if (slot)
        event_del(slot->kill_timer);
}

static void handle_report(struct respawn_slot *slot, const struct supervisor_report *report)
{
    struct rank *rank = slot->rank;
    /* A restarted agent first hears of an incarnation that began under its predecessor. */
    bool inherited = !slot->reported && rank->agent->board->agent_restarts;

    slot->reported = true;
    if (rank->slot->phase == SLOT_EXITED)
        return;
    if (!rank->pid || report->incarnation > rank->incarnation) {
        ranks_record_respawn(rank, report->pid, report->incarnation,
                             inherited ? rank->agent->started : clock_steady());
    } else if (rank->pid != report->pid) {
        rank->pid = report->pid; /* the board knows only the supervisor's */
        ranks_mark_changed(rank);
    }
    if (report->ended)
        handle_exit(slot, report->wait_status);
}

/* A supervisor's connection belongs to a slot from its first report on. */
static void on_report(evutil_socket_t fd, short what, void *arg)
{
    struct agent *agent = arg;
    struct supervisor_report report;

    if (recv(fd, &report, sizeof(report), MSG_DONTWAIT) == sizeof(report) &&
        report.slot < agent->rank_count && report.pid > 0) {
        agent->respawn_slots[report.slot].fd = fd;
        handle_report(&agent->respawn_slots[report.slot], &report);
        if (event_base_once(agent->base, fd, EV_READ, on_report, agent, NULL) == 0)
            return;
    }
    for (uint32_t i = 0; i < agent->rank_count; i++) {
        if (agent->respawn_slots[i].fd == fd)
            agent->respawn_slots[i].fd = -1;
    }
    close(fd);
}

static void on_connection(evutil_socket_t listener, short what, void *arg)
{
    struct agent *agent = arg;
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fd >= 0 && (!abstract_peer_is(fd, getuid()) ||
                    event_base_once(agent->base, fd, EV_READ, on_report, agent, NULL) < 0))
        close(fd);
}

static int start(struct agent *agent)
{
    char name[sizeof(agent->board->sockets) + sizeof(RESPAWN_SOCKET)];

    if (!settings_policy(&agent->settings, SETTING_ON_FAILURE)->respawns)
        return 0;
    snprintf(name, sizeof(name), "%s" RESPAWN_SOCKET, agent->board->sockets);

    int fd = abstract_bind(name, SOCK_SEQPACKET | SOCK_NONBLOCK);

    /* Without the socket no rank runs again, but all are still watched. */
    if (fd < 0)
        return 0;
    agent->respawn_slots = calloc(agent->rank_count, sizeof(*agent->respawn_slots));
    if (!agent->respawn_slots)
        return -1;
    for (uint32_t i = 0; i < agent->rank_count; i++) {
        struct respawn_slot *slot = &agent->respawn_slots[i];

        *slot = (struct respawn_slot){.rank = &agent->ranks[i], .fd = -1};
        slot->timer = evtimer_new(agent->base, on_backoff_timer, slot);
        slot->kill_timer = evtimer_new(agent->base, kill_overdue, slot->rank);
        if (!slot->timer || !slot->kill_timer)
            return -1;
    }

    struct event *listener = event_new(agent->base, fd, EV_READ | EV_PERSIST, on_connection, agent);

    return listener ? event_add(listener, NULL) : -1;
}

const struct service agent_respawn_service = {.start = start, .rank_changed = on_rank_changed};
