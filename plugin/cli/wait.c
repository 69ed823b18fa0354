/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "common/os/clock.h"
#include "common/status/status.h"
#include "common/wire/field.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/feed.h"
#include "plugin/cli/report.h"

/* A burst of events is worth one look at the meshes. */
#define BURST_GAP (2 * MILLISECOND)
#define BURST_MAX (100 * MILLISECOND)

enum outlook {
    REACHED,
    POSSIBLE,
    IMPOSSIBLE
};

struct goal {
    enum status status;
    int64_t deadline;
    int64_t idle; /* -1 for no limit */
};

/* A rank that has gone through a status on its way to a clean end has reached it too. */
static enum outlook outlook_of_status(enum status status, enum status goal)
{
    if (status == goal || (status <= STATUS_STOPPED && goal < status))
        return REACHED;
    return status_may_follow(status, goal, false) ? POSSIBLE : IMPOSSIBLE;
}

/* A rank that was stopped on purpose may never have been ready. */
static bool was_cut_short(const json_t *mesh)
{
    json_t *entry;
    size_t i;

    json_array_foreach(json_object_get(mesh, "messages"), i, entry) {
        if (field_is(entry, "status", "Stopping") || field_is(entry, "status", "Stopped"))
            return true;
    }
    return false;
}

static enum outlook outlook_of_mesh(const json_t *mesh, enum status goal)
{
    const json_t *settings = json_object_get(mesh, "settings");
    bool running = field_is(mesh, "state", "running");
    bool again = running && (field_is(settings, "on-failure", "restart") ||
                             field_is(settings, "on-failure", "respawn") ||
                             field_is(settings, "on-hang", "restart"));
    enum outlook worst = REACHED;

    for (enum status status = 0; status < STATUS_COUNT; status++) {
        enum outlook outlook = outlook_of_status(status, goal);

        if (json_object_get(json_object_get(mesh, "ranks"), status_name(status)) && outlook > worst)
            worst = outlook;
    }
    if (worst == REACHED && goal < STATUS_STOPPING && was_cut_short(mesh))
        worst = IMPOSSIBLE;
    /* The ranks of an attempt that is to be followed by another have reached nothing yet. */
    if (again && (worst == IMPOSSIBLE || field_is(json_object_get(mesh, "abort"), "by", "verdict")))
        return POSSIBLE;
    return worst == POSSIBLE && !running ? IMPOSSIBLE : worst;
}

static enum outlook outlook_of(const json_t *meshes, enum status goal)
{
    enum outlook worst = json_array_size(meshes) ? REACHED : POSSIBLE;
    json_t *mesh;
    size_t i;

    json_array_foreach(meshes, i, mesh) {
        if (outlook_of_mesh(mesh, goal) > worst)
            worst = outlook_of_mesh(mesh, goal);
    }
    return worst;
}

/* Returns at the end of the next burst of news of the mesh, and notes when that came. */
static enum feed_news await_news(struct feed *feed, const char *name, int64_t deadline,
                                 int64_t *last_news)
{
    int64_t burst_end = 0;

    for (;;) {
        json_t *event = NULL;
        enum feed_news news = feed_next(feed, deadline, &event);

        if (news != FEED_EVENT)
            return burst_end && news == FEED_TIMEOUT ? FEED_EVENT : news;
        if (!name || field_is(event, "name", name)) {
            *last_news = clock_steady();
            burst_end = burst_end ? burst_end : *last_news + BURST_MAX;
            deadline = *last_news + BURST_GAP;
        }
        json_decref(event);
        if (burst_end && clock_steady() > burst_end)
            return FEED_EVENT;
    }
}

