/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/agent/stepd.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "common/os/timer.h"

struct stepd {
    int64_t interval; /* fixed at the start, since slurmstepd never hears of `smesh update` */
    struct event *heartbeat;
    struct event *control;
};

static void send_byte(char byte)
{
    send(AGENT_FD_CONTROL, &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void stepd_send_heartbeat(const struct agent *agent)
{
    send_byte(agent->paused ? AGENT_PAUSED : AGENT_ALIVE);
}

bool stepd_all_tasks_exited(const struct agent *agent)
{
    for (uint32_t i = 0; i < agent->rank_count; i++) {
        if (agent->ranks[i].slot->phase != SLOT_EXITED)
            return false;
    }
    return true;
}

void stepd_release(struct agent *agent)
{
    send_byte(AGENT_DONE);
    event_base_loopbreak(agent->base);
}

static void on_heartbeat(evutil_socket_t fd, short what, void *arg)
{
    struct agent *agent = arg;

    stepd_send_heartbeat(agent);
    timer_arm(agent->stepd->heartbeat, agent->stepd->interval);
}

/* slurmstepd never writes to this socket, so it is readable only once slurmstepd has gone. */
static void on_control(evutil_socket_t fd, short what, void *arg)
{
    struct agent *agent = arg;

    agent->stepd_died = !stepd_all_tasks_exited(agent);
    if (agent->stepd_died)
        SERVICES_CALL(agent, stepd_died, agent);
    else
        stepd_release(agent);
}

static int start(struct agent *agent)
{
    struct stepd *stepd = agent->stepd = malloc(sizeof(*stepd));

    if (!stepd)
        return -1;
    *stepd = (struct stepd){
        .interval = board_heartbeat(settings_number(&agent->settings, SETTING_LOST)),
        .heartbeat = evtimer_new(agent->base, on_heartbeat, agent),
        .control = event_new(agent->base, AGENT_FD_CONTROL, EV_READ, on_control, agent),
    };
    if (!stepd->heartbeat || !stepd->control)
        return -1;
    timer_arm(stepd->heartbeat, 0);
    return event_add(stepd->control, NULL);
}

const struct service agent_stepd_service = {.start = start};
