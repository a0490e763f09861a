"""Times the start and the hits of a real kilnd whose cache holds 10,000 entries, and then 100,000.

The entries are copies of one real result under other keys. The two daemons take turns, so that a busy machine slows
both alike. Run it with build/venv/bin/python.
"""

import contextlib
import hashlib
import random
import signal
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc

sys.path.append(str(Path(__file__).resolve().parents[1] / "soak"))
from kilnd import CHANNEL_OPTIONS, COMPILE, PATIENCE, Daemon, Messages, get_name, require

SIZES = (10_000, 100_000)
STARTS = 5
HITS = 500
MODULE = (Path(__file__).resolve().parents[2] / "examples" / "tanh_sum.mlir").read_bytes()
# Where an entry has its key; see server/cache/Entry.h.
KEY = slice(12, 44)


@contextlib.contextmanager
def serve(cache: Path, *flags: str) -> Iterator[Daemon]:
    daemon = Daemon(cache, cache.with_suffix(".log"), "--workers=1", *flags)
    try:
        yield daemon
    finally:
        daemon.end(signal.SIGTERM)


class Caller:
    def __init__(self, channel: grpc.Channel, messages: Messages) -> None:
        self.call: grpc.UnaryUnaryMultiCallable[bytes, Any] = channel.unary_unary(
            COMPILE, response_deserializer=messages.response.FromString
        )
        self.request = messages.request(module=MODULE, targets=["sm_90"]).SerializeToString()

    def time_call(self, source: str) -> float:
        start = time.perf_counter()
        (result,) = self.call(self.request, timeout=PATIENCE).results
        seconds = time.perf_counter() - start
        require(get_name(result, "source") == source, f"the source is not {source}:\n{result}")
        return seconds


def fill(cache: Path, size: int) -> Messages:
    with serve(cache) as daemon, grpc.insecure_channel(daemon.address, CHANNEL_OPTIONS) as channel:
        messages = Messages(daemon.address)
        Caller(channel, messages).time_call("compiled")
    (real,) = cache.glob("entries/*/*")
    body = bytearray(real.read_bytes()[:-32])
    for shard in range(256):
        (cache / "entries" / f"{shard:02x}").mkdir(exist_ok=True)
    for _ in range(size - 1):
        body[KEY] = key = random.randbytes(32)
        (cache / "entries" / key.hex()[:2] / key.hex()).write_bytes(body + hashlib.sha256(body).digest())
    return messages


def wait_for_index(daemon: Daemon, size: int) -> None:
    while daemon.read_metrics()['kiln_cache_entries{tier="disk"}'] < size:
        time.sleep(0.02)


def measure(caches: dict[int, Path], messages: Messages) -> Iterator[tuple[str, int, float]]:
    """Samples, each with its name and the size of its cache."""
    for _ in range(STARTS):
        for size, cache in caches.items():
            start = time.perf_counter()
            with serve(cache) as daemon, grpc.insecure_channel(daemon.address, CHANNEL_OPTIONS) as channel:
                yield "start until serving, ms", size, 1000 * (time.perf_counter() - start)
                Caller(channel, messages).time_call("disk")
                yield "start until the first hit, ms", size, 1000 * (time.perf_counter() - start)
                daemon.read_metrics()
                yield "start until /metrics, ms", size, 1000 * (time.perf_counter() - start)
                wait_for_index(daemon, size)
                yield "memory with the index, MiB", size, daemon.read_metrics()["process_resident_memory_bytes"] / 2**20

    for source, flags in {"memory": [], "disk": ["--memory-cache-size=0"]}.items():
        with contextlib.ExitStack() as stack:
            callers = {}
            for size, cache in caches.items():
                daemon = stack.enter_context(serve(cache, *flags))
                wait_for_index(daemon, size)
                channel = stack.enter_context(grpc.insecure_channel(daemon.address, CHANNEL_OPTIONS))
                callers[size] = Caller(channel, messages)
                callers[size].time_call("disk")
            for _ in range(HITS):
                for size, caller in callers.items():
                    yield f"hit from {source}, ms", size, 1000 * caller.time_call(source)


def main() -> None:
    samples: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory(prefix="kiln-scaling-") as folder:
        caches = {size: Path(folder, str(size)) for size in SIZES}
        for size, cache in caches.items():
            messages = fill(cache, size)
        for name, size, value in measure(caches, messages):
            samples[name][size].append(value)

    print(f"{'median':32}{SIZES[0]:10,}{SIZES[1]:10,}{'ratio':>8}")
    for name, values in samples.items():
        small, large = (statistics.median(values[size]) for size in SIZES)
        print(f"{name:32}{small:10.3f}{large:10.3f}{large / small:8.2f}")


if __name__ == "__main__":
    main()
