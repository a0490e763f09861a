"""Turns Python's values into the runtime's arrays, and back. No array's element type is ever converted."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kiln import _dlpack, _runtime
from kiln._errors import UsageError

# What stands for bfloat16 in a .npy file, and here without ml_dtypes.
_RAW_BFLOAT16 = np.dtype("V2")
_BFLOAT16: np.dtype[Any] = (
    np.dtype(importlib.import_module("ml_dtypes").bfloat16) if importlib.util.find_spec("ml_dtypes") else _RAW_BFLOAT16
)
# By kiln_type.
_DTYPES: dict[int, np.dtype[Any]] = {
    number: np.dtype(name) if name else _BFLOAT16
    for number, name in enumerate(
        ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "", "f4", "f8", "c8", "c16"], 1
    )
}
# The Python numbers that may stand for each kind of element.
_NUMBERS: dict[str, tuple[type, ...]] = {"b": (bool,), "i": (int,), "u": (int,), "c": (int, float, complex)}


def _convert_numbers(value: object, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A Python number has no width of its own, so it or nested lists of them take the argument's."""
    numbers: list[Any] = np.array(value, dtype=object).ravel().tolist()
    for number in numbers:
        if dtype.kind in "iu" and isinstance(number, int) and not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
            raise ValueError(f"{number} does not fit {dtype.name}")
        if not isinstance(number, _NUMBERS.get(dtype.kind, (int, float))):
            raise ValueError(
                f"it takes an array of {dtype.name} or Python numbers that fit, not {type(number).__name__}"
            )
    if dtype == _RAW_BFLOAT16:
        raise ValueError("making bfloat16 of Python numbers needs the package ml_dtypes")
    return np.array(value, dtype)


def _view(value: object) -> NDArray[Any] | None:
    """The value's own memory, if it is an array."""
    if isinstance(value, np.ma.MaskedArray):
        raise ValueError("its mask would be lost; pass its .filled()")
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    return _dlpack.view(value, _BFLOAT16) if hasattr(value, "__dlpack__") else None


def _read(value: object, signature: _runtime.Signature) -> NDArray[Any]:
    dtype, array = _DTYPES[signature.type], _view(value)
    if signature.flags & _runtime.WRITTEN:
        if array is None or isinstance(value, np.generic) or not array.flags.writeable:
            raise ValueError("the function writes it, so it must be a writable array")
        if array.size and any(size > 1 and not stride for size, stride in zip(array.shape, array.strides, strict=True)):
            raise ValueError("the function writes it, so its elements must not share memory")
    if array is None:
        return _convert_numbers(value, dtype)
    if dtype is _BFLOAT16 and array.dtype.type is np.void and array.dtype == _RAW_BFLOAT16:
        return array.view(dtype)
    if array.dtype != dtype and array.dtype.newbyteorder() != dtype:
        raise ValueError(f"its elements are {array.dtype.name}, not {dtype.name}; convert it, as with .astype")
    return array


def _pack(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """In row-major order and the host's byte order."""
    if dtype.kind == "b":
        # NumPy takes any byte but 0 for true.
        array = array.view(np.uint8) != 0
    return np.asarray(array, dtype, order="C")


class Inputs:
    """The arguments of one call. `table` is what the runtime takes, and is valid as long as this."""

    def __init__(self, function: str, signatures: Sequence[_runtime.Signature], values: Sequence[object]) -> None:
        def refuse(index: int, problem: object) -> UsageError:
            return UsageError(
                f"argument {index} ({_runtime.decode(signatures[index].text)}) of {function!r}: {problem}"
            )

        arrays = []
        for index, (value, signature) in enumerate(zip(values, signatures, strict=True)):
            try:
                arrays.append(_read(value, signature))
            except (ValueError, OverflowError) as error:
                raise refuse(index, error) from None

        written = [index for index, signature in enumerate(signatures) if signature.flags & _runtime.WRITTEN]
        # Each argument gets a copy of its own, so a write to one would not show in the other.
        for index in written:
            for other, signature in enumerate(signatures):
                is_memref = other != index and signature.text.startswith(b"memref<")
                if is_memref and np.shares_memory(arrays[index], arrays[other]):
                    raise refuse(index, f"the function writes it, so it must not overlap argument {other}")
        self._written = [arrays[index] for index in written]

        self._packed = [_pack(array, _DTYPES[each.type]) for array, each in zip(arrays, signatures, strict=True)]
        self.table = (_runtime.Array * len(arrays))()
        for row, array, signature in zip(self.table, self._packed, signatures, strict=True):
            row.type, row.rank, row.data = signature.type, array.ndim, array.ctypes.data
            row.sizes = (ctypes.c_int64 * array.ndim)(*array.shape)

    def write_back(self, contents: Sequence[NDArray[Any]]) -> None:
        for array, new in zip(self._written, contents, strict=True):
            array[...] = new


def copy_output(output: _runtime.Array) -> NDArray[Any]:
    array = np.empty(output.sizes[: output.rank], _DTYPES[output.type])
    ctypes.memmove(array.ctypes.data, output.data, array.nbytes)
    return array
