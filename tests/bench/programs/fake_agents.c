/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/bench/programs/fake_agents.h"

#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/options/settings.h"
#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/status/status.h"
#include "common/wire/field.h"
#include "common/wire/link.h"
#include "common/wire/tcp.h"
#include "plugin/proto/board.h"

/* As in plugin/agent/uplink.c. */
#define RETRY_FIRST (20 * MILLISECOND)
#define HANDSHAKE_TIMEOUT (10 * SECOND)
#define CLOCK_INTERVAL (30 * SECOND)

/* The kernel is slow to find a free port once thousands lead to one address. */
#define NODES_PER_ADDRESS 1000

struct rank {
    int64_t ended;
    int wait_status;
    json_t *tail;
    bool stopped;
    bool dirty;
};

struct agent {
    struct agent_group *group;
    uint32_t node;
    struct rank *ranks;
    struct link *link;
    struct event *timer; /* to dial, or to beat */
    bool welcomed;
    unsigned failures;
    int64_t clock_due;
};

struct agent_group {
    const struct agents_plan *plan;
    struct event_base *base;
    struct event *orders;
    struct agent *agents;
    uint32_t count;
    uint32_t left;
    int64_t started;
    int64_t beat;
};

static void send_message(struct agent *agent, json_t *message)
{
    link_send(agent->link, message);
    json_decref(message);
}

static json_t *describe(const struct agent *agent, uint32_t local)
{
    const struct rank *rank = &agent->ranks[local];
    json_int_t number = (json_int_t)agent->node * agent->group->plan->ranks_each + local;
    json_t *entry = json_pack("{sI si sI si sI ss* sO*}", "rank", number, "incarnation", 0, "pid",
                              100000 + number, "status", STATUS_RUNNING, "started",
                              (json_int_t)agent->group->started, "stopped",
                              rank->stopped ? "it was told to" : NULL, "tail", rank->tail);

    if (rank->ended) {
        json_object_set_new(entry, "ended", json_integer(rank->ended));
        json_object_set_new(entry, "wait_status", json_integer(rank->wait_status));
    }
    return entry;
}

static void report(struct agent *agent, bool all)
{
    if (!agent->welcomed)
        return;

    json_t *entries = json_array();
    bool over = true;

    for (uint32_t i = 0; i < agent->group->plan->ranks_each; i++) {
        if (all || agent->ranks[i].dirty)
            json_array_append_new(entries, describe(agent, i));
        agent->ranks[i].dirty = false;
        over = over && agent->ranks[i].ended;
    }
    send_message(agent, json_pack("{ss so}", "type", "report", "ranks", entries));
    if (over)
        send_message(agent, json_pack("{ss}", "type", "done"));
}

/* Those of the agent's ranks from `first` to `last` that are alive end as `end` says. */
static void end_ranks(struct agent *agent, uint32_t first, uint32_t last, struct rank end)
{
    uint32_t each = agent->group->plan->ranks_each;
    bool any = false;

    end.ended = clock_steady();
    end.dirty = true;
    for (uint32_t i = 0, number = agent->node * each; i < each; i++, number++) {
        if (number >= first && number <= last && !agent->ranks[i].ended) {
            agent->ranks[i] = end;
            json_incref(end.tail);
            any = true;
        }
    }
    if (any)
        report(agent, false);
}

static void take_clock(struct agent *agent, const json_t *order)
{
    json_int_t sent = field_number(order, "sent");
    json_int_t error = (clock_steady() - sent) / 2;

    send_message(agent, json_pack("{ss sI sI}", "type", "offset", "offset",
                                  field_number(order, "clock") - sent - error, "error", error));
}

static void take_welcome(struct agent *agent, const json_t *order)
{
    struct agent_group *group = agent->group;
    struct settings settings = {0};

    if (settings_decode(&settings, field_text(order, "settings"), NULL) == 0)
        group->beat = board_heartbeat(settings_number(&settings, SETTING_LOST));
    settings_clear(&settings);
    agent->welcomed = true;
    agent->failures = 0;
    agent->clock_due = 0;
    timer_arm(agent->timer, group->beat);
    take_clock(agent, order);
    report(agent, true);
    send_message(agent, json_pack("{ss ss}", "type", "activity", "state", "moving"));
}

static void hang_up(struct agent *agent)
{
    link_destroy(agent->link);
    agent->link = NULL;
    agent->welcomed = false;
    event_del(agent->timer);
}

