/* SPDX-License-Identifier: MIT */
#include "common/hang/family.h"

#include <sys/param.h>

#include "common/text/units.h"

/* A job in the background is taken for a monitor until it has used this much more CPU time. */
#define FOREGROUND_BONUS SECOND

bool member_polls(const struct member *member)
{
    if (member->waits && (member->pose == POSE_RUNNING || member->pose == POSE_POLL))
        return true;
    return member->pose == POSE_NAP;
}

static bool differ(uint64_t hash, uint64_t other)
{
    return hash && other && hash != other;
}

/* Heartbeats go over sockets too, so those count only if no other thread can have been the cause.
 */
static bool has_traffic(const struct member *now, const struct member *before)
{
    return now->helpers == before->helpers && now->library == before->library &&
           now->traffic != before->traffic;
}

/* The evidence that needs no stack. It was not gathered in a look that had no use for it. */
static bool has_messages(const struct member *now, const struct member *before)
{
    return differ(now->shared, before->shared) || (before->traffic && has_traffic(now, before));
}

static bool has_slept_through(const struct member *now, const struct member *before)
{
    return now->pose != POSE_RUNNING && before->pose != POSE_RUNNING &&
           now->sleeps == before->sleeps;
}

static bool has_moved(const struct member *now, const struct member *before)
{
    if (now->pose == POSE_STOPPED && before->pose == POSE_STOPPED)
        return now->cpu != before->cpu;
    if (has_slept_through(now, before))
        return false;
    if (now->unread)
        return now->restless ||
               (now->pose != POSE_RUNNING && now->pose != POSE_NAP && now->pose != POSE_POLL) ||
               has_messages(now, before);
    if (!member_polls(now) || !now->fingerprint)
        return true;
    if (before->unread)
        return now->unchanged == 0 || has_messages(now, before);
    if (now->fingerprint != before->fingerprint || now->shared != before->shared ||
        differ(now->script, before->script))
        return true;

    /* Loggers write global variables too. */
    return (now->helpers == before->helpers && now->data != before->data) ||
           has_traffic(now, before);
}

/* The wait that has now been read began when the stack last changed. */
static void date_wait(struct member *now, int64_t time)
{
    now->moved = MAX(now->moved, time - now->unchanged);
    if (now->waits)
        now->entered = now->moved;
    now->moved = MAX(now->moved, time - now->credit);
    now->stirred = MAX(now->stirred, now->moved);
}

void member_follow(struct member *now, const struct member *before, int64_t time)
{
    now->moved = now->stirred = time;
    now->computed = before ? before->computed : 0;
    if (now->helpers_compute || (now->computes && !now->waits))
        now->computed = time;
    if (!before)
        return;

    now->wrote = now->bytes != before->bytes;
    if (now->wrote || has_moved(now, before)) {
        now->advanced = ((now->waits || before->waits) && now->pose != POSE_STOPPED) ||
                        (now->unread && has_messages(now, before));
        return;
    }
    now->moved = before->moved;
    now->entered = before->entered;
    if (now->helpers == before->helpers)
        now->stirred = before->stirred;
    if (before->unread && !now->unread && !has_slept_through(now, before))
        date_wait(now, time);
}

static int64_t weight(const struct member *member)
{
    return member->cpu + (member->background ? 0 : FOREGROUND_BONUS);
}

static const struct member *heaviest_child(const struct member *members, size_t count, pid_t parent)
{
    const struct member *best = NULL;

    for (size_t i = 1; i < count; i++) {
        if (members[i].parent == parent && (!best || weight(&members[i]) > weight(best)))
            best = &members[i];
    }
    return best;
}

const struct member *family_head(const struct member *members, size_t count)
{
    const struct member *head = members;

    while (head->pose == POSE_CHILD) {
        const struct member *child = heaviest_child(members, count, head->pid);

        if (!child || child <= head)
            break;
        head = child;
    }
    return head;
}

const char *rank_state_name(enum rank_state state)
{
    static const char *const names[] = {"waiting", "blocked", "busy", "stopped"};

    return names[state];
}

/* The part that a process plays in its rank. */
enum part {
    PART_SIDE,    /* only its computing counts */
    PART_WRAPPER, /* some of its children stand in for it */
    PART_LEAD,
    PART_WORKER, /* a lead is waiting for it, so any stir counts */
};

struct kin {
    size_t parent;
    bool has_child;
    bool child_communicates; /* or a later descendant */
    enum part part;
};

