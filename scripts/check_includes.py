"""Checks the includes against the rules of docs/developing/architecture.md.

usage: check_includes.py ROOT
"""

import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# A folder of src/ includes only itself and those after it.
LAYERS = (
    "cli job measure workloads preflight ranks plan serving probes telemetry acceptance verdict results "
    "engine models inputs load records"
).split()

# A library's headers stay in the folders that wrap it.
WRAPPERS = {
    r"cuda.*|driver_types\.h|library_types\.h": ("kernels/cuda/", "collectives/nccl/"),
    r"(cublas|cudnn|nvrtc).*": ("kernels/cuda/",),
    r"nccl\.h": ("collectives/nccl/",),
    r"(oneapi/)?dnnl.*": ("kernels/cpu/",),
    r"(hdf5|H5|highfive/).*": ("src/results/",),
    r"mpi(-ext)?\.h": ("collectives/",),
    r"(hwloc|nvml).*": ("src/telemetry/",),
    r"toml\+\+/.*": ("src/plan/",),
    r"CLI/.*": ("src/cli/",),
    r"curl/.*": ("src/serving/http/",),
    r"(jerror|jpeglib)\.h": ("src/inputs/",),
}

# Folders that must work without MPI or a device.
PURE = ("acceptance", "verdict", "load", "records")

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def allowed_prefixes(file: str) -> list[str]:
    top, folder = file.split("/")[:2]
    if top == "kernels":
        return ["kernels/"]
    if top == "collectives":
        cuda_errors = ["kernels/cuda/check.hpp"] if folder == "nccl" else []
        kernels = ["kernels/device.hpp", "kernels/conversion.hpp", "kernels/exchange_"]
        return ["collectives/", *kernels, *cuda_errors]
    below = LAYERS[LAYERS.index(folder) :] if folder in LAYERS else LAYERS
    outside = ["kernels/exchange_kind.hpp"] if folder in PURE else ["kernels/", "collectives/"]
    return [f"{layer}/" for layer in below] + outside


def objection(file: str, header: str) -> str | None:
    for pattern, folders in WRAPPERS.items():
        if re.fullmatch(pattern, header) and not file.startswith(folders):
            return f"belongs in {' or '.join(folders)}"
    if header != posixpath.normpath(header) or header.startswith(("../", "src/")):
        return "must be named from kernels/, collectives/ or a folder of src/"
    ours = header.split("/")[0] in [*LAYERS, "kernels", "collectives", "tests", "benchmarks"]
    allowed = allowed_prefixes(file)
    if ours and not header.startswith(tuple(allowed)):
        return f"is outside what this folder may include: {' '.join(allowed)}"
    return None


def circles(needs: dict[str, set[str]]) -> Iterator[str]:
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        yield "these include each other: " + " <- ".join(error.args[1])


def findings(root: Path) -> Iterator[str]:
    for folder in sorted(root.glob("src/*")):
        if folder.is_dir() and folder.name not in LAYERS:
            yield f"src/{folder.name}: this folder has no place in the include order"
    needs: dict[str, set[str]] = defaultdict(set)
    for top in ("src", "kernels", "collectives"):
        for path in sorted((root / top).rglob("*")):
            if path.suffix not in (".cpp", ".hpp", ".cu", ".cuh"):
                continue
            file = path.relative_to(root).as_posix()
            for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
                if not (match := INCLUDE.match(line)):
                    continue
                needs[file.removeprefix("src/")].add(match[1])
                if problem := objection(file, match[1]):
                    yield f"{file}:{number}: {match[1]} {problem}"
    yield from circles(needs)


if __name__ == "__main__":
    sys.exit("\n".join(findings(Path(sys.argv[1]))) or 0)
