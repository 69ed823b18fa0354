/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/victims.h"

#include "common/pool/reclaim.h"
#include "plugin/scheduler/leases.h"

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;

    if (a->expired == b->expired)
        return a->place < b->place ? -1 : 1;
    if (!a->expired || !b->expired)
        return a->expired ? -1 : 1;
    return a->expired < b->expired ? -1 : 1;
}

void victims_gather(struct victims *victims, const struct trial *trial)
{
    *victims = (struct victims){0};
    if (!trial->candidates)
        return;

    list_itr_t *each = list_iterator_create(trial->candidates);
    job_record_t *job;

    victims->all = xcalloc((size_t)list_count(trial->candidates) + 1, sizeof(*victims->all));
    while ((job = list_next(each))) {
        int64_t expired = leases_expired(job);

        if (!expired && slurm_job_preempt_mode(job) == PREEMPT_MODE_OFF)
            continue;
        victims->all[victims->count] = (struct candidate){job, expired, victims->count};
        victims->count++;
        victims->lease_count += expired != 0;
    }
    list_iterator_destroy(each);
    qsort(victims->all, victims->count, sizeof(*victims->all), compare_candidates);
    if (victims->lease_count > 0 && leases_settling())
        victims_clear(victims);
}

void victims_clear(struct victims *victims)
{
    xfree(victims->all);
    *victims = (struct victims){0};
}

struct choice {
    const struct victims *victims;
    size_t count;
    victims_test *fits;
    void *arg;
    bool passed;  /* some set has; then these are of the last one: */
    bool *in_way; /* the candidates in it that are on the nodes which the job would take */
    bitstr_t *nodes;
};

static list_t *list_of(const struct choice *choice, const bool *gone)
{
    list_t *jobs = list_create(NULL);

    for (size_t i = 0; i < choice->count; i++) {
        if (gone[i])
            list_append(jobs, choice->victims->all[i].job);
    }
    return jobs;
}

static bool is_known_to_pass(const struct choice *choice, const bool *gone)
{
    for (size_t i = 0; i < choice->count; i++) {
        if (choice->in_way[i] && !gone[i])
            return false;
    }
    return choice->passed;
}

/* Most candidates are far from the job's nodes, and sparing one of them takes no new test. */
static bool test(const bool *gone, void *arg)
{
    struct choice *choice = arg;

    if (is_known_to_pass(choice, gone))
        return true;

    list_t *jobs = list_of(choice, gone);
    bool fits = choice->fits(jobs, choice->nodes, choice->arg);

    for (size_t i = 0; fits && i < choice->count; i++) {
        const job_record_t *job = choice->victims->all[i].job;

        choice->in_way[i] =
            gone[i] && (job->het_job_id || bit_overlap_any(choice->nodes, job->node_bitmap));
    }
    choice->passed |= fits;
    FREE_NULL_LIST(jobs);
    return fits;
}

list_t *victims_choose(const struct victims *victims, size_t count, victims_test *fits, void *arg)
{
    if (count == 0)
        return NULL;

    bool *gone = xcalloc(count, sizeof(*gone));
    struct choice choice = {.victims = victims,
                            .count = count,
                            .fits = fits,
                            .arg = arg,
                            .in_way = xcalloc(count, sizeof(*choice.in_way)),
                            .nodes = bit_alloc(node_record_count)};
    /* A job that fits as things are waits only for a node that is still completing another. */
    bool found = !test(gone, &choice) && reclaim_choose(count, test, &choice, gone);
    list_t *chosen = found ? list_of(&choice, gone) : NULL;

    FREE_NULL_BITMAP(choice.nodes);
    xfree(choice.in_way);
    xfree(gone);
    return chosen;
}

bool victims_only_pauses(job_record_t *job)
{
    return slurm_job_preempt_mode(job) == PREEMPT_MODE_SUSPEND;
}

static int note_claim(void *job, void *claimant)
{
    leases_note_claim(job, claimant);
    return 0;
}

void victims_claim(const struct trial *trial)
{
    if (trial->mode == SELECT_MODE_RUN_NOW && trial->victims && *trial->victims)
        list_for_each(*trial->victims, note_claim, trial->job);
}
