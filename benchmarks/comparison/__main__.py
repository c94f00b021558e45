"""Runs hpinfer and the peers that are installed, in turn, on the same work.

A ratio is the geometric mean over interleaved pairs, with its 95% interval. Ceilings are measured in the
same run. docs/reference/performance.md describes the rows. Exit status: 1 if a row could not be measured.
On a GPU the unproven kernels compete too, unless HPINFER_ENABLE is set; an empty value leaves them out.
"""

import argparse
import dataclasses
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from comparison import batch_rows, decoder_rows, harness_rows, pipeline_rows, target_rows
from comparison.decoder_folders import seeded_llama, trained_granite
from comparison.figures import Figure
from comparison.machine import Json, Machine, NotMeasured, usable_cores

MODELS = ("resnet50", "bert-large")
Rows = dict[str, Callable[[], Iterable[Figure | str]]]


def offered_precisions(program: Path) -> dict[str, list[str]]:
    """By backend, the default first."""
    listing = subprocess.check_output([program, "list"], text=True)
    return {
        name: types.split(", ")
        for name, types in re.findall(r"^(cuda|cpu) +((?:\w+, )*\w+) \(", listing, re.M)
    }


def rows_for(machine: Machine, offered: list[str], profile: bool) -> Rows:
    wide = offered[0]
    both = [wide, *[precision for precision in offered if precision in batch_rows.EIGHT_BIT][:1]]
    decoders = {"": seeded_llama} if machine.on_gpu else {"": seeded_llama, "granite-": trained_granite}
    rows: Rows = {}
    for precision in both:
        for model in MODELS:
            rows[f"{model}-{precision}"] = partial(
                batch_rows.against_peers, machine, model, precision, wide, profile
            )
        for prefix, folder in decoders.items():
            for phase in ("decode", "prefill"):
                rows[f"{prefix}{phase}-{precision}"] = partial(
                    decoder_rows.steps, machine, folder, phase, precision, 1, profile
                )
    served = both[-1] if machine.on_gpu else wide
    for model in MODELS:
        if machine.on_gpu:
            rows[f"server-{model}-{served}"] = partial(batch_rows.server_share, machine, model, served)
        rows[f"served-{model}-{served}"] = partial(batch_rows.against_serving, machine, model, served)
    if machine.on_gpu:
        rows[f"offline-llama-{served}"] = partial(
            target_rows.sustained, machine, decoder_rows.GPU_MODEL, served
        )
        rows |= target_rows.rows_for(machine, offered)
    else:
        rows[f"pipeline-{wide}"] = partial(pipeline_rows.two_stages, machine, wide)
        rows["harness-small-requests"] = partial(harness_rows.small_requests, machine)
        rows["harness-images"] = partial(harness_rows.images, machine)
        rows["harness-low-load"] = partial(harness_rows.low_load, machine)
    return rows


def measure(name: str, row: Callable[[], Iterable[Figure | str]]) -> Json:
    print(name, flush=True)
    began = time.monotonic()
    figures, problem = [], None
    try:
        for line in row():
            print(line, flush=True)
            if isinstance(line, Figure):
                figures.append(dataclasses.asdict(line))
    except NotMeasured as reason:
        problem = str(reason)
        print(f"  not measured: {problem}", flush=True)
    return {"figures": figures, "not_measured": problem, "took_s": time.monotonic() - began}


def install_peers() -> None:
    packages = Path(__file__).resolve().parents[2] / "scripts/lib/packages.sh"
    if not packages.exists():
        sys.exit("compare: --install-peers needs a checkout, and this is a bundle")
    subprocess.run(["bash", "-c", 'source "$0" && install_peers', packages], check=True)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("benchmarks/compare", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="PATTERN", help="only the rows that match one of these")
    parser.add_argument("--backend", choices=["cpu", "cuda"], help="default: cuda where there is a GPU")
    parser.add_argument("--list", action="store_true", help="name the rows, and run nothing")
    parser.add_argument("--profile", action="store_true", help="also time each op against its roofline")
    parser.add_argument("--no-peers", action="store_true", help="run hpinfer alone")
    parser.add_argument("--install-peers", action="store_true", help="first put the CPU's peers into .deps/")
    parser.add_argument("--pairs", type=int, default=8, help="rows that start processes take fewer")
    parser.add_argument("--seconds", type=float, help="of each side of a pair: 2 on the CPU, 0.5 on a GPU")
    parser.add_argument(
        "--json", type=argparse.FileType("w"), metavar="FILE", help="also write the figures there"
    )
    for program in ("--program", "--bare"):
        parser.add_argument(program, type=Path, required=True, help=argparse.SUPPRESS)
    return parser


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    if options.pairs < 2 or (options.seconds is not None and not 0 < options.seconds <= 600):
        parser.error("an interval needs --pairs 2 or more, and --seconds above 0 and up to 600")
    offered = offered_precisions(options.program)
    backend = options.backend or ("cuda" if "cuda" in offered else "cpu")
    if backend not in offered:
        parser.error(f"hpinfer list shows no {backend} backend here")
    seconds = options.seconds or (0.5 if backend == "cuda" else 2)
    machine = Machine(
        options.program,
        options.bare,
        backend,
        len(usable_cores()),
        options.pairs,
        seconds,
        not options.no_peers,
    )
    rows = rows_for(machine, offered[backend], options.profile)
    # The target rows take minutes each, so they run only when they are named.
    patterns = options.rows or ["" if options.list else "^(?!target-)"]
    try:
        chosen = [name for name in rows if any(re.search(pattern, name) for pattern in patterns)]
    except re.error as error:
        parser.error(f"'{error.pattern!s}' is no regular expression: {error}")
    if not chosen:
        parser.error(f"no row matches; there are {', '.join(rows)}")
    if options.list:
        print(*chosen, sep="\n")
        return 0
    if options.install_peers:
        install_peers()
    os.environ.setdefault("HPINFER_ENABLE", "all" if machine.on_gpu else "")
    results = {name: measure(name, rows[name]) for name in chosen}
    print(f"{len(results)} rows in {sum(row['took_s'] for row in results.values()):.0f} s")
    if options.json:
        with options.json:
            json.dump(results, options.json, indent=1)
    return int(any(row["not_measured"] for row in results.values()))


if __name__ == "__main__":
    sys.exit(main())
