"""Builds a folder that checks and times generated code on a machine with only a driver and Python: copy it there, and
run its on_device.py. A matrix has 32 MiB by default, which the cache of a large GPU can hold: give that more rows."""

import argparse
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from bench import on_device
from bench.paths import BIN, LLVM_BIN
from bench.processes import Command, Failure, run_program, start_daemon
from bench.workloads import COLUMNS, ROWS, Array, Workload, get_allowed_error, list_streaming

# Host code that copies between buffers on a device makes one call of the driver's own copy.
COPY = """
func.func @main(%from: memref<?xf32>) -> memref<?xf32> {
  %zero = arith.constant 0 : index
  %size = memref.dim %from, %zero : memref<?xf32>
  %to = memref.alloc(%size) : memref<?xf32>
  memref.copy %from, %to : memref<?xf32> to memref<?xf32>
  return %to : memref<?xf32>
}
"""
# What must be of one release with the loader, or needs that release.
C_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|gcc_s|stdc\+\+))\.so\.\d+")
# Parts of glibc that `kiln` does not link, but drivers do.
FOR_DRIVERS = ["libdl.so.2", "libpthread.so.0", "librt.so.1"]


def copy_program(folder: Path) -> None:
    for name in "lib", "libc":
        (folder / name).mkdir()
    run_program([LLVM_BIN / "llvm-strip", BIN / "kiln", "-o", folder / "kiln"])
    for path in map(Path, re.findall(r"(/\S+) \(0x", run_program(["ldd", BIN / "kiln"]))):
        shutil.copy(path, folder / ("libc" if C_LIBRARY.fullmatch(path.name) else "lib"))
        if path.name == "libc.so.6":
            for name in FOR_DRIVERS:
                shutil.copy(path.with_name(name), folder / "libc")


def sum_chunks(array: Array) -> list[float]:
    """What on_device.sum_chunks gives."""
    padded = np.pad(array.ravel(), (0, -array.size % len(on_device.WEIGHTS)))
    return [float(f"{each:.9g}") for each in padded.reshape(-1, len(on_device.WEIGHTS)) @ on_device.WEIGHTS]


def describe_result(expected: Array) -> dict[str, Any]:
    return {"shape": expected.shape, "sums": sum_chunks(expected), "errors": sum_chunks(get_allowed_error(expected))}


def describe_case(workload: Workload) -> dict[str, Any]:
    return {
        "inputs": [{"shape": shape, "positive": at in workload.positive} for at, shape in enumerate(workload.shapes)],
        "results": [describe_result(result) for result in workload.compute_expected(workload.make_inputs())],
    }


def pack(folder: Path, workloads: list[Workload], flags: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise Failure(f"{folder} is not empty")
    modules = {"copy": COPY} | {workload.name: workload.export() for workload in workloads}
    with tempfile.TemporaryDirectory() as scratch, start_daemon(Path(scratch, "daemon")) as daemon:
        for name, text in modules.items():
            (module := Path(scratch, f"{name}.mlir")).write_text(text)
            command: Command = [BIN / "kiln", "--server", daemon.address, "compile", module, "--emit=library", *flags]
            run_program([*command, "-o", module.with_suffix(".so")])
            shutil.copy(module.with_suffix(".so"), folder)
    (folder / "cases.json").write_text(json.dumps({workload.name: describe_case(workload) for workload in workloads}))
    copy_program(folder)
    shutil.copy(on_device.__file__, folder)


def parse_size(text: str) -> int:
    if not text.isdecimal() or int(text) < 2:
        raise argparse.ArgumentTypeError(f"'{text}' is no number from 2 up")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench pack", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    parser.add_argument("-t", "--target", action="append", required=True, help="as for kiln compile")
    parser.add_argument("--vulkan-env", metavar="ENV", help="as for kiln compile")
    parser.add_argument(
        "--rows", type=parse_size, default=ROWS, metavar="N", help="of each matrix; by default %(default)s"
    )
    parser.add_argument("--columns", type=parse_size, default=COLUMNS, metavar="N", help="by default %(default)s")
    arguments = parser.parse_args()
    flags = [f"--target={target}" for target in arguments.target]
    flags += [f"--vulkan-env={arguments.vulkan_env}"] if arguments.vulkan_env else []
    try:
        pack(arguments.folder, list_streaming(arguments.rows, arguments.columns), flags)
    except (Failure, OSError) as failure:
        sys.exit(f"bench: {failure}")
    size = sum(path.stat().st_size for path in arguments.folder.rglob("*"))
    print(f"{arguments.folder} has {size / 2**20:.0f} MiB. On the machine with the device, run its on_device.py.")


if __name__ == "__main__":
    main()
