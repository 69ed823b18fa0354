/* SPDX-License-Identifier: MIT */
#include "common/restart/suspect_list.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/sanitize.h"
#include "common/text/units.h"

#define HEADER "slurm-mesh suspects 1"
#define HALF_LIFE DAY
#define MAX_AGE (7 * HALF_LIFE)
#define NODE_NAME_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static const struct {
    const char *name;
    double weight;
} reasons[SUSPECT_COUNT] = {
    [SUSPECT_LOST] = {"lost", 1.0},
    [SUSPECT_FOLLOWED] = {"followed", 1.0},
    [SUSPECT_ONCE] = {"once", 0.4},
};

const char *suspect_reason_name(enum suspect_reason reason)
{
    return reasons[reason].name;
}

void suspect_list_clear(struct suspect_list *suspects)
{
    free(suspects->evidence);
    *suspects = (struct suspect_list){0};
}

static bool comes_after(const struct suspect_entry *a, const struct suspect_entry *b)
{
    int order = strverscmp(a->node, b->node);

    return order ? order > 0 : a->time > b->time;
}

static void drop_oldest(struct suspect_list *suspects)
{
    struct suspect_entry *all = suspects->evidence;
    size_t oldest = 0;

    for (size_t i = 1; i < suspects->count; i++) {
        if (all[i].time < all[oldest].time)
            oldest = i;
    }
    suspects->count--;
    memmove(&all[oldest], &all[oldest + 1], (suspects->count - oldest) * sizeof(*all));
}

int suspect_list_add(struct suspect_list *suspects, const struct suspect_entry *evidence)
{
    struct suspect_entry *all = reallocarray(suspects->evidence, suspects->count + 1, sizeof(*all));
    size_t at = suspects->count;

    if (!all)
        return -1;
    for (; at > 0 && comes_after(&all[at - 1], evidence); at--)
        all[at] = all[at - 1];
    all[at] = *evidence;
    suspects->evidence = all;
    if (++suspects->count > SUSPECT_ENTRIES_MAX)
        drop_oldest(suspects);
    return 0;
}

/* An entry from far in the future comes from a wrong clock, and would otherwise never fade. */
static bool is_current(const struct suspect_entry *evidence, int64_t now)
{
    return now - evidence->time < MAX_AGE && evidence->time - now < HALF_LIFE;
}

void suspect_list_fade(struct suspect_list *suspects, int64_t now)
{
    size_t kept = 0;

    for (size_t i = 0; i < suspects->count; i++) {
        if (is_current(&suspects->evidence[i], now))
            suspects->evidence[kept++] = suspects->evidence[i];
    }
    suspects->count = kept;
}

/* Interpolates linearly between halvings, to need no libm. */
static double weight(const struct suspect_entry *evidence, int64_t now)
{
    int64_t age = now > evidence->time ? now - evidence->time : 0;
    double within = 1 - (double)(age % HALF_LIFE) / (2.0 * HALF_LIFE);

    if (!is_current(evidence, now))
        return 0;
    return reasons[evidence->reason].weight * within / (1 << (age / HALF_LIFE));
}

double suspect_list_score(const struct suspect_list *suspects, const char *node, int64_t now)
{
    double score = 0;

    for (size_t i = 0; i < suspects->count; i++) {
        if (strcmp(suspects->evidence[i].node, node) == 0)
            score += weight(&suspects->evidence[i], now);
    }
    return score;
}

int64_t suspect_list_ends(const struct suspect_list *suspects, const char *node, int64_t now)
{
    int64_t suspect = now;
    int64_t cleared = now + HALF_LIFE + MAX_AGE;

    if (suspect_list_score(suspects, node, now) < SUSPECT_THRESHOLD)
        return now;
    while (cleared - suspect > MINUTE) {
        int64_t middle = suspect + (cleared - suspect) / 2;

        if (suspect_list_score(suspects, node, middle) < SUSPECT_THRESHOLD)
            cleared = middle;
        else
            suspect = middle;
    }
    return cleared;
}

void suspect_list_format(const struct suspect_list *suspects, struct text *out)
{
    text_add(out, HEADER "\n");
    for (size_t i = 0; i < suspects->count; i++) {
        const struct suspect_entry *evidence = &suspects->evidence[i];

        text_add(out, "%s %s %" PRId64 " %" PRIu32 " %s\n", evidence->node,
                 suspect_reason_name(evidence->reason), evidence->time / SECOND, evidence->job,
                 SANITIZED(evidence->text, sizeof(evidence->text)));
    }
}

/* NODE REASON SECONDS JOB TEXT */
static bool parse_line(char *line, struct suspect_entry *evidence)
{
    const char *node = strtok_r(line, " ", &line);
    const char *reason = strtok_r(NULL, " ", &line);
    const char *seconds = strtok_r(NULL, " ", &line);
    const char *job = strtok_r(NULL, " ", &line);
    int64_t id;

    if (!job || node[strspn(node, NODE_NAME_CHARS)] || strlen(node) >= sizeof(evidence->node) ||
        count_parse(seconds, 0, INT64_MAX / SECOND / 2, &evidence->time, NULL) < 0 ||
        count_parse(job, 0, UINT32_MAX, &id, NULL) < 0)
        return false;
    snprintf(evidence->node, sizeof(evidence->node), "%s", node);
    sanitize_string(evidence->text, sizeof(evidence->text), line);
    evidence->time *= SECOND;
    evidence->job = (uint32_t)id;
    for (evidence->reason = 0; evidence->reason < SUSPECT_COUNT; evidence->reason++) {
        if (strcmp(reason, suspect_reason_name(evidence->reason)) == 0)
            return true;
    }
    return false;
}

int suspect_list_parse(struct suspect_list *suspects, char *text, struct error *error)
{
    char *line = strtok_r(text, "\n", &text);
    struct suspect_entry evidence;

    if (line && strcmp(line, HEADER) != 0)
        return error_set(error, "it does not start with \"" HEADER "\"");
    while (line && (line = strtok_r(NULL, "\n", &text))) {
        if (parse_line(line, &evidence) && suspect_list_add(suspects, &evidence) < 0) {
            suspect_list_clear(suspects);
            return error_set(error, "out of memory");
        }
    }
    return 0;
}
