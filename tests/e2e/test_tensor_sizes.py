"""Sizes that come from numbers at run time, and long chains of ops on them."""

import numpy as np
import pytest
from compiling import Compiled
from tensors import assert_same, numbers

SUM = """%s = tensor.splat %one[%a, %b] : !m
  %i = tensor.splat %one : tensor<f32>
  %t = linalg.reduce {arith.addf} ins(%s : !m) outs(%i : tensor<f32>) dimensions = [0, 1]
  %r = tensor.extract %t[] : tensor<f32>"""
RESHAPE = """%h = tensor.from_elements %a, %b : !s  %t = tensor.reshape %x(%h) : (!v, !s) -> !m
  %r = tensor.extract %t[%c1, %c1] : !m"""
SLICE = "%t = tensor.extract_slice %x[0] [%a] [%b] : !v to !v  %r = tensor.extract %t[%c1] : !v"
READ = "%r = tensor.extract %x[%n] : !v"


@pytest.mark.parametrize(
    ("body", "a", "b", "message"),
    [
        (SUM, -1, -1, "a tensor cannot have the shape [-1, -1]"),
        (SUM, -2, 0, "a tensor cannot have the shape [-2, 0]"),
        (SUM, 2**32, 2**32, "a tensor cannot have the shape [4294967296, 4294967296]"),
        (RESHAPE, 2**32, 2**32, "a tensor cannot have the shape [4294967296, 4294967296]"),
        (SLICE, 5, 2**62, "a slice of the shape [5] at [0] does not lie within [5]"),
        (f"%n = tensor.dim %u, %a : tensor<*xf32> {READ}", 2**40, 0, "a shape of rank 2 has no dimension 10995"),
        (f"%n = tensor.dim %x, %a : !v {READ}", 1, 0, "a shape of rank 1 has no dimension 1"),
        (f"%n = shape.div %a, %b : index, index -> index {READ}", 1, 0, "a size cannot be divided by 0"),
    ],
)
def test_a_number_that_is_no_size_ends_the_call(run, body, a, b, message):
    module = f"""!v = tensor<?xf32>  !m = tensor<?x?xf32>  !s = tensor<2xindex>
    func.func @main(%x: !v, %u: tensor<*xf32>, %a: index, %b: index) -> f32 {{
      %one = arith.constant 1.0 : f32  %c1 = arith.constant 1 : index
      {body}
      return %r : f32
    }}"""
    assert f"line 4: {message}" in run.error(module, "native", numbers(5), numbers(2, 3), np.int64(a), np.int64(b))


def test_narrow_offsets_wrap_around(run, target):
    module = """
    func.func @main(%x: tensor<?xf32>, %a: i64, %b: i32) -> (tensor<2xf32>, tensor<2xf32>) {
      %cut = arith.trunci %a : i64 to i32
      %third = arith.constant 1431655766 : i32
      %product = arith.muli %b, %third : i32
      %i = arith.index_cast %cut : i32 to index
      %j = arith.index_cast %product : i32 to index
      %r = tensor.extract_slice %x[%i] [2] [1] : tensor<?xf32> to tensor<2xf32>
      %s = tensor.extract_slice %x[%j] [2] [1] : tensor<?xf32> to tensor<2xf32>
      return %r, %s : tensor<2xf32>, tensor<2xf32>
    }"""
    x = np.arange(5, dtype=np.float32)
    assert_same(run(module, target, x, np.int64(2**32 + 1), np.int32(3)), [x[1:3], x[2:4]])


def repeat(step, count):
    """`step` makes %next from %last. All of its own names end in an underscore."""
    steps = (step.replace("%last", f"%v{n}").replace("%next", f"%v{n + 1}") for n in range(count))
    return "\n".join(text.replace("_ ", f"{n} ").replace("_,", f"{n},") for n, text in enumerate(steps))


def test_indices_that_do_not_simplify_stay_short(run):
    step = """%a_ = tensor.expand_shape %last [[0, 1]] output_shape [7, 10] : !v into tensor<7x10xf32>
      %t_ = linalg.transpose ins(%a_ : tensor<7x10xf32>) outs(%e : tensor<10x7xf32>) permutation = [1, 0]
      %next = tensor.collapse_shape %t_ [[0, 1]] : tensor<10x7xf32> into !v"""
    module = f"""!v = tensor<70xf32>
    func.func @main(%v0: !v) -> !v {{
      %e = tensor.empty() : tensor<10x7xf32>
      {repeat(step, 40)}
      return %v40 : !v
    }}"""
    x = y = np.arange(70, dtype=np.float32)
    for _ in range(40):
        y = y.reshape(7, 10).T.ravel()
    assert_same(run(module, "native", x), [y])


