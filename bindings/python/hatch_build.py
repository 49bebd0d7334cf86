"""Compiles the plugin, the library and the tools into the wheel, against NVIDIA's libucx wheel.

It does not use the autotools build, because installing from a git URL must work without autotools.
"""

import importlib.metadata
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

DEFAULT_LIBUCX = "libucx-cu12==1.22.*"
# This is CUDA 13 because PyPI has no nvcc for CUDA 12
NVCC_FROM_PYPI = "cuda-toolkit[nvcc,nvvm,crt,cudart,cccl,nvtx]==13.0.*"
PLUGIN_FLAGS = ["-Wl,-z,lazy", "-Wl,-z,nodelete"]


def distribution_of(package: str) -> importlib.metadata.Distribution:
    names = importlib.metadata.packages_distributions().get(package)
    if not names:
        raise RuntimeError(f"{package} is not installed; install {DEFAULT_LIBUCX} to build with")
    return importlib.metadata.distribution(names[0])


def given_nvcc() -> str | None:
    path = f"{os.environ.get('PATH', '')}:/usr/local/cuda/bin"
    return os.environ.get("NVCC", "").strip() or shutil.which("nvcc", path=path)


def find_nvcc() -> Path | None:
    name = given_nvcc()
    if name is None:
        files = importlib.metadata.files("nvidia-cuda-nvcc") or []
        name = next(str(file.locate()) for file in files if file.name == "nvcc")
    if name.lower() == "no":
        return None
    if not (path := shutil.which(name)):
        raise RuntimeError(f"NVCC is '{name}', which is no program; give a path, or 'no'")
    return Path(path)


