"""What a split model's exchanges cost, and how evenly its ranks are used."""

from collections.abc import Iterator, Sequence

import numpy as np

from .. import figures
from ..estimate import Estimate
from ..exchanges import EXCHANGE_PARTS, exchanges_of
from ..subjects import Subject
from ..text import number
from . import canvas
from .bars import draw_estimates
from .canvas import Plot
from .latency import PART_COLOURS

# A stored figure, and its title, axis and factor.
_UNEVENNESS = {
    "expert_imbalance": ("Expert imbalance", "Picks of the busiest rank (times the mean rank's)", 1),
    "pipeline_idle_share": ("Pipeline idle", "Of the stages' time (%)", 100),
}


def exchanges(subjects: Sequence[Subject]) -> Iterator[Plot]:
    rows = [
        (f"{subject.layout_of(test)}; {own.step}, {own.name}", own)
        for subject in subjects
        for test in subject.tests
        for own in exchanges_of(test)
    ]
    if not (shown := rows[: canvas.MOST_BARS]):
        return
    figure = canvas.new_figure(0.24 * len(shown) + 1.3)
    of_time, of_bytes = figure.subplots(1, 2)
    places, ends_ms = range(len(shown)), np.zeros(len(shown))
    for part in EXCHANGE_PARTS:
        times_ms = [own.times_ms[part] for _, own in shown]
        bars = of_time.barh(places, times_ms, 0.7, ends_ms, color=PART_COLOURS[part], label=f"{part} time")
        ends_ms = ends_ms + times_ms
    of_time.bar_label(bars, list(map(number, ends_ms)), padding=2, size=8)
    of_time.set(title="Time", xlabel="In one step (ms)", xlim=(0, 1.2 * ends_ms.max() or 1))
    wire_kb, useful_kb = np.array([(own.wire_bytes, own.useful_bytes) for _, own in shown]).T / 1e3
    bars = of_bytes.barh(places, wire_kb, 0.7, color=canvas.SKY, label="bytes on the wire")
    of_bytes.barh(places, useful_kb, 0.7, color=canvas.BLUE, label="useful bytes")
    of_bytes.bar_label(bars, list(map(number, wire_kb)), padding=2, size=8)
    of_bytes.set(title="Bytes", xlabel="In one step (kB)", xlim=(0, 1.25 * wire_kb.max() or 1))
    for axes in (of_time, of_bytes):
        canvas.bar_rows(axes, [label if axes is of_time else "" for label, _ in shown])
        canvas.plain_ticks(axes.xaxis, 4)
    figure.legend(loc="outside lower center", ncols=5)
    caption = (
        "A split model's exchanges, for the mean rank that takes part. "
        "Useful bytes are the tokens that the receiver had a use for."
    )
    yield Plot("exchanges", caption + canvas.cut_note(len(shown), len(rows), "kinds of exchange"), figure)


def unevenness(subjects: Sequence[Subject]) -> Iterator[Plot]:
    rows = [
        (subject, test, known)
        for subject in subjects
        for test in subject.tests
        if test.layout.ranks > 1
        if (known := {name: own for name in _UNEVENNESS if (own := figures.fact(test, name)) is not None})
    ]
    if not (shown := rows[: canvas.MOST_BARS]):
        return
    names = [name for name in _UNEVENNESS if any(name in known for _, _, known in shown)]
    figure = canvas.new_figure(0.24 * len(shown) + 1.0)
    labels = [subject.layout_of(test) for subject, test, _ in shown]
    for place, name in enumerate(names):
        title, label, factor = _UNEVENNESS[name]
        axes = figure.add_subplot(1, len(names), place + 1, title=title)
        values = [Estimate(factor * known[name]) if name in known else None for _, _, known in shown]
        draw_estimates(axes, [subject for subject, _, _ in shown], values, label, lacking="-")
        canvas.bar_rows(axes, labels if place == 0 else [""] * len(labels))
    caption = (
        "Each layer waits for the rank whose experts were picked most often. "
        "A stage is idle when it waits although there are steps to run."
    )
    yield Plot("unevenness", caption + canvas.cut_note(len(shown), len(rows), "tests"), figure)
