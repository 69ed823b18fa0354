/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/bundles.h"

#include <utlist.h>

#include "common/os/clock.h"
#include "plugin/scheduler/allocate.h"
#include "plugin/scheduler/preemptees.h"

#define BUDGET (200 * MILLISECOND) /* of CPU time, for all searches of one test */
#define ROUNDS 8                   /* plans that cons_tres may refuse in one test */

/* After a costly test that did not start the job, its request is not tested again for a multiple of
 * that cost. This bounds its share of the scheduler's time, however many jobs have the request. */
#define COSTLY_FAILURE (10 * MILLISECOND)
#define COSTLY_FORECAST (50 * MILLISECOND)
#define BACKOFF_FACTOR 100
#define BACKOFFS_PER_USER 8 /* with this many, all of the user's requests back off */

#define SAVED_TRES "SPANK_MESH_TRES_PER_JOB="

struct backoff {
    struct backoff *next;
    uint32_t user;
    uint64_t key;
    int64_t until; /* on the steady clock */
};

static struct backoff *backoffs;

struct search {
    const struct job_test *test;
    struct free_resources avail;
    struct plan plan;
    int64_t began;
    bool exhausted;
    struct error why; /* why the last plan failed */
};

/* CPU time and not elapsed time, or a busy host would make easy requests look hard. */
static int64_t cpu_time(void)
{
    struct timespec used;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * SECOND + used.tv_nsec / 1000;
}

/* Once one search has run out of budget, all later ones in this test fail too. */
static bool make_plan(struct search *search)
{
    search->exhausted |= cpu_time() - search->began > BUDGET;
    if (search->exhausted)
        return false;

    enum fit fit = plan_make(&search->plan, &search->avail, &search->why);

    search->exhausted = fit == FIT_UNKNOWN;
    return fit == FIT_YES;
}

struct assumption {
    struct free_resources *avail;
    bool cores_only;
};

static int assume_component_gone(void *job, void *arg)
{
    const struct assumption *assumption = arg;

    free_resources_assume_ended(assumption->avail, job, assumption->cores_only);
    return 0;
}

static int assume_preemptee_gone(void *preemptee, void *avail)
{
    job_record_t *job = preemptee;
    struct assumption assumption = {avail, preemptees_only_suspends(job)};

    if (job->het_job_list)
        list_for_each(job->het_job_list, assume_component_gone, &assumption);
    else
        assume_component_gone(job, &assumption);
    return 0;
}

static bool fits(list_t *gone, bitstr_t *nodes, void *arg)
{
    struct search *search = arg;

    list_for_each(gone, assume_preemptee_gone, &search->avail);
    if (!make_plan(search))
        return false;
    plan_nodes(search->plan.entries, search->plan.count, nodes);
    return true;
}

static int is_only_suspended(void *job, void *unused)
{
    return preemptees_only_suspends(job);
}

static int must_end(void *job, void *unused)
{
    return !preemptees_only_suspends(job);
}

/* Has cons_tres check the plan, without the jobs in `gone`. Slurm ends the preemptees that we
 * return, and tests the job again. It finds the jobs to suspend by itself, from the cores that we
 * allocate. */
static bool confirm(struct search *search, list_t *gone)
{
    const struct job_test *test = search->test;

    if (test->mode == SELECT_MODE_RUN_NOW && !(gone && list_find_first(gone, must_end, NULL)))
        return allocate_plan(&search->plan, &search->avail, gone);
    if (!allocate_dry_run(&search->plan, &search->avail, gone))
        return false;
    if (gone && test->preemptees) {
        *test->preemptees = list_shallow_copy(gone);
        if (test->mode == SELECT_MODE_RUN_NOW)
            list_delete_all(*test->preemptees, is_only_suspended, NULL);
        preemptees_record(test);
    }
    if (test->mode == SELECT_MODE_WILL_RUN)
        test->job->start_time = time(NULL);
    return true;
}

