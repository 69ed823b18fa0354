/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The plugin that Slurm sees, built once for each SHIM_TYPE.
 *
 * When a plugin's init fails, Slurm goes on to the next directory of PluginDir, and so to its own
 * plugin of that name. The shim uses that to disable itself in every program but slurmctld, and in
 * a slurmctld that lacks a symbol which the library needs. Its functions are indirect: Slurm's
 * dlsym gets the address that the library gives, so a call that we do not wrap never passes through
 * us.
 */
#include <dlfcn.h>
#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <slurm/spank.h>

#include "plugin/scheduler/library.h"

#ifndef SHIM_TYPE
#define SHIM_TYPE "preempt/mesh"
#endif

const char plugin_name[] = "slurm-mesh " SHIM_TYPE;
const char plugin_type[] = SHIM_TYPE;
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

int init(void);
int fini(void);

static void *handle;
static const struct library *library;

int init(void)
{
    if (!dlsym(RTLD_DEFAULT, "lock_slurmctld"))
        return SLURM_ERROR;
    handle = dlopen("libmesh_scheduler.so", RTLD_NOW);
    library = handle ? dlsym(handle, "mesh_scheduler") : NULL;
    if (!library)
        slurm_error("mesh: %s is not in use: %s", SHIM_TYPE, dlerror());
    if (library && library->attach(SHIM_TYPE) == 0)
        return SLURM_SUCCESS;
    if (handle)
        dlclose(handle);
    library = NULL;
    return SLURM_ERROR;
}

int fini(void)
{
    if (library) {
        library->detach(SHIM_TYPE);
        dlclose(handle);
    }
    library = NULL;
    return SLURM_SUCCESS;
}

typedef void (*function)(void);

#define FORWARD(name)                                                                              \
    __attribute__((used)) static function find_##name(void)                                        \
    {                                                                                              \
        return library ? (function)library->find(SHIM_TYPE, #name) : NULL;                         \
    }                                                                                              \
    void name(void) __attribute__((ifunc("find_" #name)))

#ifdef SHIM_SELECTS
/* With cons_tres's id, saved state and clients cannot tell the two apart. */
const uint32_t plugin_id = SELECT_PLUGIN_CONS_TRES;

/* The functions of all releases. Slurm looks up only those of its own. */
FORWARD(select_p_get_info_from_plugin);
FORWARD(select_p_job_begin);
FORWARD(select_p_job_expand);
FORWARD(select_p_job_fini);
FORWARD(select_p_job_init);
FORWARD(select_p_job_mem_reduce);
FORWARD(select_p_job_ready);
FORWARD(select_p_job_resized);
FORWARD(select_p_job_resume);
FORWARD(select_p_job_signal);
FORWARD(select_p_job_suspend);
FORWARD(select_p_job_test);
FORWARD(select_p_node_init);
FORWARD(select_p_reconfigure);
FORWARD(select_p_resv_test);
FORWARD(select_p_select_jobinfo_alloc);
FORWARD(select_p_select_jobinfo_copy);
FORWARD(select_p_select_jobinfo_free);
FORWARD(select_p_select_jobinfo_get);
FORWARD(select_p_select_jobinfo_pack);
FORWARD(select_p_select_jobinfo_set);
FORWARD(select_p_select_jobinfo_sprint);
FORWARD(select_p_select_jobinfo_unpack);
FORWARD(select_p_select_jobinfo_xstrdup);
FORWARD(select_p_select_nodeinfo_alloc);
FORWARD(select_p_select_nodeinfo_free);
FORWARD(select_p_select_nodeinfo_get);
FORWARD(select_p_select_nodeinfo_pack);
FORWARD(select_p_select_nodeinfo_set);
FORWARD(select_p_select_nodeinfo_set_all);
FORWARD(select_p_select_nodeinfo_unpack);
FORWARD(select_p_state_restore);
FORWARD(select_p_state_save);
FORWARD(select_p_step_finish);
FORWARD(select_p_step_pick_nodes);
FORWARD(select_p_step_start);
FORWARD(select_p_update_node_config);
#else
FORWARD(preempt_p_get_data);
FORWARD(preempt_p_get_grace_time);
FORWARD(preempt_p_get_mode);
FORWARD(preempt_p_get_prio);
FORWARD(preempt_p_job_preempt_check);
FORWARD(preempt_p_preemptable);
#endif
