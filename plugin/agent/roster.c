/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/agent/roster.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/os/process.h"
#include "common/os/timer.h"
#include "plugin/agent/cancel.h"
#include "plugin/agent/oom.h"
#include "plugin/agent/parent.h"
#include "plugin/agent/stopper.h"
#include "plugin/agent/tail.h"
#include "plugin/agent/uplink.h"

/* Ranks start and finish in bursts, which are worth one message. A failure does not wait. */
#define BATCH_DELAY (20 * MILLISECOND)

struct roster {
    struct event *timer;
    struct event *revival_notice;
    struct event *bell;
    int64_t due; /* when the timer fires, or 0 */
    struct oom *ooms;
    bool port_told;
    bool revival_due; /* until a controller has been told */
};

static void review_at(struct agent *agent, int64_t time)
{
    struct roster *roster = agent->roster;

    if (roster->due && roster->due <= time)
        return;
    roster->due = time;
    timer_arm(roster->timer, time - clock_steady());
}

bool roster_all_exited(const struct agent *agent)
{
    for (uint32_t i = 0; i < agent->rank_count; i++) {
        if (agent->ranks[i].slot->phase != SLOT_EXITED)
            return false;
    }
    return true;
}

void roster_touch(struct rank *rank)
{
    struct agent *agent = rank->agent;
    bool urgent = rank->exited && (rank->wait_status != 0 || roster_all_exited(agent));

    rank->dirty = true;
    review_at(agent, clock_steady() + (urgent ? 0 : BATCH_DELAY));
    SERVICES_CALL(agent, rank_changed, rank);
}

static void describe_end(const struct rank *rank, json_t *entry)
{
    int cancelled = rank->stop_reason ? 0 : cancel_cause(rank);

    json_object_set_new(entry, "ended", json_integer(rank->ended));
    json_object_set_new(entry, "wait_status", json_integer(rank->wait_status));
    if (cancelled)
        json_object_set_new(entry, "cancelled", json_integer(cancelled));
    else if (cancel_may_be_missed(rank))
        json_object_set_new(entry, "with_agent", json_true());
    if (rank->wait_status == 0)
        return;
    if (rank->slot->phase == SLOT_EXITED)
        json_object_set_new(entry, "task_ended", json_true());
    json_object_set_new(entry, "tail", tail_read(rank));
    if (rank->out_of_memory)
        json_object_set_new(entry, "out_of_memory", json_true());
}

static json_t *describe(const struct rank *rank)
{
    json_t *entry = json_pack("{sI sI si si sI ss* ss*}", "rank", (json_int_t)rank->number,
                              "incarnation", (json_int_t)rank->incarnation, "pid", rank->pid,
                              "status", rank->status, "started", (json_int_t)rank->started,
                              "progress", rank->progress, "stopped", rank->stop_reason);

    if (rank->exited) {
        describe_end(rank, entry);
    } else if (rank->status == STATUS_TIMEOUT) {
        json_object_set_new(entry, "overdue", json_string(rank->overdue));
        json_object_set_new(entry, "after", json_integer(rank->overdue_after));
    }
    return entry;
}

static bool send_report(struct agent *agent, json_t *entries)
{
    return uplink_send(agent, json_pack("{ss so}", "type", "report", "ranks", entries));
}

static bool is_gone(const struct rank *rank)
{
    if (!parent_is_gone(rank->agent))
        return rank->exited && rank->slot->phase == SLOT_EXITED;
    return rank->ended || !rank->pid;
}

void roster_review(struct agent *agent)
{
    json_t *entries = json_array();
    int64_t now = clock_steady();
    bool over = !stopper_is_busy(agent);

    parent_read_signals(agent);
    for (uint32_t i = 0; i < agent->rank_count; i++) {
        struct rank *rank = &agent->ranks[i];

        if (rank->dirty && rank->hold_until > now && !cancel_cause(rank)) {
            review_at(agent, rank->hold_until);
        } else if (rank->dirty) {
            json_array_append_new(entries, describe(rank));
            rank->dirty = false;
        }
        over = over && !rank->dirty && is_gone(rank);
    }
    if (json_array_size(entries) > 0)
        send_report(agent, entries);
    else
        json_decref(entries);
    if (over)
        uplink_finish(agent);
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct agent *agent = arg;

    agent->roster->due = 0;
    roster_review(agent);
}

static void stop_watching(struct rank *rank)
{
    int fd = rank->death ? event_get_fd(rank->death) : -1;

    timer_free(rank->death);
    rank->death = NULL;
    if (fd >= 0)
        close(fd);
}

/* slurmstepd reports deaths that come close together late and out of order. A pidfd does not. */
static void on_death(evutil_socket_t fd, short what, void *arg)
{
    struct rank *rank = arg;

    rank->ended = rank->noticed = clock_steady();
    stop_watching(rank);
    if (parent_is_gone(rank->agent))
        roster_review(rank->agent);
}

