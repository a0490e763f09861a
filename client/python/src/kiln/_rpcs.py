"""What a call says to one server. These raise grpc.RpcError."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import grpc
from google.protobuf.message import DecodeError, Message

from kiln._call import Call
from kiln._endpoint import Link
from kiln._errors import ServiceError
from kiln.v1.compiler_service_pb2 import (
    CompileRequest,
    CompileResponse,
    CompileStreamRequest,
    CompileStreamResponse,
    GetCapabilitiesRequest,
    GetCapabilitiesResponse,
    Progress,
)

M = TypeVar("M", bound=Message)

_SERVICE = "/kiln.v1.CompilerService/"
# Also the largest module for the unary call, which saves a few messages but cannot be refused before it is sent.
_CHUNK_BYTES = 2**20
# Up to this size, sending a module costs about as much as the round trip that its digest adds to a miss.
_DIGEST_FIRST_BYTES = 256 * 2**10


def _parse(kind: type[M], data: bytes) -> M:
    try:
        return kind.FromString(data)
    except DecodeError:
        raise ServiceError("the server's response is damaged", code=grpc.StatusCode.INTERNAL) from None


def _ask(link: Link, call: Call, method: str, request: Message, response: type[M]) -> M:
    stub: grpc.UnaryUnaryMultiCallable[bytes, bytes] = link.channel.unary_unary(_SERVICE + method)
    rpc = stub.future(request.SerializeToString(), timeout=call.get_timeout(), metadata=link.metadata)
    with call.watch(rpc):
        return _parse(response, rpc.result())


def get_capabilities(call: Call, link: Link) -> GetCapabilitiesResponse:
    return _ask(link, call, "GetCapabilities", GetCapabilitiesRequest(), GetCapabilitiesResponse)


class CompileDialogue:
    """One compile, which may be tried on several servers. `request` lacks the module, which is too large to copy."""

    def __init__(
        self, call: Call, request: CompileRequest, module: bytes, on_progress: Callable[[Progress], object] | None
    ) -> None:
        self._call, self._request, self._module, self._on_progress = call, request, module, on_progress
        is_worth_a_try = len(module) > _DIGEST_FIRST_BYTES and not request.no_cache
        self._digest = hashlib.sha256(module).digest() if is_worth_a_try else b""

    def __call__(self, link: Link) -> CompileResponse:
        if self._digest:
            try:
                return self._send(link, b"", self._digest)
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.NOT_FOUND:
                    raise
        # The module goes to the server that lacked it, so that the next digest finds it there.
        return self._send(link, self._module, b"")

    def _send(self, link: Link, module: bytes, digest: bytes) -> CompileResponse:
        request = CompileRequest(module_sha256=digest)
        request.MergeFrom(self._request)
        if self._on_progress or len(module) > _CHUNK_BYTES:
            return self._stream(link, request, module)
        request.module = module
        return _ask(link, self._call, "Compile", request, CompileResponse)

    def _stream(self, link: Link, request: CompileRequest, module: bytes) -> CompileResponse:
        def send() -> Iterator[bytes]:
            start = CompileStreamRequest.Start(request=request, module_bytes=len(module))
            yield CompileStreamRequest(start=start).SerializeToString()
            for at in range(0, len(module), _CHUNK_BYTES):
                yield CompileStreamRequest(module_chunk=module[at : at + _CHUNK_BYTES]).SerializeToString()

        stub: grpc.StreamStreamMultiCallable[bytes, bytes] = link.channel.stream_stream(_SERVICE + "CompileStream")
        rpc = stub(send(), timeout=self._call.get_timeout(), metadata=link.metadata)
        chunks = []
        with self._call.watch(rpc):
            for data in rpc:
                message = _parse(CompileStreamResponse, data)
                if not message.HasField("progress"):
                    chunks.append(message.response_chunk)
                elif self._on_progress:
                    self._on_progress(message.progress)
        return _parse(CompileResponse, b"".join(chunks))
