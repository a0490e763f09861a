"""Finds how well a launch's accesses to global memory coalesce, from the addresses of some warps' lanes."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.lanes import Access, Instruction, Kernel, Thread
from bench.paths import LLVM_BIN
from bench.processes import run_program

#: The least that a GPU moves to or from its memory.
SECTOR_BYTES = 32
WIDE_BYTES = 16
#: How many of a launch's warps are followed, evenly spread from its first to its last.
WARPS = 5


@dataclass
class Traffic:
    """In bytes, of loads and stores together."""

    #: What lanes ask for. A byte that several lanes ask for in one instruction counts once.
    used: float = 0
    #: The part of it that is in aligned accesses of 128 bits.
    wide: float = 0
    #: The sectors that each instruction touches.
    moved: float = 0

    def add(self, accesses: Sequence[Access], weight: float) -> None:
        """One instruction of one warp, which stands for `weight` warps."""
        used = {at for access in accesses for at in range(access.address, access.address + access.size)}
        self.used += weight * len(used)
        self.moved += weight * SECTOR_BYTES * len({at // SECTOR_BYTES for at in used})
        alignment = int(re.findall(r"align (\d+)", accesses[0].instruction.text)[0])
        if min(accesses[0].size, alignment) >= WIDE_BYTES:
            self.wide += weight * len(used)


def merge_accesses(path: Path, chip: str) -> str:
    """The LLVM IR in `path`, after the pass with which code generators join a lane's neighbouring accesses."""
    return run_program([LLVM_BIN / "opt", "-S", f"-mcpu={chip}", "-passes=load-store-vectorizer", path])


def split(index: int, extent: Sequence[int]) -> Iterator[int]:
    for size in extent:
        index, part = divmod(index, size)
        yield part


def make_registers(block: int, thread: int, grid_size: Sequence[int], block_size: Sequence[int]) -> dict[str, int]:
    triples = {
        "nvvm.read.ptx.sreg.tid": split(thread, block_size),
        "nvvm.read.ptx.sreg.ctaid": split(block, grid_size),
        "nvvm.read.ptx.sreg.ntid": iter(block_size),
        "nvvm.read.ptx.sreg.nctaid": iter(grid_size),
        "amdgcn.workitem.id": split(thread, block_size),
        "amdgcn.workgroup.id": split(block, grid_size),
    }
    registers = {f"llvm.{name}.{axis}": next(values) for name, values in triples.items() for axis in "xyz"}
    return registers | {"llvm.nvvm.read.ptx.sreg.laneid": thread % 32, "llvm.amdgcn.mbcnt.hi": thread % 64}


def add_launch(traffic: Traffic, kernel: Kernel, grid: Sequence[int], block: Sequence[int], lanes: int) -> None:
    threads = math.prod(block)
    warps_a_block = math.ceil(threads / lanes)
    warps = math.prod(grid) * warps_a_block
    chosen = {(warps - 1) * step // (WARPS - 1) for step in range(WARPS)}
    for block_index, warp in (divmod(each, warps_a_block) for each in chosen):
        # Lanes run in step, so the nth time that each reaches an instruction is one access of the warp.
        together: dict[tuple[Instruction, int], list[Access]] = defaultdict(list)
        for thread in range(warp * lanes, min((warp + 1) * lanes, threads)):
            visits: Counter[Instruction] = Counter()
            for access in Thread(kernel, make_registers(block_index, thread, grid, block)).run():
                visits[access.instruction] += 1
                together[access.instruction, visits[access.instruction]].append(access)
        for accesses in together.values():
            traffic.add(accesses, warps / len(chosen))
