/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The functions of the preempt plugin that we override. Any job may preempt an expired lease. For
 * all other jobs the site's own plugin decides; under preempt/mesh they cannot be preempted. */
#include "plugin/scheduler/leases.h"
#include "plugin/scheduler/library.h"

static struct {
    bool (*preempt_check)(job_queue_rec_t *preemptor, job_queue_rec_t *preemptee);
    bool (*preemptable)(job_record_t *preemptee, job_record_t *preemptor);
#ifdef HAVE_CTLD_PREEMPT_DATA
    int (*get_data)(job_record_t *job, slurm_preempt_data_type_t what, void *data);
#else
    uint16_t (*get_mode)(job_record_t *job);
    uint32_t (*get_grace_time)(job_record_t *job);
    uint32_t (*get_prio)(job_record_t *job);
#endif
} stock;

static bool preempt_check(job_queue_rec_t *preemptor, job_queue_rec_t *preemptee)
{
    return stock.preempt_check && stock.preempt_check(preemptor, preemptee);
}

static bool preemptable(job_record_t *preemptee, job_record_t *preemptor)
{
    return leases_expired(preemptee) ||
           (stock.preemptable && stock.preemptable(preemptee, preemptor));
}

static uint16_t mode_of(const job_record_t *job, uint16_t site_value)
{
    return leases_cancellable(job) ? PREEMPT_MODE_CANCEL : site_value;
}

/* Slurm asks for the grace time once, just before it ends the job. */
static uint32_t grace_of(job_record_t *job, uint32_t site_value)
{
    if (!leases_expired(job))
        return site_value;
    leases_note_reclaim(job);
    return 0;
}

#ifdef HAVE_CTLD_PREEMPT_DATA

static int get_site_data(job_record_t *job, slurm_preempt_data_type_t what, void *data)
{
    if (stock.get_data)
        return stock.get_data(job, what, data);
    if (what == PREEMPT_DATA_ENABLED)
        *(bool *)data = false;
    else if (what == PREEMPT_DATA_MODE)
        *(uint16_t *)data = PREEMPT_MODE_OFF;
    else
        *(uint32_t *)data = 0;
    return SLURM_SUCCESS;
}

static int get_data(job_record_t *job, slurm_preempt_data_type_t what, void *data)
{
    int result = get_site_data(job, what, data);

    /* Enable preemption only when needed: with it, Slurm walks all jobs for each one it tests. */
    if (what == PREEMPT_DATA_ENABLED && !*(bool *)data)
        *(bool *)data = leases_any_expired();
    if (what == PREEMPT_DATA_MODE)
        *(uint16_t *)data = mode_of(job, *(uint16_t *)data);
    if (what == PREEMPT_DATA_GRACE_TIME)
        *(uint32_t *)data = grace_of(job, *(uint32_t *)data);
    return result;
}

#else

static uint16_t get_mode(job_record_t *job)
{
    return mode_of(job, stock.get_mode ? stock.get_mode(job) : PREEMPT_MODE_OFF);
}

static uint32_t get_grace_time(job_record_t *job)
{
    return grace_of(job, stock.get_grace_time ? stock.get_grace_time(job) : 0);
}

static uint32_t get_prio(job_record_t *job)
{
    return stock.get_prio ? stock.get_prio(job) : 0;
}

#endif

static const struct wrapped_function functions[] = {
    {"preempt_p_job_preempt_check", preempt_check, (void **)&stock.preempt_check},
    {"preempt_p_preemptable", preemptable, (void **)&stock.preemptable},
#ifdef HAVE_CTLD_PREEMPT_DATA
    {"preempt_p_get_data", get_data, (void **)&stock.get_data},
#else
    {"preempt_p_get_mode", get_mode, (void **)&stock.get_mode},
    {"preempt_p_get_grace_time", get_grace_time, (void **)&stock.get_grace_time},
    {"preempt_p_get_prio", get_prio, (void **)&stock.get_prio},
#endif
    {0},
};

struct wrapper preempt_wrapper = {.functions = functions};
