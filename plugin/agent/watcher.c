/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Tells the controller when this node's ranks fall silent and when they move again, as
 * {type: "activity", state: "moving", "silent" or "unknown"}, and answers its orders to "sample"
 * with a "survey". */
#include <stdlib.h>
#include <time.h>

#include "common/hang/sample_set.h"
#include "common/hang/timing.h"
#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/wire/field.h"
#include "plugin/agent/sampling.h"
#include "plugin/agent/signs.h"
#include "plugin/agent/uplink.h"

/* An agent that is this late was frozen, and its ranks may have been too. */
#define FROZEN (5 * SECOND)

/* How long the signals of an abort may wait for the last samples. */
#define URGENT_TIMEOUT (500 * MILLISECOND)

enum activity {
    ACTIVITY_UNKNOWN,
    ACTIVITY_MOVING,
    ACTIVITY_SILENT,
};

struct watcher {
    struct signs *signs;
    struct sampling *sampling;
    struct event *timer;
    enum activity activity;
    int64_t silent_since;
    int64_t due;       /* the next look, or 0 */
    bool verdict_near; /* the last round asked for stacks to show */
};

static void report(struct agent *agent)
{
    static const char *const names[] = {"unknown", "moving", "silent"};

    uplink_send(agent,
                json_pack("{ss ss}", "type", "activity", "state", names[agent->watcher->activity]));
}

static void set_activity(struct agent *agent, enum activity activity)
{
    struct watcher *watcher = agent->watcher;

    if (activity != ACTIVITY_SILENT)
        watcher->silent_since = clock_steady();
    if (activity != watcher->activity) {
        watcher->activity = activity;
        report(agent);
    }
}

static void schedule(struct watcher *watcher, int64_t delay)
{
    watcher->due = clock_steady() + delay;
    timer_arm(watcher->timer, delay);
}

static void look(struct agent *agent)
{
    struct watcher *watcher = agent->watcher;
    int64_t limit = settings_number(&agent->settings, SETTING_HANG);
    int64_t now = clock_steady();
    clock_t cpu = clock();

    if (limit == 0) {
        watcher->due = 0;
        set_activity(agent, ACTIVITY_UNKNOWN);
        return;
    }
    if (agent->paused || !watcher->due || now > watcher->due + FROZEN)
        set_activity(agent, ACTIVITY_UNKNOWN);
    if (signs_look(watcher->signs, now))
        set_activity(agent, ACTIVITY_MOVING);
    else if (now - watcher->silent_since >= timing_silence(limit))
        set_activity(agent, ACTIVITY_SILENT);
    schedule(watcher, timing_signs(limit, (clock() - cpu) * SECOND / CLOCKS_PER_SEC));
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    look(arg);
}

static void on_survey(struct agent *agent, json_t *result)
{
    /* Before a verdict, the controller must know of any sign up to now. */
    if (agent->watcher->verdict_near)
        look(agent);
    json_object_set_new(result, "type", json_string("survey"));
    uplink_send(agent, result);
}

static void on_sample(struct agent *agent, const json_t *order)
{
    agent->watcher->verdict_near = field_number(order, "detail") != DETAIL_MOTION;
    sampling_ask(agent->watcher->sampling, order);
    if (field_flag(order, "urgent"))
        sampling_await(agent->watcher->sampling, URGENT_TIMEOUT);
}

static int start(struct agent *agent, struct error *error)
{
    struct watcher *watcher = calloc(1, sizeof(*watcher));

    if (!watcher)
        return error_set(error, "out of memory");
    watcher->signs = signs_create(agent);
    watcher->sampling = sampling_create(agent, on_survey);
    watcher->timer = evtimer_new(agent->base, on_timer, agent);
    if (!watcher->signs || !watcher->sampling || !watcher->timer)
        return error_set(error, "out of memory");
    agent->watcher = watcher;
    look(agent);
    return 0;
}

static void rank_changed(struct rank *rank)
{
    set_activity(rank->agent, ACTIVITY_MOVING);
}

const struct service agent_watcher_service = {
    .orders = (const struct order_handler[]){{"sample", on_sample}, {0}},
    .start = start,
    .linked = report,
    .settings_changed = look,
    .rank_changed = rank_changed,
};
