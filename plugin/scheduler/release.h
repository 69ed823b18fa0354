/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* slurmctld's own headers, and all that differs in them between Slurm 22.05 and 24.11. Everything
 * in this folder runs under slurmctld's job lock, which is all the locking that it needs. */

/* So that the compiler and the linter hold Slurm's headers to no rules of ours. */
#pragma GCC system_header

#include "config.h"

#include "slurm/slurm.h"
#include "src/common/job_resources.h"
#include "src/common/plugin.h"
#include "src/common/xstring.h"
#include "src/slurmctld/job_scheduler.h"
#include "src/slurmctld/slurmctld.h"

#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(24, 11, 0)

#undef _GNU_SOURCE /* one of these defines it again */
#include "src/interfaces/gres.h"
#include "src/interfaces/preempt.h"
#include "src/interfaces/select.h"
#include "src/stepmgr/srun_comm.h"

/* The last arguments of select_p_job_test: what reservations hold, and the times that matter. */
struct fences {
    resv_exc_t *reserved;
    will_run_data_t *window;
};

#define FENCES_PARAMETERS resv_exc_t *reserved, will_run_data_t *window
#define FENCES_RECEIVED                                                                            \
    {                                                                                              \
        reserved, window                                                                           \
    }
#define FENCES_PASSED(fences) (fences).reserved, (fences).window

/* With candidates, this release looks into the future in spite of TEST_NOW_ONLY. */
#define FENCES_FOR_NOW(fences)                                                                     \
    {                                                                                              \
        (fences).reserved, &(will_run_data_t)                                                      \
        {                                                                                          \
            .end = 1                                                                               \
        }                                                                                          \
    }

/* The bitmap of reserved cores, or NULL, and where a node's cores start in it. */
static inline bitstr_t *release_reserved_cores(const struct fences *fences, int node, int *first)
{
    *first = 0;
    return fences->reserved->exc_cores ? fences->reserved->exc_cores[node] : NULL;
}

static inline bool release_node_has_gres(list_t *wanted, bool when_empty, node_record_t *node)
{
    return gres_job_test(wanted, node->gres_list, when_empty, 0, 0, 0, node->name) != 0;
}

static inline bool release_wants_whole_nodes(const job_record_t *job)
{
    return job->details->whole_node & WHOLE_NODE_REQUIRED;
}

/* slurmctld does not see the steps of a job that manages its own. */
static inline bool release_hides_steps(const job_record_t *job)
{
    return job->bit_flags & STEPMGR_ENABLED;
}

static inline void release_drop_shape(job_details_t *details)
{
    details->job_size_bitmap = NULL;
    details->arbitrary_tpn = NULL;
    details->segment_size = 0;
}

static inline void release_forget_test(job_record_t *job)
{
    FREE_NULL_BITMAP(job->node_bitmap_preempt);
}

#else

#include "src/common/gres.h"
#include "src/common/select.h"
#include "src/slurmctld/preempt.h"
#include "src/slurmctld/srun_comm.h"

typedef struct xlist list_t;
typedef struct listIterator list_itr_t;
typedef struct job_details job_details_t;

struct fences {
    bitstr_t *reserved;
};

#define FENCES_PARAMETERS bitstr_t *reserved
#define FENCES_RECEIVED                                                                            \
    {                                                                                              \
        reserved                                                                                   \
    }
#define FENCES_PASSED(fences) (fences).reserved
#define FENCES_FOR_NOW(fences)                                                                     \
    {                                                                                              \
        (fences).reserved                                                                          \
    }

static inline bitstr_t *release_reserved_cores(const struct fences *fences, int node, int *first)
{
    *first = fences->reserved ? (int)cr_get_coremap_offset((uint32_t)node) : 0;
    return fences->reserved;
}

static inline bool release_node_has_gres(list_t *wanted, bool when_empty, node_record_t *node)
{
    return gres_job_test(wanted, node->gres_list, when_empty, NULL, 0, 0, 0, node->name, true) != 0;
}

static inline bool release_wants_whole_nodes(const job_record_t *job)
{
    return job->details->whole_node == WHOLE_NODE_REQUIRED;
}

static inline bool release_hides_steps(const job_record_t *job)
{
    return false;
}

static inline void release_drop_shape(job_details_t *details)
{
}

static inline void release_forget_test(job_record_t *job)
{
}

#endif
