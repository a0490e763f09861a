"""Lets contenders take turns, so that a change in the machine's speed affects all alike."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

#: Does its work once, and gives the seconds that count.
Turn = Callable[[], float]

POLL_SECONDS = 0.001
QUIET_POLLS = 3
PATIENCE_SECONDS = 10


def list_running_threads(process: Path) -> Iterator[int]:
    """Those of a process in /proc and of its descendants."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for thread in (process / "task").iterdir():
            if (thread / "stat").read_text().rpartition(") ")[2].startswith("R"):
                yield int(thread.name)
            for child in (thread / "children").read_text().split():
                yield from list_running_threads(Path("/proc", child))


def wait_for_quiet() -> None:
    """Idle threads spin for a while, and kilnd forks its next worker. Neither may take a core from the next turn."""
    deadline, quiet_polls = time.monotonic() + PATIENCE_SECONDS, 0
    while quiet_polls < QUIET_POLLS:
        if time.monotonic() > deadline:
            raise TimeoutError("a thread of the benchmark or of a contender never goes to sleep")
        time.sleep(POLL_SECONDS)
        others = set(list_running_threads(Path("/proc/self"))) - {threading.get_native_id()}
        quiet_polls = 0 if others else quiet_polls + 1


def time_call(call: Callable[[], object]) -> float:
    """Releasing the call's result is not counted."""
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    del result
    return seconds


def timed(call: Callable[..., object], *arguments: object, **options: object) -> Turn:
    return functools.partial(time_call, functools.partial(call, *arguments, **options))


def take_turns(turns: Mapping[str, Turn], rounds: int) -> dict[str, list[float]]:
    """Each contender's seconds in each round. Another goes first every time. The caller has warmed them up."""
    names = list(turns)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for index in range(rounds):
        first = index % len(names)
        for name in names[first:] + names[:first]:
            wait_for_quiet()
            samples[name].append(turns[name]())
    return samples
