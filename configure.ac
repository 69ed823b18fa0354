AC_PREREQ([2.69])
AC_INIT([slurm-mesh], [0.1.0])
AC_CONFIG_SRCDIR([common/text/error.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_LN_S
m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg-config is missing: install it, and run autoreconf again])])
PKG_PROG_PKG_CONFIG

AC_ARG_WITH([slurm],
    [AS_HELP_STRING([--with-slurm=DIR], [the prefix under which Slurm is installed])],
    [CPPFLAGS="$CPPFLAGS -isystem $withval/include"
     LDFLAGS="$LDFLAGS -L$withval/lib -L$withval/lib64 -Wl,-rpath,$withval/lib:$withval/lib64"])
AC_ARG_ENABLE([werror],
    [AS_HELP_STRING([--enable-werror], [treat the compiler's warnings as errors])])
AM_CONDITIONAL([WERROR], [test "$enable_werror" = yes])

MESH_NEED_HEADER([slurm/spank.h], [libslurm-dev], [slurm-devel])
MESH_NEED_HEADER([munge.h], [libmunge-dev], [munge-devel])
MESH_NEED_HEADER([uthash.h], [uthash-dev], [uthash-devel])
MESH_NEED_HEADER([xxhash.h], [libxxhash-dev], [xxhash-devel])
MESH_NEED_HEADER([zlib.h], [zlib1g-dev], [zlib-devel])
MESH_NEED_HEADER([md5.h], [libmd-dev], [libmd-devel])
MESH_NEED_MODULE([JANSSON], [jansson >= 2.12], [libjansson-dev], [jansson-devel])
MESH_NEED_MODULE([EVENT], [libevent_core >= 2.1], [libevent-dev], [libevent-devel])
MESH_NEED_MODULE([SODIUM], [libsodium], [libsodium-dev], [libsodium-devel])
MESH_NEED_MODULE([DW], [libdw >= 0.188], [libdw-dev], [elfutils-devel])
MESH_NEED_MODULE([ARCHIVE], [libarchive], [libarchive-dev], [libarchive-devel])
MESH_REPORT_MISSING

MESH_STATIC_LIBC
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])
AC_PATH_PROG([SCDOC], [scdoc])
AM_CONDITIONAL([HAVE_SCDOC], [test -n "$SCDOC"])

MESH_SLURM_FEATURES
MESH_SLURM_SOURCE

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
