/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/agent/cancel.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "common/os/clock.h"
#include "common/os/wait_status.h"
#include "common/verdict/stderr_scan.h"
#include "plugin/agent/tail.h"

/* When Slurm signals a step, a rank may get the signal, and die, before the agent gets it. */
#define KILL_HOLD (20 * MILLISECOND)
#define TERM_HOLD (200 * MILLISECOND)

/* How long Slurm's signal explains any exit, and an exit without an error of the rank's own. */
#define ANY_EXIT_WINDOW SECOND
#define ORDERLY_EXIT_WINDOW MINUTE

bool cancel_is_under_way(const struct agent *agent)
{
    return agent->terminated && clock_steady() - agent->terminated < ORDERLY_EXIT_WINDOW;
}

/* An exit that Slurm's signal caused comes after the signal. One that caused the signal, as under
 * srun -K, comes before it. The event loop sees both in that order, however late it runs. */
static int64_t ended_since(const struct rank *rank, int64_t signalled)
{
    return (rank->pidfd_fired ? rank->pidfd_fired : rank->ended) - signalled;
}

/* An exception that a signal raised does not count: KeyboardInterrupt, or torchrun's
 * SignalException. */
static bool raised_its_own_error(const struct rank *rank)
{
    static const char *const signal_words[] = {"signal", "interrupt", "terminat",
                                               "cancel", "preempt",   "sigterm",
                                               "sigint", "sighup",    "sigquit"};
    char *tail = tail_read(rank);
    struct stderr_scan scan;

    stderr_scan(tail, &scan);
    free(tail);
    for (size_t i = 0; i < sizeof(signal_words) / sizeof(*signal_words); i++) {
        if (strcasestr(scan.error, signal_words[i]))
            return false;
    }
    return scan.kind == STDERR_ERROR;
}

static bool follows_signal(const struct rank *rank)
{
    const struct agent *agent = rank->agent;
    int64_t since = ended_since(rank, agent->cancelled);
    int fatal = wait_status_signal(rank->wait_status);

    if (!agent->cancelled || since >= ORDERLY_EXIT_WINDOW)
        return false;
    /* An incarnation that started later never got the signal. */
    if (rank->incarnation > 0 && rank->started > agent->cancelled && !cancel_is_under_way(agent))
        return false;
    if (!fatal && cancel_is_under_way(agent) && ended_since(rank, agent->first_terminated) > 0)
        return true;
    if (fatal == agent->cancel_signal)
        return since > -SECOND;
    /* A rank may get SIGINT before the agent does, and no exit makes Slurm send that signal. */
    if (agent->cancel_signal == SIGINT && since <= 0)
        return since > -TERM_HOLD;
    if (since < ANY_EXIT_WINDOW)
        return since > 0 && (cancel_is_under_way(agent) || !rank->ignored_signal);
    if (fatal)
        return false;
    return cancel_is_under_way(agent) || (!rank->ignored_signal && !raised_its_own_error(rank));
}

/* SIGUSR1 and SIGUSR2 ask a program to do something and run on, so they explain only a death by
 * that same signal. */
static bool died_of_user_signal(const struct rank *rank)
{
    const struct agent *agent = rank->agent;
    int64_t since = ended_since(rank, agent->user_signalled);

    return agent->user_signal && wait_status_signal(rank->wait_status) == agent->user_signal &&
           since > -SECOND && since < ORDERLY_EXIT_WINDOW;
}

bool cancel_may_be_missed(const struct rank *rank)
{
    int64_t killed = rank->agent->board->agent_killed;

    return killed && llabs(rank->ended - killed) < SECOND;
}

/* Slurm's SIGKILL is known by its killing the agent too. On Ctrl-C it follows SIGINT at once.
 * An agent that has died may also have seen, or sent, a SIGTERM. */
int cancel_cause(const struct rank *rank)
{
    int fatal = wait_status_signal(rank->wait_status);

    if (follows_signal(rank))
        return rank->agent->cancel_signal;
    if (died_of_user_signal(rank) ||
        (rank->slot->on_terminal && (fatal == SIGINT || fatal == SIGQUIT)))
        return fatal;
    if (cancel_may_be_missed(rank) && (fatal == SIGKILL || fatal == SIGINT || fatal == SIGTERM))
        return fatal;
    return 0;
}

int64_t cancel_hold_time(const struct rank *rank)
{
    int fatal = rank->stop_reason ? 0 : wait_status_signal(rank->wait_status);
    int64_t since = ended_since(rank, rank->agent->continued);

    if (fatal == SIGKILL)
        return KILL_HOLD;
    if (fatal == SIGTERM || fatal == SIGINT || fatal == SIGHUP || fatal == SIGUSR1 ||
        fatal == SIGUSR2 || (rank->wait_status != 0 && since > 0 && since < SIGCONT_LEAD))
        return TERM_HOLD;
    return 0;
}
