AC_PREREQ([2.69])
AC_INIT([ucx-replay], [0.1.0])
AC_CONFIG_AUX_DIR([config/aux])
AC_CONFIG_MACRO_DIR([config/m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

PKG_PROG_PKG_CONFIG
UCX_REPLAY_CHECK_UCX

AC_USE_SYSTEM_EXTENSIONS
AC_PROG_CC
AC_PROG_CXX
AM_PROG_AS
AM_PROG_AR
LT_INIT([disable-static])

AC_SEARCH_LIBS([dlopen], [dl])
AC_SEARCH_LIBS([pthread_create], [pthread])

UCX_REPLAY_CHECK_CUDA
UCX_REPLAY_CHECK_ROCM
UCX_REPLAY_CHECK_MPI

AC_ARG_ENABLE([werror],
    [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
WARNING_FLAGS="-Wall -Wextra -Wno-unused-parameter -Wshadow"
AS_IF([test "$enable_werror" = yes], [WARNING_FLAGS="$WARNING_FLAGS -Werror"])
AC_SUBST([WARNING_FLAGS])

AC_ARG_WITH([sanitizer],
    [AS_HELP_STRING([--with-sanitizer=LIST], [build with -fsanitize=LIST])],
    [], [with_sanitizer=no])
AS_IF([test "$with_sanitizer" != no],
      [SANITIZER_FLAGS="-fsanitize=$with_sanitizer -fno-sanitize-recover=all"
       SANITIZER_FLAGS="$SANITIZER_FLAGS -fno-omit-frame-pointer"])
AC_SUBST([SANITIZER_FLAGS])

# The path of a short message crosses many source files. LTO makes it 10% faster.
AC_MSG_CHECKING([whether $CC can optimize at link time])
saved_cflags=$CFLAGS
CFLAGS="$CFLAGS -flto=auto -Werror"
AC_LINK_IFELSE([AC_LANG_PROGRAM()], [has_lto=yes], [has_lto=no])
CFLAGS=$saved_cflags
AC_MSG_RESULT([$has_lto])
AS_IF([test "$has_lto" = yes && test "$with_sanitizer" = no], [LTO_FLAGS=-flto=auto])
AC_SUBST([LTO_FLAGS])

PKG_CHECK_MODULES([GTEST], [gtest >= 1.11], [tests=yes],
                  [tests="no: install GoogleTest 1.11 or later"])
AM_CONDITIONAL([HAVE_GTEST], [test "$tests" = yes])

PKG_CHECK_MODULES([VULKAN], [vulkan >= 1.2], [have_vulkan=yes], [have_vulkan=no])
AM_CONDITIONAL([HAVE_VULKAN], [test "$have_vulkan" = yes])

# A program that is built with pkg-config's flags must run with no LD_LIBRARY_PATH.
AS_IF([test "$prefix" != /usr], [PC_RPATHS='-Wl,-rpath,${libdir}'])
AS_IF([test "$UCX_PREFIX" != /usr], [PC_RPATHS="$PC_RPATHS -Wl,-rpath,$ucx_libdir"])
AC_SUBST([PC_RPATHS])

AC_SUBST([plugindir], ['${libdir}/ucx'])
AC_CONFIG_FILES([Makefile ucx-replay.pc])
AC_OUTPUT

plugin_path=$plugindir
for pass in 1 2 3; do eval "plugin_path=\"$plugin_path\""; done
eval "ucx_loader=\"$ucx_loader\""
AS_ECHO(["
ucx-replay $PACKAGE_VERSION
  UCX:          $ucx_version in $UCX_PREFIX
  CUDA kernels: $cuda_kernels
  NVTX ranges:  $nvtx
  ROCm engine:  $rocm
  ROCm kernels: $rocm_kernels
  Open MPI:     $have_mpi
  UCC:          $have_ucc
  Sanitizer:    $with_sanitizer
  gtest suite:  $tests
  To load it:   export $ucx_loader"])
