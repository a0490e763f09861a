"""The clients, which retry as the API advises and check every answer."""

import asyncio
import collections
import hashlib
import time
from collections.abc import Iterator
from typing import Any

import grpc
from kilnd import CHANNEL_OPTIONS, COMPILE, PATIENCE, Failure, Messages, get_name, require
from workload import FILE_NAME, TOKENS, Request, get_content

CHUNK_BYTES = 1 << 20


class Clients:
    def __init__(
        self, messages: Messages, references: dict[tuple[bytes, str], bytes], requests: Iterator[Request]
    ) -> None:
        self.messages = messages
        self.references = references
        self.requests = requests
        # None while no daemon runs.
        self.address: str | None = None
        self.stopping = False
        self.ended = 0
        self.longest_seconds = 0.0
        self.events = collections.Counter[str]()
        self.tenants_by_key: dict[str, str] = {}

    async def run_one(self) -> None:
        """One client, with a connection of its own."""
        connection = Connection(self.messages)
        while not self.stopping:
            request = next(self.requests)
            start = time.monotonic()
            try:
                async with asyncio.timeout(request.cancel_after or PATIENCE):
                    await self.ask(connection, request)
            except TimeoutError:
                require(request.cancel_after, f"a request did not end: {request}"[:1000])
                self.events["cancelled"] += 1
            # gRPC keeps a large module's buffers for as long as its connection lasts, which would hide a leak.
            if len(request.comment) > CHUNK_BYTES:
                await connection.close()
            self.longest_seconds = max(self.longest_seconds, time.monotonic() - start)
            self.ended += 1
        await connection.close()

    async def ask(self, connection: "Connection", request: Request) -> None:
        by_digest = request.is_digest_first
        while True:
            while not (address := self.address):
                await asyncio.sleep(0.05)
            try:
                self.check(request, await connection.call(address, request, by_digest))
                self.events["answered in a stream"] += request.is_stream
                self.events["answered by digest"] += by_digest
                return
            except grpc.aio.AioRpcError as error:
                code = error.code()
                hint = dict(tuple(error.trailing_metadata() or ())).get("grpc-retry-pushback-ms")
                if code == grpc.StatusCode.NOT_FOUND and by_digest:
                    self.events["asked for the module"] += 1
                    by_digest = False
                elif code == grpc.StatusCode.UNAVAILABLE and hint:
                    self.events["turned away"] += 1
                    await asyncio.sleep(int(hint) / 1000)
                elif self.address != address:
                    self.events["cut off by the daemon's death"] += 1
                elif code == grpc.StatusCode.DEADLINE_EXCEEDED and request.deadline:
                    self.events["past the deadline"] += 1
                    return
                elif code == request.error:
                    self.events["rejected"] += 1
                    return
                else:
                    raise Failure(f"a call ended with {code.name}: {error.details()}") from error

    def check(self, request: Request, reply: Any) -> None:
        require(not request.error, f"a wrong request was answered:\n{reply}")
        require(tuple(result.target for result in reply.results) == request.targets, f"wrong targets:\n{reply}")
        require(reply.outcome == max(result.outcome for result in reply.results), f"a wrong outcome:\n{reply}")
        for result in reply.results:
            source, outcome = get_name(result, "source"), get_name(result, "outcome")
            self.events[f"source {source}"] += 1
            self.events[f"outcome {outcome}"] += 1
            require(self.tenants_by_key.setdefault(result.key, request.tenant) == request.tenant, "tenants share a key")
            require(source == "compiled" or not request.no_cache, f"no_cache was answered from {source}")
            if outcome == "crashed" and "killed by SIGKILL" in result.diagnostics[0].message:
                require(source not in ("memory", "disk") and not result.artifacts, f"a crash was cached:\n{result}")
            elif get_content(result) != self.references[request.module, result.target]:
                raise Failure(f"a wrong result from {source}:\n{result}")


class Connection:
    """It follows the daemon to each new port."""

    def __init__(self, messages: Messages) -> None:
        self.messages = messages
        self.address: str | None = None
        self.channel: Any = None

    async def close(self) -> None:
        self.address = None
        if self.channel:
            await self.channel.close()

    async def call(self, address: str, request: Request, by_digest: bool) -> Any:
        if address != self.address:
            await self.close()
            # Each attempt is to be seen.
            self.channel = grpc.aio.insecure_channel(address, [*CHANNEL_OPTIONS, ("grpc.enable_retries", 0)])
            self.address = address
        messages = self.messages
        module = request.module + request.comment
        sent = messages.request(
            targets=request.targets, file_name=FILE_NAME, priority=request.priority, no_cache=request.no_cache
        )
        if by_digest:
            sent.module_sha256, module = hashlib.sha256(module).digest(), b""
        token = TOKENS.get(request.tenant, "no-tenant-has-this-token")
        options = {"timeout": request.deadline, "metadata": [("authorization", f"Bearer {token}")]}
        if not request.is_stream:
            sent.module = module
            call = self.channel.unary_unary(COMPILE)(sent.SerializeToString(), **options)
            return messages.response.FromString(await call)

        sent.module = module[:CHUNK_BYTES]
        parts = [messages.stream_request(start={"request": sent, "module_bytes": len(module)}).SerializeToString()]
        for start in range(CHUNK_BYTES, len(module), CHUNK_BYTES):
            parts.append(messages.stream_request(module_chunk=module[start : start + CHUNK_BYTES]).SerializeToString())
        # The two are alike on the wire, but `stream_stream` reports INTERNAL for any call that ends while it writes.
        if len(parts) == 1:
            call = self.channel.unary_stream(f"{COMPILE}Stream")(parts[0], **options)
        else:
            call = self.channel.stream_stream(f"{COMPILE}Stream")(iter(parts), **options)
        try:
            chunks = [messages.stream_response.FromString(part).response_chunk async for part in call]
        finally:
            call.cancel()
        return messages.response.FromString(b"".join(chunks))
