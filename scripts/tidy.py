"""Runs clang-tidy on the given sources, or on all of the project's, and remembers those that pass.

A source is checked again only when something that clang-tidy would read has changed. The checkout's own path is not
among those things, so a fresh clone reuses the results of another.

For a source of the compiler, nine tenths of clang-tidy's time go into walking MLIR's headers. Such sources are
checked in batches that walk them once. A batch that fails is halved, so each finding comes from its source alone.
"""

import concurrent.futures
import functools
import hashlib
import json
import os
import re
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
BATCH_SIZE = 16
# These see only the file that clang-tidy is given, and not those that it includes. They are quick.
MAIN_FILE_CHECKS = "misc-unused-alias-decls,misc-unused-using-decls,readability-duplicate-include"


class Compilation(TypedDict):
    directory: str
    file: str
    arguments: list[str]
    command: str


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
            command=entry["command"],
        )
        for entry in json.loads((BUILD / "compile_commands.json").read_text())
        if not Path(entry["file"]).resolve().is_relative_to(BUILD)
    }


def scan_includes(compilations: list[Compilation]) -> dict[str, list[str]]:
    """For each source, every file that the compiler reads for it."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as database:
        json.dump([{key: value for key, value in each.items() if key != "command"} for each in compilations], database)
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


def get_flags(compilation: Compilation) -> list[str]:
    words = shlex.split(compilation["command"])
    return words[1 : words.index("-o")]


def list_own_names(text: str) -> set[str]:
    """About the names that it declares outside any class or function, which two sources of a batch must not share."""
    declaration = r"^(?![\s#}/]|namespace|using namespace|template).*?(?<![:\w])(\w+)(?: final)?(?:[(\[;]| =| ?{| : )"
    # What TableGen generates has helpers of fixed names.
    return set(re.findall(declaration, text, re.M) + re.findall(r"\.cpp\.inc", text))


def make_batches(sources: list[Path], compilations: dict[Path, Compilation]) -> list[list[Path]]:
    batches: list[tuple[list[str], set[str], list[Path]]] = []
    for source in sources:
        text = source.read_text()
        setting = get_flags(compilations[source]) + re.findall(r"^using namespace (?!mlir;).*", text, re.M)
        names = list_own_names(text)
        for batch_setting, batch_names, batch in batches if "-include-pch" in setting else []:
            if batch_setting == setting and not batch_names & names and len(batch) < BATCH_SIZE:
                batch.append(source)
                batch_names |= names
                break
        else:
            batches.append((setting, names, [source]))
    return sorted((batch for *_, batch in batches), key=len, reverse=True)


def run_tidy(*arguments: str | Path, is_quiet: bool = False) -> bool:
    done = subprocess.run([CLANG_TIDY, "--quiet", *arguments], capture_output=True, text=True, errors="replace")
    if done.returncode != 0 and not is_quiet:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


def passes_together(batch: list[Path], flags: list[str]) -> bool:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp", dir=BUILD) as joined:
        joined.writelines(f'#include "{source}" // NOLINT(bugprone-suspicious-include)\n' for source in batch)
        joined.flush()
        own_files = "--header-filter=/(pipeline|support)/.*\\.(h|cpp)$"
        return run_tidy(own_files, joined.name, "--", *flags, is_quiet=True)


def check(batch: list[Path], compilations: dict[Path, Compilation], marks: dict[Path, Path]) -> bool:
    if len(batch) > 1 and not passes_together(batch, get_flags(compilations[batch[0]])):
        print(f"clang-tidy: halving the {len(batch)} sources from {batch[0].relative_to(ROOT)}", flush=True)
        for half in batch[: len(batch) // 2], batch[len(batch) // 2 :]:
            check(half, compilations, marks)
    else:
        for source in batch:
            if run_tidy("-p", BUILD, *([f"--checks=-*,{MAIN_FILE_CHECKS}"] if len(batch) > 1 else []), source):
                marks[source].touch()
    return all(marks[source].exists() for source in batch)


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
        batches = make_batches(list(pending), compilations)
        passed = list(pool.map(lambda batch: check(batch, compilations, pending), batches))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
