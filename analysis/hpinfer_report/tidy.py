"""A result's tables in tidy form: one observation in each row, under the file's own names."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from .errors import InputError
from .files import Sources, read_all, require_any
from .hdf5 import Stored
from .keys import KEYS, Key
from .result import SITE_SCOPE, Result, Run, Test
from .tables import Column, Row, Table
from .workload import placement_of, swept_keys

_OF_A_RUN = (
    *("ranks", "series", "traces", "histogram", "rank_histograms", "ttft_histogram", "tpot_histogram"),
    *("search", "route_trials", "energy", "meters", "traffic", "servers", "errors", "doubts", "predictions"),
    *("exchanges", "token_gap_histogram"),
)
_WITHIN = {"servers": "endpoint/", "errors": "endpoint/", "doubts": "endpoint/", "predictions": "accuracy/"}
_OF_THE_JOB = {
    "rank_info": "ranks",
    "repeats": "repeats",
    "skipped": "skipped",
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


def _token_figures(result: Result, run: Run) -> Row:
    """Those that follow from the stored ones. All count output tokens."""
    if not run.tokens_per_s:
        return {}
    devices = result.serving_devices(Test((run,)))
    return {
        "tokens_per_s_per_user": run.tokens_per_s_per_user,
        "tokens_per_s_per_gpu": run.tokens_per_s / devices if devices else None,
        **{f"tokens_per_kwh_{scope.replace('-', '_')}": run.tokens_per_kwh(scope) for scope in run.energy_j},
    }


def _run_row(result: Result, run: Run) -> Row:
    row = _run_keys(result, run)
    row |= {
        "ranks": result.ranks,
        "nodes": result.nodes,
        "gpus": run.settings.integer("server_gpus") if run.settings.text("protocol") else result.gpus,
        "complete": not result.shortfall,
    }
    row |= {"samples_per_s": run.samples_per_s, "tflop_per_s": run.tflop_per_s}
    row |= {f"settings_{name}": value for name, value in sorted(run.settings.items()) if name not in row}
    row |= dict(sorted(run.facts.items()))
    row |= {f"energy_{scope.replace('-', '_')}_j": joules for scope, joules in run.energy_j.items()}
    row |= _token_figures(result, run)
    return row | {"reasons": "; ".join(run.stored.texts("reasons"))}


def _site_energy(run: Run) -> Iterator[Row]:
    if run.metering and (joules := run.metering.energy_j):
        yield {
            "scope": SITE_SCOPE,
            "energy_j": joules,
            "mean_w": joules / run.metering.window_s,
            "per_sample_j": run.per_sample_j(SITE_SCOPE),
            "per_token_j": joules / run.output_tokens if run.output_tokens else None,
        }


def _energy_rows(run: Run) -> list[Row]:
    rows = [*(run.stored / "energy").table().rows(), *_site_energy(run)]
    return [{**row, "tokens_per_kwh": run.tokens_per_kwh(str(row["scope"]))} for row in rows]


def _swept_settings(run: Run, swept: list[Key]) -> Row:
    names = [key.stored_as for key in swept] + [
        key.upper_end for key in swept if key.upper_end in run.settings
    ]
    return {f"settings_{name}": run.settings.get(name) for name in names}


def _parts(result: Result, name: str, swept: list[Key]) -> Iterator[tuple[Row, Stored, list[Row] | None]]:
    """The keys that lead each row, where the rows are, and the rows themselves if they have additions."""
    if name in _OF_THE_JOB:
        yield _job_keys(result), result.stored / _OF_THE_JOB[name], None
    elif name in ("probes", "retested_probes"):
        for probe in result.probes if name == "probes" else result.retested_probes:
            keys = _job_keys(result) | {"probe": probe.kind, **probe.stored.record("test_index", "valid")}
            yield keys, probe.stored / "rows", None
    else:
        for run in result.runs:
            yield (
                _run_keys(result, run) | _swept_settings(run, swept),
                run.stored / (_WITHIN.get(name, "") + name),
                _energy_rows(run) if name == "energy" else None,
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
    for leading, stored, whole in parts:
        names = sorted(stored.column_names(), key=lambda own: (*_LEADING, own).index(own))
        keys |= dict.fromkeys([*leading, *names, *(key for row in whole or () for key in row)])
    return list(keys), (
        {**leading, **row}
        for leading, stored, whole in parts
        for row in (stored.table().rows() if whole is None else whole)
    )


def export(sources: Sources, table: str = "runs") -> Table:
    """One of `TABLES`, over all the files. A file that cannot be read is named in the table's notes."""
    results, refused = read_all(sources)
    require_any(results, refused)
    keys, rows = stream(results, table)
    return Table(
        table, [Column(key, key) for key in keys], list(rows), [f"Left out: {own}" for own in refused]
    )
