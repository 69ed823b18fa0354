/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/agent/progress.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include "common/hang/thread_info.h"
#include "common/hang/timing.h"
#include "common/os/clock.h"
#include "common/os/timer.h"
#include "plugin/agent/uplink.h"

/* If a check is this late, the agent was frozen, and its ranks may have been too. */
#define FROZEN_DELAY (5 * SECOND)

/* Loggers and uploaders of metrics stay far below this. */
#define BULK_BYTES_PER_SECOND (128 << 10)

enum activity {
    ACTIVITY_UNKNOWN,
    ACTIVITY_MOVING,
    ACTIVITY_SILENT,
};

/* One reading of a rank's counters. */
struct counters {
    int64_t time; /* 0 if there is no reading */
    int64_t notified;
    pid_t program;
    uint64_t program_bytes; /* of its main thread */
    uint64_t all_bytes;
};

struct progress {
    struct event *timer;
    int64_t due; /* the time of the next check, or 0 */
    enum activity activity;
    int64_t silent_since;
    uint32_t last_active; /* the local rank that last made progress */
    struct counters counters[];
};

static struct counters read_counters(const struct rank *rank, int64_t now)
{
    struct process_state processes[RANK_PROCESSES_MAX];
    size_t count =
        rank->pid > 0 && !rank->ended ? thread_info_list_processes(rank->pid, processes) : 0;

    if (count == 0)
        return (struct counters){0};

    pid_t program = rank_activity_find_program(processes, count)->pid;
    struct counters counters = {
        .time = now,
        .notified = rank->notified,
        .program = program,
        .program_bytes = thread_info_io_bytes(program, program),
    };

    for (size_t i = 0; i < count; i++)
        counters.all_bytes += thread_info_io_bytes(processes[i].pid, 0);
    return counters;
}

static bool rank_made_progress(struct agent *agent, uint32_t local, int64_t time)
{
    struct counters before = agent->progress->counters[local];
    struct counters now = read_counters(&agent->ranks[local], time);
    double seconds = (double)MAX(now.time - before.time, SECOND) / SECOND;

    agent->progress->counters[local] = now;
    if (!now.time || !before.time)
        return false;
    if (now.notified != before.notified ||
        (double)(int64_t)(now.all_bytes - before.all_bytes) > BULK_BYTES_PER_SECOND * seconds)
        return true;
    if (now.program != before.program)
        return kill(before.program, 0) < 0;
    return now.program_bytes != before.program_bytes;
}

/* One rank's progress is enough, so a healthy node costs the same however many ranks it has. */
static bool node_made_progress(struct agent *agent, int64_t now)
{
    uint32_t first = agent->progress->last_active;
    bool found = false;

    if (agent->rank_count > 0 && rank_made_progress(agent, first, now))
        return true;
    for (uint32_t local = 0; local < agent->rank_count; local++) {
        if (local != first && rank_made_progress(agent, local, now)) {
            agent->progress->last_active = local;
            found = true;
        }
    }
    return found;
}

static void report_activity(struct agent *agent)
{
    static const char *const names[] = {"unknown", "moving", "silent"};

    uplink_send(agent, MESSAGE_PACK(activity, .state = names[agent->progress->activity]));
}

static void set_activity(struct agent *agent, enum activity activity)
{
    struct progress *progress = agent->progress;

    if (activity != ACTIVITY_SILENT)
        progress->silent_since = clock_steady();
    if (activity != progress->activity) {
        progress->activity = activity;
        report_activity(agent);
    }
}

void progress_check(struct agent *agent)
{
    struct progress *progress = agent->progress;
    int64_t limit = settings_number(&agent->settings, SETTING_HANG);
    int64_t now = clock_steady();
    clock_t cpu = clock();

    if (limit == 0) {
        progress->due = 0;
        set_activity(agent, ACTIVITY_UNKNOWN);
        return;
    }
    if (agent->paused || !progress->due || now > progress->due + FROZEN_DELAY)
        set_activity(agent, ACTIVITY_UNKNOWN);
    if (node_made_progress(agent, now))
        set_activity(agent, ACTIVITY_MOVING);
    else if (now - progress->silent_since >= timing_silence(limit))
        set_activity(agent, ACTIVITY_SILENT);

    int64_t delay = timing_progress_check(limit, (clock() - cpu) * SECOND / CLOCKS_PER_SEC);

    progress->due = clock_steady() + delay;
    timer_arm(progress->timer, delay);
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    progress_check(arg);
}

static void on_rank_changed(struct rank *rank)
{
    set_activity(rank->agent, ACTIVITY_MOVING);
}

static int start(struct agent *agent)
{
    agent->progress =
        calloc(1, sizeof(struct progress) + agent->rank_count * sizeof(struct counters));
    if (!agent->progress || !(agent->progress->timer = evtimer_new(agent->base, on_timer, agent)))
        return -1;
    progress_check(agent);
    return 0;
}

const struct service agent_progress_service = {
    .start = start,
    .connected = report_activity,
    .settings_changed = progress_check,
    .rank_changed = on_rank_changed,
};
