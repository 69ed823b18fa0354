/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/agent/signs.h"

#include <signal.h>
#include <stdlib.h>

#include "common/text/units.h"
#include "plugin/sampler/task.h"

/* Bytes a second. Loggers and uploaders of metrics stay far below it. */
#define TRICKLE (128 << 10)

struct reading {
    int64_t time; /* 0 if there is none yet */
    int64_t notified;
    pid_t head;
    uint64_t head_bytes;
    uint64_t all_bytes;
};

struct signs {
    const struct agent *agent;
    uint32_t favourite; /* the rank that last showed progress */
    struct reading readings[];
};

struct signs *signs_create(const struct agent *agent)
{
    struct signs *signs = calloc(1, sizeof(*signs) + agent->rank_count * sizeof(struct reading));

    if (signs)
        signs->agent = agent;
    return signs;
}

static struct reading take_reading(const struct rank *rank, int64_t now)
{
    struct member members[FAMILY_MAX];
    size_t count = rank->pid > 0 && !rank->ended ? task_family(rank->pid, members) : 0;

    if (count == 0)
        return (struct reading){0};

    pid_t head = family_head(members, count)->pid;
    struct reading reading = {
        .time = now,
        .notified = rank->notified,
        .head = head,
        .head_bytes = task_bytes(head, head),
    };

    for (size_t i = 0; i < count; i++)
        reading.all_bytes += task_bytes(members[i].pid, 0);
    return reading;
}

static bool shows_progress(const struct reading *now, const struct reading *before)
{
    int64_t span = now->time - before->time;
    double bulk = (double)(int64_t)(now->all_bytes - before->all_bytes);

    if (!now->time || !before->time)
        return false;
    if (now->notified != before->notified ||
        bulk > (double)TRICKLE * (double)(span > SECOND ? span : SECOND) / SECOND)
        return true;
    if (now->head != before->head)
        return kill(before->head, 0) < 0;
    return now->head_bytes != before->head_bytes;
}

static bool look_at(struct signs *signs, uint32_t local, int64_t now)
{
    struct reading before = signs->readings[local];

    signs->readings[local] = take_reading(&signs->agent->ranks[local], now);
    return shows_progress(&signs->readings[local], &before);
}

bool signs_look(struct signs *signs, int64_t now)
{
    uint32_t favourite = signs->favourite;
    bool found = false;

    /* One rank's progress is enough, so a healthy node costs the same however many it has. */
    if (signs->agent->rank_count == 0)
        return false;
    if (look_at(signs, favourite, now))
        return true;
    for (uint32_t local = 0; local < signs->agent->rank_count; local++) {
        if (local != favourite && look_at(signs, local, now)) {
            signs->favourite = local;
            found = true;
        }
    }
    return found;
}
