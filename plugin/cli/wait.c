/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh wait: waits until all ranks have reached a status. */
#include <sys/param.h>

#include "common/options/policy.h"
#include "common/os/clock.h"
#include "common/status/status.h"
#include "common/verdict/verdict.h"
#include "common/wire/field.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/display.h"
#include "plugin/cli/job_reader.h"

/* Read the meshes only once for a burst of events. */
#define BURST_GAP (2 * MILLISECOND)
#define BURST_MAX (100 * MILLISECOND)

enum reachability {
    REACHED,
    POSSIBLE,
    IMPOSSIBLE
};

struct goal {
    enum status status;
    int64_t deadline;
    int64_t idle; /* -1 for no limit */
};

/* A rank that has passed a status on its way to a clean exit counts as having reached it. */
static enum reachability reachability_of_status(enum status status, enum status goal)
{
    if (status == goal || (status <= STATUS_STOPPED && goal < status))
        return REACHED;
    return status_may_follow(status, goal, false) ? POSSIBLE : IMPOSSIBLE;
}

static bool may_run_again(const json_t *settings)
{
    for (const struct policy *policy = policy_table; policy < policy_table + POLICY_COUNT;
         policy++) {
        if ((policy->restarts || policy->respawns) &&
            (field_is(settings, "on-failure", policy->name) ||
             field_is(settings, "on-hang", policy->name)))
            return true;
    }
    return false;
}

static enum reachability reachability_of_mesh(const json_t *mesh, enum status goal)
{
    bool running = field_is(mesh, "state", "running");
    bool again = running && may_run_again(json_object_get(mesh, "settings"));
    const json_t *messages = json_object_get(mesh, "messages");
    enum reachability worst = REACHED;

    for (enum status status = 0; status < STATUS_COUNT; status++) {
        if (json_object_get(json_object_get(mesh, "ranks"), status_name(status)))
            worst = MAX(worst, reachability_of_status(status, goal));
    }
    /* A rank that was stopped on purpose may never have been ready. */
    if (worst == REACHED && goal < STATUS_STOPPING &&
        (field_any_is(messages, "status", "Stopping") ||
         field_any_is(messages, "status", "Stopped")))
        worst = IMPOSSIBLE;
    /* If another attempt will follow, the ranks have not reached anything yet. */
    if (again && (worst == IMPOSSIBLE ||
                  abort_decode(json_object_get(mesh, "abort")).by == ABORT_BY_VERDICT))
        return POSSIBLE;
    return worst == POSSIBLE && !running ? IMPOSSIBLE : worst;
}

static enum reachability reachability_of(const json_t *meshes, enum status goal)
{
    enum reachability worst = json_array_size(meshes) ? REACHED : POSSIBLE;

    for (size_t i = 0; i < json_array_size(meshes); i++)
        worst = MAX(worst, reachability_of_mesh(json_array_get(meshes, i), goal));
    return worst;
}

/* Returns after the mesh's next burst of events, and sets `last_event` to when that came. */
static enum follow_result wait_for_events(struct job_reader *reader, const char *name,
                                          int64_t deadline, int64_t *last_event)
{
    int64_t burst_end = 0;

    for (;;) {
        json_t *event = NULL;
        enum follow_result result = job_reader_next(reader, deadline, &event);

        if (result != FOLLOW_EVENT)
            return burst_end && result == FOLLOW_TIMEOUT ? FOLLOW_EVENT : result;
        if (!name || field_is(event, "name", name)) {
            *last_event = clock_steady();
            burst_end = burst_end ? burst_end : *last_event + BURST_MAX;
            deadline = *last_event + BURST_GAP;
        }
        json_decref(event);
        if (burst_end && clock_steady() > burst_end)
            return FOLLOW_EVENT;
    }
}

/* Returns NULL if the goal is reached, or else why not. `*meshes` is the last snapshot. */
static const char *wait_for(struct job_reader *reader, const struct mesh_filter *filter,
                            const struct goal *goal, json_t **meshes)
{
    int64_t last_event = clock_steady();
    enum follow_result result = FOLLOW_GAP;

    for (;;) {
        json_t *latest = job_reader_meshes(reader, filter, NULL);

        if (latest) {
            json_decref(*meshes);
            *meshes = latest;
        }

        enum reachability reachability = reachability_of(*meshes, goal->status);
        int64_t idle_end = goal->idle >= 0 ? last_event + goal->idle : INT64_MAX;

        if (reachability != POSSIBLE)
            return reachability == REACHED ? NULL : "they no longer can";
        if (result == FOLLOW_OVER)
            return "the job has ended";
        if (result == FOLLOW_TIMEOUT && idle_end < goal->deadline)
            return "there was no news within --idle";
        if (result == FOLLOW_TIMEOUT ||
            (result == FOLLOW_EVENT && clock_steady() >= goal->deadline))
            return "the time is up";
        result = wait_for_events(reader, filter->name, MIN(idle_end, goal->deadline), &last_event);
    }
}

static int read_goal(const struct command_args *args, struct goal *goal)
{
    const char *status = args_flag(args, "for");
    int64_t timeout = -1;

    if (!status || !status_parse(status, &goal->status) || goal->status == STATUS_NOT_EXIST)
        return command_fail(EXIT_USAGE,
                            "%s%s%s: write --for= and one of Initializing, Running, Stopping, "
                            "Stopped, Failed, Timeout, Unknown",
                            status ? "--for=" : "", status ? status : "",
                            status ? " is not a status to wait for" : "wait for what?");
    if (args_time(args, "timeout", 0, DURATION_MAX, &timeout) != EXIT_YES ||
        args_time(args, "idle", 0, DURATION_MAX, &goal->idle) != EXIT_YES)
        return EXIT_USAGE;
    goal->deadline = timeout < 0 ? INT64_MAX : clock_steady() + timeout;
    return EXIT_YES;
}

/* Prints the deciding snapshot, after adding the layouts, which it was taken without. */
static void print_snapshot(const struct command_args *args, struct job_reader *reader,
                           struct mesh_filter filter, json_t *meshes)
{
    json_t *mesh;
    size_t i;

    filter.brief = false;

    json_t *whole = job_reader_meshes(reader, &filter, NULL);

    json_array_foreach(meshes, i, mesh) {
        json_t *later = json_array_get(whole, i);

        if (later && field_number(later, "step") == field_number(mesh, "step"))
            json_object_update_missing(mesh, later);
    }
    json_decref(whole);
    display_meshes(args, reader->id, meshes, NULL);
}

static int run(const struct command_args *args)
{
    struct mesh_filter filter = {.name = args_flag(args, "name"), .latest = true, .brief = true};
    struct goal goal = {.idle = -1};
    struct job_reader reader = {0};
    struct error error;

    if (read_goal(args, &goal) != EXIT_YES || !(reader.name = job_of_operand(args->operands[0])))
        return EXIT_USAGE;
    if (job_reader_follow(&reader, &error) < 0)
        return command_fail(EXIT_NO, "%s", error.text);

    json_t *meshes = json_array();
    const char *failure = wait_for(&reader, &filter, &goal, &meshes);
    bool started = json_array_size(meshes) > 0;

    if (failure || args_flag(args, "json"))
        print_snapshot(args, &reader, filter, meshes);
    job_reader_close(&reader);
    json_decref(meshes);
    if (!failure)
        return EXIT_YES;
    if (!started)
        return command_fail(EXIT_NO, "no such mesh has started in job %s, and %s", reader.name,
                            failure);
    return command_fail(EXIT_NO, "not all ranks have reached %s, and %s", status_name(goal.status),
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
