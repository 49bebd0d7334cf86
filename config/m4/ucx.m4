# Finds a UCX whose private layouts src/uct/abi describes.
AC_DEFUN([UCX_REPLAY_CHECK_UCX], [
AC_ARG_WITH([ucx],
    [AS_HELP_STRING([--with-ucx=DIR],
                    [where UCX is installed (default: ask pkg-config)])],
    [], [with_ucx=yes])

AS_CASE([$with_ucx],
    [no], [AC_MSG_ERROR([this is a plugin for UCX, and cannot build without it])],
    [yes], [UCX_PREFIX=$($PKG_CONFIG --variable=prefix ucx 2>/dev/null)
            ucx_libdir=$($PKG_CONFIG --variable=libdir ucx 2>/dev/null)
            AS_IF([test -z "$UCX_PREFIX"],
                  [AC_MSG_ERROR([pkg-config finds no UCX; install UCX 1.18 to 1.23 and pass --with-ucx=DIR])])],
    [UCX_PREFIX=$(cd "$with_ucx" 2>/dev/null && pwd)
     for ucx_libdir in "$UCX_PREFIX"/lib64 "$UCX_PREFIX"/lib/*-linux-gnu "$UCX_PREFIX"/lib; do
         test -f "$ucx_libdir/libuct.so" && break
     done])

AS_IF([test -z "$UCX_PREFIX" || test ! -f "$UCX_PREFIX/include/uct/api/version.h" ||
       test ! -f "$ucx_libdir/libuct.so"],
      [AC_MSG_ERROR([no UCX headers and libraries in ${UCX_PREFIX:-$with_ucx}])])

AC_MSG_CHECKING([the version of UCX])
ucx_version=$(sed -n 's/^.define UCT_VERNO_STRING *"\(.*\)"/\1/p' \
                  "$UCX_PREFIX/include/uct/api/version.h")
AC_MSG_RESULT([$ucx_version])
AS_CASE([$ucx_version],
    [1.22.*|1.23.*], [ucx_loader='UCX_PLUGIN_PATH=$plugin_path'],
    [1.18.*|1.19.*|1.20.*|1.21.*], [ucx_loader='LD_PRELOAD=$plugin_path/libreplay_preload.so.0'],
    [AC_MSG_ERROR([UCX $ucx_version in $UCX_PREFIX is not supported; install UCX 1.18 to 1.23])])

# --enable-stats changes the layouts, and the installed headers do not show it.
AC_MSG_CHECKING([whether UCX keeps statistics])
AS_IF([grep -q ucs_stats_node_alloc "$ucx_libdir/libucs.so"],
      [AC_MSG_RESULT([yes])
       AC_MSG_ERROR([UCX in $UCX_PREFIX was built with --enable-stats, which is not supported; use a build without it])],
      [AC_MSG_RESULT([no])])

# -isystem silences warnings in UCX's headers, but on /usr/include it breaks the
# order of the include path.
AS_IF([test "$UCX_PREFIX" != /usr],
      [UCX_CPPFLAGS="-isystem $UCX_PREFIX/include"
       UCX_LDFLAGS="-L$ucx_libdir -Wl,-rpath,$ucx_libdir -Wl,-rpath-link,$ucx_libdir"])

AC_SUBST([UCX_PREFIX])
AC_SUBST([UCX_CPPFLAGS])
AC_SUBST([UCX_LDFLAGS])
])
