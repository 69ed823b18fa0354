/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/bundles.h"

#include "common/os/clock.h"
#include "plugin/scheduler/carve.h"
#include "plugin/scheduler/rest.h"
#include "plugin/scheduler/victims.h"

#define BUDGET (200 * MILLISECOND) /* of CPU time, for all the searches of one trial */
#define ROUNDS 8                   /* plans that cons_tres may refuse in one trial */

/* What a trial may cost before its request rests. */
#define DEAR_FAILURE (10 * MILLISECOND)
#define DEAR_FORECAST (50 * MILLISECOND)

#define SET_ASIDE "SPANK_MESH_TRES_PER_JOB="

struct search {
    const struct trial *trial;
    struct census census;
    struct plan plan;
    int64_t began;
    bool exhausted;
    struct error why; /* the last plan failed */
};

/* Not the time of day, or a busy host would make easy requests look hard. */
static int64_t cpu_time(void)
{
    struct timespec used;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * SECOND + used.tv_nsec / 1000;
}

/* On what the census supposes. Once one search has run out, no answer of this trial is trusted. */
static bool make_plan(struct search *search)
{
    search->exhausted |= cpu_time() - search->began > BUDGET;
    if (search->exhausted)
        return false;

    enum fit fit = plan_make(&search->plan, &search->census, &search->why);

    search->exhausted = fit == FIT_UNKNOWN;
    return fit == FIT_YES;
}

struct departure {
    struct census *census;
    bool cores_only;
};

static int suppose_component_gone(void *job, void *arg)
{
    const struct departure *departure = arg;

    census_suppose_gone(departure->census, job, departure->cores_only);
    return 0;
}

static int suppose_victim_gone(void *victim, void *census)
{
    job_record_t *job = victim;
    struct departure departure = {census, victims_only_pauses(job)};

    if (job->het_job_list)
        list_for_each(job->het_job_list, suppose_component_gone, &departure);
    else
        suppose_component_gone(job, &departure);
    return 0;
}

static bool fits(list_t *gone, bitstr_t *nodes, void *arg)
{
    struct search *search = arg;

    list_for_each(gone, suppose_victim_gone, &search->census);
    if (!make_plan(search))
        return false;
    plan_nodes(search->plan.portions, search->plan.count, nodes);
    return true;
}

static int only_pauses(void *job, void *unused)
{
    return victims_only_pauses(job);
}

static int must_end(void *job, void *unused)
{
    return !victims_only_pauses(job);
}

/* Has cons_tres agree to the plan, with `gone` out of the way. Slurm ends the victims that we name
 * and asks again; those that only pause it finds by itself, from the cores that we allocate. */
static bool confirm(struct search *search, list_t *gone)
{
    const struct trial *trial = search->trial;

    if (trial->mode == SELECT_MODE_RUN_NOW && !(gone && list_find_first(gone, must_end, NULL)))
        return carve_allocate(&search->plan, &search->census, gone);
    if (!carve_probe(&search->plan, &search->census, gone))
        return false;
    if (gone && trial->victims) {
        *trial->victims = list_shallow_copy(gone);
        if (trial->mode == SELECT_MODE_RUN_NOW)
            list_delete_all(*trial->victims, only_pauses, NULL);
        victims_claim(trial);
    }
    if (trial->mode == SELECT_MODE_WILL_RUN)
        trial->job->start_time = time(NULL);
    return true;
}

static bool starts_now(struct search *search)
{
    struct victims victims;
    bool planned = true;
    bool starts = false;

    victims_gather(&victims, search->trial);
    for (int round = 0; planned && !starts && round < ROUNDS; round++) {
        list_t *gone = NULL;

        planned = make_plan(search);
        if (!planned) {
            gone = victims_choose(&victims, victims.count, fits, search);
            /* The last plan that passed is the one for these victims. */
            planned = gone && !search->exhausted;
        }
        starts = planned && confirm(search, gone);
        FREE_NULL_LIST(gone);
    }
    victims_clear(&victims);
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
        census_suppose_gone(&search->census, search->census.jobs[i], false);
    return make_plan(search);
}

/* Finds by bisection how many of the running jobs must reach their time limits. */
static bool starts_later(struct search *search)
{
    struct census *census = &search->census;
    size_t too_few = 0;
    size_t enough = census->job_count;

    qsort(census->jobs, census->job_count, sizeof(job_record_t *), compare_ends);
    if (enough == 0 || !fits_after(search, enough))
        return false;
    while (enough - too_few > 1 && !search->exhausted) {
        size_t middle = too_few + (enough - too_few) / 2;

        *(fits_after(search, middle) ? &enough : &too_few) = middle;
    }
    carve_estimate(&search->plan, census->demand);
    /* A job that is past its limit gets a moment more, or this would read as a start now. */
    search->trial->job->start_time = MAX(census->jobs[enough - 1]->end_time, time(NULL) + 2);
    return true;
}

