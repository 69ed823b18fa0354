# What differs between the releases of libslurm. See plugin/slurm/compat.h.

# MESH_SLURM_FEATURE(NAME, QUESTION, CODE) defines HAVE_SLURM_NAME if CODE compiles. To test a
# function's type, CODE declares the function again, since a conflict is an error in every compiler.
AC_DEFUN([MESH_SLURM_FEATURE], [
AC_CACHE_CHECK([whether $2], [mesh_cv_slurm_$1],
    [AC_COMPILE_IFELSE([AC_LANG_SOURCE([[#include <slurm/slurm.h>
        $3]])], [mesh_cv_slurm_$1=yes], [mesh_cv_slurm_$1=no])])
AS_IF([test "$mesh_cv_slurm_$1" = yes], [AC_DEFINE([HAVE_SLURM_$1], [1], [Defined if $2.])])])

AC_DEFUN([MESH_SLURM_FEATURES], [
MESH_SLURM_FEATURE([HOSTLIST_STRUCT], [hostlist_t is not a pointer],
    [hostlist_t *slurm_hostlist_create(const char *);])
MESH_SLURM_FEATURE([NODE_ALLOC_CPUS], [node_info_t has alloc_cpus],
    [int size = sizeof(((node_info_t *)0)->alloc_cpus);])
MESH_SLURM_FEATURE([DESC_STEP_ID], [job_desc_msg_t has step_id],
    [int size = sizeof(((job_desc_msg_t *)0)->step_id.job_id);])
MESH_SLURM_FEATURE([STEPS_BY_STEP_ID], [slurm_get_job_steps takes a step id],
    [int slurm_get_job_steps(slurm_step_id_t *, job_step_info_response_msg_t **, uint16_t);])
MESH_SLURM_FEATURE([COMPLETE_BY_STEP_ID], [slurm_complete_job takes a step id],
    [int slurm_complete_job(slurm_step_id_t *, uint32_t);])
MESH_SLURM_FEATURE([JOB_BY_STEP_ID], [slurm_load_job takes a step id],
    [int slurm_load_job(job_info_msg_t **, slurm_step_id_t, uint16_t);])
MESH_SLURM_FEATURE([CPUS_ON_NODE], [slurm.h has slurm_job_cpus_allocated_on_node_id],
    [int size = sizeof(&slurm_job_cpus_allocated_on_node_id);])
MESH_SLURM_FEATURE([FREE_CTL_CONF], [slurm.h has slurm_free_ctl_conf],
    [void (*function)(slurm_conf_t *) = slurm_free_ctl_conf;])])
