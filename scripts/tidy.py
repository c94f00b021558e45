"""Runs clang-tidy once on every C++ and CUDA source, on all cores.

usage: tidy.py BUILD_FOLDER SOURCE...

Sources are read in the unity files that the build compiles, and kernels as the tests compile them, as plain
C++. A stand-in that this build does not compile borrows the flags of a neighbour, which clang-tidy picks.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CONFIG = Path(__file__).resolve().parent.parent / ".clang-tidy"


def host_commands(build: Path) -> dict[Path, dict[str, str]]:
    """One command per file, since clang-tidy would read a file again for each."""
    entries = json.loads((build / "compile_commands.json").read_text())
    return {Path(entry["file"]).resolve(): entry for entry in entries if " -x cu " not in entry["command"]}


def size(file: Path) -> int:
    return file.stat().st_size


def units_for(sources: set[Path], compiled: set[Path]) -> list[Path]:
    """The files to hand to clang-tidy so that it reads all of `sources`, the largest first."""
    unities = {file for file in compiled if file.parent.name == "Unity"}
    included = {
        Path(name).resolve()
        for unity in unities
        for name in re.findall(r'#include "(.*)"', unity.read_text())
    }
    rest = sources - included
    if unread := [str(file) for file in rest - compiled if file.suffix == ".cu"]:
        sys.exit(f"no test compiles these kernels as C++, so they cannot be linted: {' '.join(unread)}")
    return [*sorted(unities, key=size, reverse=True), *sorted(rest, key=size, reverse=True)]


def passes(unit: Path, database: str) -> bool:
    command = ["clang-tidy", "--quiet", f"--config-file={CONFIG}", "-p", database, str(unit)]
    if unit.parent.name == "Unity":
        command.append(r"--header-filter=/(src|kernels|collectives|tests|benchmarks)/.*\.(cu|cuh|cpp|hpp)$")
        # This check takes included sources for headers.
        command.append("--checks=-misc-use-internal-linkage")
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def main(build: Path, sources: set[Path]) -> int:
    commands = host_commands(build)
    units = units_for(sources, set(commands))
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(list(commands.values())))
        failures = sum(not passed for passed in pool.map(lambda unit: passes(unit, database), units))
    print(f"clang-tidy: {len(sources)} sources in {len(units)} units, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), {Path(name).resolve() for name in sys.argv[2:]}))