static void link_kin(const struct member *members, size_t count, struct kin *kin)
{
    for (size_t i = count - 1; i > 0; i--) {
        size_t parent = i - 1;

        while (parent > 0 && members[parent].pid != members[i].parent)
            parent--;
        kin[i].parent = parent;
        kin[parent].has_child = true;
        kin[parent].child_communicates |= members[i].communicates || kin[i].child_communicates;
    }
}

/* Whether a lead sleeps in a way that its own threads or children would end. */
static bool delegates(const struct member *lead, const struct kin *kin)
{
    if (lead->waits || lead->pose == POSE_NAP || lead->pose == POSE_STOPPED)
        return false;
    return lead->pose != POSE_BLOCKED || kin->has_child;
}

static bool stands_in(const struct member *members, size_t count, const struct kin *kin, size_t i)
{
    if (kin[kin[i].parent].child_communicates)
        return members[i].communicates || kin[i].child_communicates;
    if (!members[i].background)
        return true;

    const struct member *heaviest = heaviest_child(members, count, members[i].parent);

    return !heaviest || heaviest->background;
}

static enum part part_of(const struct member *members, size_t count, const struct kin *kin,
                         size_t i)
{
    const struct member *member = &members[i];
    const struct kin *above = &kin[kin[i].parent];

    if (i > 0 && above->part == PART_LEAD)
        return delegates(&members[kin[i].parent], above) ? PART_WORKER : PART_SIDE;
    if (i > 0 && above->part != PART_WRAPPER)
        return above->part;
    if (i > 0 && !stands_in(members, count, kin, i))
        return PART_SIDE;
    if (member->waits || member->pose == POSE_STOPPED)
        return PART_LEAD;
    if (kin[i].child_communicates)
        return PART_WRAPPER;
    if (member->pose == POSE_CHILD && kin[i].has_child && !member->communicates)
        return PART_WRAPPER;
    return PART_LEAD;
}

static bool only_waits(const struct member *member)
{
    return member->waits && !member->helpers_compute && !member->may_compute &&
           member->pose != POSE_STOPPED;
}

static bool speaks_before(const struct member *lead, const struct member *other)
{
    if (only_waits(lead) != only_waits(other))
        return !only_waits(lead);
    return weight(lead) > weight(other);
}

static void count_lead(const struct member *lead, int64_t time, struct sighting *sighting)
{
    if (!sighting->speaker || speaks_before(lead, sighting->speaker))
        sighting->speaker = lead;
    sighting->advanced |= lead->advanced || lead->prompts || (lead->wrote && lead->communicates);
    if (lead->entered && (!sighting->calm || time - lead->entered < sighting->calm))
        sighting->calm = time - lead->entered;
    if (only_waits(lead)) {
        sighting->has_waiter = true;
        sighting->waited = MAX(sighting->waited, time - MAX(lead->moved, lead->computed));
    }
}

static enum rank_state state_of(const struct member *speaker, bool anyone_computes)
{
    if (speaker->pose == POSE_STOPPED)
        return RANK_STOPPED;
    if (only_waits(speaker))
        return RANK_WAITING;
    return anyone_computes || speaker->pose == POSE_RUNNING ? RANK_BUSY : RANK_BLOCKED;
}

struct sighting family_sight(const struct member *members, size_t count, int64_t time)
{
    struct kin kin[FAMILY_MAX] = {0};
    struct sighting sighting = {0};
    int64_t moved = 0;
    int64_t computed = 0;

    link_kin(members, count, kin);
    for (size_t i = 0; i < count; i++) {
        const struct member *member = &members[i];

        kin[i].part = part_of(members, count, kin, i);
        computed = MAX(computed, member->may_compute ? time : member->computed);
        if (kin[i].part == PART_WORKER)
            moved = MAX(moved, member->stirred);
        if (kin[i].part == PART_LEAD) {
            moved = MAX(moved, delegates(member, &kin[i]) ? member->stirred : member->moved);
            count_lead(member, time, &sighting);
        }
    }
    if (!sighting.speaker)
        return (struct sighting){.speaker = members, .state = RANK_BUSY};
    sighting.advanced |= sighting.speaker->wrote;
    sighting.still = time - MAX(moved, computed);
    sighting.state = state_of(sighting.speaker, computed == time);
    sighting.may_wait = sighting.speaker->hidden && sighting.speaker->pose == POSE_RUNNING;
    return sighting;
}
