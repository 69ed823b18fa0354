/* SPDX-License-Identifier: MIT */
#include "common/restart/suspicion.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/harmless.h"
#include "common/text/units.h"

#define HEADER "slurm-mesh suspects 1"
#define HALF_LIFE DAY
#define KEPT (7 * HALF_LIFE)
#define NODE_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static const struct {
    const char *name;
    double weight;
} charges[CHARGE_COUNT] = {
    [CHARGE_LOST] = {"lost", 1.0},
    [CHARGE_FOLLOWED] = {"followed", 1.0},
    [CHARGE_ONCE] = {"once", 0.4},
};

const char *charge_name(enum charge charge)
{
    return charges[charge].name;
}

void suspicion_clear(struct suspicion *suspicion)
{
    free(suspicion->evidence);
    *suspicion = (struct suspicion){0};
}

static bool comes_after(const struct evidence *a, const struct evidence *b)
{
    int order = strverscmp(a->node, b->node);

    return order ? order > 0 : a->time > b->time;
}

static void drop_oldest(struct suspicion *suspicion)
{
    struct evidence *all = suspicion->evidence;
    size_t oldest = 0;

    for (size_t i = 1; i < suspicion->count; i++) {
        if (all[i].time < all[oldest].time)
            oldest = i;
    }
    suspicion->count--;
    memmove(&all[oldest], &all[oldest + 1], (suspicion->count - oldest) * sizeof(*all));
}

int suspicion_add(struct suspicion *suspicion, const struct evidence *evidence)
{
    struct evidence *all = reallocarray(suspicion->evidence, suspicion->count + 1, sizeof(*all));
    size_t at = suspicion->count;

    if (!all)
        return -1;
    for (; at > 0 && comes_after(&all[at - 1], evidence); at--)
        all[at] = all[at - 1];
    all[at] = *evidence;
    suspicion->evidence = all;
    if (++suspicion->count > SUSPICION_EVIDENCE_MAX)
        drop_oldest(suspicion);
    return 0;
}

/* Evidence from far in the future is a clock's fault, and would otherwise never fade. */
static bool counts(const struct evidence *evidence, int64_t now)
{
    return now - evidence->time < KEPT && evidence->time - now < HALF_LIFE;
}

void suspicion_fade(struct suspicion *suspicion, int64_t now)
{
    size_t kept = 0;

    for (size_t i = 0; i < suspicion->count; i++) {
        if (counts(&suspicion->evidence[i], now))
            suspicion->evidence[kept++] = suspicion->evidence[i];
    }
    suspicion->count = kept;
}

/* A straight line from one halving to the next, since the plugin has no libm. */
static double weight(const struct evidence *evidence, int64_t now)
{
    int64_t age = now > evidence->time ? now - evidence->time : 0;
    double within = 1 - (double)(age % HALF_LIFE) / (2.0 * HALF_LIFE);

    if (!counts(evidence, now))
        return 0;
    return charges[evidence->charge].weight * within / (1 << (age / HALF_LIFE));
}

double suspicion_score(const struct suspicion *suspicion, const char *node, int64_t now)
{
    double score = 0;

    for (size_t i = 0; i < suspicion->count; i++) {
        if (strcmp(suspicion->evidence[i].node, node) == 0)
            score += weight(&suspicion->evidence[i], now);
    }
    return score;
}

int64_t suspicion_ends(const struct suspicion *suspicion, const char *node, int64_t now)
{
    int64_t suspect = now;
    int64_t cleared = now + HALF_LIFE + KEPT;

    if (suspicion_score(suspicion, node, now) < SUSPICION_THRESHOLD)
        return now;
    while (cleared - suspect > MINUTE) {
        int64_t middle = suspect + (cleared - suspect) / 2;

        if (suspicion_score(suspicion, node, middle) < SUSPICION_THRESHOLD)
            cleared = middle;
        else
            suspect = middle;
    }
    return cleared;
}

void suspicion_format(const struct suspicion *suspicion, struct text *out)
{
    text_add(out, HEADER "\n");
    for (size_t i = 0; i < suspicion->count; i++) {
        const struct evidence *evidence = &suspicion->evidence[i];

        text_add(out, "%s %s %" PRId64 " %" PRIu32 " %s\n", evidence->node,
                 charge_name(evidence->charge), evidence->time / SECOND, evidence->job,
                 HARMLESS(evidence->text, sizeof(evidence->text)));
    }
}

/* NODE CHARGE SECONDS JOB TEXT */
static bool parse_line(char *line, struct evidence *evidence)
{
    const char *node = strtok_r(line, " ", &line);
    const char *charge = strtok_r(NULL, " ", &line);
    const char *seconds = strtok_r(NULL, " ", &line);
    const char *job = strtok_r(NULL, " ", &line);
    int64_t id;

    if (!job || node[strspn(node, NODE_LETTERS)] || strlen(node) >= sizeof(evidence->node) ||
        count_parse(seconds, 0, INT64_MAX / SECOND / 2, &evidence->time, NULL) < 0 ||
        count_parse(job, 0, UINT32_MAX, &id, NULL) < 0)
        return false;
    snprintf(evidence->node, sizeof(evidence->node), "%s", node);
    harmless_string(evidence->text, sizeof(evidence->text), line);
    evidence->time *= SECOND;
    evidence->job = (uint32_t)id;
    for (evidence->charge = 0; evidence->charge < CHARGE_COUNT; evidence->charge++) {
        if (strcmp(charge, charge_name(evidence->charge)) == 0)
            return true;
    }
    return false;
}

int suspicion_parse(struct suspicion *suspicion, char *text, struct error *error)
{
    char *line = strtok_r(text, "\n", &text);
    struct evidence evidence;

    if (line && strcmp(line, HEADER) != 0)
        return error_set(error, "it does not start with \"" HEADER "\"");
    while (line && (line = strtok_r(NULL, "\n", &text))) {
        if (parse_line(line, &evidence) && suspicion_add(suspicion, &evidence) < 0) {
            suspicion_clear(suspicion);
            return error_set(error, "out of memory");
        }
    }
    return 0;
}
