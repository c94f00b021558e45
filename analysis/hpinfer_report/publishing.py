"""A small copy of a result to share, and the copies that come with the package."""

import io
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from .anonymity import SERIAL_NUMBERS, Anonymiser
from .errors import InputError, ResultError
from .figures import LATENCIES
from .files import Source, load
from .hdf5 import check_readable
from .output import replacing
from .records import Array
from .result import Result
from .score import checked_score

MOST_BYTES = 200_000
_BYTES_FOR_A_POINT = 16_000  # a curve has too many runs for that limit, and is of no use in part

# Only what is listed is copied. A run's number is written as *.
_ESSENTIAL = {
    *("", "system", "build", "libraries", "ranks", "score", "score/parts", "acceptance", "tests", "probes"),
    *("acceptance/terms", "score/span", "tests/*/replay"),
    *(
        "tests/*",
        "tests/*/settings",
        "tests/*/latency",
        "tests/*/energy",
        "tests/*/search",
        "tests/*/bracket",
    ),
    *("tests/*/tokens", "tests/*/tokens/ttft", "tests/*/tokens/tpot", "tests/*/endpoint", "tests/*/accuracy"),
    *("tests/*/tokens/token_gap", "tests/*/tokens/longest_gap", "tests/*/users", "tests/*/goodput"),
    *("tests/*/endpoint/doubts", "skipped"),
    *("tests/*/pooled_ranks", "probes/*", "probes/*/settings"),
}
_POOLED = {"repeats", "tests/*/stages", "tests/*/route_trials"}
_HISTOGRAMS = {f"tests/*/{histogram}" for _, histogram in LATENCIES.values()}
_BY_RANK = {"tests/*/ranks", "tests/*/ranks/stages", "tests/*/traffic", "tests/*/exchanges", "probes/*/rows"}
_OF_THE_HARDWARE = {"tuning", "health", "health/gpus", "health/ports", "acceptance/checks"}
_OF_THE_HARDWARE |= {"acceptance/suspects", "acceptance/warnings"}
# The first that fits is taken.
_DETAIL = (
    _ESSENTIAL | _POOLED | _HISTOGRAMS | _BY_RANK | _OF_THE_HARDWARE,
    _ESSENTIAL | _POOLED | _BY_RANK,
    _ESSENTIAL | _POOLED | _HISTOGRAMS,
    _ESSENTIAL | _POOLED,
    _ESSENTIAL,
)

_LEFT_OUT = {"command", "deck", "plan", "devices", "device_uuid", "exclude", "digest", *SERIAL_NUMBERS}
_LEFT_OUT |= {"example"}  # an outside server's own words
_LABELS = ("name", "system", "site", "interconnect", "network")
# Words of hpinfer's own, which must stay as they are even where a host has such a name.
_FIXED_WORDS = {
    *("format", "scenario", "backend", "transport", "precision", "placement", "bounds", "probe", "protocol"),
    *("encoding", "preprocess", "mode", "class", "scope", "efficiency_scope", "meter", "method", "figure"),
    *("limited_by", "server_limited_by", "local_limited_by", "transport_route", "route", "kind", "check"),
    *("outcome", "verdict", "device", "cpu_model", "driver", "kernel", "pci_bus_id", "unit", "bound"),
    *("routing", "exchange", "energy_scope", "attention_precision", "kv_cache"),
    *("vbios", "firmware", "device_part_number"),  # a version may look like an address
}
_WEIGHTS = ("", "synthetic", "auto", "seeded")  # of a run or of its settings; any other is a path
_PARTS = ("device", "link", "port", "node", "system")
_WORTH_COMPRESSING = 1024


def _add_group(parent: Any, name: str) -> Any:
    """With all attributes in its header: HDF5 would give more than eight a heap and an index, of 2 kB."""
    compact = h5py.h5p.create(h5py.h5p.GROUP_CREATE)
    compact.set_attr_phase_change(255, 255)
    compact.set_obj_track_times(False)
    return h5py.Group(h5py.h5g.create(parent.id, name.encode(), gcpl=compact))


