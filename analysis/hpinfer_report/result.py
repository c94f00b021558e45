"""One result file. What a ranking needs is read at once, and the rest when it is asked for."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from .errors import ResultError
from .hdf5 import Group, Stored, opened
from .keys import Key
from .layout import Layout, layout_of, with_whole_layout
from .records import Columns, Record
from .text import plural, shortened, some
from .workload import Workload, placement_of, scenario_of, swept_keys, users_of, workload_of

Item = TypeVar("Item")

NEWEST_FORMAT = 1
GPU_BACKENDS = ("cuda",)
SITE_SCOPE = "site-log"  # the scope of energy from a power log
_JOULES_PER_KWH = 3.6e6
_PARTS_OF_A_RUN = (
    "latency",
    "stages",
    "tokens",
    "tokens/ttft",
    "tokens/tpot",
    "tokens/token_gap",
    "tokens/longest_gap",
    "users",
    "goodput",
    "endpoint",
    "accuracy",
    "bracket",
    "replay",
)
# Stored as 0 for outside servers, which do not tell.
_OF_OWN_SERVING = (
    *("utilisation", "clock_uncertainty_ms", "prefill_s", "decode_s", "memory_bytes_per_s", "replicas"),
    *("step_tokens", "cache_tokens", "peak_cache_share"),
)


@dataclass(frozen=True)
class Metering:
    """What a site's power log says of one run."""

    energy_j: float | None
    window_s: float
    readings: int  # in the window, of the meter with the fewest
    coverage: float  # the share of the window outside gaps, of the worst meter
    remark: str
    times_s: tuple[float, ...] = ()
    power_w: tuple[float, ...] = ()


@dataclass(frozen=True)
class Run:
    stored: Stored
    settings: Record
    test_index: int
    repeat_index: int
    valid: bool
    weights: str
    duration_s: float
    samples: int
    samples_per_s: float
    tflop_per_s: float | None
    served: int
    served_flops: float
    output_tokens: int
    tokens_per_s: float | None  # of output
    energy_j: dict[str, float]  # by scope, the headline first
    searched: bool
    batch_tuned: bool
    search_gap: float  # how far above its rate the nearest one that failed lies, as a share
    metering: Metering | None = None

    @property
    def label(self) -> str:
        repeated = (self.settings.integer("repeat") or 1) > 1
        return f"{self.test_index + 1}.{self.repeat_index + 1}" if repeated else str(self.test_index + 1)

    @property
    def users(self) -> int | None:
        return users_of(self.settings)

    @property
    def samples_in_window(self) -> float:
        """A closed loop's window cuts through answers, and its rates count the parts within it."""
        return self.samples_per_s * self.duration_s if self.users else self.samples

    @property
    def flops_in_window(self) -> float:
        return 1e12 * (self.tflop_per_s or 0) * self.duration_s if self.users else self.served_flops

    def per_sample_j(self, scope: str) -> float | None:
        joules, samples = self.energy_j.get(scope), self.samples_in_window
        return joules / samples if joules and samples else None

    def tokens_per_kwh(self, scope: str) -> float | None:
        """Of output tokens."""
        joules, tokens = self.energy_j.get(scope, 0), self.output_tokens
        return _JOULES_PER_KWH * tokens / joules if joules > 0 and tokens > 0 else None

    @property
    def tokens_per_s_per_user(self) -> float | None:
        return 1000 / tpot_ms if (tpot_ms := self.facts.number("tpot_p90_ms")) else None

    @cached_property
    def ended_early(self) -> bool:
        """Whether an outside server gave answers shorter than those asked for."""
        if not self.settings.text("protocol"):
            return False
        return "ended-early" in (self.stored / "endpoint/doubts").texts("kind")

    @property
    def heading(self) -> str:
        """Its model, scenario and placement."""
        model = self.settings.text("model").rstrip("/").rpartition("/")[2]
        return f"{model} {scenario_of(self.settings)} {placement_of(self.settings)}"

    @cached_property
    def facts(self) -> Record:
        """Every single value of the run, with `latency/p99_ms` as `latency_p99_ms`."""
        with opened(self.stored.file) as root:
            group = root / self.stored.path
            facts = group.record()
            for part in _PARTS_OF_A_RUN:
                prefix = "" if part == "tokens" else part.rpartition("/")[2] + "_"
                facts.update((prefix + name, value) for name, value in (group / part).record().items())
        if self.settings.text("protocol"):
            facts.update((name, None) for name in _OF_OWN_SERVING if name in facts)
        return facts


