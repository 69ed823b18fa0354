/* SPDX-License-Identifier: MIT */
#include "common/hang/diagnosis.h"

#include <string.h>

#include "common/hang/sample_set.h"
#include "common/text/sanitize.h"
#include "common/text/units.h"
#include "common/wire/field.h"

#define RANGES_SHOWN 6
#define FRAMES_SHOWN 8
#define GROUPS_SHOWN 3
#define NODES_SIZE 64
#define PLACE_SIZE 160

static bool is_in_state(const json_t *group, enum rank_state state)
{
    return field_is(group, "state", rank_state_name(state));
}

static bool fits(const json_t *survey, size_t index, enum oddity oddity, uint32_t finished)
{
    const json_t *groups = json_object_get(survey, "groups");
    const json_t *group = json_array_get(groups, index);
    int64_t live = field_number(survey, "ranks");

    switch (oddity) {
    case ODDITY_STOPPED:
        return is_in_state(group, RANK_STOPPED) && sample_set_group_size(group) < live;
    case ODDITY_AWAITED:
        return !is_in_state(group, RANK_WAITING) && field_number(survey, "waiters") > 0;
    case ODDITY_ELSEWHERE:
        return index > 0 && sample_set_group_size(json_array_get(groups, 0)) > live / 2;
    case ODDITY_LEFT:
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

struct diagnosis diagnosis_make(const json_t *survey, uint32_t finished)
{
    static const enum oddity by_weight[] = {ODDITY_STOPPED, ODDITY_AWAITED, ODDITY_ELSEWHERE,
                                            ODDITY_LEFT};
    const json_t *groups = json_object_get(survey, "groups");
    struct diagnosis diagnosis = {.group = json_array_get(groups, 0)};

    for (size_t i = 0; i < sizeof(by_weight) / sizeof(*by_weight) && !diagnosis.oddity; i++) {
        for (size_t index = json_array_size(groups); index-- > 0;) {
            if (!fits(survey, index, by_weight[i], finished))
                continue;
            diagnosis.oddity = by_weight[i];
            diagnosis.group = json_array_get(groups, index);
            add_ranks_of(diagnosis.group, &diagnosis.culprit);
        }
    }
    return diagnosis;
}

bool diagnosis_names_laggards(const struct diagnosis *diagnosis)
{
    return diagnosis->oddity != ODDITY_NONE && diagnosis->oddity != ODDITY_ELSEWHERE &&
           !is_in_state(diagnosis->group, RANK_WAITING);
}

void diagnosis_name_ranks(const struct rankset *ranks, struct text *out)
{
    text_add(out, rankset_size(ranks) == 1 ? "rank " : "ranks ");
    rankset_format_short(ranks, RANGES_SHOWN, out);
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
    diagnosis_name_ranks(&diagnosis->culprit, out);
    text_add(out, " on %s", SANITIZED(nodes, NODES_SIZE));
}

static void write_headline(const struct diagnosis *diagnosis, const json_t *survey,
                           const struct circumstances *circumstances, struct text *out)
{
    struct word stall = duration_format(circumstances->stall);
    uint32_t live = (uint32_t)field_number(survey, "ranks");
    uint32_t culprits = rankset_size(&diagnosis->culprit);
    uint32_t sharing = sample_set_group_size(diagnosis->group);
    bool awaited = diagnosis->oddity == ODDITY_AWAITED || diagnosis->oddity == ODDITY_STOPPED;
    const char *verb = culprits == 1 ? "is" : sharing == culprits ? "are" : "include one";

    if (awaited && field_number(survey, "waiters") > 0 && culprits < live) {
        text_add(out, "hang: %u %s waited %s for ", live - culprits,
                 live - culprits == 1 ? "rank has" : "ranks have", stall.text);
        name_culprit(diagnosis, circumstances->nodes, out);
        text_add(out, ", which %s ", verb);
    } else if (culprits > 0) {
        text_add(out, "hang: no progress for %s; ", stall.text);
        name_culprit(diagnosis, circumstances->nodes, out);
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
    diagnosis_name_ranks(&ranks, &line);
    text_add(&line, rankset_size(&ranks) == 1 ? " is " : " are ");
    describe(group, &line);
    add_line(notes, &line);
    rankset_clear(&ranks);
}

static json_t *write_notes(const struct diagnosis *diagnosis, const json_t *survey,
                           const struct rankset *finished)
{
    json_t *notes = json_array();
    struct text line = {0};
    json_t *item;
    size_t i;

    json_array_foreach(json_object_get(survey, "groups"), i, item) {
        if (item != diagnosis->group && json_array_size(notes) < GROUPS_SHOWN)
            note_group(item, notes);
    }
    if (finished->count > 0) {
        diagnosis_name_ranks(finished, &line);
        text_add(&line, rankset_size(finished) == 1 ? " has finished" : " have finished");
        add_line(notes, &line);
    }
    json_array_extend(notes, json_object_get(survey, "notes"));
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

static const char *confidence_of(const struct diagnosis *diagnosis)
{
    bool agree = sample_set_group_size(diagnosis->group) == rankset_size(&diagnosis->culprit);

    return agree && diagnosis->oddity != ODDITY_ELSEWHERE ? "likely" : "unsure";
}

json_t *diagnosis_verdict(const struct diagnosis *diagnosis, const json_t *survey,
                          const struct circumstances *circumstances)
{
    struct text headline = {0};
    struct text cause = {0};
    struct rankset victims = {0};
    json_t *group;
    size_t i;

    json_array_foreach(json_object_get(survey, "groups"), i, group) {
        if (diagnosis->oddity && !fits(survey, i, diagnosis->oddity, RANK_LIMIT))
            add_ranks_of(group, &victims);
    }
    write_headline(diagnosis, survey, circumstances, &headline);
    text_add(&cause, "no progress for %s: ", duration_format(circumstances->stall).text);
    describe(diagnosis->group, &cause);

    json_t *verdict =
        json_pack("{ss so ss ss ss si ss so s[] so ss so so}", "kind", "hang", "culprit",
                  field_from_ranks(&diagnosis->culprit), "nodes", circumstances->nodes, "cause",
                  text_string(&cause), "tag", "hang", "exit_code", HANG_EXIT_CODE, "confidence",
                  confidence_of(diagnosis), "victims", field_from_ranks(&victims), "stderr",
                  "after", field_from_seconds(circumstances->after), "headline",
                  text_string(&headline), "stack", top_of_stack(diagnosis->group), "notes",
                  write_notes(diagnosis, survey, circumstances->finished));

    text_clear(&headline);
    text_clear(&cause);
    rankset_clear(&victims);
    return verdict;
}
