# shellcheck shell=bash
# Shared by the scripts in contrib/: finds a toolchain, and builds under .build/.
# Progress goes to standard error, and logs to .build/.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
work=$root/.build
conda_env=$work/env
prefix=$work/prefix

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# logged NAME MESSAGE COMMAND...: quiet unless the command fails.
logged() {
    local log=$work/$1.log
    [ -z "$2" ] || echo "$2 ..." >&2
    shift 2
    "$@" </dev/null >"$log" 2>&1 || {
        tail -n 40 "$log" >&2
        die "'$1' failed; the whole log is $log"
    }
}

find_conda() {
    local tool
    for tool in micromamba "${MAMBA_EXE-}" mamba conda "${CONDA_EXE-}"; do
        [ -n "$tool" ] && command -v "$tool" && return
    done
    return 1
}

# conda_create FOLDER MESSAGE (--file FILE | PACKAGE...)
conda_create() {
    local tool create=(create --yes --prefix "$1") name=$1 message=$2
    tool=$(find_conda) || die "this needs micromamba, mamba or conda"
    shift 2
    if [ "$1" != --file ]; then
        create+=(--override-channels --channel conda-forge)
    elif [[ $tool != *micromamba ]]; then
        create=(env create "${create[@]:2}")
    fi
    CONDA_PKGS_DIRS=${CONDA_PKGS_DIRS:-$work/packages} MAMBA_ROOT_PREFIX=$work/mamba \
        CONDA_ALWAYS_YES=true logged "${name##*/}" "$message" "$tool" "${create[@]}" "$@"
}

create_conda_env() {
    # Everything built with the old environment goes with it.
    rm -rf "$conda_env" "$prefix" "$work"/{release,address,thread,hip7,ucx-*/} "$root/configure"
    conda_create "$conda_env" \
        "Installing UCX and the toolchain into .build/env (once; about 750 MB to fetch)" \
        --file "$root/environment.yml"
}

use_conda_env() {
    export PATH=$conda_env/bin:$PATH
    export PKG_CONFIG_PATH=$conda_env/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
    configure_flags=(--with-ucx="$conda_env" --with-cuda="$conda_env" --enable-werror
        CC=gcc CXX=g++ CFLAGS="-O2 -g" CXXFLAGS="-O1 -g1" CPPFLAGS= LDFLAGS=)
}

use_system_ucx() {
    local tool missing=()
    for tool in pkg-config autoreconf automake libtoolize make cc c++; do
        command -v "$tool" >/dev/null || missing+=("$tool")
    done
    pkg-config --exists 'ucx >= 1.18' 'ucx < 1.24' 2>/dev/null || missing+=("UCX 1.18 to 1.23")
    [ ${#missing[@]} = 0 ] || die "install micromamba, mamba or conda, and this will fetch" \
        "the rest. To do without, install: ${missing[*]} (UCX must be in PKG_CONFIG_PATH)"

    PATH=$(pkg-config --variable=prefix ucx)/bin:$PATH
    configure_flags=(CXXFLAGS="-O1 -g1")
}

setup_toolchain() {
    local wanted stamp=$conda_env/.made-from
    [[ $root != *[[:space:]:]* ]] ||
        die "autotools cannot build in a path with a space or a colon; move $root"

    # An environment does not survive a move of the checkout.
    wanted=$(echo "$root" && cat "$root/environment.yml")
    if [ -f "$stamp" ] && [ "$(cat "$stamp")" = "$wanted" ]; then
        use_conda_env
    elif find_conda >/dev/null; then
        create_conda_env
        echo "$wanted" >"$stamp"
        use_conda_env
    else
        use_system_ucx
    fi
}

# build NAME [TARGET [CONFIGURE_FLAG]...]: into .build/NAME.
build() {
    local name=$1 target=${2-all} flags=("${@:3}") message='' archs=()
    case $name in
    address) flags=("--with-sanitizer=address,undefined" --without-rocm --without-mpi) ;;
    thread) flags=(--with-sanitizer=thread --without-rocm --without-mpi) ;;
    esac
    # To save time, the other builds optimize less and have only PTX, which any NVIDIA GPU can run.
    [ "$name" = release ] || archs=(NVCC_ARCHS=) flags+=(CFLAGS="-O1 -g1" CXXFLAGS="-Og -g1")

    [ -x "$root/configure" ] || logged autogen "Generating configure" "$root/autogen.sh"
    if [ ! -f "$work/$name/Makefile" ]; then
        mkdir -p "$work/$name"
        logged "$name-configure" "Configuring the $name build" env -C "$work/$name" \
            "$root/configure" --prefix="$prefix" --libdir="$prefix/lib" \
            "${configure_flags[@]}" "${flags[@]}"
        message="Building"
    fi

    [ "$target" != check-programs ] || message="Building the $name tests"
    logged "$name-make" "$message" make -C "$work/$name" -j "$(nproc)" "${archs[@]}" "$target"
}

install_release() {
    local stamp=$prefix/.installed
    build release
    # Install only after a change, because other commands may be running the installed files.
    if [ ! -f "$stamp" ] || [ -n "$(find "$work/release" -maxdepth 2 -newer "$stamp" \
        \( -name '*replay*.la' -o -name 'ucx_replay_[bir]*' -o -name '*.pc' \))" ]; then
        logged install "" make -C "$work/release" install
        touch "$stamp"
    fi
}

# Builds the Python package's compiled module beside its source, if there is a Python to use it.
build_python_module() {
    local module=$root/bindings/python/ucx_replay/_compiled include
    [ "$module.c" -nt "$module.abi3.so" ] || return 0
    include=$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))' 2>/dev/null) || return 0
    [ ! -f "$include/Python.h" ] || logged python-module "" cc -O2 -Wall -Wextra -Werror \
        -Wno-unused-parameter -shared -fPIC -isystem "$include" "$module.c" -o "$module.abi3.so"
}

# Builds what is out of date, and puts the result on the paths.
setup() {
    mkdir -p "$work" || die "cannot write to $root"
    {
        # Several commands may start at once, as under mpirun.
        ! command -v flock >/dev/null || flock 9
        setup_toolchain
        install_release
        build_python_module
    } 9>"$work/lock"

    export PATH=$prefix/bin:$PATH
    export PKG_CONFIG_PATH=$prefix/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
    export PYTHONPATH=$root/bindings/python${PYTHONPATH:+:$PYTHONPATH}
    export UCX_PLUGIN_PATH=$prefix/lib/ucx${UCX_PLUGIN_PATH:+:$UCX_PLUGIN_PATH}
    pkg-config --atleast-version=1.22 ucx || export "$(ucx_replay_info --env)"
}
