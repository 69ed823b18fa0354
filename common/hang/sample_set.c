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

static bool alike(const json_t *a, const json_t *b)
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

/* Keeps the order, whichever node answers first. */
static void promote(json_t *groups, size_t index)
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
    while (index < json_array_size(groups) && !alike(json_array_get(groups, index), group))
        index++;
    if (index < json_array_size(groups))
        join_ranks(json_array_get(groups, index), group);
    else if (json_array_append_new(groups, json_deep_copy(group)) < 0)
        return;
    promote(groups, index);
}

void sample_set_add_note(json_t *survey, const char *note)
{
    json_t *notes = json_object_get(survey, "notes");
    json_t *known;
    size_t i;

    json_array_foreach(notes, i, known) {
        if (strcmp(json_string_value(known), note) == 0)
            return;
    }
    json_array_append_new(notes, json_string(note));
}

void sample_set_add_progress(json_t *survey)
{
    json_object_set_new(survey, "advanced", json_true());
}

static void set_number(json_t *survey, const char *key, int64_t number)
{
    json_object_set_new(survey, key, json_integer(number));
}

static void merge_figures(json_t *survey, const json_t *more)
{
    static const char *const sums[] = {"ranks", "waiters", "busy", "unseen", "cost"};
    static const char *const peaks[] = {"waited", "stillest"};
    int64_t still = field_number(more, "still");
    int64_t calm = field_number(more, "calm");

    if (field_number(more, "ranks") <= 0)
        return;
    if (field_number(survey, "ranks") == 0 || still < field_number(survey, "still"))
        set_number(survey, "still", still);
    if (calm > 0 && (!field_number(survey, "calm") || calm < field_number(survey, "calm")))
        set_number(survey, "calm", calm);
    for (size_t i = 0; i < sizeof(peaks) / sizeof(*peaks); i++) {
        if (field_number(more, peaks[i]) > field_number(survey, peaks[i]))
            set_number(survey, peaks[i], field_number(more, peaks[i]));
    }
    for (size_t i = 0; i < sizeof(sums) / sizeof(*sums); i++) {
        int64_t term = MIN(MAX(field_number(more, sums[i]), 0), INT32_MAX);

        set_number(survey, sums[i], field_number(survey, sums[i]) + term);
    }
}

void sample_set_merge(json_t *survey, const json_t *more)
{
    json_t *item;
    size_t i;

    json_array_foreach(json_object_get(more, "groups"), i, item)
        add_group(json_object_get(survey, "groups"), item);
    json_array_foreach(json_object_get(more, "threads"), i, item)
        add_group(json_object_get(survey, "threads"), item);
    json_array_foreach(json_object_get(more, "notes"), i, item) {
        if (json_is_string(item))
            sample_set_add_note(survey, json_string_value(item));
    }
    if (field_flag(more, "advanced"))
        sample_set_add_progress(survey);
    if (field_flag(more, "unread"))
        json_object_set_new(survey, "unread", json_true());
    merge_figures(survey, more);
}

void sample_set_add_rank(json_t *survey, uint32_t rank, const struct sighting *sighting,
                         const char *place, json_t *stack, int64_t cost)
{
    json_t *group = json_pack("{so ss ss sO}", "ranks", json_sprintf("%u", rank), "state",
                              rank_state_name(sighting->state), "place", place, "stack", stack);
    json_t *one = json_pack("{s[o] sb}", "groups", group, "advanced", sighting->advanced);

    set_number(one, "ranks", 1);
    set_number(one, "waiters", sighting->has_waiter);
    set_number(one, "busy", sighting->state == RANK_BUSY);
    set_number(one, "unseen", sighting->may_wait);
    set_number(one, "waited", sighting->waited);
    set_number(one, "still", sighting->still);
    set_number(one, "stillest", sighting->still);
    set_number(one, "calm", sighting->calm);
    set_number(one, "cost", cost);
    sample_set_merge(survey, one);
    json_decref(one);
}

void sample_set_add_thread(json_t *survey, uint32_t rank, const char *name, json_t *stack)
{
    json_t *group =
        json_pack("{so ss sO}", "ranks", json_sprintf("%u", rank), "name", name, "stack", stack);

    add_group(json_object_get(survey, "threads"), group);
    json_decref(group);
}

int64_t sample_set_stall(const json_t *survey)
{
    if (field_flag(survey, "advanced") ||
        field_number(survey, "busy") > field_number(survey, "waiters"))
        return 0;

    int64_t stall = MAX(field_number(survey, "waited"), field_number(survey, "still"));
    int64_t calm = field_number(survey, "calm");

    return calm > 0 ? MIN(stall, calm) : stall;
}

int64_t sample_set_doubt(const json_t *survey)
{
    return field_number(survey, "unseen") > 0 ? field_number(survey, "stillest") : 0;
}

struct word sample_set_document(uint32_t mesh, uint32_t attempt)
{
    struct word name;

    snprintf(name.text, sizeof(name.text), "stacks-%u-%u", mesh, attempt);
    return name;
}