@dataclass(frozen=True)
class Test:
    """The runs of one test of the plan."""

    runs: tuple[Run, ...]
    swept: tuple[Key, ...] = ()  # what tells it from the other tests with its heading

    @property
    def index(self) -> int:
        return self.runs[0].test_index

    @property
    def settings(self) -> Record:
        return self.runs[0].settings

    @property
    def valid(self) -> bool:
        return all(run.valid for run in self.runs)

    @property
    def is_of_outside_servers(self) -> bool:
        return bool(self.settings.text("protocol"))

    @property
    def server_gpus(self) -> int | None:
        """The GPUs behind outside servers, if the test's settings state them."""
        return self.settings.integer("server_gpus") or None

    @property
    def ended_early(self) -> bool:
        return any(run.ended_early for run in self.runs)

    @property
    def servers(self) -> str:
        """All that is known of outside servers. The job's own hardware is only their clients'."""
        software = self.runs[0].facts.text("endpoint_software").strip()
        return f"outside servers ({shortened(software, 30)})" if software else "outside servers"

    @cached_property
    def workload(self) -> Workload:
        return workload_of(self.settings)

    @property
    def layout(self) -> Layout:
        return layout_of(self.settings)

    @property
    def sweep(self) -> str:
        """As in `concurrency=8`; empty where the name is enough."""
        return " ".join(
            f"{key.name}={shortened(key.value(self.settings) or 'auto', 24)}" for key in self.swept
        )

    @property
    def title(self) -> str:
        return f"{self.name}, {self.sweep}" if self.swept else self.name

    @property
    def name(self) -> str:
        return f"{self.index + 1} {self.runs[0].heading}"

    @property
    def rate_is_given(self) -> bool:
        """Then throughput tells what was offered, and not what the system can do."""
        found = self.runs[0].searched or self.settings.number("load") is not None
        return self.workload.scenario == "server" and not found

    @property
    def scopes(self) -> list[str]:
        first = self.runs[0].energy_j
        return [scope for scope in first if all(run.energy_j.get(scope, 0) > 0 for run in self.runs)]


@dataclass(frozen=True)
class Probe:
    stored: Stored
    kind: str
    backend: str
    valid: bool
    gemm_tflop_per_s: dict[str, float]  # by figure, summed over the ranks

    @cached_property
    def rows(self) -> Columns:
        return (self.stored / "rows").table()


