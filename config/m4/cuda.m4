# Finds nvcc. Only the kernels need it: the CUDA engine builds regardless.
AC_DEFUN([UCX_REPLAY_CHECK_CUDA], [
AC_ARG_WITH([cuda],
    [AS_HELP_STRING([--with-cuda=DIR],
                    [the CUDA toolkit, for the copy kernels (default: nvcc on PATH, if any)])],
    [], [with_cuda=check])

AS_CASE([$with_cuda],
    [no], [NVCC=],
    [yes|check], [AC_PATH_PROG([NVCC], [nvcc], [], [$PATH:/usr/local/cuda/bin])],
    [AC_PATH_PROG([NVCC], [nvcc], [], [$with_cuda/bin])])

cuda_kernels="none, so small copies are slower; pass --with-cuda=DIR"
AS_IF([test -n "$NVCC"], [
    AC_MSG_CHECKING([whether $NVCC works])
    # Give the compiler's full path: nvcc looks for a bare name in its own folder first.
    cuda_cxx=$(echo $CXX | awk '{print (/^[[^ ]]*ccache /) ? $[]2 : $[]1}')
    NVCC_FLAGS="-ccbin $(command -v "$cuda_cxx") -std=c++17 -Wno-deprecated-gpu-targets"
    # Code for architecture x.0 runs on any x.y, and the included PTX runs on later GPUs.
    NVCC_ARCHS=-arch=all-major

    echo '__global__ void kernel() {}' > conftest.cu
    AS_IF([$NVCC --help | grep -q all-major &&
           $NVCC $NVCC_FLAGS -fatbin conftest.cu -o conftest.fatbin >&AS_MESSAGE_LOG_FD 2>&1],
          [cuda_kernels="for every GPU that $NVCC knows"
           AC_MSG_RESULT([yes])],
          [NVCC=
           AC_MSG_RESULT([no: it is older than 11.5, or fails with $CXX; see config.log])])
    rm -f conftest.cu conftest.fatbin])

AS_IF([test -z "$NVCC" && test "$with_cuda" != no && test "$with_cuda" != check],
      [AC_MSG_ERROR([--with-cuda=$with_cuda has no working nvcc])])

# NVTX is header-only. Use the headers of nvcc's toolkit, last in the include path.
nvtx="no; install the toolkit's NVTX headers"
for dir in ${NVCC:+"${NVCC%/bin/*}"/include "${NVCC%/bin/*}"/targets/*/include}; do
    AS_IF([test -f "$dir/nvtx3/nvToolsExt.h"], [nvtx=yes NVTX_CPPFLAGS="-idirafter $dir"])
done
AS_IF([test "$nvtx" = yes], [AC_DEFINE([HAVE_NVTX], [1], [Define if NVTX's headers are there.])])

AC_SUBST([NVTX_CPPFLAGS])
AC_SUBST([NVCC_FLAGS])
AC_SUBST([NVCC_ARCHS])
AM_CONDITIONAL([HAVE_NVCC], [test -n "$NVCC"])
])