/* Slurm also asks about some nodes alone, such as those that are up, and about each partition. */
static bool offers_every_node(const struct trial *trial)
{
    const job_record_t *job = trial->job;

    return !(job->part_ptr_list && list_count(job->part_ptr_list) > 1) &&
           bit_super_set(job->part_ptr->node_bitmap, trial->nodes);
}

static int test_ever(struct search *search)
{
    if (make_plan(search))
        return SLURM_SUCCESS;
    if (search->exhausted && !offers_every_node(search->trial))
        return SLURM_SUCCESS;
    if (search->exhausted)
        return trial_hold(search->trial, "its bundles are too hard to place, even on empty nodes: "
                                         "use fewer sizes, or leave more room");
    debug("mesh: JobId=%u: %s", search->trial->job->job_id, search->why.text);
    return SLURM_ERROR;
}

static int test(struct search *search)
{
    const struct trial *trial = search->trial;
    bool may_wait = trial->mode == SELECT_MODE_WILL_RUN && !(trial->job->bit_flags & TEST_NOW_ONLY);

    if (trial->mode == SELECT_MODE_TEST_ONLY)
        return test_ever(search);
    return starts_now(search) || (may_wait && starts_later(search)) ? SLURM_SUCCESS : SLURM_ERROR;
}

static bool must_rest(const struct search *search, int answer, int64_t cost)
{
    const struct trial *trial = search->trial;
    /* Slurm asks again at once before it refuses the job, and must get the same answer. */
    bool refuted = trial->mode == SELECT_MODE_TEST_ONLY && answer != SLURM_SUCCESS;

    if (refuted || trial->optional || trial_starts(trial, answer))
        return false;
    return cost >= (answer == SLURM_SUCCESS && !search->exhausted ? DEAR_FORECAST : DEAR_FAILURE);
}

static int test_demand(const struct trial *trial, const struct demand *demand)
{
    struct search search = {.trial = trial, .began = cpu_time()};
    /* What is hard to say of one partition, or of the future, may be easy of another, or of now. */
    uint64_t request =
        request_hash(&demand->request) + (uintptr_t)trial->job->part_ptr + trial->mode;
    uint32_t user = trial->job->user_id;

    /* What has not been searched is not called impossible. */
    if (rest_is_due(user, request, clock_steady()))
        return trial->mode == SELECT_MODE_TEST_ONLY ? SLURM_SUCCESS : SLURM_ERROR;

    int answer = census_take(&search.census, trial, demand) < 0 ? SLURM_ERROR : test(&search);
    int64_t cost = cpu_time() - search.began;

    if (answer == SLURM_SUCCESS && search.plan.count > 0)
        plan_nodes(search.plan.portions, search.plan.count, trial->nodes);
    if (must_rest(&search, answer, cost))
        rest_note(user, request, cost, clock_steady());
    debug("mesh: JobId=%u mode=%u answer=%d nodes=%zu usec=%" PRId64, trial->job->job_id,
          trial->mode, answer, search.plan.count, cost);
    plan_clear(&search.plan);
    census_clear(&search.census);
    return answer;
}

int bundles_test(const struct trial *trial, const struct hints *hints)
{
    struct demand demand;
    struct error problem;

    free_job_resources(&trial->job->job_resrcs);

    int answer = demand_read(&demand, trial->job, hints, &problem) < 0
                     ? trial_hold(trial, problem.text)
                     : test_demand(trial, &demand);

    demand_clear(&demand);
    return answer;
}

/* The job's steps inherit its memory per CPU, so that must hold on the node that has least. Slurm
 * restores what was asked for if the job is requeued. */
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

static char **find_set_aside(const job_record_t *job)
{
    for (uint32_t i = 0; i < job->spank_job_env_size; i++) {
        if (xstrncmp(job->spank_job_env[i], SET_ASIDE, strlen(SET_ASIDE)) == 0)
            return &job->spank_job_env[i];
    }
    return NULL;
}

/* Each step would inherit --gpus, and could start only where all the job's GPUs are. So the text
 * waits beside the hints, where it outlasts a restart of slurmctld. */
static void set_gpus_aside(job_record_t *job)
{
    char **entry = find_set_aside(job);

    if (!entry) {
        xrecalloc(job->spank_job_env, job->spank_job_env_size + 2, sizeof(char *));
        entry = &job->spank_job_env[job->spank_job_env_size++];
    }
    xfree(*entry);
    *entry = xstrdup_printf(SET_ASIDE "%s", job->tres_per_job);
    xfree(job->tres_per_job);
}

void bundles_started(job_record_t *job)
{
    lower_memory_per_cpu(job);
    if (job->tres_per_job)
        set_gpus_aside(job);
}

/* Slurm reads --gpus again when it requeues a job that had whole nodes. An entry that a user forged
 * survives only in a job whose bundles have no GPUs, and demand_read refuses it there. */
void bundles_ended(job_record_t *job)
{
    char **entry = find_set_aside(job);

    if (entry && !job->tres_per_job)
        job->tres_per_job = xstrdup(*entry + strlen(SET_ASIDE));
}