class _Copier:
    def __init__(self, anonymous: Callable[[str], str], groups: set[str]) -> None:
        self._anonymous = anonymous
        self._groups = groups

    def _text(self, name: str, text: str | bytes) -> str:
        text = text.decode(errors="replace") if isinstance(text, bytes) else text
        if name == "weights":
            return text if text in _WEIGHTS else "a checkpoint"
        # A suspect's part is one word, and a term's names a host.
        is_fixed = name in _FIXED_WORDS or (name == "part" and text in _PARTS)
        return text if is_fixed else self._anonymous(text)

    def _add_column(self, target: Any, name: str, values: Array, units: str) -> None:
        if values.dtype.kind in "SO":
            texts = {text: self._text(name, text).encode() for text in set(values.tolist())}
            width = max(map(len, texts.values()), default=0) or 1
            values = np.array([texts[text] for text in values.tolist()], h5py.string_dtype(length=width))
        # A column that the file lacks reads as not measured.
        if values.size == 0 or (values.dtype.kind == "f" and np.isnan(values).all()):
            return
        large = values.nbytes >= _WORTH_COMPRESSING
        packing = {"compression": "gzip", "shuffle": True, "chunks": values.shape} if large else {}
        target.create_dataset(name, data=values, **packing).attrs["units"] = units

    def _pool_ranks(self, ranks: Any, run: Any) -> None:
        pooled = _add_group(run, "pooled_ranks")
        for name in ("served", "served_flops"):
            self._add_column(pooled, name, ranks[name][()].sum(keepdims=True), ranks[name].attrs["units"])

    def _pool_gemm(self, rows: Any, probe: Any) -> None:
        figures, places = np.unique(rows["figure"][()], return_inverse=True)
        pooled = _add_group(probe, "pooled_rows")
        self._add_column(pooled, "figure", figures, "text")
        self._add_column(pooled, "tflop_per_s", np.bincount(places, rows["tflop_per_s"][()]), "TFLOP/s")

    def _copy_labels(self, labels: Any, target: Any) -> None:
        wanted = [name.decode(errors="replace").lower() in _LABELS for name in labels["name"][()]]
        for name in ("name", "value"):
            self._add_column(target, name, labels[name][()][wanted], "text")

    def copy(self, source: Any, target: Any) -> None:
        for name, value in source.attrs.items():
            if name not in _LEFT_OUT:
                target.attrs[name] = self._text(name, value) if isinstance(value, str | bytes) else value
        for name, member in source.items():
            path = re.sub(r"/\d+", "/*", member.name)[1:]
            if isinstance(member, h5py.Dataset):
                if name not in _LEFT_OUT or path == "tests/*/energy/devices":
                    self._add_column(target, name, member[()], member.attrs.get("units", "1"))
            elif not (len(member) or len(member.attrs)):
                continue
            elif path == "system":
                self._copy_labels(member, _add_group(target, name))
            elif path in self._groups:
                self.copy(member, _add_group(target, name))
            elif path == "tests/*/ranks" and "served" in member:
                self._pool_ranks(member, target)
            elif path == "probes/*/rows" and source["settings"].attrs["probe"] == "gemm":
                self._pool_gemm(member, target)


def _small_copy(result: Result) -> bytes:
    anonymous = Anonymiser(result)
    points_bytes = _BYTES_FOR_A_POINT * sum(1 for run in result.runs if run.users)
    most_bytes = MOST_BYTES + points_bytes
    with h5py.File(result.file, "r", locking=False) as source:
        for groups in _DETAIL if points_bytes < MOST_BYTES else [_ESSENTIAL]:
            image = io.BytesIO()
            with h5py.File(image, "w", libver=("v110", "v110")) as target:
                _Copier(anonymous, groups).copy(source, target)
                target.attrs["published"] = True
            if len(image.getvalue()) < (most_bytes if groups is _ESSENTIAL else MOST_BYTES):
                return image.getvalue()
    reason = f"its {len(result.runs) + len(result.probes):,} runs do not fit in {most_bytes // 1000:,} kB"
    raise ResultError(result.file, f"{reason}; publish the result of a deck with fewer tests or repeats")


def publish(source: Source, output: str | os.PathLike[str]) -> None:
    """Writes a copy without host names, paths, serial numbers, environment or traces. It replaces no file."""
    if os.path.lexists(output):
        raise InputError(f"{output}: the file exists; choose another name for the copy")
    result = load(source)
    checked_score(result)
    check_readable(result.file)
    content = _small_copy(result)
    with replacing(Path(output)) as stream:
        stream.buffer.write(content)


def published() -> list[Path]:
    """The results that come with the package."""
    return sorted(Path(__file__).with_name("published").glob("*.h5"))
