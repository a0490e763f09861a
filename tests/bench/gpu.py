"""The suite `gpu`: what can be known of generated GPU code without a GPU. Nothing here is timed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import kiln

from bench import binaries, coalescing, iree_compile, lanes
from bench.options import Options
from bench.processes import Failure, run_program, start_daemon
from bench.results import Table
from bench.workloads import list_streaming

#: Kiln's target, and the nearest that IREE has.
TARGETS = {"sm_90": "compute_89", "gfx942": "gfx942"}
#: The share of the bytes from which a target counts as met. The rest is such as one sum for each row.
MOST = 0.95
GLOBAL_ACCESS = re.compile(r"(LDG?|STG?)\.E\b|(global|flat|buffer)_(load|store)_")
WIDE_ACCESS = re.compile(r"\.128\b|dwordx4$")


@dataclass(frozen=True)
class Findings:
    code: binaries.Code
    spill_bytes: int
    traffic: coalescing.Traffic
    iree_kernels: int | None

    def list_cells(self) -> list[str]:
        accesses = list(filter(GLOBAL_ACCESS.match, self.code.instructions))
        return [
            str(self.code.kernels),
            str(self.iree_kernels or "none"),
            f"{len(list(filter(WIDE_ACCESS.search, accesses)))} of {len(accesses)}",
            f"{self.traffic.wide / self.traffic.used:.0%}",
            f"{self.traffic.used / self.traffic.moved:.0%}",
            f"{self.traffic.used / 2**20:.0f}",
            str(self.code.registers),
            f"{self.spill_bytes} / {self.code.stack_bytes}",
        ]


def count_iree_kernels(module: Path, target: str) -> int:
    """A fill or a copy by the driver is not counted."""
    output = module.with_suffix(".iree")
    run_program(iree_compile.make_command(module, target, output, "--iree-opt-level=O3", "--compile-to=stream"))
    return output.read_text().count("stream.cmd.dispatch ")


def follow_launches(result: kiln.Result, folder: Path) -> coalescing.Traffic:
    (path := folder / "kernels.ll").write_bytes(result.artifacts["llvm"])
    traffic, module = coalescing.Traffic(), coalescing.merge_accesses(path, result.target)
    for kernel in result.kernels:
        if not (kernel.HasField("grid_size") and kernel.HasField("block_size")):
            raise Failure(f"the manifest does not give the sizes of {kernel.symbol}'s launch")
        grid, block = ((size.x, size.y, size.z) for size in (kernel.grid_size, kernel.block_size))
        coalescing.add_launch(traffic, lanes.Kernel(module, kernel.symbol), grid, block, kernel.subgroup_size)
    return traffic


def judge(findings: list[Findings]) -> dict[str, bool]:
    return {
        "coalesced": all(each.traffic.used >= MOST * each.traffic.moved for each in findings),
        "128-bit accesses": all(
            each.traffic.wide >= MOST * each.traffic.used and any(map(WIDE_ACCESS.search, each.code.instructions))
            for each in findings
        ),
        "no spills": not any(each.spill_bytes or each.code.stack_bytes for each in findings),
        "no more kernels than IREE": all(
            each.iree_kernels and each.code.kernels <= each.iree_kernels for each in findings
        ),
    }


def inspect(target: str, client: kiln.Client, options: Options) -> Table:
    header = ["Case", "Kernels", "IREE's", "128-bit instructions", "128-bit bytes", "Coalescing", "MiB", "Registers"]
    table = Table(key=f"gpu/{target}", title=f"Generated code, {target}", header=[*header, "Spills / stack"])
    table.notes = [
        "Coalescing is the share of the touched 32-byte sectors that is used. It, the 128-bit bytes and the MiB that "
        f"are loaded and stored come from following {coalescing.WARPS} warps of each launch through the optimised LLVM "
        f"IR. The rest is read from the binary. A share of {MOST:.0%} meets its target."
    ]
    findings = []
    for workload in (each for each in list_streaming() if options.wants(table.key, each.name)):
        (module := options.folder / f"{workload.name}.mlir").write_text(workload.export())
        result = client.compile(module, target, emit=["binary", "llvm"])[target]
        try:
            iree_kernels = count_iree_kernels(module, TARGETS[target])
        except Failure as failure:
            iree_kernels, table.left_out[f"IREE's {workload.name}"] = None, str(failure)
        code = binaries.read_code(result.binary, target, options.folder)
        spill_bytes = max(kernel.spill_bytes for kernel in result.kernels)
        findings.append(Findings(code, spill_bytes, follow_launches(result, options.folder), iree_kernels))
        table.rows.append([workload.name, *findings[-1].list_cells()])
    table.verdicts = judge(findings)
    return table


def run(options: Options) -> Iterator[Table]:
    with start_daemon(options.folder / "daemon") as daemon:
        for target in TARGETS:
            yield inspect(target, daemon.client, options)
