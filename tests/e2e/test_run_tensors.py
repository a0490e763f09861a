"""`kiln run` on tensor programs: what can be passed and offered, and what can be printed on the way."""

import numpy as np
import pytest
from linking import SOURCES
from test_run import TYPES, assert_same_bits, identity, make_random

TENSORS = SOURCES / "tensors.mlir"
NEGATE = """func.func @main(%x: tensor<?xf32>, %a: f32) -> tensor<?xf32> {
  %y = arith.negf %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
"""
NEGATE_INPUTS = (np.float32([1.5, -2, 3]), np.float32(0))


@pytest.mark.parametrize("offers", [False, True])
def test_every_type_and_shape_passes(run, target, offers):
    cases = [(f"?x5x{name}", dtype, (3, 5)) for name, dtype in TYPES.items()]
    cases += [("ui16", "u2", ()), ("?x?xf32", "f4", (3, 0)), ("0xcomplex<f32>", "c8", (0,))]
    cases += [("*xui8", "u1", shape) for shape in [(), (2, 0, 3), (2,) * 7]] + [("*xcomplex<f64>", "c16", (2, 3))]
    inputs = [make_random(dtype, shape) for _, dtype, shape in cases]
    flags = ["--offer", ",".join(map(str, range(len(cases))))] if offers else []
    assert_same_bits(run(identity(*(f"tensor<{text}>" for text, _, _ in cases)), target, *inputs, flags=flags), inputs)


def test_unranked_result_has_its_inputs_shape(run, target):
    module = NEGATE.replace("?xf32", "*xf32")
    for shape in [(), (0, 2), (2, 1, 3)]:
        x = np.arange(1, 1 + np.prod(shape), dtype=np.float32).reshape(shape)
        assert_same_bits(run(module, target, x, np.float32(0), flags=["--offer", "0"]), [np.asarray(-x)])


def test_each_repeated_call_gets_the_offered_input_afresh(run, target):
    # The second call would find negative numbers.
    module = NEGATE.replace(
        "  %y =",
        """  %c0 = arith.constant 0 : index
  %first = tensor.extract %x[%c0] : tensor<?xf32>
  %fine = arith.cmpf ogt, %first, %a : f32
  cf.assert %fine, "it was overwritten"
  %y =""",
    )
    (y,) = run(module, target, *NEGATE_INPUTS, flags=["--offer", "0", "--repeat", "3"])
    assert y.tolist() == [-1.5, 2, -3]


@pytest.mark.parametrize(
    ("word", "message"),
    [("2", "has no argument 2 to offer"), ("1", "argument 1 (f32) of 'main' cannot"), ("x.npy", "not 'x.npy'")],
)
def test_only_a_tensor_argument_can_be_offered(run, word, message):
    assert message in run.error(NEGATE, "native", *NEGATE_INPUTS, flags=["--offer", word], status=2)


def test_loop_gives_the_same_on_recycled_memory(run, target):
    x = np.float32([5, -3, 8, 1, 0, 2, 7])
    wanted = x
    for _ in range(20):
        wanted = wanted[::-1] - wanted.sum() / 1024
    (got,) = run(TENSORS, target, x, np.int64(40), flags=["--entry", "count_down", "--offer", "0"])
    np.testing.assert_allclose(got, wanted, atol=1e-4)


def test_assert_that_fails_on_any_thread_is_reported(run):
    x = np.arange(3_000_000, dtype=np.float32)
    np.testing.assert_array_equal(run(TENSORS, "native", x, flags=["--entry", "root"])[0], np.sqrt(x))
    x[1_000_000::100_000] = -1
    assert "100% of them must be positive" in run.error(TENSORS, "native", x, flags=["--entry", "root"])


def test_buffers_are_printed_before_the_results(run, target):
    lines = run.process(NEGATE, target, *NEGATE_INPUTS, flags=["--print-buffers"]).stdout.splitlines()
    assert lines[:2] == ["argument 0 of main: f32 [3]: 1.5 -2 3", "line 2: f32 [3]: -1.5 2 -3"]
    assert lines[2:] == ["result 0: 3xf32", "[-1.5, 2, -3]"]


def test_printing_shortens_a_long_buffer_and_adds_no_output(run):
    module = NEGATE.replace("%a: f32", "%m: memref<*xi8>")
    inputs = (np.arange(2000, dtype=np.float32), np.int8([[1], [-2]]))
    lines = run.process(module, "native", *inputs, flags=["--print-buffers"]).stdout.splitlines()
    assert " 499 ... 1500 " in lines[0]
    assert lines[1] == "argument 1 of main: i8 [2, 1]: 1 -2"
    assert lines[3:-1] == ["result 0: 2000xf32"]


def test_stage_is_printed_or_written(kiln, tmp_path):
    (tmp_path / "k.mlir").write_text(NEGATE)
    text = kiln("compile", "k.mlir", "-t", "sm_90", "--stage", "Fuse").stdout
    assert "kiln.fusion" in text
    assert [path.name for path in tmp_path.iterdir()] == ["k.mlir"]
    kiln("compile", "k.mlir", "-t", "sm_90", "--stage", "fuse", "--emit", "ir,binary", "-o", "out/")
    assert (tmp_path / "out" / "k.sm_90.ir.mlir").read_text() == text
    kiln("compile", "k.mlir", "-t", "sm_90,vulkan", "--stage", "fuse")
    assert {path.name for path in tmp_path.glob("*.ir.mlir")} == {"k.sm_90.ir.mlir", "k.vulkan.ir.mlir"}


def test_unknown_stage_is_refused_with_the_jobs_stages(kiln):
    done = kiln("compile", "-", "-t", "sm_90", "--stage", "melt", input=NEGATE, status=1)
    assert all(word in done.stderr for word in ("'melt'", "admit", "fuse", "outline"))
    assert done.stdout == ""


def test_run_prints_a_stage_and_goes_on(run):
    text = run.process(NEGATE, "native", *NEGATE_INPUTS, flags=["--stage", "fuse"]).stdout
    assert "kiln.fusion" in text
    assert text.endswith("result 0: 3xf32\n[-1.5, 2, -3]\n")
