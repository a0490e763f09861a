"""Holds libraries to launcher.h, from a plain C program that loads them with RTLD_NOW. The checks are in library/."""

import functools
import re

import pytest
from linking import HOSTS, SOURCES, CProgram


def list_scenarios(file):
    names = re.findall(r"^SCENARIO\((\w+)\)", (SOURCES / file).read_text(), re.M)
    assert names
    return names


@pytest.fixture(scope="module")
def play(server, tmp_path_factory):
    """play(scenario, module, host, targets) fails if the scenario does."""

    @functools.cache
    def build_program(host):
        path = tmp_path_factory.mktemp(host) / "scenarios"
        return CProgram(path, "-std=gnu23", "-rdynamic", *SOURCES.glob("*.c"), host=host)

    @functools.cache
    def build_library(module, host, targets):
        path = tmp_path_factory.mktemp("library") / "library.so"
        server.kiln("compile", SOURCES / module, "-t", targets, "--host", host, "--emit", "library", "-o", path)
        return path

    return lambda scenario, module, host, targets: build_program(host)(build_library(module, host, targets), scenario)


@pytest.mark.parametrize("scenario", list_scenarios("HostScenarios.c"))
@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("gpu", [None, "sm_90"], ids=["cpu", "gpu"])
def test_host_code(play, scenario, host, gpu):
    play(scenario, "host.mlir", host, gpu or host)


@pytest.mark.parametrize("scenario", list_scenarios("KernelScenarios.c"))
@pytest.mark.parametrize("host", HOSTS)
def test_launches(play, scenario, host):
    play(scenario, "kernels.mlir", host, "compute_80,compute_90,gfx942")
