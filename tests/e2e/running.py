"""Runs modules through `kiln run`, with NumPy arrays in and out.

A test that takes the fixture `target` runs once for each family, and is skipped where the device is missing:

    def test_doubles(run, target):
        (doubled,) = run(MODULE, target, np.float32([1, 2]))

`gpu_target` leaves out the CPU, and `@on_targets("vulkan", "cuda")` picks families for `target`.
"""

import ctypes
import functools
import os
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest

FAMILIES = ("cpu", "vulkan", "cuda", "rocm")
BFLOAT16 = np.dtype("V2")


def to_bfloat16(values):
    """Rounds finite numbers to nearest even, and gives the raw bytes that stand for bfloat16 in a .npy file."""
    bits = np.asarray(values, np.float32).view(np.uint32)
    return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16).view(BFLOAT16)


def from_bfloat16(array):
    return np.asarray(array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)


def load_driver(*names):
    for name in names:
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    return None


def find_cuda_target():
    driver, major = load_driver("libcuda.so.1"), ctypes.c_int()
    if not driver or driver.cuInit(0) or driver.cuDeviceGetAttribute(ctypes.byref(major), 75, 0):
        return None
    return {7: "compute_75", 8: "compute_80"}.get(major.value, "compute_90")


def find_rocm_target():
    folders = ["", os.environ.get("ROCM_PATH", "/opt/rocm") + "/lib/"]
    driver = load_driver(*(f"{folder}libamdhip64.so.{version}" for folder in folders for version in (7, 6, 5)))
    properties = ctypes.create_string_buffer(8192)
    if not driver or driver.hipGetDeviceProperties(properties, 0):
        return None
    return re.search(rb"\0(gfx[0-9a-f]+)", properties.raw)[1].decode()


def find_vulkan_target():
    loader, instance, count = load_driver("libvulkan.so.1"), ctypes.c_void_p(), ctypes.c_uint32()
    # A VkInstanceCreateInfo with nothing set but its type.
    if not loader or loader.vkCreateInstance((ctypes.c_uint64 * 8)(1), None, ctypes.byref(instance)):
        return None
    loader.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), None)
    loader.vkDestroyInstance(instance, None)
    return "vulkan" if count.value else None


@functools.cache
def find_target(family):
    """The target that a device here runs, or None. It asks the drivers, so that a fault in Kiln skips no test."""
    finders = {
        "cpu": lambda: "native",
        "vulkan": find_vulkan_target,
        "cuda": find_cuda_target,
        "rocm": find_rocm_target,
    }
    return finders[family]()


def require_target(family):
    """The target that a device here runs. Without one, the test is skipped."""
    return find_target(family) or pytest.skip(f"there is no {family} device")


def on_targets(*families):
    """Makes the fixture `target` take only these families."""
    return pytest.mark.parametrize("target", families, indirect=True)


class Runner:
    """`module` is a path, text or bytes, of MLIR or of a library. `target` may be None. An input is an array or a
    NumPy scalar. The options are those of run_kiln."""

    def __init__(self, server):
        self.server = server

    def __call__(self, module, target, *inputs, flags=(), **options):
        """The outputs: each result, and then each argument that the entry writes."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            # `kiln run` says how many outputs there are before it runs anything.
            paths = [folder / "out0.npy"]
            done = self.start(folder, module, target, inputs, [*flags, "--output", *paths], status=None, **options)
            if wanted := re.search(r"' has (\d+) outputs, not 1", done.stderr):
                paths = [folder / f"out{index}.npy" for index in range(int(wanted[1]))]
                outputs = [word for path in paths for word in ("--output", path)]
                done = self.start(folder, module, target, inputs, [*flags, *outputs], status=None, **options)
            assert done.returncode == 0, f"exit {done.returncode}:\n{done.stderr}"
            return [np.load(path) for path in paths]

    def process(self, module, target, *inputs, flags=(), **options):
        """The finished process of a run with no `--output`, for its `stdout` and `stderr`."""
        with tempfile.TemporaryDirectory() as name:
            return self.start(Path(name), module, target, inputs, flags, **options)

    def error(self, module, target, *inputs, status=1, **options):
        """The standard error of a run that must exit with `status`."""
        return self.process(module, target, *inputs, status=status, **options).stderr

    def start(self, folder, module, target, inputs, flags, **options):
        if not isinstance(module, Path):
            (folder / "k.mlir").write_bytes(module.encode() if isinstance(module, str) else module)
        words = ["run", module.resolve() if isinstance(module, Path) else "k.mlir", *(["-t", target] if target else [])]
        for index, array in enumerate(inputs):
            np.save(folder / f"in{index}.npy", array)
            words += ["--input", f"in{index}.npy"]
        return self.server.kiln(*words, *flags, cwd=folder, **options)