static void begin(struct rank *rank, pid_t pid, int64_t started, bool alive)
{
    struct agent *agent = rank->agent;
    int fd = alive ? process_watch(pid) : -1;

    rank->pid = pid;
    rank->started = started;
    rank->status =
        settings_number(&agent->settings, SETTING_READY) ? STATUS_INITIALIZING : STATUS_RUNNING;
    if (alive && !rank->oom)
        rank->oom = oom_watch(&agent->roster->ooms, pid);
    if (fd >= 0 && (rank->death = event_new(agent->base, fd, EV_READ, on_death, rank)))
        event_add(rank->death, NULL);
    roster_touch(rank);
}

void roster_exit(struct rank *rank, int wait_status)
{
    bool killed = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) == SIGKILL
                                           : WEXITSTATUS(wait_status) == 128 + SIGKILL;

    stop_watching(rank);
    if (!rank->ended)
        rank->ended = clock_steady();
    rank->exited = true;
    rank->wait_status = wait_status;
    rank->out_of_memory = killed && !rank->stop_reason && oom_claim(rank->oom);
    rank->hold_until = rank->ended + cancel_hold_time(rank);
    roster_touch(rank);
}

void roster_rebirth(struct rank *rank, pid_t pid, uint32_t incarnation)
{
    if (rank->dirty && rank->exited)
        send_report(rank->agent, json_pack("[o]", describe(rank)));
    stop_watching(rank);
    free(rank->progress);
    rank->progress = NULL;
    rank->incarnation = incarnation;
    rank->exited = false;
    rank->ended = rank->noticed = rank->notified = rank->hold_until = 0;
    begin(rank, pid, clock_steady(), true);
}

static void read_board(struct agent *agent)
{
    for (uint32_t i = 0; i < agent->rank_count; i++) {
        struct rank *rank = &agent->ranks[i];
        const struct slot *slot = rank->slot;
        int phase = slot->phase;

        if (slot->adopted && rank->pid != slot->pid)
            roster_rebirth(rank, slot->pid, slot->incarnation);
        if (phase != SLOT_EMPTY && !rank->pid && slot->pid)
            begin(rank, slot->pid, slot->started, phase == SLOT_STARTED);
        if (phase == SLOT_EXITED && !rank->exited) {
            if (!rank->ended || rank->ended > slot->exited)
                rank->ended = slot->exited;
            roster_exit(rank, slot->wait_status);
        }
    }
    if (roster_all_exited(agent))
        review_at(agent, clock_steady());
}

static void on_bell(evutil_socket_t fd, short what, void *arg)
{
    struct agent *agent = arg;
    char rings[256];

    if (read(fd, rings, sizeof(rings)) == 0)
        event_del(agent->roster->bell);
    read_board(agent);
}

static void tell_of_revival(struct agent *agent)
{
    if (agent->roster->revival_due && uplink_send(agent, json_pack("{ss}", "type", "revived")))
        agent->roster->revival_due = false;
}

/* The controller may be a new one, or may have lost heart in this node. */
static void report_all(struct agent *agent)
{
    for (uint32_t i = 0; i < agent->rank_count; i++)
        agent->ranks[i].dirty = agent->ranks[i].pid || agent->ranks[i].exited;
    if (agent->board->port_taken && !agent->board->agent_restarts && !agent->roster->port_told)
        agent->roster->port_told = uplink_send(
            agent, json_pack("{ss si}", "type", "port-taken", "port", agent->board->port_taken));
    tell_of_revival(agent);
    roster_review(agent);
}

static void take_resend(struct agent *agent, const json_t *order)
{
    report_all(agent);
}

/* It waits a moment, since an agent that Slurm killed along with its ranks is no news. */
static void on_revival_notice(evutil_socket_t fd, short what, void *arg)
{
    struct agent *agent = arg;

    agent->roster->revival_due = !roster_all_exited(agent);
    tell_of_revival(agent);
}

static int start(struct agent *agent, struct error *error)
{
    struct roster *roster = calloc(1, sizeof(*roster));

    if (!roster)
        return error_errno(error, "cannot watch the ranks");
    roster->timer = evtimer_new(agent->base, on_timer, agent);
    roster->revival_notice = evtimer_new(agent->base, on_revival_notice, agent);
    roster->bell = event_new(agent->base, AGENT_FD_BELL, EV_READ | EV_PERSIST, on_bell, agent);
    if (!roster->timer || !roster->revival_notice || !roster->bell)
        return error_errno(error, "cannot watch the ranks");
    agent->roster = roster;
    event_add(roster->bell, NULL);
    if (agent->board->agent_restarts)
        timer_arm(roster->revival_notice, 500 * MILLISECOND);
    read_board(agent);
    return 0;
}

const struct service agent_roster_service = {
    .orders = (const struct order_handler[]){{"resend", take_resend}, {0}},
    .start = start,
    .linked = report_all,
    .passive_too = true,
};