static bool starts_now(struct search *search)
{
    struct preemptees preemptees;
    bool planned = true;
    bool starts = false;

    preemptees_gather(&preemptees, search->test);
    for (int round = 0; planned && !starts && round < ROUNDS; round++) {
        list_t *gone = NULL;

        planned = make_plan(search);
        if (!planned) {
            gone = preemptees_choose(&preemptees, preemptees.count, fits, search);
            /* The last successful plan is the one for these preemptees. */
            planned = gone && !search->exhausted;
        }
        starts = planned && confirm(search, gone);
        FREE_NULL_LIST(gone);
    }
    preemptees_clear(&preemptees);
    return starts;
}

static int compare_ends(const void *left, const void *right)
{
    time_t a = (*(job_record_t *const *)left)->end_time;
    time_t b = (*(job_record_t *const *)right)->end_time;

    return (a > b) - (a < b);
}

static bool fits_after(struct search *search, size_t ended)
{
    for (size_t i = 0; i < ended; i++)
        free_resources_assume_ended(&search->avail, search->avail.jobs[i], false);
    return make_plan(search);
}

/* Finds by bisection how many of the running jobs must reach their time limits. */
static bool starts_later(struct search *search)
{
    struct free_resources *avail = &search->avail;
    size_t too_few = 0;
    size_t enough = avail->job_count;

    qsort(avail->jobs, avail->job_count, sizeof(job_record_t *), compare_ends);
    if (enough == 0 || !fits_after(search, enough))
        return false;
    while (enough - too_few > 1 && !search->exhausted) {
        size_t middle = too_few + (enough - too_few) / 2;

        *(fits_after(search, middle) ? &enough : &too_few) = middle;
    }
    allocate_estimate(&search->plan, avail->req);
    /* Never return the present, which would mean "starts now", even if a job is past its limit. */
    search->test->job->start_time = MAX(avail->jobs[enough - 1]->end_time, time(NULL) + 2);
    return true;
}

/* Slurm also tests subsets of the nodes, such as those that are up, or one of several
 * partitions. */
static bool offers_every_node(const struct job_test *test)
{
    const job_record_t *job = test->job;

    return !(job->part_ptr_list && list_count(job->part_ptr_list) > 1) &&
           bit_super_set(job->part_ptr->node_bitmap, test->nodes);
}

static int test_ever(struct search *search)
{
    if (make_plan(search))
        return SLURM_SUCCESS;
    if (search->exhausted && !offers_every_node(search->test))
        return SLURM_SUCCESS;
    if (search->exhausted)
        return job_test_hold(search->test,
                             "its bundles are too hard to place, even on empty nodes: "
                             "use fewer sizes, or leave more room");
    debug("mesh: JobId=%u: %s", search->test->job->job_id, search->why.text);
    return SLURM_ERROR;
}

static int run_search(struct search *search)
{
    const struct job_test *test = search->test;
    bool may_wait = test->mode == SELECT_MODE_WILL_RUN && !(test->job->bit_flags & TEST_NOW_ONLY);

    if (test->mode == SELECT_MODE_TEST_ONLY)
        return test_ever(search);
    return starts_now(search) || (may_wait && starts_later(search)) ? SLURM_SUCCESS : SLURM_ERROR;
}

static void expire_backoffs(int64_t now)
{
    struct backoff *backoff, *next;

    LL_FOREACH_SAFE(backoffs, backoff, next) {
        if (backoff->until <= now) {
            LL_DELETE(backoffs, backoff);
            xfree(backoff);
        }
    }
}

void bundles_clear_backoffs(void)
{
    expire_backoffs(INT64_MAX);
}

static bool is_backing_off(uint32_t user, uint64_t key)
{
    int count = 0;

    expire_backoffs(clock_steady());
    for (const struct backoff *backoff = backoffs; backoff; backoff = backoff->next) {
        if (backoff->user == user && (backoff->key == key || ++count == BACKOFFS_PER_USER))
            return true;
    }
    return false;
}

static void back_off(uint32_t user, uint64_t key, int64_t cost)
{
    struct backoff *backoff = xmalloc(sizeof(*backoff));

    *backoff = (struct backoff){backoffs, user, key, clock_steady() + BACKOFF_FACTOR * cost};
    backoffs = backoff;
}

