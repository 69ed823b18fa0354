/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/agent/stopper.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "common/os/clock.h"
#include "common/os/process.h"
#include "common/os/timer.h"
#include "common/wire/field.h"
#include "plugin/agent/orphans.h"
#include "plugin/agent/roster.h"

#define TREE_MAX 4096
/* What a dead rank left behind may be a filter that is still passing on its last words. */
#define DRAIN_TIME (500 * MILLISECOND)
#define LOOK_INTERVAL (25 * MILLISECOND)

/* What is to happen to one rank. */
struct sentence {
    enum {
        SPARED,
        ORDERED,
        WARNED,
        KILLED
    } stage;
    char *reason;
    int64_t deadline;
    pid_t *pids; /* its processes as last seen, since they may be orphaned once it dies */
    size_t pid_count;
};

struct stopper {
    struct event *timer;
    struct sentence sentences[];
};

static bool is_alive(pid_t pid)
{
    struct process process;

    return process_read(pid, &process) && process.state != 'Z';
}

static void add_pid(struct sentence *sentence, pid_t pid)
{
    for (size_t i = 0; i < sentence->pid_count; i++) {
        if (sentence->pids[i] == pid)
            return;
    }

    pid_t *pids = reallocarray(sentence->pids, sentence->pid_count + 1, sizeof(*pids));

    if (pids) {
        sentence->pids = pids;
        pids[sentence->pid_count++] = pid;
    }
}

static void add_tree(struct sentence *sentence, pid_t root)
{
    pid_t pids[TREE_MAX];
    size_t count = process_tree(root, pids, TREE_MAX);

    for (size_t i = 0; i < count; i++)
        add_pid(sentence, pids[i]);
}

static void add_orphan(struct rank *rank, pid_t pid, void *stage)
{
    struct sentence *sentence = &rank->agent->stopper->sentences[rank - rank->agent->ranks];

    if ((int)sentence->stage == *(int *)stage)
        add_pid(sentence, pid);
}

/* For the ranks at that stage, adds the processes that no parent leads to any more. */
static void add_orphans(struct agent *agent, int stage)
{
    orphans_visit(agent, add_orphan, &stage);
}

static void signal_all(const struct sentence *sentence, int number)
{
    for (size_t i = 0; i < sentence->pid_count; i++)
        kill(sentence->pids[i], number);
}

/* A rank that was dead before the signal has failed by itself, and gets no reason. */
static void warn(struct rank *rank, struct sentence *sentence)
{
    if (!rank->ended && is_alive(rank->pid)) {
        rank->stop_reason = sentence->reason;
        if (rank->status != STATUS_TIMEOUT)
            rank->status = STATUS_STOPPING;
        add_tree(sentence, rank->pid);
    }
    sentence->stage = WARNED;
    signal_all(sentence, SIGTERM);
    signal_all(sentence, SIGCONT);
    roster_touch(rank);
}

static void forget_the_dead(struct sentence *sentence)
{
    for (size_t i = sentence->pid_count; i-- > 0;) {
        if (!is_alive(sentence->pids[i]))
            sentence->pids[i] = sentence->pids[--sentence->pid_count];
    }
}

static void kill_the_rest(struct sentence *sentence)
{
    for (size_t i = 0, known = sentence->pid_count; i < known; i++)
        add_tree(sentence, sentence->pids[i]);
    signal_all(sentence, SIGKILL);
    sentence->pid_count = 0;
    sentence->stage = KILLED;
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct agent *agent = arg;
    struct sentence *sentences = agent->stopper->sentences;
    bool searched = false;

    for (uint32_t i = 0; i < agent->rank_count; i++) {
        struct rank *rank = &agent->ranks[i];

        if (sentences[i].stage == ORDERED && (rank->pid || rank->exited)) {
            if (!searched)
                add_orphans(agent, ORDERED);
            searched = true;
            forget_the_dead(&sentences[i]);
            if (!rank->ended || sentences[i].pid_count == 0 ||
                clock_steady() > rank->ended + DRAIN_TIME)
                warn(rank, &sentences[i]);
        } else if (sentences[i].stage == WARNED) {
            forget_the_dead(&sentences[i]);
        }
        if (sentences[i].stage == WARNED &&
            (sentences[i].pid_count == 0 || clock_steady() >= sentences[i].deadline))
            kill_the_rest(&sentences[i]);
    }
    if (stopper_is_busy(agent)) {
        timer_arm(agent->stopper->timer, LOOK_INTERVAL);
        return;
    }
    /* Whatever was forked in the meantime. */
    add_orphans(agent, KILLED);
    for (uint32_t i = 0; i < agent->rank_count; i++) {
        if (sentences[i].stage == KILLED)
            kill_the_rest(&sentences[i]);
    }
    roster_review(agent);
}

/* The first reason stands, and the earliest deadline. A rank that has not started yet is stopped
 * when it does. */
static void pass_sentence(struct agent *agent, uint32_t local, const char *reason, int64_t grace)
{
    struct sentence *sentence = &agent->stopper->sentences[local];
    int64_t deadline = clock_steady() + grace;

    if (sentence->stage == SPARED)
        *sentence =
            (struct sentence){.stage = ORDERED, .reason = strdup(reason), .deadline = deadline};
    else if (deadline < sentence->deadline)
        sentence->deadline = deadline;
    timer_arm(agent->stopper->timer, 0);
}

void stopper_stop_all(struct agent *agent, const char *reason, int64_t grace)
{
    for (uint32_t i = 0; agent->stopper && i < agent->rank_count; i++)
        pass_sentence(agent, i, reason, grace);
}

bool stopper_is_busy(const struct agent *agent)
{
    for (uint32_t i = 0; agent->stopper && i < agent->rank_count; i++) {
        if (agent->stopper->sentences[i].stage == ORDERED ||
            agent->stopper->sentences[i].stage == WARNED)
            return true;
    }
    return false;
}

bool stopper_has_sentenced(const struct rank *rank)
{
    const struct agent *agent = rank->agent;

    return agent->stopper->sentences[rank - agent->ranks].stage != SPARED;
}

static void take_stop(struct agent *agent, const json_t *order)
{
    struct rankset ranks = {0};

    rankset_parse(&ranks, field_text(order, "ranks"), NULL);
    for (uint32_t i = 0; i < agent->rank_count; i++) {
        if (rankset_has(&ranks, agent->ranks[i].number))
            pass_sentence(agent, i, field_text(order, "reason"),
                          settings_number(&agent->settings, SETTING_GRACE));
    }
    rankset_clear(&ranks);
}

/* If it was the node's last rank, the agent would be gone before the order to stop came. */
static void rank_changed(struct rank *rank)
{
    struct agent *agent = rank->agent;

    if (rank->exited && rank->wait_status != 0 && !stopper_has_sentenced(rank) &&
        settings_policy(&agent->settings, SETTING_ON_FAILURE)->aborts)
        pass_sentence(agent, (uint32_t)(rank - agent->ranks), "it failed",
                      settings_number(&agent->settings, SETTING_GRACE));
}

static int start(struct agent *agent, struct error *error)
{
    agent->stopper =
        calloc(1, sizeof(struct stopper) + agent->rank_count * sizeof(struct sentence));
    if (!agent->stopper || !(agent->stopper->timer = evtimer_new(agent->base, on_timer, agent)))
        return error_errno(error, "cannot start the stopper");
    return 0;
}

const struct service agent_stopper_service = {
    .orders = (const struct order_handler[]){{"stop", take_stop}, {0}},
    .start = start,
    .rank_changed = rank_changed,
};
