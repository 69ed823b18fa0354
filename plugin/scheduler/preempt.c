/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Any job may preempt an expired lease. About every other job the site's own plugin answers; under
 * preempt/mesh there is none, and the answer is no. */
#include "plugin/scheduler/leases.h"
#include "plugin/scheduler/wrapping.h"

static struct {
    bool (*goes_first)(job_queue_rec_t *preemptor, job_queue_rec_t *preemptee);
    bool (*preemptable)(job_record_t *preemptee, job_record_t *preemptor);
    int (*get_data)(job_record_t *job, slurm_preempt_data_type_t what, void *data);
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
    if (what == PREEMPT_DATA_MODE && leases_cancellable(job))
        *(uint16_t *)data = PREEMPT_MODE_CANCEL;
    /* Slurm asks for the grace once, just before it ends the job. */
    if (what == PREEMPT_DATA_GRACE_TIME && leases_expired(job)) {
        leases_note_reclaim(job);
        *(uint32_t *)data = 0;
    }
    return result;
}

static const struct wrapped functions[] = {
    {"preempt_p_job_preempt_check", goes_first, (void **)&stock.goes_first},
    {"preempt_p_preemptable", preemptable, (void **)&stock.preemptable},
    {"preempt_p_get_data", get_data, (void **)&stock.get_data},
    {0},
};

struct wrapping preempt_wrapping = {.functions = functions};
