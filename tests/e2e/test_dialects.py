"""Each dialect that a kernel may use comes out as the instructions that it stands for."""

import pytest
from compiling import MODULES, Compiled, kernel

UNARY = """absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log log10 log1p log2
round roundeven rsqrt sin sinh sqrt tan tanh trunc"""
BINARY = "math.atan2 math.copysign math.powf arith.remf arith.divf arith.maximumf arith.minnumf"


@pytest.mark.parametrize("target", ["sm_75", "sm_90", "gfx90a", "gfx1201"])
@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64"])
def test_all_math_compiles(server, target, element):
    ops = [f"math.{name} %a" for name in UNARY.split()] + [f"{name} %a, %b" for name in BINARY.split()]
    ops += ["math.fma %a, %b, %a", "math.clampf %a to [%b, %b]"]
    body = "".join(
        f"%y{n} = {op} : !t\n %i{n} = index.constant {n}\n memref.store %y{n}, %x[%i{n}] : memref<64x!t>\n"
        for n, op in enumerate(ops)
    )
    compiled = Compiled(server, f"!t = {element}\n" + kernel("%a: !t, %b: !t, %x: memref<64x!t>", body), "-t", target)
    assert compiled.kernel["registers"] > 0


@pytest.mark.parametrize(
    ("module", "target", "instructions"),
    [
        ("subgroup_mma", "sm_80", ["wmma.load.a", "wmma.mma.sync", "wmma.store.d"]),
        ("nvgpu", "sm_80", ["cp.async.cg", "ldmatrix.sync", "mma.sync.aligned.m16n8k16"]),
        ("nvvm", "sm_90a", ["%tid.x", "elect.sync", "wgmma.fence"]),
        ("amdgpu", "gfx942", ["buffer_load_dword", "v_mfma_f32_16x16x16", "s_barrier"]),
        ("portable", "sm_90", [".extern .shared", "atom.", "vprintf"]),
        ("portable", "gfx1100", ["ds_store", "global_atomic"]),
    ],
)
@pytest.mark.parametrize("flags", [["-O3"], ["-O0", "-g"]])
def test_module_gives_its_instructions(server, module, target, instructions, flags):
    compiled = Compiled(server, MODULES / f"{module}.mlir", "-t", target, "--emit", "binary,asm", *flags)
    assembly = compiled.text(".ptx" if target.startswith("sm") else ".s")
    assert compiled.kernel["registers"] > 0
    if flags == ["-O3"]:
        assert [instruction for instruction in instructions if instruction not in assembly] == []
