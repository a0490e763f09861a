"""Runs clang-tidy on the given sources, or on all of the project's, and remembers those that pass.

A source is checked again only when something that clang-tidy would read has changed. The checkout's own path is not
among those things, so a fresh clone reuses the results of another.
"""

import concurrent.futures
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import TypedDict

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kiln-clang-tidy-1")
KEEP_SECONDS = 30 * 24 * 60 * 60
CLANG_TIDY = "clang-tidy-22"


class Compilation(TypedDict):
    directory: str
    file: str
    arguments: list[str]


def drop_precompiled_header(arguments: list[str]) -> list[str]:
    """Leaves the header's text to be included instead, since its compiled form is full of absolute paths."""
    if "-include-pch" not in arguments:
        return arguments
    at = arguments.index("-include-pch")
    return arguments[: at - 1] + arguments[at + 3 :]


def load_compilations() -> dict[Path, Compilation]:
    """The project's own sources. Generated ones are in the build folder."""
    return {
        Path(entry["file"]).resolve(): Compilation(
            directory=entry["directory"],
            file=entry["file"],
            arguments=drop_precompiled_header(shlex.split(entry["command"])),
        )
        for entry in json.loads((BUILD / "compile_commands.json").read_text())
        if not Path(entry["file"]).resolve().is_relative_to(BUILD)
    }


def scan_includes(compilations: list[Compilation]) -> dict[str, list[str]]:
    """For each source, every file that the compiler reads for it."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as database:
        json.dump(compilations, database)
        database.flush()
        command = ["clang-scan-deps-22", "-format=experimental-full", f"-compilation-database={database.name}"]
        units = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["translation-units"]
    return {step["input-file"]: step["file-deps"] for unit in units for step in unit["commands"]}


def without_root(data: bytes) -> bytes:
    return data.replace(bytes(ROOT) + b"/", b"ROOT/").replace(b"-I" + bytes(ROOT), b"-IROOT")


@functools.cache
def describe_file(path: str) -> bytes:
    return without_root(os.fsencode(path)) + hashlib.sha256(without_root(Path(path).read_bytes())).digest()


def compute_key(tool: bytes, compilation: Compilation, includes: list[str]) -> str:
    configs = [str(path) for folder in Path(compilation["file"]).parents for path in folder.glob(".clang-tidy")]
    parts = [tool, *(without_root(os.fsencode(word)) for word in compilation["arguments"])]
    parts += sorted(describe_file(path) for path in {*includes, *configs})
    return hashlib.sha256(b"\0".join(parts)).hexdigest()


def check(source: Path, mark: Path) -> bool:
    done = subprocess.run(
        [CLANG_TIDY, "--quiet", "-p", BUILD, source], capture_output=True, text=True, errors="replace"
    )
    if done.returncode == 0:
        mark.touch()
    else:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


def main() -> int:
    compilations = load_compilations()
    sources = [Path(word).resolve() for word in sys.argv[1:]] or sorted(compilations)
    if unbuilt := [str(source) for source in sources if source not in compilations]:
        print("no target builds", ", ".join(unbuilt), file=sys.stderr)
        return 1

    tool = subprocess.run([CLANG_TIDY, "--version"], check=True, capture_output=True).stdout.splitlines()[0]
    includes = scan_includes([compilations[source] for source in sources])
    CACHE.mkdir(parents=True, exist_ok=True)
    pending = {}
    for source in sources:
        compilation = compilations[source]
        mark = CACHE / compute_key(tool, compilation, includes[compilation["file"]])
        if mark.exists():
            mark.touch()
        else:
            pending[source] = mark
    for mark in CACHE.iterdir():
        if mark.stat().st_mtime < time.time() - KEEP_SECONDS:
            mark.unlink(missing_ok=True)

    print(f"clang-tidy: {len(pending)} to check, {len(sources) - len(pending)} unchanged", flush=True)
    with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(check, pending.keys(), pending.values()))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
