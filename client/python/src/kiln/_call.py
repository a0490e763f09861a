"""One call of a client, across all of its attempts."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError

import grpc


class Call:
    """Its deadline, and the means for another thread to end it. Whatever waits here then raises CancelledError."""

    def __init__(self, timeout: float | None = None) -> None:
        self.deadline = math.inf if timeout is None else time.monotonic() + timeout
        self._cancelled = threading.Event()
        self._rpc: grpc.RpcContext | grpc.Future[object] | None = None

    def get_timeout(self) -> float | None:
        """What is left, as gRPC takes it. It would read too long a time as one that has passed."""
        left = self.deadline - time.monotonic()
        return None if left > 1e8 else max(left, 0)

    def cancel(self) -> None:
        self._cancelled.set()
        if rpc := self._rpc:
            rpc.cancel()

    def sleep(self, seconds: float) -> None:
        if self._cancelled.wait(max(0, min(seconds, self.deadline - time.monotonic()))):
            raise CancelledError

    @contextlib.contextmanager
    def watch(self, rpc: grpc.RpcContext | grpc.Future[object]) -> Iterator[None]:
        """Ends the RPC, and with it the server's job, if the call is cancelled or the block is left early."""
        self._rpc = rpc
        try:
            self.sleep(0)
            yield
        except (grpc.RpcError, grpc.FutureCancelledError):
            self.sleep(0)
            raise
        finally:
            self._rpc = None
            rpc.cancel()
