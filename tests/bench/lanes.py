"""Follows one thread through a kernel's optimised LLVM IR, to learn the addresses of its accesses to global memory.

Only integers and pointers are computed. What is loaded, and every float, is unknown: a branch on such a value goes its
first way, and an address that depends on one is an error."""

import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from bench.processes import Failure

#: Each parameter's buffer starts at a multiple of this. Shared and private memory lie below the first.
BUFFER_SPACING = 2**40
MOST_STEPS = 1_000_000

TYPE = r"ptr(?: addrspace\(\d+\))?|<\d+ x \w+>|(?:\[\d+ x )+\w+\]+|i\d+|half|bfloat|float|double"
FLOAT_BYTES = {"half": 2, "bfloat": 2, "float": 4, "double": 8}
ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "xor", "eq", "ne")},
    **{sign + name: getattr(operator, name) for sign in "su" for name in ("lt", "le", "gt", "ge")},
    **{"and": operator.and_, "or": operator.or_, "shl": operator.lshift},
    **{"lshr": operator.rshift, "ashr": operator.rshift, "udiv": operator.floordiv, "urem": operator.mod},
    **{"sdiv": lambda a, b: math.trunc(a / b), "srem": lambda a, b: int(math.fmod(a, b))},
    **{"llvm.umin": min, "llvm.umax": max, "llvm.smin": min, "llvm.smax": max},
}
SIGNED = {"slt", "sle", "sgt", "sge", "ashr", "sdiv", "srem", "llvm.smin", "llvm.smax", "sext", "getelementptr"}
COPIES = {"zext", "sext", "trunc", "freeze", "addrspacecast", "ptrtoint", "inttoptr"}


@dataclass(frozen=True, eq=False)
class Instruction:
    text: str
    result: str
    #: For a call it is the function, and for a comparison the predicate.
    opcode: str
    #: Types and values. A phi has labels in place of types.
    operands: list[tuple[str, str]]
    result_type: str


@dataclass(frozen=True)
class Access:
    instruction: Instruction
    address: int
    size: int


def count_bytes(type_: str) -> int:
    element = re.findall(r"\w+", type_)[-1]
    size = FLOAT_BYTES.get(element) or (8 if type_.startswith("ptr") else math.ceil(int(element[1:]) / 8))
    return size * math.prod(map(int, re.findall(r"(\d+) x", type_)))


def count_bits(type_: str) -> int:
    return int(type_[1:]) if type_.startswith("i") else 64


def parse_instruction(text: str) -> Instruction:
    result, opcode, rest = re.findall(r"(?:(\S+) = )?(?:tail )?(?:icmp (?:samesign )?)?(\w+) ?(.*)", text)[0]
    result_type = next(iter(re.findall(rf"\b to ({TYPE})$", rest) or re.findall(TYPE, rest)), "")
    value = r"[%@][-\w.$]+|-?\d+\b|true|false"
    if opcode == "phi":
        operands = [(label, each) for each, label in re.findall(r"\[ (.+?), (%[-\w.$]+) \]", rest)]
    elif opcode in ARITHMETIC:
        operands = [(result_type, each) for each in rest.partition(f"{result_type} ")[2].split(", ")[:2]]
    else:
        if opcode == "call" and (called := re.search(r"@([\w.]+?)(?:\.i\d+)?\((.*)", rest)):
            opcode, rest = called.groups()
        operands = re.findall(rf"({TYPE}|label)(?: noundef)? ({value}|poison|undef)", rest)
    return Instruction(text, result, opcode, operands, result_type)


