"""Modules as users save them, and the diagnostics of those that are wrong."""

import subprocess

import pytest
from compiling import Compiled, kernel, refusal

TABLE = """
gpu.module @m {
  memref.global constant @table : memref<2xi32> = dense_resource<table>
  gpu.func @k(%x: memref<2xi32>) kernel {
    %i = gpu.thread_id x
    %table = memref.get_global @table : memref<2xi32>
    %v = memref.load %table[%i] : memref<2xi32>
    memref.store %v, %x[%i] : memref<2xi32>
    gpu.return
  }
}
{-# dialect_resources: { builtin: { table: "0x040000002A00000007000000" } } #-}
"""


@pytest.fixture(scope="module")
def to_bytecode(llvm_bin):
    def convert(text):
        command = [llvm_bin / "mlir-opt", "--emit-bytecode"]
        return subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout

    return convert


@pytest.mark.parametrize("flags", [["-t", "sm_90"], ["-t", "gfx942", "-g"]])
def test_mark_and_line_ends_change_nothing(server, example, flags):
    text = example.read_text()
    forms = [text, "\ufeff" + text, text.replace("\n", "\r\n"), "\ufeff" + text.replace("\n", "\r\n"), text.rstrip()]
    assert len({Compiled(server, form, *flags).result["artifacts"][0]["sha256"] for form in forms}) == 1


def test_bytecode_gives_the_same_binary_as_text(server, example, to_bytecode):
    for text in (example.read_text(), TABLE):
        from_text = Compiled(server, text, "-t", "gfx942").file(".hsaco")
        assert Compiled(server, to_bytecode(text), "-t", "gfx942").file(".hsaco") == from_text
    assert b"\x2a\0\0\0\x07\0\0\0" in from_text


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_wide_text_is_named(server, example, encoding):
    assert "UTF-16" in refusal(server, example.read_text().encode(encoding), "-t", "sm_90")


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        ("", "the module is empty"),
        ("// nothing\n", "the module is empty"),
        (b"\x7fELF\x02\x01\x01\0\0\0", "binary data"),
        ("import torch\n", "k.mlir:1:1: error: unknown op 'import'"),
        ("gpu.module @m {\n  gpu.func @k() kernel {", "so it may be truncated"),
        (kernel("", "%i = gpu.thred_id x"), "did you mean 'gpu.thread_id'?"),
        (kernel("%a: f32", "%b = airth.negf %a : f32"), "did you mean 'arith.negf'?"),
        ("gpu.module @m {}", "the module has no kernel"),
    ],
)
def test_bad_module_gets_its_cause(server, module, cause):
    assert cause in refusal(server, module, "-t", "sm_90")


def test_bytecode_that_is_cut_short_or_newer_says_so(server, example, to_bytecode):
    whole = to_bytecode(example.read_text())
    for length in range(4, len(whole), len(whole) // 12):
        assert "the bytecode is truncated" in refusal(server, whole[:length], "-t", "sm_90")
    newer = whole[:4] + bytes([99 << 1 | 1]) + whole[5:]
    assert "version 99 is newer" in refusal(server, newer, "-t", "sm_90")


def test_error_points_into_the_text_and_notes_the_own_location_without_opening_it(server, tmp_path):
    named = tmp_path / "model.py"
    named.write_text("private words\n")
    module = kernel("", f'    %i = nvvm.read.ptx.sreg.tid.x : i32 loc("{named}":1:2)\n gpu.printf "%d", %i : i32')
    compiled = Compiled(server, module, "-t", "gfx942", status=1)
    (error,) = compiled.result["diagnostics"]
    assert [error["location"][field] for field in ("file", "line", "column")] == ["k.mlir", 3, 10]
    assert error["notes"][0]["location"]["file"] == str(named)
    assert "private words" not in compiled.stderr


def test_crash_reproducer_does_not_run_its_passes(server, example):
    reproducer = '{-# external_resources: { mlir_reproducer: { pipeline: "builtin.module(symbol-privatize)" } } #-}'
    plain = Compiled(server, example, "-t", "sm_90").file(".cubin")
    assert Compiled(server, example.read_text() + reproducer, "-t", "sm_90").file(".cubin") == plain


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_undefined_function_is_named_at_its_call(server, target):
    module = kernel("", "    func.call @elsewhere() : () -> ()").replace("{\n", "{ func.func private @elsewhere()\n", 1)
    assert "k.mlir:3:5: error: 'elsewhere' is defined neither" in refusal(server, module, "-t", target)


def test_instruction_that_the_chip_lacks_is_a_refusal_and_no_crash(server):
    body = """    %y = rocdl.mfma.f32.16x16x8.xf32 %a, %a, %c, %zero, %zero, %zero
        : (vector<2xf32>, vector<2xf32>, vector<4xf32>, i32, i32, i32) -> vector<4xf32>
    llvm.store %y, %out : vector<4xf32>, !llvm.ptr"""
    module = kernel("%a: vector<2xf32>, %c: vector<4xf32>, %out: !llvm.ptr", "%zero = arith.constant 0 : i32\n" + body)
    assert "v_mfma_f32_16x16x8" in Compiled(server, module, "-t", "gfx942", "--emit", "asm").text(".s")
    assert "k.mlir:4:10: error: gfx90a has no instruction for" in refusal(server, module, "-t", "gfx90a")


@pytest.mark.parametrize("target", ["sm_90", "compute_90", "gfx942"])
def test_wrong_inline_assembly_is_quoted(server, target):
    module = kernel("", 'llvm.inline_asm has_side_effects "frobnicate;", "" : () -> ()')
    assert "frobnicate" in refusal(server, module, "-t", target)
