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
AS_CASE([$mesh_source], [22.05.*|24.11.*], [],
    [AC_MSG_ERROR([the scheduler plugins know Slurm 22.05 and 24.11, not $mesh_source: leave out --with-slurm-source])])])

# _MESH_SLURM_VERSION(VARIABLE, HEADER) gives a version such as 22.05.8.
AC_DEFUN([_MESH_SLURM_VERSION], [
AC_COMPUTE_INT([mesh_number], [SLURM_VERSION_NUMBER], [@%:@include $2], [mesh_number=0])
$1=$(printf %d.%02d.%d $((mesh_number / 65536)) $((mesh_number / 256 % 256)) $((mesh_number % 256)))])
