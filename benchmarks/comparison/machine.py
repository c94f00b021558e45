"""The programs under test, and the ceilings of the machine."""

import json
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class NotMeasured(Exception):
    """Says why a row has no figure."""


def usable_cores() -> list[int]:
    """One CPU of each physical core within this process's binding. `hpinfer run` takes that many."""
    topology = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    return sorted({Path(topology.format(cpu)).read_text(): cpu for cpu in os.sched_getaffinity(0)}.values())


@contextmanager
def bound_to(cpus: Iterable[int]) -> Iterator[None]:
    """The programs that start meanwhile inherit the binding."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@dataclass(frozen=True)
class Served:
    result: Json

    @property
    def tests(self) -> list[Json]:
        tests: list[Json] = self.result["tests"]
        for test in tests:
            if test["verdict"] != "VALID":
                raise NotMeasured(f"{test['scenario']} is invalid: {'; '.join(test['reasons'])}")
        return tests

    def probe(self, figure: str, key: str) -> float:
        for probe in self.result["probes"]:
            if not probe["valid"]:
                raise NotMeasured(f"a probe is invalid: {'; '.join(probe['reasons'])}")
        return float(
            max(
                row[key]
                for probe in self.result["probes"]
                for row in probe["rows"]
                if row["figure"] == figure
            )
        )


@dataclass
class Machine:
    program: Path
    bare: Path
    backend: str
    threads: int
    pairs: int
    seconds: float  # of each side of a pair
    with_peers: bool
    gemm_rates: dict[str, float] = field(default_factory=dict)

    @property
    def on_gpu(self) -> bool:
        return self.backend == "cuda"

    def run(self, ranks: int = 1, **keys: object) -> Served:
        """`hpinfer run` with these options, on the machine's backend unless they name another."""
        options = [
            f"--{key.replace('_', '-')}={value}" for key, value in ({"backend": self.backend} | keys).items()
        ]
        launcher = [*shlex.split(os.environ["HPINFER_MPIRUN"]), "-n", str(ranks)] if ranks > 1 else []
        with tempfile.TemporaryDirectory() as folder:
            result = f"{folder}/result.h5"
            command = [*launcher, str(self.program), "run", *options, "-o", result]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode not in (0, 1):
                raise NotMeasured(" ".join(done.stderr.split())[-400:])
            shown = subprocess.check_output([self.program, "show", result, "--json"])
        return Served(json.loads(shown))

    def gemm_rate(self, precision: str) -> float:
        """Operations per second of a large square product, held for a while."""
        if precision not in self.gemm_rates:
            probed = self.run(probe="gemm", precision=precision, duration=2)
            self.gemm_rates[precision] = probed.probe(f"gemm-{precision}", "tflop_per_s") * 1e12
        return self.gemm_rates[precision]