static void on_heard(void *arg, const json_t *message)
{
    struct agent *agent = arg;

    if (field_is(message, "type", "welcome")) {
        take_welcome(agent, message);
    } else if (field_is(message, "type", "clock")) {
        take_clock(agent, message);
    } else if (field_is(message, "type", "resend")) {
        report(agent, true);
    } else if (field_is(message, "type", "stop")) {
        end_ranks(agent, 0, UINT32_MAX, (struct rank){.wait_status = SIGTERM, .stopped = true});
    } else if (field_is(message, "type", "goodbye") || field_is(message, "type", "stranger")) {
        hang_up(agent);
        if (--agent->group->left == 0)
            event_base_loopbreak(agent->group->base);
    }
}

static void on_opened(void *arg)
{
    struct agent *agent = arg;

    send_message(agent,
                 json_pack("{ss ss si so sI}", "type", "hello", "token", agent->group->plan->token,
                           "attempt", 0, "node", json_sprintf("sim%u", agent->node), "sent",
                           (json_int_t)clock_steady()));
}

static void on_closed(void *arg, int cause, const char *sentence)
{
    struct agent *agent = arg;
    int64_t delay = RETRY_FIRST << (agent->failures < 10 ? agent->failures++ : 10);

    hang_up(agent);
    timer_arm(agent->timer, delay < agent->group->beat ? delay : agent->group->beat);
}

static void dial(struct agent *agent)
{
    static const struct link_events events = {on_opened, on_heard, on_closed};
    const struct agent_group *group = agent->group;
    struct error error = {"out of memory"};
    char host[16];

    snprintf(host, sizeof(host), "127.0.0.%u", 1 + agent->node / NODES_PER_ADDRESS % 250);

    int fd = tcp_connect(host, group->plan->port, 0, &error);

    if (fd >= 0)
        agent->link = link_create(group->base, fd, &group->plan->auth, false, HANDSHAKE_TIMEOUT,
                                  &events, agent);
    if (!agent->link)
        errx(1, "%s", error.text);
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct agent *agent = arg;
    int64_t now = clock_steady();

    if (!agent->link) {
        dial(agent);
        return;
    }
    timer_arm(agent->timer, agent->group->beat);
    if (now < agent->clock_due) {
        send_message(agent, NULL);
        return;
    }
    agent->clock_due = now + CLOCK_INTERVAL;
    send_message(agent, json_pack("{ss sI}", "type", "clock", "sent", (json_int_t)now));
}

static void on_order(evutil_socket_t fd, short what, void *arg)
{
    struct agent_group *group = arg;
    struct agents_order order = {0};
    bool ended = read(fd, &order, sizeof(order)) != sizeof(order);
    json_t *tail = json_string(order.tail);

    if (ended)
        event_del(group->orders);
    if (ended && !group->started)
        event_base_loopbreak(group->base);
    if (!group->started)
        group->started = clock_steady();
    for (struct agent *agent = group->agents; agent < group->agents + group->count; agent++) {
        if (ended)
            end_ranks(agent, 0, UINT32_MAX, (struct rank){0});
        else if (order.verb == AGENTS_START)
            dial(agent);
        else
            end_ranks(agent, order.first_rank, order.last_rank,
                      (struct rank){.wait_status = W_EXITCODE(1, 0), .tail = tail});
    }
    json_decref(tail);
}

void agents_run(const struct agents_plan *plan, int fd)
{
    static struct agent_group group;

    group = (struct agent_group){.plan = plan,
                                 .base = event_base_new(),
                                 .agents = calloc(plan->node_count, sizeof(struct agent)),
                                 .beat = SECOND};
    if (!group.base || !group.agents)
        errx(1, "out of memory");
    for (uint32_t node = plan->first; node < plan->node_count; node += plan->stride) {
        struct agent *agent = &group.agents[group.count++];

        *agent = (struct agent){.group = &group,
                                .node = node,
                                .ranks = calloc(plan->ranks_each, sizeof(struct rank)),
                                .timer = evtimer_new(group.base, on_timer, agent)};
        if (!agent->ranks || !agent->timer)
            errx(1, "out of memory");
    }
    group.left = group.count;
    group.orders = event_new(group.base, fd, EV_READ | EV_PERSIST, on_order, &group);
    if (!group.orders || event_add(group.orders, NULL) < 0 || event_base_dispatch(group.base) < 0)
        errx(1, "cannot run the agents");
}
