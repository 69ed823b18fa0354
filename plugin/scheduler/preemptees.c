/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/preemptees.h"

#include "common/pool/reclaim.h"
#include "plugin/scheduler/leases.h"

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;

    if (a->expired == b->expired)
        return a->position < b->position ? -1 : 1;
    if (!a->expired || !b->expired)
        return a->expired ? -1 : 1;
    return a->expired < b->expired ? -1 : 1;
}

void preemptees_gather(struct preemptees *preemptees, const struct job_test *test)
{
    *preemptees = (struct preemptees){0};
    if (!test->candidates)
        return;

    list_itr_t *each = list_iterator_create(test->candidates);
    job_record_t *job;

    preemptees->all = xcalloc((size_t)list_count(test->candidates) + 1, sizeof(*preemptees->all));
    while ((job = list_next(each))) {
        int64_t expired = leases_expired(job);

        if (!expired && slurm_job_preempt_mode(job) == PREEMPT_MODE_OFF)
            continue;
        preemptees->all[preemptees->count] = (struct candidate){job, expired, preemptees->count};
        preemptees->count++;
        preemptees->lease_count += expired != 0;
    }
    list_iterator_destroy(each);
    qsort(preemptees->all, preemptees->count, sizeof(*preemptees->all), compare_candidates);
    if (preemptees->lease_count > 0 && leases_any_completing())
        preemptees_clear(preemptees);
}

void preemptees_clear(struct preemptees *preemptees)
{
    xfree(preemptees->all);
    *preemptees = (struct preemptees){0};
}

struct choice {
    const struct preemptees *preemptees;
    size_t count;
    preemptees_fit_test *fits;
    void *arg;
    bool passed;  /* the job has fitted with some set; for the last such set: */
    bool *in_way; /* its candidates that are on the nodes that the job would take */
    bitstr_t *nodes;
};

static list_t *list_of(const struct choice *choice, const bool *gone)
{
    list_t *jobs = list_create(NULL);

    for (size_t i = 0; i < choice->count; i++) {
        if (gone[i])
            list_append(jobs, choice->preemptees->all[i].job);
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

/* Most candidates are not on the job's nodes, and sparing one of those needs no new test. */
static bool fits_without(const bool *gone, void *arg)
{
    struct choice *choice = arg;

    if (is_known_to_pass(choice, gone))
        return true;

    list_t *jobs = list_of(choice, gone);
    bool fits = choice->fits(jobs, choice->nodes, choice->arg);

    for (size_t i = 0; fits && i < choice->count; i++) {
        const job_record_t *job = choice->preemptees->all[i].job;

        choice->in_way[i] =
            gone[i] && (job->het_job_id || bit_overlap_any(choice->nodes, job->node_bitmap));
    }
    choice->passed |= fits;
    FREE_NULL_LIST(jobs);
    return fits;
}

list_t *preemptees_choose(const struct preemptees *preemptees, size_t count,
                          preemptees_fit_test *fits, void *arg)
{
    if (count == 0)
        return NULL;

    bool *gone = xcalloc(count, sizeof(*gone));
    struct choice choice = {.preemptees = preemptees,
                            .count = count,
                            .fits = fits,
                            .arg = arg,
                            .in_way = xcalloc(count, sizeof(*choice.in_way)),
                            .nodes = bit_alloc(node_record_count)};
    /* A job that fits as things are waits only for a node that is still completing another. */
    bool found = !fits_without(gone, &choice) && reclaim_choose(count, fits_without, &choice, gone);
    list_t *chosen = found ? list_of(&choice, gone) : NULL;

    FREE_NULL_BITMAP(choice.nodes);
    xfree(choice.in_way);
    xfree(gone);
    return chosen;
}

bool preemptees_only_suspends(job_record_t *job)
{
    return slurm_job_preempt_mode(job) == PREEMPT_MODE_SUSPEND;
}

static int set_preemptor(void *job, void *preemptor)
{
    leases_set_preemptor(job, preemptor);
    return 0;
}

void preemptees_record(const struct job_test *test)
{
    if (test->mode == SELECT_MODE_RUN_NOW && test->preemptees && *test->preemptees)
        list_for_each(*test->preemptees, set_preemptor, test->job);
}

struct plain_test {
    const struct job_test *test;
    bitstr_t *nodes; /* as Slurm gave them */
    struct preemptees preemptees;
    list_t *site_jobs; /* the other candidates, if they may be preempted too; or NULL */
};

static int test_stock_with(const struct plain_test *plain, list_t *candidates)
{
    struct job_test test = *plain->test;

    job_test_reset(&test, plain->nodes);
    test.candidates = candidates;
    return job_test_stock(&test);
}

static bool plain_job_fits(list_t *gone, bitstr_t *nodes, void *arg)
{
    const struct plain_test *plain = arg;

    if (plain->site_jobs)
        list_append_list(gone, plain->site_jobs);
    bit_copybits(nodes, plain->nodes);
    return job_test_would_start(plain->test, nodes, list_count(gone) ? gone : NULL);
}

/* Whether the job starts by preempting no lease, or as few as possible. */
static bool starts_with_fewest_leases(struct plain_test *plain, int *result)
{
    *result = test_stock_with(plain, plain->site_jobs);
    if (job_test_starts(plain->test, *result))
        return true;

    list_t *chosen =
        preemptees_choose(&plain->preemptees, plain->preemptees.lease_count, plain_job_fits, plain);

    if (!chosen)
        return false;
    if (plain->site_jobs)
        list_append_list(chosen, plain->site_jobs);
    *result = test_stock_with(plain, chosen);
    FREE_NULL_LIST(chosen);
    return job_test_starts(plain->test, *result);
}

static list_t *site_candidates(const struct preemptees *preemptees)
{
    list_t *jobs = preemptees->count > preemptees->lease_count ? list_create(NULL) : NULL;

    for (size_t i = preemptees->lease_count; i < preemptees->count; i++)
        list_append(jobs, preemptees->all[i].job);
    return jobs;
}

/* An abandoned job is a smaller loss than a working one, so first try preempting only leases. */
static int test_leases_first(struct plain_test *plain)
{
    int result;

    if (!starts_with_fewest_leases(plain, &result)) {
        plain->site_jobs = site_candidates(&plain->preemptees);
        if (!(plain->site_jobs && starts_with_fewest_leases(plain, &result)) &&
            plain->test->mode == SELECT_MODE_WILL_RUN)
            result = test_stock_with(plain, plain->site_jobs);
    }
    FREE_NULL_LIST(plain->site_jobs);
    return result;
}

int preemptees_test_plain_job(const struct job_test *test)
{
    if (!test->candidates || test->mode == SELECT_MODE_TEST_ONLY || !leases_any_expired())
        return job_test_stock(test);

    struct plain_test plain = {.test = test, .nodes = bit_copy(test->nodes)};

    preemptees_gather(&plain.preemptees, test);

    int result = test_leases_first(&plain);

    preemptees_record(test);
    preemptees_clear(&plain.preemptees);
    FREE_NULL_BITMAP(plain.nodes);
    return result;
}
