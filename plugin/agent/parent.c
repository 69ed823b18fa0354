/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/agent/parent.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/os/process.h"
#include "common/os/timer.h"
#include "plugin/agent/cancel.h"
#include "plugin/agent/roster.h"
#include "plugin/agent/stopper.h"
#include "plugin/agent/uplink.h"

/* Slurm suspends a job with SIGTSTP and, two seconds later or as the site sets, SIGSTOP. Under
 * cgroup v2 it freezes the ranks in place of that, and the agent runs on. If the ranks still run
 * after this long, the SIGTSTP was a user's. */
#define PAUSE_TIMEOUT (5 * SECOND)

struct parent {
    pid_t pid;
    int signals;
    bool gone;
    int64_t beat;
    struct event *pulse;
    struct event *unpause;
    struct event *control;
};

static void tell(char word)
{
    send(AGENT_FD_CONTROL, &word, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void announce_pause(struct agent *agent)
{
    uplink_send(agent, json_pack("{ss sb}", "type", "paused", "paused", agent->paused));
}

static void set_paused(struct agent *agent, bool paused)
{
    if (paused)
        timer_arm(agent->parent->unpause, PAUSE_TIMEOUT);
    if (agent->paused == paused)
        return;
    agent->paused = paused;
    if (!paused)
        agent->resumed = clock_steady();
    tell(paused ? AGENT_PAUSED : AGENT_ALIVE);
    announce_pause(agent);
}

void parent_read_signals(struct agent *agent)
{
    struct signalfd_siginfo info;
    int64_t now = clock_steady();
    int ending = 0;

    while (read(agent->parent->signals, &info, sizeof(info)) == sizeof(info)) {
        if ((pid_t)info.ssi_pid != agent->parent->pid)
            continue;
        if (info.ssi_signo == SIGCONT)
            agent->continued = now;
        if (info.ssi_signo == SIGTSTP || info.ssi_signo == SIGCONT)
            set_paused(agent, info.ssi_signo == SIGTSTP);
        else if (info.ssi_signo == SIGUSR1 || info.ssi_signo == SIGUSR2)
            cancel_note_user_signal(agent, (int)info.ssi_signo);
        else
            ending = (int)info.ssi_signo;
    }
    if (ending)
        cancel_note(agent, ending);
}

static void on_signal(evutil_socket_t fd, short what, void *arg)
{
    parent_read_signals(arg);
}

/* Whether some rank is frozen, or all are stopped. */
static bool ranks_are_held(const struct agent *agent)
{
    uint32_t living = 0;
    uint32_t stopped = 0;

    for (const struct rank *rank = agent->ranks; rank < agent->ranks + agent->rank_count; rank++) {
        struct process process;

        if (rank->ended || !process_read(rank->pid, &process))
            continue;
        if (process_is_frozen(rank->pid))
            return true;
        living++;
        stopped += process.state == 'T';
    }
    return living > 0 && stopped == living;
}

static void on_unpause(evutil_socket_t fd, short what, void *arg)
{
    struct agent *agent = arg;

    set_paused(agent, agent->paused && ranks_are_held(agent));
}

static void on_pulse(evutil_socket_t fd, short what, void *arg)
{
    struct agent *agent = arg;

    tell(agent->paused ? AGENT_PAUSED : AGENT_ALIVE);
    timer_arm(agent->parent->pulse, agent->parent->beat);
}

static void announce_loss(struct agent *agent)
{
    if (agent->parent->gone)
        uplink_send(agent, json_pack("{ss}", "type", "orphaned"));
}

static void on_linked(struct agent *agent)
{
    if (agent->paused)
        announce_pause(agent);
    announce_loss(agent);
}

/* slurmstepd writes nothing here, so this is its end. Nobody will report the ranks' exits now. */
static void on_control(evutil_socket_t fd, short what, void *arg)
{
    struct agent *agent = arg;

    if (roster_all_exited(agent)) {
        parent_release(agent);
        return;
    }
    agent->parent->gone = true;
    announce_loss(agent);
    if (settings_restart(&agent->settings))
        stopper_stop_all(agent, "its slurmstepd died", 0);
    roster_review(agent);
}

bool parent_is_gone(const struct agent *agent)
{
    return agent->parent->gone;
}

void parent_release(struct agent *agent)
{
    tell(AGENT_DONE);
    event_base_loopbreak(agent->base);
}

/* Every signal is blocked from the start, since the agent gets all that the step gets. */
static int start(struct agent *agent, struct error *error)
{
    struct parent *parent = agent->parent = malloc(sizeof(*parent));
    static const int watched[] = {SIGTERM, SIGINT,  SIGHUP,  SIGQUIT,
                                  SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT};
    sigset_t mask;

    if (!parent)
        return error_errno(error, "cannot watch slurmstepd");
    sigemptyset(&mask);
    for (size_t i = 0; i < sizeof(watched) / sizeof(*watched); i++)
        sigaddset(&mask, watched[i]);
    *parent = (struct parent){
        .pid = getppid(),
        .signals = signalfd(-1, &mask, SFD_NONBLOCK | SFD_CLOEXEC),
        .beat = board_heartbeat(settings_number(&agent->settings, SETTING_LOST)),
        .pulse = evtimer_new(agent->base, on_pulse, agent),
        .unpause = evtimer_new(agent->base, on_unpause, agent),
        .control = event_new(agent->base, AGENT_FD_CONTROL, EV_READ, on_control, agent),
    };

    struct event *signals =
        event_new(agent->base, parent->signals, EV_READ | EV_PERSIST, on_signal, agent);

    if (parent->signals < 0 || !parent->pulse || !parent->unpause || !parent->control || !signals)
        return error_errno(error, "cannot watch slurmstepd");
    event_add(signals, NULL);
    event_add(parent->control, NULL);
    timer_arm(parent->pulse, 0);
    return 0;
}

const struct service agent_parent_service = {
    .start = start, .linked = on_linked, .passive_too = true};
