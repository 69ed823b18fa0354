/* SPDX-License-Identifier: MIT */
#include "common/hang/diagnosis.h"

#include "common/hang/sample_set.h"
#include "common/text/sanitize.h"
#include "common/verdict/format.h"
#include "common/wire/field.h"

#define FRAMES_SHOWN 8
#define GROUPS_SHOWN 3
#define NODES_SIZE 64
#define PLACE_SIZE 160

static bool is_in_state(const json_t *group, enum rank_state state)
{
    return field_is(group, "state", rank_state_name(state));
}

static bool fits(const json_t *samples, size_t index, enum outlier outlier, uint32_t finished)
{
    const json_t *groups = json_object_get(samples, "groups");
    const json_t *group = json_array_get(groups, index);
    int64_t live = field_number(samples, "ranks");

    switch (outlier) {
    case OUTLIER_STOPPED:
        return is_in_state(group, RANK_STOPPED) && sample_set_group_size(group) < live;
    case OUTLIER_AWAITED:
        return !is_in_state(group, RANK_WAITING) && field_number(samples, "waiters") > 0;
    case OUTLIER_ELSEWHERE:
        return index > 0 && sample_set_group_size(json_array_get(groups, 0)) > live / 2;
    case OUTLIER_LEFT:
        return finished > live || (finished > 0 && live == 1 && !is_in_state(group, RANK_WAITING));
    default:
        return false;
    }
}

static void add_ranks_of(const json_t *group, struct rankset *set)
{
    struct rankset ranks = {0};

    rankset_parse(&ranks, field_text(group, "ranks"), NULL);
    rankset_add_set(set, &ranks);
    rankset_clear(&ranks);
}

struct diagnosis diagnosis_make(const json_t *samples, uint32_t finished)
{
    static const enum outlier by_weight[] = {OUTLIER_STOPPED, OUTLIER_AWAITED, OUTLIER_ELSEWHERE,
                                             OUTLIER_LEFT};
    const json_t *groups = json_object_get(samples, "groups");
    struct diagnosis diagnosis = {.group = json_array_get(groups, 0)};

    for (size_t i = 0; i < sizeof(by_weight) / sizeof(*by_weight) && !diagnosis.outlier; i++) {
        for (size_t index = json_array_size(groups); index-- > 0;) {
            if (!fits(samples, index, by_weight[i], finished))
                continue;
            diagnosis.outlier = by_weight[i];
            diagnosis.group = json_array_get(groups, index);
            add_ranks_of(diagnosis.group, &diagnosis.culprit);
        }
    }
    return diagnosis;
}

bool diagnosis_shows_stall(const struct diagnosis *diagnosis)
{
    return diagnosis->outlier != OUTLIER_NONE && diagnosis->outlier != OUTLIER_ELSEWHERE &&
           !is_in_state(diagnosis->group, RANK_WAITING);
}

/* Adds "busy in f (x.c:3)". */
static void describe(const json_t *group, struct text *out)
{
    const char *place = field_text(group, "place");

    if (is_in_state(group, RANK_STOPPED))
        text_add(out, "stopped by a signal");
    else
        text_add(out, "%s", SANITIZED(field_text(group, "state"), 16));
    if (*place)
        text_add(out, " in %s", SANITIZED(place, PLACE_SIZE));
}

static void name_culprit(const struct diagnosis *diagnosis, const char *nodes, struct text *out)
{
    rankset_name(&diagnosis->culprit, RANGES_SHOWN, out);
    text_add(out, " on %s", SANITIZED(nodes, NODES_SIZE));
}

static void write_headline(const struct diagnosis *diagnosis, const struct evidence *hang,
                           struct text *out)
{
    const json_t *samples = hang->samples;
    struct word stall = duration_format(hang->duration);
    uint32_t live = (uint32_t)field_number(samples, "ranks");
    uint32_t culprits = rankset_size(&diagnosis->culprit);
    uint32_t sharing = sample_set_group_size(diagnosis->group);
    bool awaited = diagnosis->outlier == OUTLIER_AWAITED || diagnosis->outlier == OUTLIER_STOPPED;
    const char *verb = culprits == 1 ? "is" : sharing == culprits ? "are" : "include one";

