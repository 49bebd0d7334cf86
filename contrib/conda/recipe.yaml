# The conda packages: libucx-replay (native) and ucx-replay (Python). Build them with:
# rattler-build build --recipe contrib/conda --output-dir FOLDER
context:
  version: 0.1.0

recipe:
  name: ucx-replay
  version: ${{ version }}

source:
  path: ../..

outputs:
  - package:
      name: libucx-replay
    build:
      skip: not linux
      script:
        - ./autogen.sh
        - ./configure --prefix="$PREFIX" --with-ucx="$PREFIX" --with-cuda="$BUILD_PREFIX"
          --without-rocm --without-mpi
        - make -j "$CPU_COUNT"
        - make install
        - find "$PREFIX/lib" -name '*replay*.la' -delete
    requirements:
      build:
        - ${{ compiler("c") }}
        - ${{ compiler("cxx") }}
        - ${{ stdlib("c") }}
        - autoconf
        - automake
        - libtool
        - make
        - pkg-config
        - cuda-version 12.9.*
        - cuda-cudart-dev
        - cuda-nvcc-impl
        - cuda-nvtx-dev
      host:
        - ucx
      run:
        # The releases whose private structures the plugin knows.
        - ucx >=1.18,<1.24
      ignore_run_exports:
        from_package: [ucx]
      run_exports:
        - ${{ pin_subpackage("libucx-replay", upper_bound="x") }}
    tests:
      - script:
          - export "$(ucx_replay_info --env)"
          - ucx_replay_info
          - ucx_replay_bench --table-size 64M --rows 1000 rows-put ring-gather

  - package:
      name: ucx-replay
    build:
      python:
        version_independent: true
      script: python -m pip install --no-deps --no-build-isolation ./bindings/python
    requirements:
      build:
        - ${{ compiler("c") }}
        - ${{ stdlib("c") }}
      host:
        - python 3.11.*
        - python-abi3
        - pip
        - setuptools >=77
      run:
        - python >=3.10
        - libucx-replay ==${{ version }}
    tests:
      - script: python -m ucx_replay

about:
  summary: A UCX transport that moves replay batches from host memory to GPUs
  license: BSD-3-Clause
  license_file: LICENSE
