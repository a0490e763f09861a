"""The modules whose compile time is measured: a folder's, or the project's own."""

import re
from collections.abc import Iterable
from pathlib import Path

from bench.options import Options
from bench.paths import ROOT
from bench.processes import Failure

FAMILIES = {"sm_": "cuda", "compute_": "cuda", "gfx": "rocm", "vulkan": "vulkan", "native": "cpu"}
EXAMPLE = ROOT / "examples" / "tanh_sum.mlir"


def list_folder(folder: Path) -> list[Path]:
    if modules := sorted(folder.glob("*.mlir")):
        return modules
    raise Failure(f"{folder} has no .mlir file")


def list_kernels(options: Options) -> list[Path]:
    if options.cases:
        return list_folder(options.cases / "kernels")
    return [*list_folder(Path(__file__).with_name("modules")), EXAMPLE]


def list_models(options: Options) -> list[Path]:
    if options.cases:
        return list_folder(options.cases / "jax")
    from bench.workloads import list_small

    (folder := options.folder / "jax").mkdir()
    for workload in list_small():
        (folder / f"{workload.name}.mlir").write_text(workload.export())
    return list_folder(folder)


def is_for(module: Path, target: str) -> bool:
    """A module may name its families, in a line such as `// targets: cuda rocm vulkan cpu`."""
    named = re.search(r"^// targets: (.*)$", module.read_text(), re.M)
    return not named or any(target.startswith(start) and name in named[1].split() for start, name in FAMILIES.items())


def select(modules: Iterable[Path], key: str, options: Options, *targets: str) -> list[Path]:
    suited = (module for module in modules if all(is_for(module, target) for target in targets))
    return [module for module in suited if options.wants(key, module.stem)]
