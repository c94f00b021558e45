"""What grows with the number of ranks: prints the table and the slopes of docs/reference/scaling.md.

It needs Open MPI, GNU time, scripts/setup --tests and `source build/env.sh`. All ranks run on this host and
talk TCP over loopback, so that their connections can be counted.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

MPI_OPTIONS = "--oversubscribe --bind-to none --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo"
# Four seconds give each rank 16 points of time series, which is what it keeps in a job of 16,384.
DECK = """
[accept]
peer_gap = 1
[defaults]
backend = "cpu"
[[test]]
model = "delay"
service_time = 100
duration = 4
repeat = 6
"""
LARGE_JOB = 16_384


@dataclass
class Usage:
    memory_mb: float = 0
    sockets: int = 0
    cpu_s: float = 0

    def update(self, process: Path) -> None:
        status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
        self.memory_mb = int(status["VmHWM"].split()[0]) * 1024e-6
        self.cpu_s = int((process / "schedstat").read_text().split()[0]) * 1e-9
        sockets = sum(str(file.readlink()).startswith("socket:") for file in (process / "fd").iterdir())
        self.sockets = max(self.sockets, sockets)


@dataclass
class Figures:
    median_memory_mb: float
    median_sockets: float
    first_sockets: int
    first_results_mb: float
    file_mb: float
    first_start_cpu_s: float


def ranks_of(launcher: int) -> Iterator[tuple[int, Path]]:
    for child in subprocess.getoutput(f"pgrep -P {launcher}").split():
        for variable in Path(f"/proc/{child}/environ").read_bytes().split(b"\0"):
            if variable.startswith(b"OMPI_COMM_WORLD_RANK="):
                yield int(variable.split(b"=")[1]), Path("/proc", child)


def watch(ranks: int, folder: Path, *options: str) -> list[Usage]:
    launcher = [os.environ["HPINFER_MPIEXEC"], *MPI_OPTIONS.split(), "-n", str(ranks)]
    usage = [Usage() for _ in range(ranks)]
    command = [*launcher, "hpinfer", "run", "deck.toml", "-o", "result.h5", "--overwrite", *options]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as job:
        while job.poll() is None:
            # A rank may end while it is read.
            with suppress(OSError, KeyError):
                for rank, process in ranks_of(job.pid):
                    usage[rank].update(process)
            time.sleep(0.1)
    if job.returncode > 1:
        raise SystemExit(f"the job of {ranks} ranks ended with status {job.returncode}")
    return usage


def results_memory_mb(result: Path) -> float:
    """The peak of holding, judging and saving a result. In rank 0 itself, MPI's buffers would hide it."""
    program = Path(os.environ["HPINFER_HOME"], "build/tests/analysis/rejudge")
    # A child of Python would start with its parent's peak.
    done = subprocess.run(["time", "-f", "%M", program, result], capture_output=True, text=True, check=True)
    return int(done.stderr) * 1024e-6


def measure(ranks: int, folder: Path) -> Figures:
    start = watch(ranks, folder, "--dry-run")
    usage = watch(ranks, folder)
    return Figures(
        statistics.median(rank.memory_mb for rank in usage),
        statistics.median(rank.sockets for rank in usage),
        usage[0].sockets,
        results_memory_mb(folder / "result.h5"),
        (folder / "result.h5").stat().st_size * 1e-6,
        start[0].cpu_s,
    )


def print_row(label: object, figures: list[float]) -> None:
    print(f"| {label} |", " | ".join(f"{figure:.3g}" for figure in figures), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, nargs="+", default=[8, 16, 32, 64])
    sizes = parser.parse_args().ranks
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "deck.toml").write_text(DECK)
        rows = [list(astuple(measure(ranks, Path(folder)))) for ranks in sizes]
    print(
        "| Ranks | Median rank: MB | sockets | Rank 0: sockets | results, MB | File, MB | Start-up, CPU s |"
    )
    for ranks, row in zip(sizes, rows, strict=True):
        print_row(ranks, row)
    lines = [statistics.linear_regression(sizes, column) for column in list(zip(*rows, strict=True))[2:]]
    print_row("Slope | |", [line.slope for line in lines])
    print_row(f"{LARGE_JOB} | |", [line.intercept + line.slope * LARGE_JOB for line in lines])


if __name__ == "__main__":
    main()
