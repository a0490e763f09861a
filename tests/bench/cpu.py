"""The suite `cpu`: how fast generated code runs, against XLA's, IREE's and NumPy's BLAS, all on every core."""

import functools
import statistics
from collections.abc import Callable, Iterator, Mapping

from bench import callers
from bench.options import Options
from bench.processes import Daemon, Failure, start_daemon
from bench.results import Comparison
from bench.turns import take_turns
from bench.workloads import Array, Workload, check_results, list_streaming, make_matmul

ROUNDS = 15
CALLS_A_TURN = 3
MOST_CALLS_A_TURN = 16
# A call with more has been given fresh memory: a result of 16 MiB takes 8 huge pages.
MOST_FAULTS = 4


def take_turn(caller: callers.Caller, faults: list[float]) -> float:
    """The first call wakes the threads and brings back what the caches can hold, and is not counted. Nor are
    those in which the heap grows, as glibc's does for a while under aligned blocks."""
    caller.call()
    calls = [caller.call() for _ in range(CALLS_A_TURN)]
    for _ in range(MOST_CALLS_A_TURN - CALLS_A_TURN):
        if all(count <= MOST_FAULTS for _, count in calls):
            break
        calls = [*calls[1:], caller.call()]
    faults += [count for _, count in calls]
    return statistics.median(seconds for seconds, _ in calls)


def measure(workload: Workload, comparisons: Mapping[str, Comparison], daemon: Daemon, options: Options) -> None:
    """Adds the workload to the comparison with each peer that is wanted."""
    peers = [peer for peer, comparison in comparisons.items() if options.wants(comparison.key, workload.name)]
    if not peers:
        return
    module, library = options.folder / f"{workload.name}.mlir", options.folder / f"{workload.name}.so"
    module.write_text(workload.export())
    library.write_bytes(daemon.compile_afresh(module.read_bytes(), "native", emit="library").library)
    inputs = workload.make_inputs()
    expected = workload.compute_expected(inputs)
    loaders: dict[str, Callable[[list[Array]], callers.Caller]] = {
        "XLA": functools.partial(callers.load_xla, workload),
        "IREE": functools.partial(callers.load_iree, module),
        "BLAS": callers.load_blas,
    }
    with callers.load_kiln(library, inputs) as kiln:
        try:
            check_results(kiln.results, expected)
        except Failure as failure:
            raise Failure(f"Kiln's {workload.name} is wrong: {failure}") from None
        sides = {"Kiln": kiln}
        for peer in peers:
            try:
                caller = loaders[peer](inputs)
                check_results(caller.results, expected)
                sides[peer] = caller
            except Failure as failure:
                comparisons[peer].left_out[workload.name] = str(failure)
        faults: dict[str, list[float]] = {side: [] for side in sides}
        turns = {side: functools.partial(take_turn, caller, faults[side]) for side, caller in sides.items()}
        times = take_turns(turns, 1 + (options.rounds or ROUNDS))
    for peer in sides.keys() - {"Kiln"}:
        comparisons[peer].add(workload.name, times["Kiln"][1:], times[peer][1:])
        for side in "Kiln", peer:
            if (count := statistics.median(faults[side])) > MOST_FAULTS:
                comparisons[peer].notes.append(f"In {workload.name}, {side} takes {count:.0f} page faults a call.")


def run(options: Options) -> Iterator[Comparison]:
    callers.prepare_process()
    streaming = {
        peer: Comparison(key=f"cpu/{peer.lower()}", title="Run on the CPU, streaming", peer=peer, target=1)
        for peer in ("XLA", "IREE")
    }
    products = {
        peer: Comparison(key=f"cpu/matmul-{peer.lower()}", title="Run on the CPU, matmul", peer=peer, target=target)
        for peer, target in [("BLAS", 0.7), ("XLA", None), ("IREE", None)]
    }
    with start_daemon(options.folder / "daemon") as daemon:
        for workload in list_streaming():
            measure(workload, streaming, daemon, options)
        yield from streaming.values()
        measure(make_matmul(), products, daemon, options)
        yield from products.values()
