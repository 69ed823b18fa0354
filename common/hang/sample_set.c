/* SPDX-License-Identifier: MIT */
#include "common/hang/sample_set.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/wire/field.h"

json_t *sample_set_create(void)
{
    return json_pack("{s[] s[] s[]}", "groups", "threads", "notes");
}

uint32_t sample_set_group_size(const json_t *group)
{
    struct rankset ranks = {0};

    rankset_parse(&ranks, field_text(group, "ranks"), NULL);

    uint32_t size = rankset_size(&ranks);

    rankset_clear(&ranks);
    return size;
}

static bool is_same_group(const json_t *a, const json_t *b)
{
    return field_is(a, "state", field_text(b, "state")) &&
           field_is(a, "name", field_text(b, "name")) &&
           json_equal(json_object_get(a, "stack"), json_object_get(b, "stack"));
}

static void join_ranks(json_t *group, const json_t *other)
{
    struct rankset ranks = {0};
    struct rankset more = {0};

    if (rankset_parse(&ranks, field_text(group, "ranks"), NULL) == 0 &&
        rankset_parse(&more, field_text(other, "ranks"), NULL) == 0 &&
        rankset_add_set(&ranks, &more) == 0)
        json_object_set_new(group, "ranks", field_from_ranks(&ranks));
    rankset_clear(&ranks);
    rankset_clear(&more);
}

static bool goes_before(const json_t *group, uint32_t size, const json_t *other)
{
    uint32_t other_size = sample_set_group_size(other);

    if (size != other_size)
        return size > other_size;
    return strtol(field_text(group, "ranks"), NULL, 10) <
           strtol(field_text(other, "ranks"), NULL, 10);
}

/* A group that has grown moves forward, so the order is the same whichever node replies first. */
static void resort_group(json_t *groups, size_t index)
{
    json_t *group = json_array_get(groups, index);
    uint32_t size = sample_set_group_size(group);
    size_t place = index;

    while (place > 0 && goes_before(group, size, json_array_get(groups, place - 1)))
        place--;
    if (place < index && json_array_insert(groups, place, group) == 0)
        json_array_remove(groups, index + 1);
}

static void add_group(json_t *groups, const json_t *group)
{
    size_t index = 0;

    if (!json_is_array(json_object_get(group, "stack")) || sample_set_group_size(group) == 0)
        return;
    while (index < json_array_size(groups) && !is_same_group(json_array_get(groups, index), group))
        index++;
    if (index < json_array_size(groups))
        join_ranks(json_array_get(groups, index), group);
    else if (json_array_append_new(groups, json_deep_copy(group)) < 0)
        return;
    resort_group(groups, index);
}

void sample_set_add_note(json_t *set, const char *note)
{
    json_t *notes = json_object_get(set, "notes");
    json_t *known;
    size_t i;

    json_array_foreach(notes, i, known) {
        if (strcmp(json_string_value(known), note) == 0)
            return;
    }
    json_array_append_new(notes, json_string(note));
}

void sample_set_add_progress(json_t *set)
{
    json_object_set_new(set, "advanced", json_true());
}

static void set_number(json_t *set, const char *key, int64_t number)
{
    json_object_set_new(set, key, json_integer(number));
}

static void merge_totals(json_t *set, const json_t *more)
{
    static const char *const sums[] = {"ranks", "waiters", "busy", "unseen", "cost"};
    static const char *const maxima[] = {"waited", "stillest"};
    int64_t still = field_number(more, "still");
    int64_t backdated_wait = field_number(more, "calm");

    if (field_number(more, "ranks") <= 0)
        return;
    if (field_number(set, "ranks") == 0 || still < field_number(set, "still"))
        set_number(set, "still", still);
    if (backdated_wait > 0 &&
        (!field_number(set, "calm") || backdated_wait < field_number(set, "calm")))
        set_number(set, "calm", backdated_wait);
    for (size_t i = 0; i < sizeof(maxima) / sizeof(*maxima); i++) {
        if (field_number(more, maxima[i]) > field_number(set, maxima[i]))
            set_number(set, maxima[i], field_number(more, maxima[i]));
    }
    for (size_t i = 0; i < sizeof(sums) / sizeof(*sums); i++) {
        int64_t term = MIN(MAX(field_number(more, sums[i]), 0), INT32_MAX);

        set_number(set, sums[i], field_number(set, sums[i]) + term);
    }
}

void sample_set_merge(json_t *set, const json_t *more)
{
    json_t *item;
    size_t i;

    json_array_foreach(json_object_get(more, "groups"), i, item)
        add_group(json_object_get(set, "groups"), item);
    json_array_foreach(json_object_get(more, "threads"), i, item)
        add_group(json_object_get(set, "threads"), item);
    json_array_foreach(json_object_get(more, "notes"), i, item) {
        if (json_is_string(item))
            sample_set_add_note(set, json_string_value(item));
    }
    if (field_flag(more, "advanced"))
        sample_set_add_progress(set);
    if (field_flag(more, "unread"))
        json_object_set_new(set, "unread", json_true());
    merge_totals(set, more);
}

void sample_set_add_rank(json_t *set, uint32_t rank, const struct rank_activity *activity,
                         const char *place, json_t *stack, int64_t cost)
{
    json_t *group = json_pack("{so ss ss sO}", "ranks", json_sprintf("%u", rank), "state",
                              rank_state_name(activity->state), "place", place, "stack", stack);
    json_t *one = json_pack("{s[o] sb}", "groups", group, "advanced", activity->advanced);

    set_number(one, "ranks", 1);
    set_number(one, "waiters", activity->has_waiter);
    set_number(one, "busy", activity->state == RANK_BUSY);
    set_number(one, "unseen", activity->may_wait);
    set_number(one, "waited", activity->waited);
    set_number(one, "still", activity->still);
    set_number(one, "stillest", activity->still);
    set_number(one, "calm", activity->backdated_wait);
    set_number(one, "cost", cost);
    sample_set_merge(set, one);
    json_decref(one);
}

void sample_set_add_thread(json_t *set, uint32_t rank, const char *name, json_t *stack)
{
    json_t *group =
        json_pack("{so ss sO}", "ranks", json_sprintf("%u", rank), "name", name, "stack", stack);

    add_group(json_object_get(set, "threads"), group);
    json_decref(group);
}

int64_t sample_set_stall(const json_t *set)
{
    if (field_flag(set, "advanced") || field_number(set, "busy") > field_number(set, "waiters"))
        return 0;

    int64_t stall = MAX(field_number(set, "waited"), field_number(set, "still"));
    int64_t backdated_wait = field_number(set, "calm");

    return backdated_wait > 0 ? MIN(stall, backdated_wait) : stall;
}

int64_t sample_set_possible_stall(const json_t *set)
{
    return field_number(set, "unseen") > 0 ? field_number(set, "stillest") : 0;
}

struct word sample_set_document(uint32_t mesh, uint32_t attempt)
{
    struct word name;

    snprintf(name.text, sizeof(name.text), "stacks-%u-%u", mesh, attempt);
    return name;
}
