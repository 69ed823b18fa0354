/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/avoid.h"

#include "common/text/hostnames.h"

static void clear_node(const char *name, void *nodes)
{
    const node_record_t *node = find_node_record2((char *)name);

    if (node)
        bit_clear(nodes, node->index);
}

/* A node that the job requires is never avoided. */
static bitstr_t *other_nodes(const struct trial *trial, bitstr_t *offered, const char *avoided)
{
    bitstr_t *required = trial->job->details->req_node_bitmap;
    bitstr_t *others = bit_copy(offered);

    hostnames_visit(avoided, clear_node, others);
    if (required)
        bit_or(others, required);
    bit_and(others, offered);
    return others;
}

static bool starts_on(bitstr_t *others, const struct trial *trial, const struct hints *hints,
                      avoid_tester *test)
{
    job_record_t *job = trial->job;
    uint64_t now_only = job->bit_flags & TEST_NOW_ONLY;
    struct trial narrow = *trial;

    /* A job with a range of node counts would settle for fewer. */
    if (trial->req_nodes > trial->min_nodes)
        narrow.min_nodes = MAX(trial->min_nodes, (uint32_t)bit_set_count(trial->nodes));
    narrow.candidates = NULL;
    narrow.optional = true;
    trial_retract(&narrow, others);
    job->bit_flags |= TEST_NOW_ONLY;

    bool starts = trial_starts(&narrow, test(&narrow, hints));

    job->bit_flags = (job->bit_flags & ~(uint64_t)TEST_NOW_ONLY) | now_only;
    return starts;
}

int avoid_test(const struct trial *trial, const struct hints *hints, avoid_tester *test)
{
    if (!hints->avoid)
        return test(trial, hints);

    bitstr_t *offered = bit_copy(trial->nodes);
    int answer = test(trial, hints);
    bitstr_t *others =
        trial_starts(trial, answer) ? other_nodes(trial, offered, hints->avoid) : NULL;

    if (others && !bit_super_set(trial->nodes, others) && !starts_on(others, trial, hints, test)) {
        trial_retract(trial, offered);
        answer = test(trial, hints);
    }
    FREE_NULL_BITMAP(others);
    FREE_NULL_BITMAP(offered);
    return answer;
}