@dataclass(frozen=True)
class Result:
    file: Path
    job: Record
    labels: dict[str, str]
    device: str
    gpus: int  # physical ones
    runs: tuple[Run, ...]
    probes: tuple[Probe, ...]
    score: Record
    score_parts: tuple[Record, ...]
    unofficial_reasons: tuple[str, ...]
    power_notes: tuple[str, ...] = field(default=())
    span: Record = field(default_factory=Record)  # all of Rspan but the figure, which is in `score`
    span_reasons: tuple[str, ...] = ()  # why that is not official

    @property
    def stored(self) -> Stored:
        return Stored(self.file)

    def label(self, *names: str) -> str:
        labels = {name.lower(): value for name, value in self.labels.items()}
        return next((labels[name] for name in names if labels.get(name)), "")

    @property
    def name(self) -> str:
        return self.label("name", "system") or self.file.stem

    @property
    def ranks(self) -> int:
        return self.job.integer("rank_count") or 1

    @property
    def nodes(self) -> int:
        return self.job.integer("node_count") or 1

    @property
    def ruleset(self) -> int:
        return self.job.integer("ruleset_version") or 0

    @property
    def official(self) -> bool:
        return bool(self.job.get("official"))

    @property
    def simulation(self) -> str:
        """What stood in for the hardware; empty in a measurement."""
        return self.job.text("simulation")

    @property
    def score_class(self) -> str:
        return self.score.text("class") or "full"

    @property
    def has_only_rspan(self) -> bool:
        return bool(self.span) and not self.score_parts

    @property
    def size(self) -> str:
        gpus = f", {plural(self.gpus, 'GPU')}" if self.gpus else ""
        return f"{plural(self.ranks, 'rank')} on {plural(self.nodes, 'node')}{gpus}"

    @property
    def shortfall(self) -> str:
        """Empty unless the job ended before its plan did."""
        if self.job.get("complete"):
            return ""
        done = len(self.runs) + len(self.probes)
        return f"partial result: {done} of {plural(self.job.integer('runs_planned') or 0, 'planned run')}"

    @property
    def is_of_outside_servers(self) -> bool:
        return bool(self.tests) and not self.probes and all(test.is_of_outside_servers for test in self.tests)

    def devices(self, test: Test | None = None) -> int:
        """What the job's own per-GPU figures are divided by. On the CPU, a rank stands for a GPU."""
        on_gpus = test is None or test.settings.text("backend") in GPU_BACKENDS
        return self.gpus if self.gpus and on_gpus else self.ranks

    def serving_devices(self, test: Test) -> int | None:
        """Like `devices`, but without those that only sent requests. Unknown for most outside servers."""
        unstored = test.server_gpus if test.is_of_outside_servers else self.devices(test)
        return test.runs[0].facts.integer("serving_devices") or unstored

    @cached_property
    def skipped(self) -> dict[int, str]:
        """The points of curves that did not run: the reasons, by their place in the plan."""
        rows = (self.stored / "skipped").table().rows()
        return {row.integer("test_index") or 0: row.text("reason") for row in rows}

    @cached_property
    def tests(self) -> tuple[Test, ...]:
        runs = defaultdict(list)
        for run in self.runs:
            runs[run.test_index].append(run)
        alike = defaultdict(list)
        for first, *_ in runs.values():
            # A batch that was tuned may differ between two tests by chance.
            alike[first.heading].append(
                Record(first.settings, **({"batch": None} if first.batch_tuned else {}))
            )
        swept = {heading: tuple(swept_keys(settings)) for heading, settings in alike.items()}
        return tuple(Test(tuple(own), swept[own[0].heading]) for _, own in sorted(runs.items()))

    @cached_property
    def rank_info(self) -> Columns:
        return (self.stored / "ranks").table()

    @cached_property
    def retests(self) -> tuple[Run, ...]:
        """Second measurements of suspects. Like `retested_probes`, they count in no figure."""
        with opened(self.file) as root:
            return _read_each(_read_run, self.file, root, "retests")

    @cached_property
    def retested_probes(self) -> tuple[Probe, ...]:
        with opened(self.file) as root:
            return _read_each(_read_probe, self.file, root, "retested_probes")

    @cached_property
    def acceptance(self) -> str:
        return (self.stored / "acceptance").record("verdict").text("verdict")


def _search_gap(search: Columns, bracket: Record) -> float:
    rates = search["rate_per_s"]
    # Files without a bracket end their search with the run that counts.
    found = bracket.number("valid_per_s") or rates[-1]
    failed = rates[(search["passed"] == 0) & (rates > found)]
    return float(failed.min() / found - 1) if failed.size and found > 0 else 0.0


