"""Compiles the plugin, the library and the tools into the wheel, against NVIDIA's libucx wheel.

It does not use the autotools build, because installing from a git URL must work without autotools.
"""

import importlib.metadata
import json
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

# The wheel serves all these releases, whichever gives the headers
UCX_RELEASES = ">=1.18,<1.24"
DEFAULT_LIBUCX = "libucx-cu12"
DEFAULT_ROCM_ARCHS = "gfx908 gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1201"
# This is CUDA 13 because PyPI has no nvcc for CUDA 12
NVCC_FROM_PYPI = "cuda-toolkit[nvcc,nvvm,crt,cudart,cccl,nvtx]==13.0.*"


def distribution_of(package: str) -> importlib.metadata.Distribution:
    names = importlib.metadata.packages_distributions().get(package)
    if not names:
        raise RuntimeError(f"{package} is not installed; install {DEFAULT_LIBUCX} to build with")
    return importlib.metadata.distribution(names[0])


def wanted_libucx() -> str:
    """The packages for CUDA 12 and 13 overwrite each other, so keep the one that is installed."""
    installed = importlib.metadata.distributions(path=[sysconfig.get_path("purelib")])
    names = [each.name for each in installed if re.match(r"libucx[-_]", each.name or "")]
    default = f"{names[0] if names else DEFAULT_LIBUCX}{UCX_RELEASES}"
    return os.environ.get("UCX_REPLAY_LIBUCX", "").strip() or default


def find_rocm() -> Path | None:
    """Looks where configure does, for a HIP that the engine knows."""
    for folder in filter(None, [os.environ.get("ROCM_PATH", "").strip(), "/opt/rocm", "/usr"]):
        if (header := Path(folder, "include/hip/hip_version.h")).exists():
            numbers = re.findall(r"define HIP_VERSION_M..OR +(\d+)", header.read_text())
            return Path(folder) if (5, 2) <= tuple(map(int, numbers)) < (8, 0) else None
    return None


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

    def make_rocm_kernels(self, hipcc: Path) -> None:
        image = self.folder / "src/uct/rocm_copy/kernel.hsaco"
        image.parent.mkdir(parents=True)
        image.touch()
        if not hipcc.exists():
            return

        genco = ["env", "HIP_PLATFORM=amd", str(hipcc), "--genco"]
        (empty := self.folder / "empty.hip").touch()

        def knows(flag: str) -> bool:
            probe = [*genco, "-nogpuinc", flag, str(empty), "-o", f"{empty}.out"]
            return subprocess.run(probe, capture_output=True, check=False).returncode == 0

        given = os.environ.get("ROCM_ARCHS", "").strip().lower()
        archs = [
            f"--offload-arch={a}" for a in re.findall(r"[^\s,;]+", given or DEFAULT_ROCM_ARCHS)
        ]
        if archs := archs if given else list(filter(knows, archs)):
            flags = ["-std=c++17", f"-I{self.src}", "-include", "hip/hip_runtime.h"]
            self.run(*genco, *archs, *flags, self.src / "uct/gpu/kernels/module.cu", "-o", image)

    def link(self, name: str, sources: list[Path], *flags: str, exports: str = "") -> None:
        path = self.out / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if exports:
            flags += ("-shared", f"-Wl,-soname,{path.name}", "-Wl,-z,nodelete")
            flags += (f"-Wl,--version-script={self.src / exports}",)

        flags += ("-Wl,--as-needed", "-ldl", "-lrt", "-lm")
        if not name.startswith("lib/ucx/"):
            # The run path leads from ucx_replay/_native to our libraries and to the libucx package
            flags += ("-Wl,-rpath,$ORIGIN/../lib:$ORIGIN/../../../libucx/lib", f"-L{self.ucx}/lib")
            flags += ("-lucp", "-luct", "-lucs", "-lucm")
        self.run(*self.cc, *sources, "-pthread", "-s", "-o", path, *flags)

    def make_transport(self) -> None:
        folder, flags = self.src / "uct/rocm_copy", []
        engine = {folder / "rocm_absent.c"}
        if rocm := find_rocm():
            self.make_rocm_kernels(rocm / "bin/hipcc")
            engine ^= set(folder.glob("*.[cS]"))
            flags += ["-idirafter" if rocm == Path("/usr") else "-isystem", f"{rocm}/include"]
            flags += ["-D__HIP_PLATFORM_AMD__", "-Wno-deprecated-declarations"]
            flags += [f"-DUCT_REPLAY_ROCM_LIBDIR={json.dumps(f'{rocm}/lib', ensure_ascii=False)}"]
        sources = [*self.sources("src_libcore_la"), *sorted(engine)]
        name = "lib/ucx/libucx_replay_transport.so.0"
        self.link(name, sources, *flags, exports="uct/transport.map")

    def make_rest(self) -> None:
        plugin = self.sources("src_libuct_replay_la")
        self.link("lib/ucx/libuct_replay.so.0", plugin, exports="uct/abi/libuct_replay.map")
        module = self.sources("src_libucs_replay_la")
        self.link("lib/ucx/libucs_replay.so.0", module, exports="ucs/libucs_replay.map")
        preload = module + self.sources("src_libreplay_preload_la")
        self.link(
            "lib/ucx/libreplay_preload.so.0", preload, exports="uct/abi/libreplay_preload.map"
        )
        ring = "lib/libucx_replay.so.0"
        for name in ring, "lib/ucx/libucx_replay_unbound.so.0":
            self.link(name, self.sources("src_libucx_replay_la"), exports="ring/libucx_replay.map")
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
            for job in [pool.submit(self.make_transport), pool.submit(self.make_rest)]:
                job.result()

        # UCX looks for modules with the same suffix as its own library. The libucx package opens
        # that as "libucs.so", and NIXL's as ".so.0.0.0". A wheel can hold no links.
        for module in list(self.out.glob("lib/ucx/libuc[st]_replay.so.0")):
            shutil.copy(module, module.with_suffix(""))
            shutil.copy(module, f"{module}.0.0")


class NativeHook(BuildHookInterface[Any]):
    def dependencies(self) -> list[str]:
        return [wanted_libucx()] + ([] if given_nvcc() else [NVCC_FROM_PYPI])

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("an editable install has no native code; use contrib/env for that")

        libucx = distribution_of("libucx")
        self.scratch = tempfile.TemporaryDirectory()
        ucx = Path(str(libucx.locate_file("libucx")))
        build = NativeBuild(Path(self.root), Path(self.scratch.name), ucx, self.metadata.version)
        build.make()

        build_data["force_include"][str(build.out)] = "ucx_replay/_native"
        module = build.make_module()
        build_data["force_include"][str(module)] = f"ucx_replay/{module.name}"
        build_data["dependencies"].append(libucx.name + UCX_RELEASES)
        build_data["pure_python"] = False
        build_data["tag"] = f"cp310-abi3-{sysconfig.get_platform().replace('-', '_')}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
