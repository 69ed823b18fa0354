/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* What differs between the releases of Slurm. */

#include <slurm/slurm.h>

#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0)
typedef hostlist_t *hostlist_ptr;
#else
typedef hostlist_t hostlist_ptr;
#endif

static inline slurm_step_id_t version_step_id(uint32_t job, uint32_t step)
{
    return (slurm_step_id_t){.job_id = job, .step_id = step, .step_het_comp = NO_VAL};
}
