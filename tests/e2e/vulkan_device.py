"""Runs modules on the Vulkan device under the validation layers, with its own environment or a poorer one."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from running import BFLOAT16, from_bfloat16, require_target

# The least that Vulkan 1.1 promises, on a driver that cuts loops short.
MINIMAL = dict.fromkeys(
    ["int8", "int16", "int64", "float16", "float64", "storage8", "storage16", "fusedFma", "preservesSpecials"], False
) | {
    "subgroupSize": 1,
    "maxThreadsPerBlock": 128,
    "maxSharedBytes": 16384,
    "maxStorageBuffers": 4,
    "maxLoopIterations": 65535,
}
# Every narrow type and 64-bit type is missing, but there is room.
EMULATED = MINIMAL | {"preservesSpecials": True, "subgroupSize": 4, "maxThreadsPerBlock": 256, "maxStorageBuffers": 16}
ENVIRONMENTS = {"native": None, "emulated": EMULATED, "minimal": MINIMAL}

DTYPES = {
    "i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64,
    "f16": np.float16, "bf16": BFLOAT16, "f32": np.float32, "f64": np.float64,
}  # fmt: skip


def in_environments(*names):
    return pytest.mark.parametrize("environment", [ENVIRONMENTS[name] for name in names], ids=names)


class Device:
    """The methods are those of Runner, without a target. `environment` is a dictionary, or None for the device's."""

    def __init__(self, run):
        self.target = require_target("vulkan")
        self.run = run

    def __call__(self, *arguments, **options):
        return self.call(self.run, *arguments, **options)

    def process(self, *arguments, **options):
        return self.call(self.run.process, *arguments, **options)

    def error(self, *arguments, **options):
        return self.call(self.run.error, *arguments, **options)

    def call(self, method, module, *inputs, environment=None, flags=(), **options):
        with tempfile.TemporaryDirectory() as name:
            log, settings = Path(name, "log"), Path(name, "vk_layer_settings.txt")
            values = {"debug_action": "VK_DBG_LAYER_ACTION_LOG_MSG", "report_flags": "error,warn", "log_filename": log}
            settings.write_text("".join(f"khronos_validation.{key} = {value}\n" for key, value in values.items()))
            variables = {
                "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
                "VK_LAYER_SETTINGS_PATH": settings,
                "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
            }
            flags = [*flags, *write_environment(Path(name), environment)]
            result = method(module, self.target, *inputs, flags=flags, env=variables, **options)
            assert log.exists(), "the validation layers are not installed"
            assert not log.read_text(), log.read_text()
            return result

    def map(self, arguments, results, body, *inputs, **options):
        """Runs `body` once for each element. It gets %a, %b and %c of the types in `arguments`. `results` has a type
        for each name that the body defines, and the answer has an array for each."""
        rows = {}
        for name, element in results.items():
            rows.setdefault(element, []).append(name)
        buffers = [f"%in{index}: memref<?x{element}>" for index, element in enumerate(arguments)]
        buffers += [f"%out_{element}: memref<{len(names)}x?x{element}>" for element, names in rows.items()]
        lines = [f"%{'abc'[k]} = memref.load %in{k}[%i] : memref<?x{each}>" for k, each in enumerate(arguments)]
        lines.append(body)
        for element, names in rows.items():
            for row, name in enumerate(names):
                lines.append(f"%row_{name} = arith.constant {row} : index")
                lines.append(
                    f"memref.store %{name}, %out_{element}[%row_{name}, %i] : memref<{len(names)}x?x{element}>"
                )
        count = len(inputs[0])
        padded = [np.resize(array, -(-count // 64) * 64) for array in inputs]
        module = launch(", ".join(buffers), "%i = gpu.global_id x\n" + "\n".join(lines), len(padded[0]) // 64, 64)
        empty = [np.zeros((len(names), len(padded[0])), DTYPES[element]) for element, names in rows.items()]
        outputs = self(module, *padded, *empty, **options)
        return {
            name: row[:count]
            for names, output in zip(rows.values(), outputs, strict=True)
            for name, row in zip(names, output, strict=True)
        }


def write_environment(folder, environment):
    """The flags that select it."""
    if environment is None:
        return []
    (folder / "environment.json").write_text(json.dumps(environment))
    return ["--vulkan-env", folder / "environment.json"]


def launch(arguments, body, blocks=1, threads=1, *, clauses="", before="", top=""):
    """A module whose `main` is one launch. The body has %bx, %tx, %ty and %tz, and the indices %c0 to %c4."""
    x, y, z = (*threads, 1, 1)[:3] if isinstance(threads, tuple) else (threads, 1, 1)
    sizes = {"blocks": blocks, "x": x, "y": y, "z": z}
    names = {key: size if isinstance(size, str) else f"%size_{key}" for key, size in sizes.items()}
    constants = [f"%c{number} = arith.constant {number} : index" for number in range(5)]
    constants += [
        f"{names[key]} = arith.constant {size} : index" for key, size in sizes.items() if isinstance(size, int)
    ]
    return f"""{top}
func.func @main({arguments}) {{
  {" ".join(constants)}
  {before}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = {names["blocks"]}, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = {names["x"]}, %sy = {names["y"]}, %sz = {names["z"]}) {clauses} {{
{body}
    gpu.terminator
  }}
  return
}}
"""


def to_numbers(array):
    return from_bfloat16(array) if array.dtype == BFLOAT16 else array


def assert_same(got, wanted, name=""):
    """Equal with the sign of zero, and with a NaN for a NaN."""
    got, wanted = to_numbers(got), to_numbers(np.asarray(wanted))
    np.testing.assert_array_equal(got, wanted, err_msg=name)
    if got.dtype.kind == "f":
        np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(wanted[got == 0]), err_msg=name)
