"""Describes the hardware and the build that a part was measured with."""

import json
import os
import platform
import re
import shlex
import subprocess
from pathlib import Path

VECTOR_EXTENSIONS = ("avx2", "avx512f", "avx512_bf16", "amx_bf16", "asimd", "bf16", "sve", "sve2")


def hardware() -> str:
    lscpu = subprocess.check_output(["lscpu"], text=True, env=os.environ | {"LC_ALL": "C"})
    facts = dict(re.findall(r"^\s*([^:\n]+): +(.*)$", lscpu, re.MULTILINE))
    family = f" (family {facts['CPU family']}, model {facts['Model']})" if "CPU family" in facts else ""
    parts = [
        facts["Model name"] + family,
        f"{facts['CPU(s)']} CPUs",
        " ".join(name for name in VECTOR_EXTENSIONS if name in facts["Flags"].split()),
        *(f"{level} {facts[f'{level} cache']}" for level in ("L1d", "L2", "L3") if f"{level} cache" in facts),
        platform.system() + (f" under {facts['Hypervisor vendor']}" if "Hypervisor vendor" in facts else ""),
    ]
    return "; ".join(parts)


def compiler(bench: Path) -> str:
    """The version, and the flags that affect speed, from the Meson build folder that holds `bench`."""
    build = bench.resolve().parents[1]
    if not (build / "compile_commands.json").exists():
        raise FileNotFoundError(f"{bench} is not in its Meson build folder, so its compiler is unknown")
    version = json.loads((build / "meson-info/intro-compilers.json").read_text())["host"]["cpp"][
        "full_version"
    ]
    commands = json.loads((build / "compile_commands.json").read_text())
    command = next(entry["command"] for entry in commands if entry["file"].endswith("bench/our_conv.cpp"))
    flags = [word for word in shlex.split(command) if re.match(r"-(O|m|std=|DNDEBUG|f(?!diagnostics))", word)]
    return f"{version} with `{' '.join(dict.fromkeys(flags))}`"
