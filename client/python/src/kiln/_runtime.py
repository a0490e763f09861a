"""Finds libkiln_runtime.so, and declares what include/kiln/runtime.h and launcher.h do."""

from __future__ import annotations

import ctypes
import functools
import os
import shutil
from ctypes import POINTER, Structure, c_char_p, c_int32, c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from kiln._errors import DeviceError, KilnError, RunError, UsageError

# Every library of this name has all of version 1 of the interface.
_SONAME = "libkiln_runtime.so.1"
_ERRORS: dict[int, type[KilnError]] = {1: UsageError, 2: RunError, 3: RunError}

SCALAR, WRITTEN = 1, 2


class Signature(Structure):
    """Only the fields at its start. The same holds for the next two, none of which Python makes."""

    _fields_ = (("text", c_char_p), ("type", c_uint32), ("flags", c_uint32))


class Entry(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("call", c_void_p),
        ("argument_count", c_uint32),
        ("result_count", c_uint32),
        ("arguments", POINTER(POINTER(Signature))),
        ("results", POINTER(POINTER(Signature))),
    )


class Contents(Structure):
    _fields_ = (("version", c_uint32), ("entry_count", c_uint32), ("entries", POINTER(POINTER(Entry))))


class Array(Structure):
    _fields_ = (("type", c_uint32), ("rank", c_uint32), ("sizes", POINTER(c_int64)), ("data", c_void_p))


class Outputs(Structure):
    _fields_ = (("count", c_uint32), ("arrays", POINTER(Array)))


CompilerFunction = ctypes.CFUNCTYPE(c_int32, c_void_p, c_void_p, c_uint64, POINTER(c_char_p), POINTER(c_uint64))

# The result, and then the parameters.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "error": (c_char_p,),
    "native_target": (c_char_p,),
    "vulkan_environment": (c_int32, POINTER(c_void_p), POINTER(c_uint64)),
    "load": (c_int32, c_char_p, c_uint64, POINTER(c_char_p), c_uint32, c_void_p, c_void_p, POINTER(c_void_p)),
    "unload": (None, c_void_p),
    "contents": (POINTER(Contents), c_void_p),
    "device": (c_char_p, c_void_p),
    "find": (c_int32, c_void_p, c_char_p, POINTER(POINTER(Entry))),
    "run": (c_int32, c_void_p, POINTER(Entry), POINTER(Array), c_uint32, POINTER(POINTER(Outputs))),
    "release": (None, POINTER(Outputs)),
}


def _find() -> str:
    if named := os.environ.get("KILN_RUNTIME_LIBRARY"):
        return str(Path(named).absolute())
    if program := shutil.which("kiln"):
        folder = Path(program).resolve().parent
        # An installed prefix, and then a build tree.
        for candidate in (folder.parent / "lib" / _SONAME, folder / _SONAME):
            if candidate.exists():
                return str(candidate)
    return _SONAME


@functools.cache
def get() -> ctypes.CDLL:
    """A failure is not kept, so the next call looks again."""
    try:
        library = ctypes.CDLL(_find())
        for name, (result, *parameters) in _FUNCTIONS.items():
            function = getattr(library, f"kiln_runtime_{name}")
            function.restype, function.argtypes = result, parameters
    except (OSError, AttributeError) as error:
        raise DeviceError(
            f"running code and the name 'native' need Kiln's runtime library: {error}; "
            "install Kiln's client, or name the file with KILN_RUNTIME_LIBRARY"
        ) from None
    return library


def decode(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


def check(status: int) -> None:
    if status:
        raise _ERRORS.get(status, DeviceError)(decode(get().kiln_runtime_error()))


def get_native_target() -> str:
    return decode(get().kiln_runtime_native_target())


def describe_vulkan_device() -> bytes:
    """A serialised VulkanEnvironment."""
    data, size = c_void_p(), c_uint64()
    check(get().kiln_runtime_vulkan_environment(data, size))
    return ctypes.string_at(data, size.value)
