# The toolchain that contrib/env, contrib/demo and contrib/check install.
name: ucx-replay
channels:
  - conda-forge
  - nodefaults
dependencies:
  - ucx=1.22.0
  # CUDA 12 builds kernels for every GPU from Pascal to Blackwell.
  - cuda-version=12.9
  - cuda-cudart-dev
  - cuda-nvcc-impl
  - cuda-nvtx-dev
  - cuda-profiler-api # for HIP's NVIDIA platform, which a test builds
  # An old glibc keeps contrib/bundle portable.
  - sysroot_linux-64=2.28
  - gcc=14
  - gxx=14
  - autoconf=2.72
  - automake=1.19
  - libtool=2.5
  - make=4.4
  - pkg-config=0.29
  - patchelf=0.19
  - xz=5
  # For the examples, the benchmark between processes, and their tests.
  - openmpi=5
  - ucc=1.8
  - mpi4py=4
  # For the Python package's tests and example. This PyTorch is for the CPU.
  - pytorch=2.13.*=cpu_generic*
  - numpy=2
  - gymnasium=1
  # Tests and linters.
  - gtest=1.18
  - libvulkan-headers=1
  - libvulkan-loader=1
  - python=3.12
  - pytest=9
  - pyelftools=0.32
  - clang-21=21.1.8 # for its headers, which clang-tidy needs
  - clang-format=21.1.8
  - clang-tools=21.1.8
  - mypy=1.20
  - hatchling=1 # for the types of the wheel's build hook
  - ruff=0.16
  - shellcheck=0.11
  # The buffers that the tests compare Replay with, and NIXL, which has UCX 1.23.
  - pip
  - pip:
      - nixl==1.5.2
      - safetensors==0.8.0
      - stable-baselines3==2.9.2
      - torchrl==0.14.1
