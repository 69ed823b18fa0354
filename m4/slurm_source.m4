# --with-slurm-source: the scheduler plugins use slurmctld's own structures, which no installed
# header describes and which change with each release.

AC_DEFUN([MESH_SLURM_SOURCE], [
AC_ARG_WITH([slurm-source],
    [AS_HELP_STRING([--with-slurm-source=DIR],
        [build the scheduler plugins, against this configured source tree of the installed Slurm])],
    [], [with_slurm_source=no])
AS_IF([test "$with_slurm_source" != no], [_MESH_CHECK_SLURM_SOURCE])
AC_SUBST([SLURM_SOURCE_CPPFLAGS])
AM_CONDITIONAL([SCHEDULER], [test "$with_slurm_source" != no])])

AC_DEFUN([_MESH_CHECK_SLURM_SOURCE], [
AS_IF([test ! -f "$with_slurm_source/src/slurmctld/slurmctld.h"],
    [AC_MSG_ERROR([--with-slurm-source: $with_slurm_source is not Slurm's source: give the folder that has src/slurmctld])])
mesh_tree=$(cd "$with_slurm_source" && pwd)
# With -iquote, Slurm's headers find its config.h before ours.
SLURM_SOURCE_CPPFLAGS="-iquote $mesh_tree -I$mesh_tree"
AS_IF([test ! -f "$mesh_tree/config.h" || test ! -f "$mesh_tree/slurm/slurm_version.h"],
    [AC_MSG_ERROR([--with-slurm-source: $mesh_tree is not configured: run ./configure there, with the options of the installed Slurm])])

AC_MSG_CHECKING([that Slurm's source is of the installed version])
_MESH_SLURM_VERSION([mesh_installed], [<slurm/slurm_version.h>])
_MESH_SLURM_VERSION([mesh_source], ["$mesh_tree/slurm/slurm_version.h"])
AS_IF([test "$mesh_source" != "$mesh_installed"],
    [AC_MSG_RESULT([no])
     AC_MSG_ERROR([--with-slurm-source: $mesh_tree is Slurm $mesh_source, but $mesh_installed is installed: give the source of $mesh_installed])])
AC_MSG_RESULT([yes, $mesh_source])
_MESH_CTLD_FEATURES])

# _MESH_CTLD_FEATURE(NAME, QUESTION, CODE) adds -DHAVE_CTLD_NAME if CODE compiles. It cannot go into
# our config.h, which Slurm's hides. See plugin/scheduler/compat.h.
AC_DEFUN([_MESH_CTLD_FEATURE], [
AC_MSG_CHECKING([whether $2])
mesh_cppflags=$CPPFLAGS
CPPFLAGS="$SLURM_SOURCE_CPPFLAGS -I$srcdir $CPPFLAGS"
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[#include "plugin/scheduler/slurmctld.h"
    $3]])], [mesh_answer=yes], [mesh_answer=no])
CPPFLAGS=$mesh_cppflags
AS_IF([test $mesh_answer = yes], [SLURM_SOURCE_CPPFLAGS="$SLURM_SOURCE_CPPFLAGS -DHAVE_CTLD_$1"])
AC_MSG_RESULT([$mesh_answer])])

# _MESH_CTLD_HAS(NAME, WHAT, EXPRESSION)
AC_DEFUN([_MESH_CTLD_HAS], [_MESH_CTLD_FEATURE([$1], [slurmctld has $2], [int size = sizeof($3);])])

AC_DEFUN([_MESH_CTLD_FEATURES], [
_MESH_CTLD_HAS([JOB_RECORD], [job_record_t], [job_record_t])
AS_IF([test $mesh_answer = no],
    [AC_MSG_ERROR([--with-slurm-source: the headers in $mesh_tree do not compile (see config.log): leave the option out])])
_MESH_CTLD_HAS([DETAILS_TYPE], [job_details_t], [job_details_t])
_MESH_CTLD_HAS([RESV_EXC], [resv_exc_t], [resv_exc_t])
_MESH_CTLD_HAS([WILL_RUN_DATA], [will_run_data_t], [will_run_data_t])
_MESH_CTLD_HAS([JOB_SIZES], [job_size_bitmap], [((job_record_t *)0)->details->job_size_bitmap])
_MESH_CTLD_HAS([ARBITRARY_TPN], [arbitrary_tpn], [((job_record_t *)0)->details->arbitrary_tpn])
_MESH_CTLD_HAS([SEGMENT_SIZE], [segment_size], [((job_record_t *)0)->details->segment_size])
_MESH_CTLD_HAS([PREEMPT_BITMAP], [node_bitmap_preempt], [((job_record_t *)0)->node_bitmap_preempt])
_MESH_CTLD_HAS([STEP_HOOKS], [select_g_step_start], [&select_g_step_start])
_MESH_CTLD_HAS([CONFIG_HOOK], [select_g_get_info_from_plugin], [&select_g_get_info_from_plugin])
_MESH_CTLD_HAS([PREEMPT_DATA], [slurm_preempt_data_type_t], [slurm_preempt_data_type_t])
_MESH_CTLD_HAS([GRES_TEST_CORES], [a gres_job_test that takes cores],
    [gres_job_test(0, 0, 0, 0, 0, 0, 0, 0, 0)])
_MESH_CTLD_HAS([LOAD_REQUIRED], [a plugin_load_from_file of three arguments],
    [plugin_load_from_file(0, 0, 0)])])

# _MESH_SLURM_VERSION(VARIABLE, HEADER) gives a version such as 22.05.8.
AC_DEFUN([_MESH_SLURM_VERSION], [
AC_COMPUTE_INT([mesh_number], [SLURM_VERSION_NUMBER], [@%:@include $2], [mesh_number=0])
$1=$(printf %d.%02d.%d $((mesh_number / 65536)) $((mesh_number / 256 % 256)) $((mesh_number % 256)))])
