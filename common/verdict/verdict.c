/* SPDX-License-Identifier: MIT */
#include "common/verdict/verdict.h"

#include <stdlib.h>
#include <string.h>

#include "common/text/sanitize.h"
#include "common/wire/field.h"

/* Each ends with NULL. */
static const char *const kind_names[] = {[VERDICT_FAILURE] = "failure",
                                         [VERDICT_HANG] = "hang",
                                         [VERDICT_NODE_LOSS] = "node-loss",
                                         NULL};
static const char *const confidence_names[] = {[CONFIDENCE_UNSURE] = "unsure",
                                               [CONFIDENCE_LIKELY] = "likely",
                                               [CONFIDENCE_SURE] = "sure",
                                               NULL};
static const char *const source_names[] = {[ABORT_NONE] = "",
                                           [ABORT_BY_VERDICT] = "verdict",
                                           [ABORT_BY_USER] = "user",
                                           [ABORT_BY_RANK] = "rank",
                                           [ABORT_BY_POOL] = "pool",
                                           [ABORT_BY_SLURM] = "slurm",
                                           NULL};

static int index_of(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++) {
        if (strcmp(names[i], name) == 0)
            return i;
    }
    return -1;
}

struct verdict *verdict_create(enum verdict_kind kind, const char *tag, int exit_code,
                               int64_t after)
{
    struct verdict *verdict = malloc(sizeof(*verdict));

    if (verdict) {
        *verdict = (struct verdict){.kind = kind, .exit_code = exit_code, .after = after};
        sanitize_string(verdict->tag.text, sizeof(verdict->tag.text), tag);
    }
    return verdict;
}

void verdict_destroy(struct verdict *verdict)
{
    if (!verdict)
        return;
    rankset_clear(&verdict->culprit);
    rankset_clear(&verdict->victims);
    text_clear(&verdict->nodes);
    text_clear(&verdict->cause);
    text_clear(&verdict->headline);
    text_clear(&verdict->error);
    text_clear(&verdict->symptom);
    json_decref(verdict->tail);
    json_decref(verdict->stack);
    json_decref(verdict->notes);
    free(verdict);
}

struct verdict *verdict_copy(const struct verdict *verdict)
{
    json_t *json = verdict_encode(verdict);
    struct verdict *copy = verdict_decode(json);

    json_decref(json);
    return copy;
}

bool verdict_equal(const struct verdict *a, const struct verdict *b)
{
    json_t *left = verdict_encode(a);
    json_t *right = verdict_encode(b);
    bool equal = a == b || json_equal(left, right);

    json_decref(left);
    json_decref(right);
    return equal;
}

bool verdict_is(const struct verdict *verdict, enum verdict_kind kind)
{
    return verdict && verdict->kind == kind;
}

bool verdict_has_culprit(const struct verdict *verdict)
{
    return verdict && verdict->culprit.count > 0;
}

bool verdict_differs(const struct verdict *verdict, const struct verdict *earlier)
{
    if (!verdict_is(earlier, verdict->kind))
        return true;
    for (size_t i = 0; i < earlier->culprit.count; i++) {
        struct rankrange range = earlier->culprit.ranges[i];

        if (rankset_next(&verdict->culprit, range.first) <= range.last)
            return false;
    }
    return verdict_has_culprit(verdict);
}

/* The kind of evidence follows from the tag, so a stored verdict needs no field for it. */
bool verdict_rests_on(const struct verdict *verdict, enum evidence_kind kind)
{
    static const char *const tags[] = {[EVIDENCE_EXIT] = "",
                                       [EVIDENCE_STALL] = TAG_STALL,
                                       [EVIDENCE_DEADLINE] = TAG_DEADLINE,
                                       [EVIDENCE_NO_PROGRESS] = TAG_NO_PROGRESS,
                                       [EVIDENCE_NODE_LOST] = TAG_NODE_LOST,
                                       NULL};
    int found = verdict ? index_of(tags, verdict->tag.text) : -1;

    return verdict && (int)kind == (found < 0 ? EVIDENCE_EXIT : found);
}

