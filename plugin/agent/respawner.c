/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Decides, under `respawn`, whether a rank that has failed runs again. It needs
 * no controller, so ranks are also respawned on a node that is cut off. See
 * plugin/proto/supervisor.h. */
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
#include "plugin/agent/parent.h"
#include "plugin/agent/roster.h"
#include "plugin/agent/stopper.h"
#include "plugin/proto/supervisor.h"

/* How often a pause looks whether it still has a point. */
#define LOOK_INTERVAL (100 * MILLISECOND)

#define TREE_MAX 256

/* One rank's supervisor. */
struct ward {
    struct rank *rank;
    int fd; /* or -1 */
    struct event *timer;
    struct event *overdue;
    struct backoff backoff;
    int64_t due;
};

struct caller {
    struct agent *agent;
    struct event *event;
    struct ward *ward; /* once it has said whose it is */
};

struct respawner {
    struct event *listener;
    struct ward wards[];
};

/* A signal that finds a rank between two lives ends it, as it would a program that has no handler
 * yet. Slurm's SIGKILL needs no test here, since it leaves no supervisor to ask. */
static bool was_told_to_end(const struct rank *rank)
{
    const struct agent *agent = rank->agent;
    int cause = cancel_cause(rank);

    return cancel_is_under_way(agent) || agent->cancelled > rank->ended ||
           (cause && cause != SIGKILL);
}

static bool may_run_again(const struct rank *rank)
{
    struct agent *agent = rank->agent;

    parent_read_signals(agent);
    return settings_policy(&agent->settings, SETTING_ON_FAILURE)->respawns &&
           rank->incarnation < settings_number(&agent->settings, SETTING_RESTARTS) &&
           !was_told_to_end(rank) && !stopper_has_sentenced(rank) && !parent_is_gone(agent);
}

static void decide(evutil_socket_t fd, short what, void *arg)
{
    struct ward *ward = arg;
    int64_t left = ward->due - clock_steady();
    char answer = may_run_again(ward->rank) ? RESPAWN_AGAIN : RESPAWN_END;

    if (answer == RESPAWN_AGAIN && left > 0)
        timer_arm(ward->timer, MIN(left, LOOK_INTERVAL));
    else
        send(ward->fd, &answer, 1, MSG_NOSIGNAL);
}

/* The roster holds back a death that Slurm's signal may yet explain, and so must we. */
static void take_death(struct ward *ward, int wait_status)
{
    struct rank *rank = ward->rank;

    if (!rank->exited)
        roster_exit(rank, wait_status);
    ward->due = rank->ended + backoff_after(&ward->backoff, rank->ended - rank->started);
    ward->due = MAX(ward->due, rank->hold_until);
    timer_arm(ward->timer, 0);
}

static void kill_overdue(evutil_socket_t fd, short what, void *arg)
{
    const struct rank *rank = arg;
    pid_t pids[TREE_MAX];

    if (rank->ended || stopper_has_sentenced(rank))
        return;
    for (size_t i = 0, count = process_tree(rank->pid, pids, TREE_MAX); i < count; i++)
        kill(pids[i], SIGKILL);
}

/* A rank that misses its watchdog has the grace to come round. */
static void rank_changed(struct rank *rank)
{
    struct agent *agent = rank->agent;
    struct ward *ward = agent->respawner ? &agent->respawner->wards[rank - agent->ranks] : NULL;

    if (ward && rank->status == STATUS_TIMEOUT && !rank->exited)
        timer_arm_once(ward->overdue, settings_number(&agent->settings, SETTING_GRACE));
    else if (ward)
        event_del(ward->overdue);
}

static void take_life(struct ward *ward, const struct supervisor_report *life)
{
    struct rank *rank = ward->rank;

    if (rank->slot->phase == SLOT_EXITED)
        return;
    if (!rank->pid || life->incarnation > rank->incarnation) {
        roster_rebirth(rank, life->pid, life->incarnation);
    } else if (rank->pid != life->pid) {
        rank->pid = life->pid; /* the board knows only the supervisor's */
        roster_touch(rank);
    }
    if (life->ended)
        take_death(ward, life->wait_status);
}

static void on_message(evutil_socket_t fd, short what, void *arg)
{
    struct caller *caller = arg;
    struct supervisor_report life;

    if (recv(fd, &life, sizeof(life), MSG_DONTWAIT) == sizeof(life) &&
        life.slot < caller->agent->rank_count && life.pid > 0) {
        caller->ward = &caller->agent->respawner->wards[life.slot];
        caller->ward->fd = fd;
        take_life(caller->ward, &life);
        return;
    }
    if (caller->ward)
        caller->ward->fd = -1;
    event_free(caller->event);
    close(fd);
    free(caller);
}

static void on_call(evutil_socket_t listener, short what, void *arg)
{
    struct agent *agent = arg;
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct caller *caller =
        fd >= 0 && abstract_peer_is(fd, getuid()) ? calloc(1, sizeof(*caller)) : NULL;

    if (caller) {
        caller->agent = agent;
        caller->event = event_new(agent->base, fd, EV_READ | EV_PERSIST, on_message, caller);
    }
    if (caller && caller->event && event_add(caller->event, NULL) == 0)
        return;
    free(caller);
    if (fd >= 0)
        close(fd);
}

static int start(struct agent *agent, struct error *error)
{
    char name[sizeof(agent->board->sockets) + sizeof(RESPAWN_SOCKET)];

    if (!settings_policy(&agent->settings, SETTING_ON_FAILURE)->respawns)
        return 0;
    snprintf(name, sizeof(name), "%s" RESPAWN_SOCKET, agent->board->sockets);

    int fd = abstract_bind(name, SOCK_SEQPACKET | SOCK_NONBLOCK);

    /* Without the socket no rank runs again, but all are still watched. */
    if (fd < 0)
        return 0;
    agent->respawner =
        calloc(1, sizeof(struct respawner) + agent->rank_count * sizeof(struct ward));
    if (!agent->respawner)
        return error_errno(error, "cannot start the respawner");
    for (uint32_t i = 0; i < agent->rank_count; i++) {
        struct ward *ward = &agent->respawner->wards[i];

        *ward = (struct ward){.rank = &agent->ranks[i], .fd = -1};
        ward->timer = evtimer_new(agent->base, decide, ward);
        ward->overdue = evtimer_new(agent->base, kill_overdue, ward->rank);
        if (!ward->timer || !ward->overdue)
            return error_errno(error, "cannot start the respawner");
    }
    agent->respawner->listener = event_new(agent->base, fd, EV_READ | EV_PERSIST, on_call, agent);
    if (!agent->respawner->listener || event_add(agent->respawner->listener, NULL) < 0)
        return error_errno(error, "cannot start the respawner");
    return 0;
}

const struct service agent_respawner_service = {.start = start, .rank_changed = rank_changed};
