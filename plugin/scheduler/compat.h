/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* The differences inside slurmctld between releases, which m4/slurm_source.m4 detects. All code in
 * this directory runs under slurmctld's job lock, and needs no other locking. */

#include "plugin/scheduler/slurmctld.h"

#ifndef HAVE_CTLD_DETAILS_TYPE
typedef struct xlist list_t;
typedef struct listIterator list_itr_t;
typedef struct job_details job_details_t;
#endif

/* Whether Slurm calls the select plugin when a step starts and ends. */
#ifdef HAVE_CTLD_STEP_HOOKS
#define COMPAT_HAS_STEP_HOOKS true
#else
#define COMPAT_HAS_STEP_HOOKS false
#endif

#ifdef HAVE_CTLD_RESV_EXC
typedef resv_exc_t reserved_t;
#else
typedef bitstr_t reserved_t;
#endif

/* The last arguments of select_p_job_test: reserved resources and, on newer releases, a time
 * window. EXTRA_ARGS_FOR_NOW restricts a test to the present. */
/* clang-format off */
#ifdef HAVE_CTLD_WILL_RUN_DATA
struct extra_args {
    reserved_t *reserved;
    will_run_data_t *window;
};

#define EXTRA_ARGS_PARAMETERS reserved_t *reserved, will_run_data_t *window
#define EXTRA_ARGS_RECEIVED {reserved, window}
#define EXTRA_ARGS_PASSED(extra) (extra).reserved, (extra).window

/* With candidates, these releases ignore TEST_NOW_ONLY. */
#define EXTRA_ARGS_FOR_NOW(extra) {(extra).reserved, &(will_run_data_t){.end = 1}}
#else
struct extra_args {
    reserved_t *reserved;
};

#define EXTRA_ARGS_PARAMETERS reserved_t *reserved
#define EXTRA_ARGS_RECEIVED {reserved}
#define EXTRA_ARGS_PASSED(extra) (extra).reserved
#define EXTRA_ARGS_FOR_NOW(extra) {(extra).reserved}
#endif
/* clang-format on */

/* The bitmap of reserved cores, or NULL, and where a node's cores start in it. */
static inline bitstr_t *compat_reserved_cores(const struct extra_args *extra, int node, int *first)
{
#ifdef HAVE_CTLD_RESV_EXC
    *first = 0;
    return extra->reserved && extra->reserved->exc_cores ? extra->reserved->exc_cores[node] : NULL;
#else
    *first = extra->reserved ? (int)cr_get_coremap_offset((uint32_t)node) : 0;
    return extra->reserved;
#endif
}

static inline bool compat_node_has_gres(list_t *wanted, bool when_empty, node_record_t *node)
{
#ifdef HAVE_CTLD_GRES_TEST_CORES
    return gres_job_test(wanted, node->gres_list, when_empty, NULL, 0, 0, 0, node->name, true) != 0;
#else
    return gres_job_test(wanted, node->gres_list, when_empty, 0, 0, 0, node->name) != 0;
#endif
}

static inline bool compat_wants_whole_nodes(const job_record_t *job)
{
    uint8_t whole = job->details->whole_node;

    /* In older releases these are values, and WHOLE_NODE_MCS overlaps the others. */
    if (WHOLE_NODE_MCS & WHOLE_NODE_REQUIRED)
        return whole == WHOLE_NODE_REQUIRED;
    return whole & WHOLE_NODE_REQUIRED;
}

/* slurmctld does not see the steps of a job that manages its own. */
static inline bool compat_has_stepmgr(const job_record_t *job)
{
#ifdef STEPMGR_ENABLED
    return job->bit_flags & STEPMGR_ENABLED;
#else
    return false;
#endif
}

static inline void compat_clear_node_layout(job_details_t *details)
{
#ifdef HAVE_CTLD_JOB_SIZES
    details->job_size_bitmap = NULL;
#endif
#ifdef HAVE_CTLD_ARBITRARY_TPN
    details->arbitrary_tpn = NULL;
#endif
#ifdef HAVE_CTLD_SEGMENT_SIZE
    details->segment_size = 0;
#endif
}

static inline void compat_clear_preempt_bitmap(job_record_t *job)
{
#ifdef HAVE_CTLD_PREEMPT_BITMAP
    FREE_NULL_BITMAP(job->node_bitmap_preempt);
#endif
}

/* Whether Slurm offers a pending job the jobs that our preempt plugin calls preemptable. */
static inline bool compat_may_preempt(void)
{
#ifdef HAVE_CTLD_PREEMPT_DATA
    return true; /* it asks the plugin */
#else
    return slurm_conf.preempt_mode != PREEMPT_MODE_OFF;
#endif
}

static inline plugin_handle_t compat_load_plugin(const char *path)
{
    plugin_handle_t plugin = NULL;

#ifdef HAVE_CTLD_LOAD_REQUIRED
    plugin_load_from_file(&plugin, path, true);
#else
    plugin_load_from_file(&plugin, path);
#endif
    return plugin;
}
