"""Runs many small kernels as one module, since a module costs far more than a kernel.

batch = Batch()
batch.add("%r = arith.negf %a : f32", [("f32", x)], ("f32", -x))
batch.check(run, target)
"""

import functools
import math

import numpy as np
from running import from_bfloat16, to_bfloat16

# A bf16 is held as the f32 of the same value.
DTYPES = {
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "bf16": np.dtype("float32"),
    "i1": np.dtype("bool"),
}
FLOATS = ("f16", "bf16", "f32", "f64")
INTEGERS = ("i8", "i16", "i32", "i64")
WORKGROUP = "#gpu.address_space<workgroup>"


def as_type(name, values):
    """The values that an array of the MLIR type holds."""
    with np.errstate(all="ignore"):
        array = np.asarray(values).astype(DTYPES[name])
    return np.where(np.isfinite(array), from_bfloat16(to_bfloat16(array)), array) if name == "bf16" else array


def launch(body, block, grid=(1,), extra=""):
    """A gpu.launch. A size is a number or the name of a value. The body has %tx, %sx, %bx and %gx, also for y and z,
    %t, the thread's number in its block, and %i, its number in the grid."""
    sizes = [*grid, 1, 1][:3] + [*block, 1, 1][:3]
    define = "\n".join(
        f"%size{at} = arith.constant {size} : index" for at, size in enumerate(sizes) if not isinstance(size, str)
    )
    gx, gy, gz, sx, sy, sz = (size if isinstance(size, str) else f"%size{at}" for at, size in enumerate(sizes))
    return f"""scf.execute_region {{
      {define}
      gpu.launch blocks(%bx, %by, %bz) in (%gx = {gx}, %gy = {gy}, %gz = {gz})
                 threads(%tx, %ty, %tz) in (%sx = {sx}, %sy = {sy}, %sz = {sz}) {extra} {{
        %t = affine.linearize_index [%tz, %ty, %tx] by (%sz, %sy, %sx) : index
        %i = affine.linearize_index [%bz, %by, %bx, %tz, %ty, %tx] by (%gz, %gy, %gx, %sz, %sy, %sx) : index
        {body}
        gpu.terminator
      }}
      scf.yield
    }}"""


@functools.cache
def find_subgroup_size(run, target):
    body = "%n = gpu.subgroup_size : index\n%v = arith.index_cast %n : index to i32\n"
    body += "memref.store %v, %out[] : memref<i32>"
    (size,) = run(f"func.func @main(%out: memref<i32>) {{\n{launch(body, [1])}\nreturn\n}}", target, np.int32(0))
    return int(size)


class Batch:
    def __init__(self, declarations=""):
        self.declarations = declarations
        self.arguments, self.arrays, self.code, self.wanted = [], [], [], []

    def add(self, body, inputs, wanted, block=None, grid=None, hide_block=False, extra="", **tolerances):
        """Adds a kernel in which thread %i gets its element of the inputs as %a, %b and %c, and gives %r. `inputs` and
        `wanted` pair a type with values; their further dimensions make an element a vector. With no `block` the kernel
        is an scf.parallel, which a CPU can run too. With `hide_block` the compiler is not told the block's size."""
        name, values = wanted[0], as_type(*wanted)
        lines = ["%zero = arith.constant 0 : index"]
        lines += [f"%{letter} = {self.access('load', '', *each)}" for letter, each in zip("abc", inputs, strict=False)]
        lines += [body, self.access("store", "%r,", name, np.zeros_like(values))]
        text = "\n".join(lines)
        if block is None:
            self.code.append(f"scf.forall (%i) in ({len(values)}) {{\n{text}\n}}")
        else:
            sizes = [self.pass_index(size) for size in block] if hide_block else block
            self.code.append(launch(text, sizes, grid or [len(values) // math.prod(block)], extra))
        self.wanted.append((f"{body}\nblock: {block}", name, values, tolerances))

    def pass_array(self, type_, array):
        self.arguments.append(f"%arg{len(self.arrays)}: {type_}")
        self.arrays.append(array)
        return f"%arg{len(self.arrays) - 1}"

    def pass_index(self, number):
        return self.pass_array("index", np.int64(number))

    def access(self, verb, value, name, values):
        array = as_type(name, values)
        shape = [*map(str, array.shape), name]
        memref = f"memref<{'x'.join(shape)}>"
        place = self.pass_array(memref, to_bfloat16(array) if name == "bf16" else array)
        if array.ndim == 1:
            return f"memref.{verb} {value} {place}[%i] : {memref}"
        return (
            f"vector.{verb} {value} {place}[%i{', %zero' * (array.ndim - 1)}] : {memref}, vector<{'x'.join(shape[1:])}>"
        )

    @property
    def module(self):
        code = "\n".join(self.code)
        return f"{self.declarations}\nfunc.func @main({', '.join(self.arguments)}) {{\n{code}\nreturn\n}}\n"

    def check(self, run, target, flags=()):
        """Every result must be exactly as wanted, unless its kernel was given `rtol` or `atol`."""
        faults = []
        outputs = run(self.module, target, *self.arrays, flags=flags)
        for got, (label, name, wanted, tolerances) in zip(outputs, self.wanted, strict=True):
            got = from_bfloat16(got) if name == "bf16" else got
            same = got == wanted
            if name in FLOATS:
                tolerances = {"rtol": 0, "atol": 0} | tolerances
                same = np.isclose(got.astype(float), wanted.astype(float), equal_nan=True, **tolerances)
                same &= (got != wanted) | (np.signbit(got) == np.signbit(wanted)) | (tolerances["atol"] > 0)
            if not same.all():
                at = np.unravel_index(np.argmin(same), same.shape)
                faults.append(f"{label}\n{(~same).sum()} differ; {list(map(int, at))} is {got[at]}, not {wanted[at]}")
        assert not faults, "\n\n".join(faults)
