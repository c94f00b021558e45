"""A result's tables in tidy form: one observation in each row, under the file's own names."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from .errors import InputError
from .files import Sources, read_all, require_any
from .hdf5 import Stored
from .keys import KEYS, Key
from .result import SITE_SCOPE, Result, Run
from .tables import Column, Row, Table
from .workload import placement_of, swept_keys

_OF_A_RUN = (
    *("ranks", "series", "traces", "histogram", "rank_histograms", "ttft_histogram", "tpot_histogram"),
    *("search", "route_trials", "energy", "meters", "traffic", "servers", "errors", "doubts", "predictions"),
    "exchanges",
)
_WITHIN = {"servers": "endpoint/", "errors": "endpoint/", "doubts": "endpoint/", "predictions": "accuracy/"}
_OF_THE_JOB = {
    "rank_info": "ranks",
    "repeats": "repeats",
    "input_digests": "input_digests",
    "accept_terms": "accept_terms",
    "score": "score/parts",
    "suspects": "acceptance/suspects",
    "warnings": "acceptance/warnings",
    **{name: f"acceptance/{name}" for name in ("checks", "terms", "node_terms")},
    **{f"health_{name}": f"health/{name}" for name in ("gpus", "ports", "software")},
    **{name: name for name in ("system", "build", "libraries", "environment", "tuning")},
}
TABLES = ("runs", *_OF_A_RUN, "probes", "retests", "retested_probes", *_OF_THE_JOB)
_LEADING = ("rank", "name", "time_s", "figure", "scope", "lower_ms", "upper_ms")


def _job_keys(result: Result) -> Row:
    return {"file": str(result.file), "system": result.name}


def _swept_keys(results: Sequence[Result]) -> list[Key]:
    """Within a file or between files."""
    within = {key for result in results for test in result.tests for key in test.swept}
    alike = defaultdict(list)
    for test in (test for result in results for test in result.tests):
        alike[test.runs[0].heading].append(test.settings)
    between = {key for settings in alike.values() for key in swept_keys(settings)}
    return [key for key in KEYS if key in within | between and key.name not in ("model", "precision")]


def _run_keys(result: Result, run: Run) -> Row:
    return _job_keys(result) | {
        "test_index": run.test_index,
        "repeat_index": run.repeat_index,
        "model": run.settings.text("model"),
        "scenario": run.settings.text("scenario"),
        "placement": placement_of(run.settings),
        "precision": run.settings.text("precision"),
        "valid": run.valid,
    }


def _run_row(result: Result, run: Run) -> Row:
    row = _run_keys(result, run)
    row |= {
        "ranks": result.ranks,
        "nodes": result.nodes,
        "gpus": None if run.settings.text("protocol") else result.gpus,
        "complete": not result.shortfall,
    }
    row |= {"samples_per_s": run.samples_per_s, "tflop_per_s": run.tflop_per_s}
    row |= {f"settings_{name}": value for name, value in sorted(run.settings.items()) if name not in row}
    row |= dict(sorted(run.facts.items()))
    row |= {f"energy_{scope.replace('-', '_')}_j": joules for scope, joules in run.energy_j.items()}
    return row | {"reasons": "; ".join(run.stored.texts("reasons"))}


def _site_energy(run: Run) -> Iterator[Row]:
    if run.metering and (joules := run.metering.energy_j):
        per_sample = joules / run.samples if run.samples else None
        watts = joules / run.metering.window_s
        yield {"scope": SITE_SCOPE, "energy_j": joules, "mean_w": watts, "per_sample_j": per_sample}


def _parts(result: Result, name: str, swept: list[Key]) -> Iterator[tuple[Row, Stored, list[Row]]]:
    """The keys that lead each row, where the rows are, and those that the file does not hold."""
    if name in _OF_THE_JOB:
        yield _job_keys(result), result.stored / _OF_THE_JOB[name], []
    elif name in ("probes", "retested_probes"):
        for probe in result.probes if name == "probes" else result.retested_probes:
            keys = _job_keys(result) | {"probe": probe.kind, **probe.stored.record("test_index", "valid")}
            yield keys, probe.stored / "rows", []
    else:
        for run in result.runs:
            yield (
                _run_keys(result, run)
                | {f"settings_{key.stored_as}": run.settings.get(key.stored_as) for key in swept},
                run.stored / (_WITHIN.get(name, "") + name),
                list(_site_energy(run)) if name == "energy" else [],
            )


def stream(results: Sequence[Result], name: str) -> tuple[list[str], Iterator[Row]]:
    """The keys, and rows that are read as they are taken, since a large job's series has millions."""
    if name not in TABLES:
        raise InputError(f"unknown table '{name}' (choices: {', '.join(TABLES)})")
    if name in ("runs", "retests"):
        rows = [
            _run_row(result, run)
            for result in results
            for run in (result.runs if name == "runs" else result.retests)
        ]
        keys = dict.fromkeys(["file", "system", *(key for row in rows for key in row)])
        return list(keys), iter(rows)
    swept = _swept_keys(results)
    parts = [part for result in results for part in _parts(result, name, swept)]
    keys = dict.fromkeys(["file", "system"])
    for leading, stored, _ in parts:
        names = sorted(stored.column_names(), key=lambda own: (*_LEADING, own).index(own))
        keys |= dict.fromkeys([*leading, *names])
    return list(keys), (
        {**leading, **row}
        for leading, stored, added in parts
        for rows_of_part in (stored.table().rows(), added)
        for row in rows_of_part
    )


def export(sources: Sources, table: str = "runs") -> Table:
    """One of `TABLES`, over all the files. A file that cannot be read is named in the table's notes."""
    results, refused = read_all(sources)
    require_any(results, refused)
    keys, rows = stream(results, table)
    return Table(
        table, [Column(key, key) for key in keys], list(rows), [f"Left out: {own}" for own in refused]
    )
