# smesh-respawn runs inside any container, so it must not need the host's libc.

AC_DEFUN([MESH_STATIC_LIBC], [
AC_MSG_CHECKING([whether libc can be linked statically])
mesh_cflags=$CFLAGS
CFLAGS="$CFLAGS -static"
AC_LINK_IFELSE([AC_LANG_PROGRAM()], [mesh_static=yes], [mesh_static=no])
CFLAGS=$mesh_cflags
AC_MSG_RESULT([$mesh_static])
AS_IF([test $mesh_static = no],
    [AC_MSG_WARN([without a static libc (glibc-static), respawn does not work with a container plugin that follows ours])])
AM_CONDITIONAL([HAVE_STATIC_LIBC], [test $mesh_static = yes])])