static bool must_back_off(const struct search *search, int result, int64_t cost)
{
    const struct job_test *test = search->test;
    /* Slurm repeats the test at once before it rejects the job, and must get the same result. */
    bool impossible = test->mode == SELECT_MODE_TEST_ONLY && result != SLURM_SUCCESS;

    if (impossible || test->optional || job_test_starts(test, result))
        return false;
    return cost >=
           (result == SLURM_SUCCESS && !search->exhausted ? COSTLY_FORECAST : COSTLY_FAILURE);
}

static int test_request(const struct job_test *test, const struct job_request *req)
{
    struct search search = {.test = test, .began = cpu_time()};
    /* A request may be hard in one partition or mode and easy in another. */
    uint64_t key = bundle_list_hash(&req->request) + (uintptr_t)test->job->part_ptr + test->mode;
    uint32_t user = test->job->user_id;

    /* A skipped test must not make Slurm reject the job as impossible. */
    if (is_backing_off(user, key))
        return test->mode == SELECT_MODE_TEST_ONLY ? SLURM_SUCCESS : SLURM_ERROR;

    int result =
        free_resources_count(&search.avail, test, req) < 0 ? SLURM_ERROR : run_search(&search);
    int64_t cost = cpu_time() - search.began;

    if (result == SLURM_SUCCESS && search.plan.count > 0)
        plan_nodes(search.plan.entries, search.plan.count, test->nodes);
    if (must_back_off(&search, result, cost))
        back_off(user, key, cost);
    debug("mesh: JobId=%u mode=%u answer=%d nodes=%zu usec=%" PRId64, test->job->job_id, test->mode,
          result, search.plan.count, cost);
    plan_clear(&search.plan);
    free_resources_clear(&search.avail);
    return result;
}

int bundles_test(const struct job_test *test, const struct hints *hints)
{
    struct job_request req;
    struct error fault;

    free_job_resources(&test->job->job_resrcs);

    int result = job_request_read(&req, test->job, hints, &fault) < 0
                     ? job_test_hold(test, fault.text)
                     : test_request(test, &req);

    job_request_clear(&req);
    return result;
}

/* Steps inherit the job's memory per CPU, so lower it to what the tightest node has. Slurm restores
 * the requested value if the job is requeued. */
static void lower_memory_per_cpu(job_record_t *job)
{
    const job_resources_t *held = job->job_resrcs;

    if (!held || !held->memory_allocated || !(job->details->pn_min_memory & MEM_PER_CPU))
        return;
    for (uint32_t host = 0; host < held->nhosts; host++) {
        if (held->cpus[host] == 0 || held->memory_allocated[host] == 0)
            continue;

        uint64_t per_cpu = MAX(held->memory_allocated[host] / held->cpus[host], 1);

        job->details->pn_min_memory = MIN(job->details->pn_min_memory, per_cpu | MEM_PER_CPU);
    }
}

static char **find_saved_tres(const job_record_t *job)
{
    for (uint32_t i = 0; i < job->spank_job_env_size; i++) {
        if (xstrncmp(job->spank_job_env[i], SAVED_TRES, strlen(SAVED_TRES)) == 0)
            return &job->spank_job_env[i];
    }
    return NULL;
}

/* Each step would inherit --gpus, and could start only with all of the job's GPUs. So move
 * tres_per_job into the job's SPANK environment, which survives a restart of slurmctld. */
static void save_and_clear_tres(job_record_t *job)
{
    char **entry = find_saved_tres(job);

    if (!entry) {
        xrecalloc(job->spank_job_env, job->spank_job_env_size + 2, sizeof(char *));
        entry = &job->spank_job_env[job->spank_job_env_size++];
    }
    xfree(*entry);
    *entry = xstrdup_printf(SAVED_TRES "%s", job->tres_per_job);
    xfree(job->tres_per_job);
}

void bundles_started(job_record_t *job)
{
    lower_memory_per_cpu(job);
    if (job->tres_per_job)
        save_and_clear_tres(job);
}

/* Slurm reads --gpus again when it requeues a job that had whole nodes. A user can forge the saved
 * entry only in a job whose bundles have no GPUs, and then job_request_read refuses the job. */
void bundles_ended(job_record_t *job)
{
    char **entry = find_saved_tres(job);

    if (entry && !job->tres_per_job)
        job->tres_per_job = xstrdup(*entry + strlen(SAVED_TRES));
}