json_t *verdict_encode(const struct verdict *verdict)
{
    if (!verdict)
        return NULL;
    /* clang-format off */
    return json_pack("{ss so ss ss ss si ss so so so ss ss* ss* so* so*}",
        "kind", kind_names[verdict->kind],
        "culprit", field_from_ranks(&verdict->culprit),
        "nodes", text_string(&verdict->nodes),
        "cause", text_string(&verdict->cause),
        "tag", verdict->tag.text,
        "exit_code", verdict->exit_code,
        "confidence", confidence_names[verdict->confidence],
        "victims", field_from_ranks(&verdict->victims),
        "stderr", verdict->tail ? json_deep_copy(verdict->tail) : json_array(),
        "after", field_from_seconds(verdict->after),
        "headline", text_string(&verdict->headline),
        "error", verdict->error.length ? verdict->error.data : NULL,
        "symptom", verdict->symptom.length ? verdict->symptom.data : NULL,
        "stack", json_deep_copy(verdict->stack),
        "notes", json_deep_copy(verdict->notes));
    /* clang-format on */
}

struct verdict *verdict_decode(const json_t *json)
{
    const char *kind, *culprit, *nodes, *cause, *tag, *confidence, *victims, *headline;
    const char *error = "", *symptom = "";
    json_t *tail, *after, *stack = NULL, *notes = NULL;
    int exit_code;

    /* clang-format off */
    if (json_unpack((json_t *)json, "{ss ss ss ss ss si ss ss so so ss s?s s?s s?o s?o}",
            "kind", &kind, "culprit", &culprit, "nodes", &nodes, "cause", &cause, "tag", &tag,
            "exit_code", &exit_code, "confidence", &confidence, "victims", &victims,
            "stderr", &tail, "after", &after, "headline", &headline,
            "error", &error, "symptom", &symptom, "stack", &stack, "notes", &notes) < 0)
        return NULL;
    /* clang-format on */
    if (index_of(kind_names, kind) < 0 || index_of(confidence_names, confidence) < 0 ||
        !json_is_number(after) || !json_is_array(tail) || (stack && !json_is_array(stack)) ||
        (notes && !json_is_array(notes)))
        return NULL;

    struct verdict *verdict =
        verdict_create(index_of(kind_names, kind), tag, exit_code, field_to_microseconds(after));

    if (!verdict || rankset_parse(&verdict->culprit, culprit, NULL) < 0 ||
        rankset_parse(&verdict->victims, victims, NULL) < 0) {
        verdict_destroy(verdict);
        return NULL;
    }
    verdict->confidence = index_of(confidence_names, confidence);
    text_add(&verdict->nodes, "%s", nodes);
    text_add(&verdict->cause, "%s", cause);
    text_add(&verdict->headline, "%s", headline);
    text_add(&verdict->error, "%s", error);
    text_add(&verdict->symptom, "%s", symptom);
    verdict->tail = json_deep_copy(tail);
    verdict->stack = json_deep_copy(stack);
    verdict->notes = json_deep_copy(notes);
    return verdict;
}

const struct policy *verdict_deadline_policy(const struct settings *settings)
{
    const struct policy *on_failure = settings_policy(settings, SETTING_ON_FAILURE);
    const struct policy *on_hang = settings_policy(settings, SETTING_ON_HANG);

    return on_hang->severity > on_failure->severity ? on_hang : on_failure;
}

const struct policy *verdict_policy(const struct verdict *verdict, const struct settings *settings)
{
    const struct policy *on_failure = settings_policy(settings, SETTING_ON_FAILURE);
    const struct policy *on_hang = settings_policy(settings, SETTING_ON_HANG);

    if (verdict->kind == VERDICT_HANG)
        return verdict_rests_on(verdict, EVIDENCE_NO_PROGRESS) ? on_hang
                                                               : verdict_deadline_policy(settings);
    /* If either policy restarts, an agent that is cut off has already stopped its ranks. */
    return verdict->kind == VERDICT_NODE_LOSS && on_hang->restarts ? on_hang : on_failure;
}

const char *abort_source_name(enum abort_source by)
{
    return source_names[by];
}

json_t *abort_encode(const struct abort *abort)
{
    if (abort->by == ABORT_NONE)
        return NULL;
    return json_pack("{ss ss si so*}", "by", source_names[abort->by], "reason", abort->reason,
                     "exit_code", abort->exit_code, "killed_after",
                     abort->killed_after ? field_from_seconds(abort->killed_after) : NULL);
}

struct abort abort_decode(const json_t *json)
{
    struct abort abort = {.killed_after = field_seconds(json, "killed_after")};
    const char *by, *reason;

    if (json_unpack((json_t *)json, "{ss ss si}", "by", &by, "reason", &reason, "exit_code",
                    &abort.exit_code) < 0 ||
        index_of(source_names, by) <= ABORT_NONE)
        return (struct abort){0};
    abort.by = index_of(source_names, by);
    sanitize_string(abort.reason, sizeof(abort.reason), reason);
    return abort;
}