/* Returns NULL if the goal is reached, or else why not. `*meshes` is the last snapshot. */
static const char *wait_for(struct feed *feed, const struct choice *choice, const struct goal *goal,
                            json_t **meshes)
{
    int64_t last_news = clock_steady();
    enum feed_news news = FEED_GAP;

    for (;;) {
        json_t *latest = target_meshes(&feed->target, choice, NULL);

        if (latest) {
            json_decref(*meshes);
            *meshes = latest;
        }

        enum outlook outlook = outlook_of(*meshes, goal->status);
        int64_t idle_end = goal->idle >= 0 ? last_news + goal->idle : INT64_MAX;

        if (outlook != POSSIBLE)
            return outlook == REACHED ? NULL : "they no longer can";
        if (news == FEED_OVER)
            return "the job has ended";
        if (news == FEED_TIMEOUT && idle_end < goal->deadline)
            return "there was no news within --idle";
        if (news == FEED_TIMEOUT || (news == FEED_EVENT && clock_steady() >= goal->deadline))
            return "the time is up";
        news = await_news(feed, choice->name, idle_end < goal->deadline ? idle_end : goal->deadline,
                          &last_news);
    }
}

static int read_goal(const struct call *call, struct goal *goal)
{
    const char *status = call_flag(call, "for");
    int64_t timeout = -1;

    if (!status || !status_parse(status, &goal->status) || goal->status == STATUS_NOT_EXIST)
        return call_fail(EXIT_USAGE,
                         "%s%s%s: write --for= and one of Initializing, Running, Stopping, "
                         "Stopped, Failed, Timeout, Unknown",
                         status ? "--for=" : "", status ? status : "",
                         status ? " is not a status to wait for" : "wait for what?");
    if (call_time(call, "timeout", 0, DURATION_MAX, &timeout) != EXIT_YES ||
        call_time(call, "idle", 0, DURATION_MAX, &goal->idle) != EXIT_YES)
        return EXIT_USAGE;
    goal->deadline = timeout < 0 ? INT64_MAX : clock_steady() + timeout;
    return EXIT_YES;
}

/* The snapshot that decided, with the layouts that it was taken without. */
static void print_snapshot(const struct call *call, struct target *target, struct choice choice,
                           json_t *meshes)
{
    json_t *mesh;
    size_t i;

    choice.brief = false;

    json_t *whole = target_meshes(target, &choice, NULL);

    json_array_foreach(meshes, i, mesh) {
        json_t *later = json_array_get(whole, i);

        if (later && field_number(later, "step") == field_number(mesh, "step"))
            json_object_update_missing(mesh, later);
    }
    json_decref(whole);
    report_print(call, target->id, meshes, NULL);
}

static int run(const struct call *call)
{
    struct choice choice = {.name = call_flag(call, "name"), .latest = true, .brief = true};
    struct goal goal = {.idle = -1};
    struct feed feed = {0};
    struct error error;

    if (read_goal(call, &goal) != EXIT_YES || !(feed.target.name = target_job(call->operands[0])))
        return EXIT_USAGE;
    if (feed_open(&feed, &error) < 0)
        return call_fail(EXIT_NO, "%s", error.text);

    json_t *meshes = json_array();
    const char *failure = wait_for(&feed, &choice, &goal, &meshes);
    bool started = json_array_size(meshes) > 0;

    if (failure || call_flag(call, "json"))
        print_snapshot(call, &feed.target, choice, meshes);
    target_close(&feed.target);
    json_decref(meshes);
    if (!failure)
        return EXIT_YES;
    if (!started)
        return call_fail(EXIT_NO, "no such mesh has started in job %s, and %s", feed.target.name,
                         failure);
    return call_fail(EXIT_NO, "not all ranks have reached %s, and %s", status_name(goal.status),
                     failure);
}

const struct command wait_command = {
    .name = "wait",
    .operands = "[JOB]",
    .summary = "Wait until all ranks have reached a status",
    .most_operands = 1,
    .flags = (const struct flag[]){{"for", "STATUS", "such as Running or Stopped"},
                                   {"name", "NAME", "this mesh; else the live ones, or the last"},
                                   {"timeout", "TIME", "give up after this long"},
                                   {"idle", "TIME", "give up after this long without news"},
                                   FLAG_JSON,
                                   {0}},
    .run = run,
};
