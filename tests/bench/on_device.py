#!/usr/bin/env python3
"""Checks and times the libraries that `scripts/bench pack` has put beside this file, and gives the bandwidth of each as
a share of that of the driver's copy. It needs a device's driver, and of Python 3.8 only the standard library."""

from __future__ import annotations

import argparse
import array
import ast
import json
import math
import operator
import os
import random
import re
import statistics
import struct
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
TARGET_SHARE = 0.85
#: Whole results would be too large to carry, so each chunk of one is known by its weighted sum. The weights all differ,
#: so that an element in the wrong place shows too.
WEIGHTS = [1 + index * 157 % 256 / 256 for index in range(256)]


class Failure(Exception):
    """`kiln` failed, or a result is wrong."""


def make_floats(shape: Sequence[int], seed: int, is_positive: bool) -> bytearray:
    """Little-endian f32, from -2 or from 0 up to 2. They are multiples of 1/128, so that sums of millions of the signed
    ones are exact in any order, and a tight tolerance holds for every compiler."""
    numbers = [(index - 127.5) / 64 for index in range(256)]
    packed = struct.pack("<256f", *(map(abs, numbers) if is_positive else numbers))
    count, generator, piece = math.prod(shape), random.Random(seed), 2**20
    pieces = (generator.getrandbits(8 * piece).to_bytes(piece, "little") for _ in range(0, count, piece))
    choices, data = b"".join(pieces)[:count], bytearray(4 * count)
    for byte in range(4):
        data[byte::4] = choices.translate(packed[byte::4])
    return data


def write_npy(path: Path, shape: Sequence[int], data: bytearray) -> Path:
    header = repr({"descr": "<f4", "fortran_order": False, "shape": tuple(shape)}).ljust(117) + "\n"
    path.write_bytes(b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + data)
    return path


def read_npy(path: Path, shape: Sequence[int]) -> bytes:
    with path.open("rb") as file:
        header = ast.literal_eval(file.read(int.from_bytes(file.read(10)[8:], "little")).decode())
        if (header["descr"], header["shape"]) != ("<f4", tuple(shape)):
            raise Failure(f"{path.stem} is {header['descr']} {header['shape']}, not <f4 {tuple(shape)}")
        return file.read()


def sum_chunks(data: bytes) -> list[float]:
    values, step = array.array("f", data), len(WEIGHTS)
    return [sum(map(operator.mul, values[at : at + step], WEIGHTS)) for at in range(0, len(values), step)]


def check_result(path: Path, expected: dict[str, Any]) -> None:
    sums = sum_chunks(read_npy(path, expected["shape"]))
    for chunk, (want, error) in enumerate(zip(expected["sums"], expected["errors"])):  # noqa: B905
        if not abs(sums[chunk] - want) <= error:
            place = f"{path.stem} is wrong from element {chunk * len(WEIGHTS)} on"
            raise Failure(f"{place}: the weighted sum is {sums[chunk]:.7g}, not {want:.7g}")


class Runner:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self.arguments, self.scratch, self.device = arguments, scratch, "no device"
        folders = [HERE / "lib", *([] if arguments.system_libc else [HERE / "libc"])]
        search = ":".join(filter(None, [*map(str, folders), os.environ.get("LD_LIBRARY_PATH")]))
        self.environment = {**os.environ, "LD_LIBRARY_PATH": search}
        self.command = [*([] if arguments.system_libc else HERE.glob("libc/ld-linux*")), HERE / "kiln"]

    def run(self, name: str, inputs: Sequence[Path], outputs: Sequence[Path | str]) -> float:
        """The median seconds of a call, by the device's own clock."""
        words: list[Path | str] = ["run", HERE / f"{name}.so", f"--repeat={self.arguments.repeat}"]
        words += [f"--input={path}" for path in inputs] + [f"--output={path}" for path in outputs]
        words += [f"--target={self.arguments.target}"] if self.arguments.target else []
        done = subprocess.run([*self.command, *words], env=self.environment, capture_output=True, text=True)
        timing = re.search(r" on (.*), \d+ calls?: median ([\d.]+) (us|ms)", done.stderr)
        if done.returncode or not timing:
            raise Failure(done.stderr.strip() or f"kiln ended with status {done.returncode}")
        self.device = timing[1]
        # A tiny call may be printed as 0.0 us.
        return max(float(timing[2]), 0.05) * {"us": 1e-6, "ms": 1e-3}[timing[3]]

    def measure(self, name: str, case: dict[str, Any]) -> tuple[int, list[float], list[float]]:
        """The bytes that the case must read and write, its times, and those of a copy that moves as many."""
        inputs = [
            write_npy(self.scratch / f"input{at}.npy", each["shape"], make_floats(each["shape"], at, each["positive"]))
            for at, each in enumerate(case["inputs"])
        ]
        outputs = [self.scratch / f"result{at}.npy" for at in range(len(case["results"]))]
        shape = [sum(math.prod(each["shape"]) for each in case["inputs"] + case["results"]) // 2]
        original = make_floats(shape, 0, False)
        source, copy = write_npy(self.scratch / "source.npy", shape, original), self.scratch / "copy.npy"

        self.run(name, inputs, outputs)
        for at, path in enumerate(outputs):
            check_result(path, case["results"][at])
        self.run("copy", [source], [copy])
        if read_npy(copy, shape) != original:
            raise Failure("the device's copy is wrong")

        times, copy_times = [], []
        for _ in range(self.arguments.rounds):
            times.append(self.run(name, inputs, [os.devnull] * len(outputs)))
            copy_times.append(self.run("copy", [source], [os.devnull]))
        return 2 * len(original), times, copy_times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-t", "--target", help="which of the libraries' targets to run; by default the best that this machine can")
    add("--rounds", type=int, default=3, metavar="N", help="the turns that a case and the copy take; by default 3")
    add("--repeat", type=int, default=100, metavar="N", help="the calls of a turn; by default 100")
    add("--system-libc", action="store_true", help="for a driver that needs a newer glibc than the folder's")
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.repeat) < 1:
        parser.error("--rounds and --repeat must be at least 1")

    cases, shares = json.loads((HERE / "cases.json").read_text()), []
    print("| Case | MiB | us | GB/s | Copy's GB/s | Share of the copy's (least to most) |\n" + "| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(arguments, Path(scratch))
        for name, case in cases.items():
            try:
                size, times, copy_times = runner.measure(name, case)
            except Failure as failure:
                print(f"{name}: {failure}", file=sys.stderr, flush=True)
                continue
            seconds, copy_seconds = statistics.median(times), statistics.median(copy_times)
            ratios = list(map(operator.truediv, copy_times, times))
            shares.append(statistics.median(ratios))
            figures = [size / 2**20, seconds * 1e6, size / seconds / 1e9, size / copy_seconds / 1e9]
            share = f"{shares[-1]:.0%} ({min(ratios):.0%} to {max(ratios):.0%})"
            print("|", " | ".join([name, *(f"{figure:.1f}" for figure in figures), share]), "|", flush=True)
    reached = sum(share >= TARGET_SHARE for share in shares)
    print(f"\nOn {runner.device}, {len(shares)} of {len(cases)} are right, and {reached} reach {TARGET_SHARE:.0%}.")
    sys.exit(len(shares) < len(cases))


if __name__ == "__main__":
    main()