    if (awaited && field_number(samples, "waiters") > 0 && culprits < live) {
        text_add(out, "hang: %u %s waited %s for ", live - culprits,
                 live - culprits == 1 ? "rank has" : "ranks have", stall.text);
        name_culprit(diagnosis, hang->nodes, out);
        text_add(out, ", which %s ", verb);
    } else if (culprits > 0) {
        text_add(out, "hang: no progress for %s; ", stall.text);
        name_culprit(diagnosis, hang->nodes, out);
        text_add(out, " %s ", verb);
    } else if (live == 1) {
        text_add(out, "hang: no progress for %s; the only running rank is ", stall.text);
    } else {
        text_add(out, "hang: no progress for %s, and no rank stands out; ", stall.text);
        if (sharing == live)
            text_add(out, "all %u are ", live);
        else
            text_add(out, "%u of %u %s ", sharing, live, sharing == 1 ? "is" : "are");
    }
    describe(diagnosis->group, out);
}

static void add_line(json_t *lines, struct text *line)
{
    json_array_append_new(lines, json_string(text_string(line)));
    text_clear(line);
}

static void note_group(const json_t *group, json_t *notes)
{
    struct rankset ranks = {0};
    struct text line = {0};

    add_ranks_of(group, &ranks);
    rankset_name(&ranks, RANGES_SHOWN, &line);
    text_add(&line, rankset_size(&ranks) == 1 ? " is " : " are ");
    describe(group, &line);
    add_line(notes, &line);
    rankset_clear(&ranks);
}

static json_t *write_notes(const struct diagnosis *diagnosis, const json_t *samples,
                           const struct rankset *finished)
{
    json_t *notes = json_array();
    struct text line = {0};
    json_t *item;
    size_t i;

    json_array_foreach(json_object_get(samples, "groups"), i, item) {
        if (item != diagnosis->group && json_array_size(notes) < GROUPS_SHOWN)
            note_group(item, notes);
    }
    if (finished->count > 0) {
        rankset_name(finished, RANGES_SHOWN, &line);
        text_add(&line, rankset_size(finished) == 1 ? " has finished" : " have finished");
        add_line(notes, &line);
    }
    json_array_extend(notes, json_object_get(samples, "notes"));
    return notes;
}

static json_t *top_of_stack(const json_t *group)
{
    const json_t *stack = json_object_get(group, "stack");
    json_t *top = json_array();

    for (size_t i = 0; i < json_array_size(stack) && i < FRAMES_SHOWN; i++)
        json_array_append(top, json_array_get(stack, i));
    return top;
}

struct verdict *diagnosis_verdict(const struct diagnosis *diagnosis, const struct evidence *hang,
                                  int64_t now)
{
    struct verdict *verdict = verdict_create(VERDICT_HANG, TAG_NO_PROGRESS, HANG_EXIT_CODE, now);
    bool alike = sample_set_group_size(diagnosis->group) == rankset_size(&diagnosis->culprit);
    json_t *group;
    size_t i;

    if (!verdict)
        return NULL;
    if (alike && diagnosis->outlier != OUTLIER_ELSEWHERE)
        verdict->confidence = CONFIDENCE_LIKELY;
    rankset_add_set(&verdict->culprit, &diagnosis->culprit);
    json_array_foreach(json_object_get(hang->samples, "groups"), i, group) {
        if (diagnosis->outlier && !fits(hang->samples, i, diagnosis->outlier, RANK_LIMIT))
            add_ranks_of(group, &verdict->victims);
    }
    text_add(&verdict->nodes, "%s", hang->nodes);
    write_headline(diagnosis, hang, &verdict->headline);
    text_add(&verdict->cause, "no progress for %s: ", duration_format(hang->duration).text);
    describe(diagnosis->group, &verdict->cause);
    verdict->stack = top_of_stack(diagnosis->group);
    verdict->notes = write_notes(diagnosis, hang->samples, hang->ranks);
    return verdict;
}
