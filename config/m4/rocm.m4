# Finds HIP's headers, for the ROCm engine, and hipcc, for its kernels.
AC_DEFUN([UCX_REPLAY_CHECK_ROCM], [
AC_ARG_WITH([rocm],
    [AS_HELP_STRING([--with-rocm=DIR],
                    [HIP, for AMD GPUs (default: $ROCM_PATH, /opt/rocm or /usr, if any has it)])],
    [], [with_rocm=check])
AC_ARG_VAR([ROCM_ARCHS], [AMD GPUs to build the kernels for, as "gfx90a gfx942"])

AS_CASE([$with_rocm],
    [no], [rocm_dirs=],
    [yes|check], [rocm_dirs="$ROCM_PATH /opt/rocm /usr"],
    [rocm_dirs=$with_rocm])

rocm_dir=
for dir in $rocm_dirs; do
    AS_IF([test -z "$rocm_dir" && test -f "$dir/include/hip/hip_runtime_api.h"], [rocm_dir=$dir])
done

rocm="no; install HIP's headers, or pass --with-rocm=DIR"
rocm_kernels=none
AS_IF([test -n "$rocm_dir"], [
    AC_MSG_CHECKING([for HIP 5.2 to 7 in $rocm_dir])
    # Put /usr/include last in the include path: it may hold another libc's headers.
    HIP_INCLUDES="-idirafter $rocm_dir/include"
    AS_IF([test "$rocm_dir" != /usr], [HIP_INCLUDES="-isystem $rocm_dir/include"])
    saved_cppflags=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $HIP_INCLUDES -D__HIP_PLATFORM_AMD__"
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[
#include <hip/hip_runtime_api.h>
#if HIP_VERSION < 50200000 || HIP_VERSION >= 80000000
#error
#endif]])], [rocm_works=yes], [rocm_works=no])
    CPPFLAGS=$saved_cppflags
    AC_MSG_RESULT([$rocm_works])
    hip_version=$(awk '/define HIP_VERSION_M..OR/ { printf "%s%s", dot, $[]3; dot = "." }' \
                      "$rocm_dir/include/hip/hip_version.h")
    AS_IF([test "$rocm_works" = yes], [rocm="HIP $hip_version in $rocm_dir"],
          [rocm="no; HIP $hip_version in $rocm_dir is not 5.2 to 7, or does not compile"
           rocm_dir=])])

AS_IF([test -z "$rocm_dir" && test "$with_rocm" != no && test "$with_rocm" != check],
      [AC_MSG_ERROR([--with-rocm=$with_rocm: ${rocm@%:@no; }])])

HIPCC=
AS_IF([test -n "$rocm_dir"], [
    AC_DEFINE_UNQUOTED([UCT_REPLAY_ROCM_LIBDIR], ["$rocm_dir/lib"],
                       [Where to look last for the HIP runtime.])
    AC_PATH_PROG([HIPCC], [hipcc], [], [$rocm_dir/bin])
    rocm_kernels="none, so small copies are slower; install hipcc"])

AS_IF([test -n "$HIPCC"], [
    AC_MSG_CHECKING([which GPUs $HIPCC builds for])
    rocm_archs=
    : > conftest.hip
    for arch in $(echo ${ROCM_ARCHS:-gfx908 gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1201} | tr ',;A-Z' '  a-z'); do
        AS_IF([HIP_PLATFORM=amd $HIPCC --genco -nogpuinc --offload-arch=$arch conftest.hip \
                   -o conftest.hsaco >&AS_MESSAGE_LOG_FD 2>&1],
              [rocm_archs="$rocm_archs $arch" HIPCC_ARCHS="$HIPCC_ARCHS --offload-arch=$arch"],
              [test -n "$ROCM_ARCHS"],
              [AC_MSG_ERROR([$HIPCC cannot build for $arch of ROCM_ARCHS; see config.log])])
    done
    rm -f conftest.hip conftest.hsaco
    AS_IF([test -n "$rocm_archs"], [rocm_kernels=${rocm_archs# }],
          [rocm_kernels="none, as $HIPCC does not work; see config.log" HIPCC=])
    AC_MSG_RESULT([$rocm_kernels])])

# One test builds HIP for its NVIDIA platform, which maps HIP calls to CUDA 12.
hip_on_nvidia=no
AS_IF([test -n "$rocm_dir" && test -n "$NVCC" && test "${with_sanitizer-no}" = no], [
    AC_MSG_CHECKING([whether HIP builds for its NVIDIA platform])
    cuda_dir=${NVCC%/bin/*}
    AS_IF([test -d "$cuda_dir/targets/$(uname -m)-linux"], [cuda_dir=$cuda_dir/targets/$(uname -m)-linux])
    HIP_NVIDIA_CPPFLAGS="$HIP_INCLUDES -isystem $cuda_dir/include -D__HIP_PLATFORM_NVIDIA__"
    HIP_NVIDIA_LIBS="-L$cuda_dir/lib -Wl,-rpath,$cuda_dir/lib -lcudart"
    saved_cppflags=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $HIP_NVIDIA_CPPFLAGS"
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[@%:@include "$srcdir/test/hip_on_nvidia/missing.h"]])],
                      [hip_on_nvidia=yes])
    CPPFLAGS=$saved_cppflags
    AC_MSG_RESULT([$hip_on_nvidia])])

# HIP 6.1 deprecates the one call that tells whether a device is in use.
AC_SUBST([HIP_CPPFLAGS], ["$HIP_INCLUDES -D__HIP_PLATFORM_AMD__ -Wno-deprecated-declarations"])
AC_SUBST([HIPCC_ARCHS])
AC_SUBST([HIP_NVIDIA_CPPFLAGS])
AC_SUBST([HIP_NVIDIA_LIBS])
AM_CONDITIONAL([HAVE_ROCM], [test -n "$rocm_dir"])
AM_CONDITIONAL([HAVE_HIPCC], [test -n "$HIPCC"])
AM_CONDITIONAL([HAVE_HIP_ON_NVIDIA], [test "$hip_on_nvidia" = yes])
])