class NativeBuild:
    """Builds the native code in a scratch folder, and leaves the files to install under `out`."""

    def __init__(self, root: Path, folder: Path, ucx: Path, version: str) -> None:
        self.src, self.folder, self.ucx, self.out = root / "src", folder, ucx, folder / "out"
        makefiles = [path.read_text() for path in self.src.rglob("Makefile.am")]
        self.makefile = "".join(makefiles).replace("\\\n", " ")
        self.cc = [*shlex.split(os.environ.get("CC") or "cc"), "-O2", "-fPIC", "-flto"]
        self.cc += ["-std=gnu11", "-fno-semantic-interposition", "-fno-strict-aliasing"]
        self.cc += [f"-I{folder}", f"-I{self.src}", f"-I{self.src}/ring/include"]
        self.cc += ["-isystem", f"{ucx}/include"]
        self.config = {
            "_GNU_SOURCE": "1",
            "PACKAGE_STRING": f'"ucx-replay {version}"',
            "UCX_REPLAY_PLUGIN_DIR": '"$ORIGIN/../lib/ucx"',
        }

    def run(self, *command: object) -> None:
        subprocess.run([str(word) for word in command], cwd=self.folder, check=True)

    def sources(self, target: str) -> list[Path]:
        """Reads a target's sources from the Automake files, so that they are listed only once."""
        lists = re.findall(rf"^{target}_SOURCES *\+?=(.*)", self.makefile, re.MULTILINE)
        names = re.findall(r"src/(\S+\.[cS])\b", " ".join(lists))
        return [self.src / name for name in sorted(names)]

    def make_kernels(self, nvcc: Path | None) -> None:
        image = self.folder / "src/uct/cuda_copy/kernel.fatbin"
        image.parent.mkdir(parents=True)
        image.touch()
        if nvcc is None:
            return

        flags = ["-std=c++17", "-Wno-deprecated-gpu-targets", "-arch=all-major", f"-I{self.src}"]
        if compiler := shutil.which(os.environ.get("CXX", "")):
            flags += ["-ccbin", compiler]
        try:
            self.run(nvcc, *flags, "-fatbin", self.src / "uct/gpu/kernels/module.cu", "-o", image)
        except subprocess.CalledProcessError:
            raise RuntimeError(
                f"{nvcc} cannot compile the kernels; set NVCC to one from 11.5 up, or to 'no', "
                "or CXX to a compiler that it takes"
            ) from None

        for header in nvcc.parent.parent.glob("include/nvtx3/nvToolsExt.h"):
            self.cc += ["-idirafter", str(header.parent.parent)]
            self.config["HAVE_NVTX"] = "1"

    def link(self, name: str, sources: list[Path], *flags: str, exports: str = "") -> None:
        path = self.out / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if exports:
            flags += ("-shared", f"-Wl,-soname,{path.name}", *PLUGIN_FLAGS)
            flags += (f"-Wl,--version-script={self.src / exports}",)

        # The run path leads from ucx_replay/_native to our libraries and to the libucx package
        top = "$ORIGIN" + "/.." * name.count("/")
        flags += (f"-Wl,-rpath,{top}/lib:{top}/../../libucx/lib", "-Wl,--as-needed")
        flags += (f"-L{self.ucx}/lib", "-lucp", "-luct", "-lucs", "-lucm", "-ldl", "-lrt", "-lm")
        self.run(*self.cc, *sources, "-pthread", "-s", "-o", path, *flags)

    def make_plugin(self) -> None:
        sources = [*self.sources("src_libcore_la"), self.src / "uct/rocm_copy/rocm_absent.c"]
        self.link("lib/ucx/libuct_replay.so.0", sources, exports="uct/libuct_replay.map")

    def make_rest(self) -> None:
        module = self.sources("src_libucs_replay_la")
        self.link("lib/ucx/libucs_replay.so.0", module, exports="ucs/libucs_replay.map")
        preload = module + self.sources("src_libreplay_preload_la")
        self.link(
            "lib/ucx/libreplay_preload.so.0", preload, exports="uct/abi/libreplay_preload.map"
        )
        ring = "lib/libucx_replay.so.0"
        self.link(ring, self.sources("src_libucx_replay_la"), exports="ring/libucx_replay.map")
        for tool in ("ucx_replay_info", "ucx_replay_run"):
            self.link(f"bin/{tool}", self.sources(tool))
        self.link("bin/ucx_replay_bench", self.sources("ucx_replay_bench"), str(self.out / ring))

    def make_module(self) -> Path:
        """Builds the package's compiled module, which needs only Python's headers."""
        source = self.src.parent / "bindings/python/ucx_replay/_compiled.c"
        module = self.folder / "_compiled.abi3.so"
        self.run(
            *self.cc, "-I", sysconfig.get_path("include"), "-shared", "-s", source, "-o", module
        )
        return module

    def make(self) -> None:
        self.make_kernels(find_nvcc())
        lines = [f"#define {name} {value}\n" for name, value in self.config.items()]
        (self.folder / "config.h").write_text("".join(lines))
        with ThreadPoolExecutor() as pool:
            for job in [pool.submit(self.make_plugin), pool.submit(self.make_rest)]:
                job.result()

        # UCX looks for modules with the same suffix as its own library, and the libucx package
        # opens that as "libucs.so". So provide each module without the ".0" too.
        for module in self.out.glob("lib/ucx/libuc*.so.0"):
            shutil.copy(module, module.with_suffix(""))


class NativeHook(BuildHookInterface[Any]):
    def dependencies(self) -> list[str]:
        libucx = os.environ.get("UCX_REPLAY_LIBUCX", "").strip() or DEFAULT_LIBUCX
        return [libucx] + ([] if given_nvcc() else [NVCC_FROM_PYPI])

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("an editable install has no native code; use contrib/env for that")

        libucx = distribution_of("libucx")
        release = ".".join(libucx.version.split(".")[:2])
        self.scratch = tempfile.TemporaryDirectory()
        ucx = Path(str(libucx.locate_file("libucx")))
        build = NativeBuild(Path(self.root), Path(self.scratch.name), ucx, self.metadata.version)
        build.make()

        build_data["force_include"][str(build.out)] = "ucx_replay/_native"
        module = build.make_module()
        build_data["force_include"][str(module)] = f"ucx_replay/{module.name}"
        build_data["dependencies"].append(f"{libucx.name}=={release}.*")
        build_data["pure_python"] = False
        build_data["tag"] = f"cp310-abi3-{sysconfig.get_platform().replace('-', '_')}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
