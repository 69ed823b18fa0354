# Checks that continue after a failure, so that one run of configure names every missing package.

# MESH_NEED_HEADER(HEADER, DEB, RPM)
AC_DEFUN([MESH_NEED_HEADER], [AC_CHECK_HEADER([$1], [], [_MESH_MISS([$2], [$3])])])

# MESH_NEED_MODULE(VARIABLE, PKG-CONFIG-MODULE, DEB, RPM)
AC_DEFUN([MESH_NEED_MODULE], [PKG_CHECK_MODULES([$1], [$2], [], [_MESH_MISS([$3], [$4])])])

AC_DEFUN([_MESH_MISS], [mesh_debs="$mesh_debs $1"; mesh_rpms="$mesh_rpms $2"])

AC_DEFUN([MESH_REPORT_MISSING], [
AS_IF([test -n "$mesh_debs"], [AC_MSG_ERROR([packages are missing. Install them with one of
    apt-get install$mesh_debs
    dnf install$mesh_rpms])])])
