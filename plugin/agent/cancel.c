/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/agent/cancel.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "common/os/clock.h"
#include "common/os/process.h"
#include "common/verdict/last_words.h"
#include "plugin/agent/tail.h"
#include "plugin/agent/uplink.h"

/* To end a step, Slurm sends SIGCONT to all its processes, and within this time SIGTERM. */
#define SIGCONT_LEAD SECOND

/* When Slurm signals a step, a rank may get the signal, and die, before the agent gets it. */
#define KILL_HOLD (20 * MILLISECOND)
#define TERM_HOLD (200 * MILLISECOND)

/* How long after Slurm's signal any end is put down to it, and how long an orderly one. */
#define ANY_END_TIME SECOND
#define ORDERLY_END_TIME MINUTE

void cancel_note(struct agent *agent, int signal)
{
    int64_t now = clock_steady();
    bool continued = now - agent->continued < SIGCONT_LEAD;

    agent->cancelled = continued ? agent->continued : now;
    agent->cancel_signal = signal;
    if (continued && signal == SIGTERM)
        agent->terminated = now;
    /* On Ctrl-C, SIGKILL follows at once, and the next agent would know nothing of this. */
    uplink_send(agent, json_pack("{ss si sI}", "type", "signalled", "signal", signal, "time",
                                 (json_int_t)now));
    for (struct rank *rank = agent->ranks; rank < agent->ranks + agent->rank_count; rank++) {
        struct process process;

        rank->ignored_signal = rank->pid && !rank->ended && process_read(rank->pid, &process) &&
                               (process.ignored >> (signal - 1) & 1);
    }
}

void cancel_note_user_signal(struct agent *agent, int signal)
{
    agent->user_signalled = clock_steady();
    agent->user_signal = signal;
}

bool cancel_is_under_way(const struct agent *agent)
{
    return agent->terminated && clock_steady() - agent->terminated < ORDERLY_END_TIME;
}

/* The signal that killed it, also where a shell has passed that on as its exit code. */
static int fatal_signal(int wait_status)
{
    int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status) - 128;

    return number > 0 && number < NSIG ? number : 0;
}

/* An end that Slurm's signal caused comes after it, and one that caused the signal, as under
 * srun -K, before. The loop reads both in their order, however late it runs. */
static int64_t ended_since(const struct rank *rank, int64_t signalled)
{
    return (rank->noticed ? rank->noticed : rank->ended) - signalled;
}

/* Programs answer a signal with an exception too: KeyboardInterrupt, or torchrun's SignalException.
 */
static bool raised_its_own_error(const struct rank *rank)
{
    static const char *const echoes[] = {"signal",  "interrupt", "terminat", "cancel", "preempt",
                                         "sigterm", "sigint",    "sighup",   "sigquit"};
    json_t *tail = tail_read(rank);
    struct last_words words;

    last_words_read(json_string_value(tail), &words);
    json_decref(tail);
    for (size_t i = 0; i < sizeof(echoes) / sizeof(*echoes); i++) {
        if (strcasestr(words.error, echoes[i]))
            return false;
    }
    return words.kind == WORDS_ERROR;
}

static bool follows_signal(const struct rank *rank)
{
    const struct agent *agent = rank->agent;
    int64_t since = ended_since(rank, agent->cancelled);
    int fatal = fatal_signal(rank->wait_status);

    if (!agent->cancelled || since >= ORDERLY_END_TIME)
        return false;
    /* A life that began later never got the signal. */
    if (rank->incarnation > 0 && rank->started > agent->cancelled && !cancel_is_under_way(agent))
        return false;
    if (fatal == agent->cancel_signal)
        return since > -SECOND;
    /* The rank may have got it first, and no rank's end makes Slurm send SIGINT. */
    if (agent->cancel_signal == SIGINT && since <= 0)
        return since > -TERM_HOLD;
    if (since < ANY_END_TIME)
        return since > 0 && (cancel_is_under_way(agent) || !rank->ignored_signal);
    if (fatal)
        return false;
    return cancel_is_under_way(agent) || (!rank->ignored_signal && !raised_its_own_error(rank));
}

static bool died_of_user_signal(const struct rank *rank)
{
    const struct agent *agent = rank->agent;
    int64_t since = ended_since(rank, agent->user_signalled);

    return agent->user_signal && fatal_signal(rank->wait_status) == agent->user_signal &&
           since > -SECOND && since < ORDERLY_END_TIME;
}

bool cancel_may_be_missed(const struct rank *rank)
{
    int64_t killed = rank->agent->board->agent_killed;

    return killed && llabs(rank->ended - killed) < SECOND;
}

/* Slurm's SIGKILL leaves one trace: it takes the agent too. On Ctrl-C it follows SIGINT at once. */
int cancel_cause(const struct rank *rank)
{
    int fatal = fatal_signal(rank->wait_status);

    if (follows_signal(rank))
        return rank->agent->cancel_signal;
    if (died_of_user_signal(rank) ||
        (rank->slot->on_terminal && (fatal == SIGINT || fatal == SIGQUIT)))
        return fatal;
    return cancel_may_be_missed(rank) && (fatal == SIGKILL || fatal == SIGINT) ? fatal : 0;
}

int64_t cancel_hold_time(const struct rank *rank)
{
    int fatal = rank->stop_reason ? 0 : fatal_signal(rank->wait_status);
    int64_t since = ended_since(rank, rank->agent->continued);

    if (fatal == SIGKILL)
        return KILL_HOLD;
    if (fatal == SIGTERM || fatal == SIGINT || fatal == SIGHUP || fatal == SIGUSR1 ||
        fatal == SIGUSR2 || (rank->wait_status != 0 && since > 0 && since < SIGCONT_LEAD))
        return TERM_HOLD;
    return 0;
}
