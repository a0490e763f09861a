"""`kiln-opt --reproducer` runs a saved job in its own process."""

import base64
import json
import subprocess

import pytest
from compiling import Compiled, kernel
from conftest import BIN, PATIENCE, ROOT, run_kiln


def encode_job(text):
    """The serialised form of a job in protobuf's text form, as JSON spells bytes."""
    command = ["protoc", "-I", ROOT / "proto", "--encode=kiln.internal.v1.Job", "kiln/internal/v1/job.proto"]
    done = subprocess.run(command, input=text.encode(), capture_output=True, check=True, timeout=PATIENCE)
    return base64.b64encode(done.stdout).decode()


def compile_job(target):
    return encode_job(f'compile {{ target: "{target}" kinds: ARTIFACT_KIND_BINARY options {{ opt_level: 3 }} }}')


@pytest.fixture
def replay(tmp_path):
    """Saves a module and the fields of a reproducer, and gives what kiln-opt says about them."""

    def save_and_run(module, status, encoding="utf-8", **fields):
        (tmp_path / "module.mlir").write_text(module)
        (tmp_path / "reproducer.json").write_text(json.dumps({"formatVersion": 1, **fields}), encoding)
        return run_kiln("--reproducer", ".", program=BIN / "kiln-opt", cwd=tmp_path, status=status).stderr

    return save_and_run


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_job_goes_through_the_stages_of_a_worker(server, replay, example, target):
    stages = [f"stage: {stage['stage']}" for stage in Compiled(server, example, "-t", target).result["stages"]]
    assert replay(example.read_text(), 0, job=compile_job(target)).splitlines() == stages


def test_refusal_has_its_place_and_no_control_characters(replay):
    said = replay(kernel("", '"my.\\1b[2J"() : () -> ()'), 1, job=compile_job("sm_90"))
    assert "stage: admit\n./module.mlir:3:1: error: 'my.\\x1b[2J' is of the dialect 'my'" in said
    assert "\nnote: the dialects are" in said


def test_error_that_llvm_cannot_return_from_is_a_refusal(replay):
    body = """%z = llvm.call_intrinsic "llvm.nvvm.read.ptx.sreg.tid.x"() : () -> i32
    llvm.store %z, %out : i32, !llvm.ptr"""
    module = kernel("%out: !llvm.ptr", body)
    assert "error: gfx90a has no instruction for" in replay(module, 1, job=compile_job("gfx90a"))


def test_stack_holds_the_deepest_module(replay):
    module = kernel("%c: i1", "scf.if %c {\n" * 998 + "}\n" * 998)
    assert "stage: assemble" in replay(module, 0, job=compile_job("sm_90"))


def test_without_a_job_or_a_target_the_module_is_inspected(replay, example):
    module = example.read_text().replace("@activations", '@activations [#nvvm.target<chip = "sm_90">]')
    assert replay(module, 0, encoding="utf-8-sig", request={}, laterField=1) == "stage: read\nstage: admit\n"
    assert "error: " in replay(example.read_text(), 1)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"request": {"targets": ["sm_80", "sm_90"]}}, "is of a bundle, which only `kiln replay` can replay"),
        ({"formatVersion": 2}, "has format version 2, and this program reads 1"),
        ({"formatVersion": "one"}, "is no reproducer"),
        ({"job": "/////w=="}, "has a damaged job"),
    ],
)
def test_what_cannot_run_says_why(replay, example, fields, cause):
    assert f"kiln-opt: error: ./reproducer.json {cause}" in replay(example.read_text(), 2, **fields)


def test_missing_file_is_named(tmp_path):
    done = run_kiln("--reproducer", tmp_path, program=BIN / "kiln-opt", status=2)
    assert f"cannot read {tmp_path}/reproducer.json: No such file" in done.stderr
