/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/agent/signals.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/os/cgroup.h"
#include "common/os/clock.h"
#include "common/os/process.h"
#include "common/os/timer.h"
#include "plugin/agent/cancel.h"
#include "plugin/agent/stepd.h"
#include "plugin/agent/uplink.h"

/* Slurm suspends a job with SIGTSTP and, two seconds later or as the site sets, SIGSTOP. Under
 * cgroup v2 it freezes the ranks instead, and the agent runs on. If the ranks still run after this
 * long, the SIGTSTP came from a user. */
#define PAUSE_TIMEOUT (5 * SECOND)

struct signals {
    pid_t stepd;
    int fd;
    struct event *readable;
    struct event *pause_check;
};

static void set_paused(struct agent *agent, bool paused)
{
    if (paused)
        timer_arm(agent->signals->pause_check, PAUSE_TIMEOUT);
    if (agent->paused == paused)
        return;
    agent->paused = paused;
    if (!paused)
        agent->resumed = clock_steady();
    stepd_send_heartbeat(agent);
    uplink_send(agent, MESSAGE_PACK(paused, .paused = paused));
}

static void record_cancel(struct agent *agent, int signal)
{
    int64_t now = clock_steady();
    bool continued = now - agent->continued < SIGCONT_LEAD;

    agent->cancelled = continued ? agent->continued : now;
    agent->cancel_signal = signal;
    if (continued && signal == SIGTERM) {
        if (!cancel_is_under_way(agent))
            agent->first_terminated = now;
        agent->terminated = now;
    }
    /* Report it now: on Ctrl-C, SIGKILL follows at once, and the next agent would not know. */
    uplink_send(agent, MESSAGE_PACK(signalled, .signal = signal, .time = now));
    for (struct rank *rank = agent->ranks; rank < agent->ranks + agent->rank_count; rank++) {
        struct process process;

        rank->ignored_signal = rank->pid && !rank->ended && process_read(rank->pid, &process) &&
                               (process.ignored >> (signal - 1) & 1);
    }
}

void signals_read(struct agent *agent)
{
    struct signalfd_siginfo info;
    int64_t now = clock_steady();
    int cancel = 0;

    while (read(agent->signals->fd, &info, sizeof(info)) == sizeof(info)) {
        int signal = (int)info.ssi_signo;

        if ((pid_t)info.ssi_pid != agent->signals->stepd)
            continue;
        if (signal == SIGCONT)
            agent->continued = now;
        if (signal == SIGTSTP || signal == SIGCONT) {
            set_paused(agent, signal == SIGTSTP);
        } else if (signal == SIGUSR1 || signal == SIGUSR2) {
            agent->user_signalled = clock_steady();
            agent->user_signal = signal;
        } else {
            cancel = signal;
        }
    }
    /* Last, because SIGTERM is read before a SIGCONT that was sent ahead of it. */
    if (cancel)
        record_cancel(agent, cancel);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    signals_read(arg);
}

/* Whether some rank is frozen, or all are stopped. */
static bool ranks_are_suspended(const struct agent *agent)
{
    uint32_t living = 0;
    uint32_t stopped = 0;

    for (const struct rank *rank = agent->ranks; rank < agent->ranks + agent->rank_count; rank++) {
        struct process process;

        if (rank->ended || !process_read(rank->pid, &process))
            continue;
        if (cgroup_is_frozen(rank->pid))
            return true;
        living++;
        stopped += process.state == 'T';
    }
    return living > 0 && stopped == living;
}

static void on_pause_check(evutil_socket_t fd, short what, void *arg)
{
    struct agent *agent = arg;

    set_paused(agent, agent->paused && ranks_are_suspended(agent));
}

static void on_connected(struct agent *agent)
{
    if (agent->paused)
        uplink_send(agent, MESSAGE_PACK(paused, .paused = true));
}

/* slurmstepd has started the agent with every signal blocked. */
static int start(struct agent *agent)
{
    static const int watched[] = {SIGTERM, SIGINT,  SIGHUP,  SIGQUIT,
                                  SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT};
    sigset_t mask;

    sigemptyset(&mask);
    for (size_t i = 0; i < sizeof(watched) / sizeof(*watched); i++)
        sigaddset(&mask, watched[i]);

    int fd = signalfd(-1, &mask, SFD_NONBLOCK | SFD_CLOEXEC);
    struct signals *signals = agent->signals = malloc(sizeof(*signals));

    if (fd < 0 || !signals)
        return -1;
    *signals = (struct signals){
        .stepd = getppid(),
        .fd = fd,
        .readable = event_new(agent->base, fd, EV_READ | EV_PERSIST, on_readable, agent),
        .pause_check = evtimer_new(agent->base, on_pause_check, agent),
    };
    return signals->readable && signals->pause_check ? event_add(signals->readable, NULL) : -1;
}

const struct service agent_signals_service = {.start = start, .connected = on_connected};