def _read_run(stored: Stored, group: Group) -> Run:
    counts = ("test_index", "repeat_index", "samples", "duration_s", "samples_per_s", "tflop_per_s")
    values = group.record("valid", "weights", "batch_tuned", *counts)
    settings = with_whole_layout((group / "settings").record())
    ranks = (group / "ranks" or group / "pooled_ranks").table("served", "served_flops")
    energy = (group / "energy").table("scope", "energy_j")
    tokens = (group / "tokens").record("output_tokens", "tokens_per_s")
    search = (group / "search" if settings.text("scenario") == "server" else Group()).table(
        "rate_per_s", "passed"
    )
    return Run(
        stored=stored,
        settings=settings,
        test_index=values.integer("test_index") or 0,
        repeat_index=values.integer("repeat_index") or 0,
        valid=bool(values.get("valid")),
        weights=values.text("weights"),
        duration_s=values.number("duration_s") or 0,
        samples=values.integer("samples") or 0,
        samples_per_s=values.number("samples_per_s") or 0,
        tflop_per_s=values.number("tflop_per_s"),
        served=int(ranks["served"].sum()),
        served_flops=float(ranks["served_flops"].sum()),
        output_tokens=tokens.integer("output_tokens") or 0,
        tokens_per_s=tokens.number("tokens_per_s") or None,
        energy_j=dict(zip(energy.texts("scope"), map(float, energy["energy_j"]), strict=True)),
        batch_tuned=bool(values.get("batch_tuned")),
        searched=len(search) > 0,
        search_gap=_search_gap(search, (group / "bracket").record()) if len(search) else 0.0,
    )


def _read_probe(stored: Stored, group: Group) -> Probe:
    settings = (group / "settings").record("probe", "backend")
    kind = settings.text("probe")
    sums: dict[str, float] = defaultdict(float)
    if kind == "gemm":
        rows = (group / "rows" or group / "pooled_rows").table("figure", "tflop_per_s")
        for figure, rate in zip(rows.texts("figure"), np.nan_to_num(rows["tflop_per_s"]), strict=True):
            sums[figure] += float(rate)
    return Probe(stored, kind, settings.text("backend"), bool(group.record("valid").get("valid")), dict(sums))


def _read_each(
    read_one: Callable[[Stored, Group], Item], file: Path, root: Group, folder: str
) -> tuple[Item, ...]:
    return tuple(read_one(Stored(file, f"{folder}/{name}"), own) for name, own in (root / folder).numbered())


def _check_format(file: Path, job: Record) -> None:
    version = job.integer("format_version")
    if job.text("format") != "hpinfer result" or version is None:
        raise ResultError(file, "this is an HDF5 file, but not an hpinfer result")
    if version > NEWEST_FORMAT:
        reason = f"its format version is {version}, and this hpinfer-report reads up to {NEWEST_FORMAT}"
        raise ResultError(file, f"{reason}; use a newer hpinfer-report")


def read(file: str | os.PathLike[str]) -> Result:
    """Reads one result file. Raises `ResultError` if it is foreign, damaged or of a newer format."""
    path = Path(file)
    with opened(path) as root:
        job = root.record(
            *("format", "format_version", "ruleset_version", "complete", "official", "runs_planned"),
            *("rank_count", "node_count", "start_utc", "end_utc", "simulation"),
        )
        _check_format(path, job)
        ranks = (root / "ranks").table("node", "device", "pci_bus_id")
        if len(ranks) != job.integer("rank_count"):
            raise ValueError(f"it counts {job.text('rank_count')} ranks and describes {len(ranks)}")
        places = zip(ranks["node"].tolist(), ranks.texts("pci_bus_id"), strict=True)
        kinds = [kind for kind, _ in Counter(ranks.texts("device")).most_common()]
        return Result(
            file=path,
            job=job,
            labels=(root / "system").pairs(),
            device=some(kinds, 2, " + "),
            gpus=len({(node, bus) for node, bus in places if bus}),
            runs=_read_each(_read_run, path, root, "tests"),
            probes=_read_each(_read_probe, path, root, "probes"),
            score=(root / "score").record(),
            score_parts=tuple((root / "score/parts").table().rows()),
            unofficial_reasons=tuple(root.texts("unofficial_reasons")),
            span=(root / "score/span").record(),
            span_reasons=tuple((root / "score/span").texts("unofficial_reasons")),
        )
