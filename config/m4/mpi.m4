# Finds Open MPI and UCC. Only examples, tests and a benchmark use them.
AC_DEFUN([UCX_REPLAY_CHECK_MPI], [
AC_ARG_WITH([mpi],
    [AS_HELP_STRING([--with-mpi],
                    [build the programs that need Open MPI (default: if pkg-config finds it)])],
    [], [with_mpi=check])

have_mpi=no
have_ucc=no
AS_IF([test "$with_mpi" != no], [
    AS_CASE([$with_mpi], [yes | check], [],
            [export PKG_CONFIG_PATH="$with_mpi/lib/pkgconfig:$PKG_CONFIG_PATH"])
    PKG_CHECK_MODULES([MPI], [ompi-c >= 5], [have_mpi=yes],
        [AS_IF([test "$with_mpi" != check],
               [AC_MSG_ERROR([pkg-config finds no Open MPI 5; pass --with-mpi=DIR])])])
    AS_IF([test "$have_mpi" = yes],
          [PKG_CHECK_MODULES([UCC], [ucc], [have_ucc=yes], [:])])])

AM_CONDITIONAL([HAVE_MPI], [test "$have_mpi" = yes])
AM_CONDITIONAL([HAVE_UCC], [test "$have_ucc" = yes])
])
