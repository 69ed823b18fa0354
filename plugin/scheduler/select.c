/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The functions of cons_tres that we override. */
#include "common/scheduler/hints.h"
#include "common/text/hostnames.h"
#include "plugin/proto/scheduler.h"
#include "plugin/scheduler/bundles.h"
#include "plugin/scheduler/leases.h"
#include "plugin/scheduler/library.h"
#include "plugin/scheduler/preemptees.h"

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

static int run_test(const struct job_test *test, const struct hints *hints)
{
    return hints->bundles ? bundles_test(test, hints) : preemptees_test_plain_job(test);
}

static void remove_node(const char *name, void *nodes)
{
    const node_record_t *node = find_node_record2((char *)name);

    if (node)
        bit_clear(nodes, node->index);
}

/* A node that the job requires is never avoided. */
static bitstr_t *other_nodes(const struct job_test *test, bitstr_t *offered, const char *avoided)
{
    bitstr_t *required = test->job->details->req_node_bitmap;
    bitstr_t *others = bit_copy(offered);

    hostnames_visit(avoided, remove_node, others);
    if (required)
        bit_or(others, required);
    bit_and(others, offered);
    return others;
}

static bool starts_on(bitstr_t *others, const struct job_test *test, const struct hints *hints)
{
    job_record_t *job = test->job;
    uint64_t now_only = job->bit_flags & TEST_NOW_ONLY;
    struct job_test narrow = *test;

    /* A job with a range of node counts would settle for fewer. */
    if (test->req_nodes > test->min_nodes)
        narrow.min_nodes = MAX(test->min_nodes, (uint32_t)bit_set_count(test->nodes));
    narrow.candidates = NULL;
    narrow.optional = true;
    job_test_reset(&narrow, others);
    job->bit_flags |= TEST_NOW_ONLY;

    bool starts = job_test_starts(&narrow, run_test(&narrow, hints));

    job->bit_flags = (job->bit_flags & ~(uint64_t)TEST_NOW_ONLY) | now_only;
    return starts;
}

/* Returns the result of run_test. If that starts the job on a node of its --mesh-avoid, and the job
 * can start now on other nodes, at the same size and without preemption, it gets those instead. */
static int test_avoiding(const struct job_test *test, const struct hints *hints)
{
    if (!hints->avoid)
        return run_test(test, hints);

    bitstr_t *offered = bit_copy(test->nodes);
    int result = run_test(test, hints);
    bitstr_t *others =
        job_test_starts(test, result) ? other_nodes(test, offered, hints->avoid) : NULL;

    if (others && !bit_super_set(test->nodes, others) && !starts_on(others, test, hints)) {
        job_test_reset(test, offered);
        result = run_test(test, hints);
    }
    FREE_NULL_BITMAP(others);
    FREE_NULL_BITMAP(offered);
    return result;
}

static int read_hints(struct hints *hints, const job_record_t *job, struct error *fault)
{
    return hints_read(hints, job->spank_job_env, job->spank_job_env_size, fault);
}

static int test_job(job_record_t *job, bitstr_t *nodes, uint32_t min_nodes, uint32_t max_nodes,
                    uint32_t req_nodes, uint16_t mode, list_t *candidates, list_t **preemptees,
                    EXTRA_ARGS_PARAMETERS)
{
    struct job_test test = {.job = job,
                            .nodes = nodes,
                            .min_nodes = min_nodes,
                            .max_nodes = max_nodes,
                            .req_nodes = req_nodes,
                            .mode = mode,
                            .candidates = candidates,
                            .preemptees = preemptees,
                            .extra = EXTRA_ARGS_RECEIVED};
    struct error fault;
    struct hints hints;

    leases_poll();
    if (!job->details || !job->part_ptr || max_nodes == 0)
        return job_test_stock(&test);
    if (read_hints(&hints, job, &fault) < 0)
        return job_test_hold(&test, fault.text);
    leases_set_testing(true);

    int result = test_avoiding(&test, &hints);

    leases_set_testing(false);
    return result;
}

/* Slurm calls this as a job starts, and again for each job when it reads its state. */
static int job_starts(job_record_t *job)
{
    struct hints hints;

    if ((IS_JOB_RUNNING(job) || IS_JOB_SUSPENDED(job)) && read_hints(&hints, job, NULL) == 0) {
        if (hints.ttl)
            leases_add(job, hints.ttl);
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
    return preempt_wrapper.attached && compat_may_preempt();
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

static const struct wrapped_function functions[] = {
    {"select_p_job_test", test_job, (void **)&job_test_stock_function},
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

static void clear(void)
{
    leases_clear();
    bundles_clear_backoffs();
}

struct wrapper select_wrapper = {.functions = functions, .clear = clear};
