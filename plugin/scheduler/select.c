/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The functions of cons_tres that we take over. */
#include "common/scheduler/hint.h"
#include "plugin/proto/scheduler.h"
#include "plugin/scheduler/avoid.h"
#include "plugin/scheduler/bundles.h"
#include "plugin/scheduler/leases.h"
#include "plugin/scheduler/ordinary.h"
#include "plugin/scheduler/sweeper.h"
#include "plugin/scheduler/wrapping.h"

static struct {
    int (*job_starts)(job_record_t *job);
    int (*job_ends)(job_record_t *job);
    int (*step_start)(step_record_t *step);
    int (*step_finish)(step_record_t *step, bool killed);
#ifdef HAVE_CTLD_CONFIG_HOOK
    int (*get_info)(enum select_plugindata_info what, job_record_t *job, void *data);
#else
    int (*node_init)(void);
#endif
} stock;

static int read_hints(struct hints *hints, const job_record_t *job, struct error *problem)
{
    return hints_read(hints, job->spank_job_env, job->spank_job_env_size, problem);
}

static int job_test(job_record_t *job, bitstr_t *nodes, uint32_t min_nodes, uint32_t max_nodes,
                    uint32_t req_nodes, uint16_t mode, list_t *candidates, list_t **victims,
                    FENCES_PARAMETERS)
{
    struct trial trial = {.job = job,
                          .nodes = nodes,
                          .min_nodes = min_nodes,
                          .max_nodes = max_nodes,
                          .req_nodes = req_nodes,
                          .mode = mode,
                          .candidates = candidates,
                          .victims = victims,
                          .fences = FENCES_RECEIVED};
    struct error problem;
    struct hints hints;

    leases_sweep();
    if (!job->details || !job->part_ptr || max_nodes == 0)
        return trial_stock(&trial);
    if (read_hints(&hints, job, &problem) < 0)
        return trial_hold(&trial, problem.text);
    leases_offer(true);

    int answer = avoid_test(&trial, &hints, hints.bundles ? bundles_test : ordinary_test);

    leases_offer(false);
    return answer;
}

/* Slurm calls this as a job starts, and again for each job when it reads its state. */
static int job_starts(job_record_t *job)
{
    struct hints hints;

    if ((IS_JOB_RUNNING(job) || IS_JOB_SUSPENDED(job)) && read_hints(&hints, job, NULL) == 0) {
        if (hints.ttl)
            leases_add(job, hints.ttl);
        if (hints.ttl && !RELEASE_TELLS_OF_STEPS)
            sweeper_start();
        if (hints.bundles)
            bundles_started(job);
    }
    return stock.job_starts(job);
}

static int job_ends(job_record_t *job)
{
    struct hints hints;

    if (read_hints(&hints, job, NULL) == 0 && hints.bundles)
        bundles_ended(job);
    return stock.job_ends(job);
}

static int step_start(step_record_t *step)
{
    leases_note_step(step);
    return stock.step_start(step);
}

static int step_finish(step_record_t *step, bool killed)
{
    leases_note_step(step);
    return stock.step_finish(step, killed);
}

static bool reclaims(void)
{
    return preempt_wrapping.attached && release_may_preempt();
}

#ifdef HAVE_CTLD_CONFIG_HOOK

static void add_key(list_t **pairs, const char *key, bool yes)
{
    config_key_pair_t *pair = xmalloc(sizeof(*pair));

    pair->name = xstrdup(key);
    pair->value = xstrdup(yes ? "yes" : "no");
    if (!*pairs)
        *pairs = list_create(destroy_config_key_pair);
    list_append(*pairs, pair);
}

static int get_info(enum select_plugindata_info what, job_record_t *job, void *data)
{
    int result = stock.get_info(what, job, data);

    if (result == SLURM_SUCCESS && what == SELECT_CONFIG_INFO) {
        /* scontrol prints no newline after the title of these lines. */
        add_key(data, "\n" KEY_BUNDLES, true);
        add_key(data, KEY_RECLAIM, reclaims());
    }
    return result;
}

#else

static void add_parameter(const char *name)
{
    xstrfmtcat(slurm_conf.sched_params, "%s%s%lld", slurm_conf.sched_params ? "," : "", name,
               (long long)slurmctld_config.boot_time);
}

/* Slurm calls this each time that it has read slurm.conf. */
static int node_init(void)
{
    add_parameter(PARAMETER_BUNDLES);
    if (reclaims())
        add_parameter(PARAMETER_RECLAIM);
    return stock.node_init();
}

#endif

static const struct wrapped functions[] = {
    {"select_p_job_test", job_test, (void **)&trial_stock_function},
    {"select_p_select_nodeinfo_set", job_starts, (void **)&stock.job_starts},
    {"select_p_job_fini", job_ends, (void **)&stock.job_ends},
    {"select_p_step_start", step_start, (void **)&stock.step_start},
    {"select_p_step_finish", step_finish, (void **)&stock.step_finish},
#ifdef HAVE_CTLD_CONFIG_HOOK
    {"select_p_get_info_from_plugin", get_info, (void **)&stock.get_info},
#else
    {"select_p_node_init", node_init, (void **)&stock.node_init},
#endif
    {0},
};

struct wrapping select_wrapping = {.functions = functions};
