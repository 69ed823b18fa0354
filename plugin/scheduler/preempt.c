/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Any job may preempt an expired lease. About every other job the site's own plugin answers; under
 * preempt/mesh there is none, and the answer is no. */
#include "plugin/scheduler/leases.h"
#include "plugin/scheduler/wrapping.h"

static struct {
    bool (*goes_first)(job_queue_rec_t *preemptor, job_queue_rec_t *preemptee);
    bool (*preemptable)(job_record_t *preemptee, job_record_t *preemptor);
#ifdef HAVE_CTLD_PREEMPT_DATA
    int (*get_data)(job_record_t *job, slurm_preempt_data_type_t what, void *data);
#else
    uint16_t (*get_mode)(job_record_t *job);
    uint32_t (*get_grace_time)(job_record_t *job);
    uint32_t (*get_prio)(job_record_t *job);
#endif
} stock;

static bool goes_first(job_queue_rec_t *preemptor, job_queue_rec_t *preemptee)
{
    return stock.goes_first && stock.goes_first(preemptor, preemptee);
}

static bool preemptable(job_record_t *preemptee, job_record_t *preemptor)
{
    return leases_expired(preemptee) ||
           (stock.preemptable && stock.preemptable(preemptee, preemptor));
}

static uint16_t mode_of(const job_record_t *job, uint16_t sites)
{
    return leases_cancellable(job) ? PREEMPT_MODE_CANCEL : sites;
}

/* Slurm asks for the grace once, just before it ends the job. */
static uint32_t grace_of(job_record_t *job, uint32_t sites)
{
    if (!leases_expired(job))
        return sites;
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

    /* With preemption on, Slurm walks all jobs for each that it tests. So it is on only at need. */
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

static const struct wrapped functions[] = {
    {"preempt_p_job_preempt_check", goes_first, (void **)&stock.goes_first},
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

struct wrapping preempt_wrapping = {.functions = functions};
