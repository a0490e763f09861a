"""Views any library's array in the host's memory as a NumPy array."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Of DLDeviceType: the CPU's memory, and what CUDA and ROCm have pinned of it.
_HOST_DEVICES = (1, 3, 11)
_DEVICE_NAMES = {2: "CUDA", 7: "Vulkan", 8: "Metal", 10: "ROCm", 13: "CUDA", 14: "oneAPI"}
# Of DLDataTypeCode.
_UINT, _BFLOAT = 1, 4
# Where the DLTensor lies in each kind of capsule, and its DLDataType in that.
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}
_TYPE_OFFSET = 20

_get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Relabelled:
    """NumPy refuses bfloat16, so this hands it over as 16-bit integers."""

    def __init__(self, producer: Any) -> None:
        self.producer = producer
        self.is_bfloat16 = False

    def __dlpack_device__(self) -> Any:
        return self.producer.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.producer.__dlpack__(**options)
        name = _get_name(capsule)
        address = _get_pointer(capsule, name)
        # Another major version may have another layout, and is NumPy's to refuse.
        if name == b"dltensor" or (name in _TENSOR_OFFSETS and ctypes.c_uint32.from_address(address).value == 1):
            code_and_bits = (ctypes.c_uint8 * 2).from_address(address + _TENSOR_OFFSETS[name] + _TYPE_OFFSET)
            if list(code_and_bits) == [_BFLOAT, 16]:
                code_and_bits[0], self.is_bfloat16 = _UINT, True
        return capsule


def view(producer: Any, bfloat16: np.dtype[Any]) -> NDArray[Any]:
    """It is writable only if the producer says so. Raises ValueError."""
    try:
        kind, number = producer.__dlpack_device__()
        if kind in _HOST_DEVICES:
            relabelled = _Relabelled(producer)
            array = np.from_dlpack(relabelled)
            return array.view(bfloat16) if relabelled.is_bfloat16 else array
    except (BufferError, RuntimeError, TypeError) as error:
        raise ValueError(f"it cannot be read through DLPack: {error}") from error
    raise ValueError(
        f"it is on {_DEVICE_NAMES.get(kind, 'another kind of')} device {number}, and only arrays in the host's memory "
        "can be passed; copy it there first, as with .cpu() or jax.device_get"
    )
