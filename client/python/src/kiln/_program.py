"""Libraries that are loaded into this process, and their functions."""

from __future__ import annotations

import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from kiln import _runtime
from kiln._errors import UsageError
from kiln._request import resolve_target, split_names
from kiln.v1.compiler_service_pb2 import CompileRequest

#: Gives the library that a request asks for, as `Client.compile_library` does.
Compiler: TypeAlias = Callable[[CompileRequest], bytes]


class _CompilerState(threading.local):
    """What a compiler left during this thread's run. The runtime reads the reply after the compiler has returned."""

    reply = b""
    error: BaseException | None = None


_state = _CompilerState()


def _wrap_compiler(compiler: Compiler) -> Any:
    def answer(_: object, request: int, size: int, reply: Any, reply_size: Any) -> int:
        try:
            _state.reply = bytes(compiler(CompileRequest.FromString(ctypes.string_at(request, size))))
        except BaseException as error:
            # It cannot pass through C, so it is raised again once the run has returned.
            _state.error = error
            return 1
        reply[0], reply_size[0] = _state.reply, len(_state.reply)
        return 0

    return _runtime.CompilerFunction(answer)


def _encode_name(name: str) -> bytes:
    if "\0" in name:
        raise UsageError(f"{name!r} is not a name")
    return name.encode(errors="surrogateescape")


class Program:
    """A library from `emit="library"` on the first device here that can run it. Thread-safe.

    `program["name"]` is one of its functions, and calling the program calls `main` or the only one. Any `targets` limit
    the choice of code. A library that was built with `jit` needs a `compiler`. A library is native code that runs in
    this process, so load only one that you trust."""

    def __init__(
        self,
        library: bytes | str | os.PathLike[str],
        targets: str | Iterable[str] = (),
        *,
        compiler: Compiler | None = None,
    ) -> None:
        runtime = _runtime.get()
        data = library if isinstance(library, bytes) else Path(library).read_bytes()
        names = [_encode_name(resolve_target(name)) for name in split_names(targets)]
        self._compiler = _wrap_compiler(compiler) if compiler else None
        self._handle = ctypes.c_void_p()
        wanted = (ctypes.c_char_p * len(names))(*names)
        _runtime.check(
            runtime.kiln_runtime_load(data, len(data), wanted, len(names), self._compiler, None, self._handle)
        )
        # At exit another thread may still be running it.
        weakref.finalize(self, runtime.kiln_runtime_unload, self._handle).atexit = False
        contents = runtime.kiln_runtime_contents(self._handle).contents
        #: Such as `NVIDIA H100 (sm_90)`.
        self.device = _runtime.decode(runtime.kiln_runtime_device(self._handle))
        #: The names of its functions.
        self.names: Sequence[str] = [_runtime.decode(each[0].name) for each in contents.entries[: contents.entry_count]]

    def __getitem__(self, name: str) -> Function:
        entry = ctypes.POINTER(_runtime.Entry)()
        _runtime.check(_runtime.get().kiln_runtime_find(self._handle, _encode_name(name), entry))
        return Function(self, entry.contents)

    def __call__(self, *arguments: object) -> Any:
        return self[""](*arguments)

    def __repr__(self) -> str:
        return f"<kiln.Program {self.names} on {self.device}>"


class Function:
    """One public function of a Program, which it keeps loaded. Thread-safe."""

    def __init__(self, program: Program, entry: _runtime.Entry) -> None:
        self._program, self._entry = program, entry
        self._signatures: list[_runtime.Signature] = [each[0] for each in entry.arguments[: entry.argument_count]]
        self.name = _runtime.decode(entry.name)
        #: MLIR types, such as `tensor<?x4xf32>`.
        self.arguments: Sequence[str] = [_runtime.decode(signature.text) for signature in self._signatures]
        self.results: Sequence[str] = [_runtime.decode(each[0].text) for each in entry.results[: entry.result_count]]

    def __call__(self, *arguments: object) -> Any:
        """Copies the arguments to the device, runs and waits, without the GIL. It gives None, one NumPy array or
        scalar, or a tuple of them. A memref that the function writes is changed in place, unless the call fails."""
        # Compiling needs no NumPy.
        from kiln import _arrays

        if len(arguments) != len(self._signatures):
            wanted = "1 argument" if len(self._signatures) == 1 else f"{len(self._signatures)} arguments"
            raise UsageError(f"{self!r} takes {wanted}, not {len(arguments)}")
        inputs = _arrays.Inputs(self.name, self._signatures, arguments)
        runtime, outputs = _runtime.get(), ctypes.POINTER(_runtime.Outputs)()
        try:
            status = runtime.kiln_runtime_run(self._program._handle, self._entry, inputs.table, len(arguments), outputs)
            if _state.error:
                raise _state.error
            _runtime.check(status)
            arrays = [_arrays.copy_output(array) for array in outputs[0].arrays[: outputs[0].count]]
        finally:
            _state.reply, _state.error = b"", None
            runtime.kiln_runtime_release(outputs)

        count = len(self.results)
        inputs.write_back(arrays[count:])
        results = tuple(
            array[()] if self._entry.results[index][0].flags & _runtime.SCALAR else array
            for index, array in enumerate(arrays[:count])
        )
        return results if count > 1 else next(iter(results), None)

    def __repr__(self) -> str:
        return f"@{self.name}({', '.join(self.arguments)}) -> ({', '.join(self.results)})"