class Kernel:
    def __init__(self, module: str, symbol: str) -> None:
        header, body = re.findall(rf"^define [^@\n]*@{re.escape(symbol)}\(([^\n]*)\n(.*?)^}}", module, re.M | re.S)[0]
        parameters = re.findall(r"(?:^|, )(ptr)?[^%]*(%[\w.]+)", header)
        self.buffers = {name: at * BUFFER_SPACING for at, (is_buffer, name) in enumerate(parameters, 1) if is_buffer}
        self.blocks: dict[str, list[Instruction]] = {}
        # An entry block without a name has the next number after the parameters.
        label = f"%{sum(name[1:].isdecimal() for _, name in parameters)}"
        for line in filter(
            None, re.sub(r"\[\n.*?\]", lambda at: at[0].replace("\n", ""), body, flags=re.S).split("\n")
        ):
            if line.startswith(" "):
                self.blocks.setdefault(label, []).append(parse_instruction(line.strip()))
            else:
                label = "%" + line.partition(":")[0]


class Thread:
    def __init__(self, kernel: Kernel, registers: Mapping[str, int]) -> None:
        """`registers` has what the intrinsics give that tell a thread who it is."""
        self.kernel, self.registers = kernel, registers
        self.values: dict[str, int | None] = {"true": 1, "false": 0, **kernel.buffers}

    def get(self, type_: str, name: str, is_signed: bool = False) -> int | None:
        value = 0 if name[0] == "@" else int(name) if name.lstrip("-").isdecimal() else self.values.get(name)
        if value is None:
            return None
        end = 1 << count_bits(type_)
        return (value + end // 2) % end - end // 2 if is_signed else value % end

    def compute(self, instruction: Instruction) -> int | None:
        opcode, operands = instruction.opcode, instruction.operands
        if opcode in self.registers:
            return self.registers[opcode]
        if opcode == "alloca":
            return 0
        if not operands or "<" in operands[0][0]:
            return None
        inputs = [self.get(*operand, opcode in SIGNED) for operand in operands]
        if opcode == "select" and len(inputs) == 3 and inputs[0] is not None:
            return inputs[1] if inputs[0] else inputs[2]
        known = [each for each in inputs if each is not None]
        if len(known) < len(inputs):
            return None
        if opcode == "getelementptr":
            address, type_ = known[0], instruction.result_type
            for index in known[1:]:
                address += index * count_bytes(type_)
                type_ = type_.partition(" x ")[2][:-1]
            return address
        return ARITHMETIC[opcode](*known) if opcode in ARITHMETIC else known[0] if opcode in COPIES else None

    def choose_successor(self, branch: Instruction) -> str:
        labels = [name for type_, name in branch.operands if type_ == "label"]
        tested = [self.get(*operand) for operand in branch.operands if operand[0] != "label"]
        if branch.opcode == "switch":
            return labels[tested.index(tested[0], 1) if tested[0] in tested[1:] else 0]
        return labels[tested == [0]]

    def find_access(self, instruction: Instruction) -> Iterator[Access]:
        pointer = re.findall(r"ptr( addrspace\([2-9]\))?(?: addrspace\(1\))? ([^ ,]+)", instruction.text)[-1]
        if pointer[0]:
            return
        address = self.get("ptr", pointer[1])
        if address is None:
            raise Failure(f"the address of `{instruction.text}` is unknown")
        if address >= BUFFER_SPACING:
            yield Access(instruction, address, count_bytes(instruction.result_type))

    def run(self) -> Iterator[Access]:
        previous, label, steps = "", next(iter(self.kernel.blocks)), 0
        while steps < MOST_STEPS:
            *body, end = self.kernel.blocks[label]
            phis = [each for each in body if each.opcode == "phi"]
            self.values |= {phi.result: self.get(phi.result_type, dict(phi.operands)[previous]) for phi in phis}
            for instruction in body[len(phis) :]:
                if instruction.opcode in ("load", "store"):
                    yield from self.find_access(instruction)
                elif re.match(r"atomicrmw|cmpxchg|llvm\.(mem|masked|.*\.(ld[gu]|buffer|global)\.)", instruction.opcode):
                    raise Failure(f"`{instruction.text}` is no plain load or store")
                else:
                    self.values[instruction.result] = self.compute(instruction)
            if end.opcode not in ("br", "switch"):
                return
            previous, label, steps = label, self.choose_successor(end), steps + len(body) + 1
        raise Failure(f"a thread takes more than {MOST_STEPS:,} steps")
