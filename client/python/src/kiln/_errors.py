"""What the package raises. Each error can be pickled, and so can leave a worker process."""

from __future__ import annotations

from typing import TYPE_CHECKING

import grpc

if TYPE_CHECKING:
    from kiln._results import Compilation


class KilnError(Exception):
    """The base of the others. `request_id` finds the call in the server's log, and is empty if no server saw it."""

    def __init__(self, message: str, request_id: str = "") -> None:
        super().__init__(message)
        self.request_id = request_id

    def __str__(self) -> str:
        return super().__str__() + (f"\nrequest id {self.request_id}" if self.request_id else "")


class UsageError(KilnError, ValueError):
    """A setting, an option, a target or an argument is wrong. Trying again will not help."""


class CompileError(KilnError):
    """The module is wrong, or cannot be compiled for a target. The message is the diagnostics."""

    #: With the results of the targets that did compile.
    compilation: Compilation

    def __str__(self) -> str:
        return str(self.args[0])


class CrashError(KilnError):
    """The compiler crashed, or reached its limit of time, memory or output."""

    compilation: Compilation


class ServiceError(KilnError):
    """No server answered in time, or one refused the call or lacks a vendor's library. It has been retried already."""

    def __init__(self, message: str, request_id: str = "", code: grpc.StatusCode = grpc.StatusCode.UNAVAILABLE) -> None:
        super().__init__(message, request_id)
        self.code = code


class RunError(KilnError):
    """An assert or another check of a running program failed, or it ran out of memory."""


class DeviceError(KilnError):
    """The runtime library is missing, no device here can run the code, or the device failed."""