def test_branches_that_read_one_tensor_do_not_multiply_its_code(run):
    step = """%both_ = tensor.concat dim(0) %last, %last : (!v, !v) -> tensor<2xindex>
      %next = tensor.extract_slice %both_ [%n] [1] [1] : tensor<2xindex> to !v"""
    module = f"""!v = tensor<1xindex>
    func.func @main(%x: index, %n: index) -> index {{
      %v0 = tensor.from_elements %x : !v
      {repeat(step, 30)}
      %c0 = arith.constant 0 : index
      %r = tensor.extract %v30[%c0] : !v
      return %r : index
    }}"""
    assert_same(run(module, "native", np.int64(7), np.int64(1)), [np.int64(7)])


def test_a_chain_of_broadcasts_has_one_shape(run, server):
    def chain(count):
        return f"""!m = tensor<?x?xf32>
        func.func @main(%v0: !m, %y: !m) -> !m {{
          {repeat("%next = tosa.add %last, %y : (!m, !m) -> !m", count)}
          return %v{count} : !m
        }}"""

    short, long = (Compiled(server, chain(count), "-t", "compute_90").result["kernels"] for count in (2, 50))
    assert [len(kernel["arguments"]) for kernel in long] == [len(kernel["arguments"]) for kernel in short]
    x, y = numbers(3, 1), numbers(1, 4)
    assert_same(run(chain(50), "native", x, y), [x + 50 * y])


def test_a_chain_too_long_for_one_kernel_takes_few(run, server, target):
    # Each op reads two earlier ones, so no single value cuts the chain.
    count, x = 900, numbers(5, dtype="int32")
    ops = (f"%v{n + 1} = arith.addi %v{n}, %v{max(n - 2, 0)} : !v " for n in range(count))
    module = f"!v = tensor<5xi32> func.func @main(%v0: !v) -> !v {{ {''.join(ops)} return %v{count} : !v }}"
    assert len(Compiled(server, module, "-t", "compute_90").result["kernels"]) <= 4
    values = [x]
    for n in range(count):
        values.append(values[n] + values[max(n - 2, 0)])
    assert_same(run(module, target, x), [values[-1]])


def test_a_long_chain_of_fusions_works_in_place(run, server):
    # Rows and columns take turns, so that no two steps fuse.
    step = """%s_ = linalg.reduce {arith.addi} ins(%last : !m) outs(%zero : !v) dimensions = [AXIS]
      %b_ = linalg.broadcast ins(%s_ : !v) outs(%v0 : !m) dimensions = [AXIS]
      %next = arith.xori %last, %b_ : !m"""
    steps = repeat(step, 70)
    for n in range(2 * 70):
        steps = steps.replace("AXIS", str(n // 2 % 2), 1)
    module = f"""!m = tensor<3x3xi32>  !v = tensor<3xi32>
    func.func @main(%v0: !m) -> !m {{
      %zero = arith.constant dense<0> : !v
      {steps}
      return %v70 : !m
    }}"""
    assert Compiled(server, module, "-t", "x86-64", "--stage", "bufferize").text(".mlir").count("memref.alloc") <= 4
    x = y = numbers(3, 3, dtype="int32")
    for n in range(70):
        y = y ^ y.sum(n % 2, np.int32, keepdims=True)
    assert_same(run(module, "native", x), [y])


@pytest.mark.parametrize("type_", ["tensor<?xi32>", "tensor<*xi32>"])
def test_an_op_of_a_tensor_with_itself_keeps_its_size(run, type_):
    module = f"""!t = {type_}
    func.func @main(%x: !t) -> (!t, !t, !t) {{
      %same = arith.andi %x, %x : !t
      %a = arith.xori %x, %same : !t
      %b = arith.subi %x, %x : !t
      %equal = arith.cmpi eq, %x, %x : !t
      %c = arith.select %equal, %x, %b : {type_.replace("i32", "i1")}, !t
      return %a, %b, %c : !t, !t, !t
    }}"""
    x = numbers(5, dtype="int32")
    assert_same(run(module, "native", x), [0 * x, 0 * x, x])
