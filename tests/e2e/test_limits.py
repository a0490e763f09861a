"""Both sides of the pipeline's limits on a module."""

import subprocess

import numpy as np
import pytest
from compiling import Compiled, kernel, refusal
from tensors import assert_same

NESTING = 1000
DIAGNOSTICS = 100
ARGUMENTS = "%c: i1, %y: !m, %x: !m"


def store_in_branches(count):
    """The store has no brackets, which would be one more level."""
    return "scf.if %c {\n" * count + "memref.copy %y, %x : !m to !m\n" + "}\n" * count


def nest_branches(depth):
    """A function whose store stands in `depth` regions, of which the nth opens on line n."""
    return f"!m = memref<f32> func.func @main({ARGUMENTS}) {{\n{store_in_branches(depth - 1)}return }}\n"


def nest_in_kernel(depth):
    return "!m = memref<f32>\n" + kernel(ARGUMENTS, store_in_branches(depth - 2))


def with_attribute(value):
    """The attribute stands inside two brackets."""
    return kernel("", "", f"user.value = {value}")


@pytest.fixture(scope="module")
def to_bytecode(llvm_bin):
    def convert(text):
        command = ["prlimit", f"--stack={2**26}", llvm_bin / "mlir-opt", "--emit-bytecode", "--mlir-disable-threading"]
        return subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout

    return convert


def test_regions_at_the_limit_run(run, to_bytecode):
    for module in (nest_branches(NESTING), to_bytecode(nest_branches(NESTING))):
        assert_same(run(module, "native", np.True_, np.array(3, np.float32), np.zeros((), np.float32)), [np.float32(3)])


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_kernel_at_the_limit_compiles(server, target):
    assert Compiled(server, nest_in_kernel(NESTING), "-t", target).kernel["symbol"] == "k"


def test_vulkan_has_a_lower_limit(server):
    # The gpu.module and the kernel are no branches.
    assert Compiled(server, nest_in_kernel(2 + 200), "-t", "vulkan").kernel["symbol"] == "k"
    error = refusal(server, nest_in_kernel(NESTING), "-t", "vulkan")
    assert "k.mlir:204:1: error: branches and loops nest deeper than Vulkan's limit of 200 levels" in error
    assert "Vulkan's limit" in refusal(server, nest_in_kernel(2 + 201), "-t", "vulkan")


def test_text_beyond_the_limit_is_refused_at_its_bracket(server):
    error = refusal(server, nest_branches(100 * NESTING), "-t", "sm_90")
    assert f"k.mlir:{NESTING + 1}:11: error: brackets nest deeper than the limit of {NESTING} levels" in error


@pytest.mark.parametrize("flags", [["-t", "sm_90"], []])
def test_bytecode_beyond_the_limit_is_refused(server, to_bytecode, flags):
    error = refusal(server, to_bytecode(nest_branches(NESTING + 1)), *flags)
    assert f"error: regions nest deeper than the limit of {NESTING} levels" in error


@pytest.mark.parametrize(
    ("opening", "middle", "closing"),
    [("[", "0", "]"), ("{a = ", "0", "}"), ("tuple<", "i1", ">"), ("(", "i1", ") -> i1")],
)
def test_each_kind_of_bracket_counts(server, opening, middle, closing):
    def nest(depth):
        return with_attribute(opening * (depth - 2) + middle + closing * (depth - 2))

    assert Compiled(server, nest(NESTING), "-t", "sm_90").kernel["symbol"] == "k"
    assert "brackets nest deeper" in refusal(server, nest(NESTING + 1), "-t", "sm_90")


def test_arrows_close_nothing(server):
    module = with_attribute("tuple<() -> " * NESTING + "i1" + ">" * NESTING)
    assert "brackets nest deeper" in refusal(server, module, "-t", "sm_90")


def test_strings_comments_and_comparisons_are_no_brackets(server):
    many = "([{<" * NESTING
    bounds = ", ".join(f"i <= {bound}, i >= -{bound}" for bound in range(2 * NESTING))
    module = f"// {many}\n" + with_attribute(f'["\\"{many}", "\\\\", "{many}", affine_set<(i) : ({bounds})>]')
    assert Compiled(server, module, "-t", "sm_90").kernel["symbol"] == "k"


def test_a_string_or_comment_hides_nothing_behind_it(server):
    for before in ('"//", ', '"\\\\", ', '// "\n', "// \r"):
        module = with_attribute(f"[{before}{'[' * NESTING}{']' * NESTING}]")
        assert "brackets nest deeper" in refusal(server, module, "-t", "sm_90")


def list_diagnostics(server, module, status):
    diagnostics = Compiled(server, module, "-t", "sm_90", status=status).result["diagnostics"]
    return [(each["severity"].removeprefix("SEVERITY_"), each["message"]) for each in diagnostics]


@pytest.mark.parametrize("count", [DIAGNOSTICS, DIAGNOSTICS + 1, 100 * DIAGNOSTICS])
def test_the_last_diagnostic_tells_of_more(server, count):
    found = list_diagnostics(server, kernel("", "".join(f'"my.op{n}"() : () -> ()\n' for n in range(count))), 1)
    expected = [
        ("ERROR", f"'my.op{n}' is of the dialect 'my', which Kiln does not compile") for n in range(DIAGNOSTICS)
    ]
    if count > DIAGNOSTICS:
        expected[-1] = ("REMARK", f"further diagnostics are left out, since a result holds at most {DIAGNOSTICS}")
    assert found == expected


@pytest.mark.parametrize("warnings", [DIAGNOSTICS - 1, DIAGNOSTICS + 50])
def test_warnings_never_crowd_out_the_first_error(server, warnings):
    def launch(blocks, threads):
        sizes = f"blocks(%a, %b, %c) in (%d = {blocks}, %e = %one, %f = %one) threads(%g, %h, %i) in (%j = {threads}"
        return f'gpu.launch {sizes}, %k = %one, %l = %one) {{ gpu.printf "here" gpu.terminator }}\n'

    module = f"""func.func @main() {{
      %none = arith.constant 0 : index  %one = arith.constant 1 : index  %many = arith.constant 2048 : index
      {launch("%none", "%one") * warnings} {launch("%one", "%many") * 2} return
    }}"""
    severities = [severity for severity, _ in list_diagnostics(server, module, 1)]
    assert severities == ["WARNING"] * (DIAGNOSTICS - 2) + ["ERROR", "REMARK"]
