"""How the benchmark runs IREE's compiler."""

from pathlib import Path

from bench.paths import PACKAGES
from bench.processes import Command

# The `iree-compile` on PATH is a Python script that starts this one.
PROGRAM = PACKAGES / "iree" / "compiler" / "_mlir_libs" / "iree-compile"

#: By Kiln's name for the same target.
FLAGS = {
    # It has no description of sm_90, and it stops at PTX even with --iree-cuda-use-ptxas.
    "compute_89": ["--iree-hal-target-device=cuda", "--iree-cuda-target=sm_89", "--iree-cuda-target-features=+ptx78"],
    "gfx942": ["--iree-hal-target-device=hip", "--iree-rocm-target=gfx942"],
    # Its default is a phone. This is a desktop GPU, as Kiln's default environment is.
    "vulkan": ["--iree-hal-target-device=vulkan", "--iree-vulkan-target=ampere"],
    "native": [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=host",
    ],
}


def make_command(module: Path, target: str, output: Path, *flags: str) -> Command:
    return [PROGRAM, module, "-o", output, *FLAGS[target], *flags]
