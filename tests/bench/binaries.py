"""Reads cubins and AMD's code objects with their makers' tools."""

import re
from dataclasses import dataclass
from pathlib import Path

from bench.paths import CUDA, LLVM_BIN
from bench.processes import Failure, run_program


def match_elf(machine: int) -> bytes:
    return rb"\x7fELF\x02\x01.{12}" + re.escape(machine.to_bytes(2, "little"))


#: How a target's device code starts, by the start of its name.
SIGNATURES = {
    "sm_": match_elf(190),
    "compute_": rb"\n\.target sm_",
    "gfx": match_elf(224),
    "vulkan": rb"\x03\x02\x23\x07\x00.\x01\x00",
    "native": match_elf(62) + b"|" + match_elf(183),
}


@dataclass(frozen=True)
class Code:
    kernels: int
    #: The opcodes, without the no-ops that pad a kernel's end.
    instructions: list[str]
    #: The most of any kernel, for each thread. On AMD they are the vector registers.
    registers: int
    #: Likewise, its private memory, which is where spills go.
    stack_bytes: int


def check_holds_code(data: bytes, target: str) -> None:
    """`data` is a binary, or a program with one inside."""
    signature = next(signature for start, signature in SIGNATURES.items() if target.startswith(start))
    if not re.search(signature, data, re.S):
        raise Failure(f"the output has no binary for {target}")


def write(binary: bytes, folder: Path) -> Path:
    (path := folder / "binary.elf").write_bytes(binary)
    return path


def check_linked(binary: bytes, target: str, folder: Path) -> None:
    check_holds_code(binary, target)
    undefined = run_program([LLVM_BIN / "llvm-nm", "--undefined-only", write(binary, folder)])
    if missing := re.search(r"__(nv|ocml|ockl|oclc)_\w+", undefined):
        raise Failure(f"{missing[0]} was not linked from the device library")


def read_cubin(path: Path) -> Code:
    listing = run_program([CUDA / "bin" / "nvdisasm", "--print-code", path])
    opcodes = re.findall(r"^\s+/\*[0-9a-f]{4,}\*/\s+(?:@!?\w+ +)?([\w.]+)", listing, re.M)
    usage = re.findall(r"REG:(\d+) STACK:(\d+)", run_program([CUDA / "bin" / "cuobjdump", "-res-usage", path]))
    registers, stack_bytes = (max(map(int, column)) for column in zip(*usage, strict=True))
    return Code(listing.count("STO_CUDA_ENTRY"), [each for each in opcodes if each != "NOP"], registers, stack_bytes)


def read_code_object(path: Path) -> Code:
    listing = run_program([LLVM_BIN / "llvm-objdump", "--disassemble", path])
    opcodes = re.findall(r"^\t(\w+)", re.sub(r"(^\t(s_nop 0|s_code_end) .*\n)+$", "", listing, flags=re.M), re.M)
    notes = run_program([LLVM_BIN / "llvm-readelf", "--notes", path])
    registers, stack_bytes = (
        [int(value) for value in re.findall(rf"\.{field}: +(\d+)", notes)]
        for field in ("vgpr_count", "private_segment_fixed_size")
    )
    return Code(len(registers), opcodes, max(registers), max(stack_bytes))


def read_code(binary: bytes, target: str, folder: Path) -> Code:
    return (read_cubin if target.startswith("sm_") else read_code_object)(write(binary, folder))
