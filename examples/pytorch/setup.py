"""Builds the extension for this processor, and for the PyTorch that is installed."""

import platform
import shlex
import subprocess
from pathlib import Path

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

ROOT = Path(__file__).resolve().parents[2]

try:
    headers = subprocess.check_output(["pkg-config", "--cflags", "eigen3 >= 3.4", "xsimd >= 13"], text=True)
except (OSError, subprocess.CalledProcessError):
    raise SystemExit(
        "winopool needs Eigen 3.4 and xsimd 13 or newer, found through pkg-config. Install them, as with "
        "`conda install -c conda-forge eigen xsimd pkg-config`, or add their .pc files to PKG_CONFIG_PATH."
    ) from None

kernels = CppExtension(
    "winopool_torch._kernels",
    # tools/common compiles the operators in every type and layout, apart from PyTorch's headers.
    sources=[
        *(str(ROOT / "tools/common" / name) for name in ("conv.cpp", "pool.cpp")),
        *map(str, Path("src").glob("*.cpp")),
    ],
    include_dirs=[str(ROOT), str(ROOT / "include")],
    extra_compile_args=[
        *shlex.split(headers),
        "-std=c++20",
        "-march=native" if platform.machine() == "x86_64" else "-mcpu=native",
        "-fvisibility=hidden",
        # These undo Python's own flags.
        "-O2",
        "-g0",
        "-fno-wrapv",
    ],
)
setup(ext_modules=[kernels], cmdclass={"build_ext": BuildExtension})
