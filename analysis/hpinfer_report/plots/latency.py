"""How latency is distributed, and what it is made of."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import figures
from ..records import Array, mean_of
from ..result import Test
from ..subjects import Drawn, Subject, tests_by
from ..sweeps import STAGES, STEP_PARTS
from ..text import number, plain, plural, shortened
from . import canvas
from .canvas import Plot
from .throughput import bounds_ms, judged_latencies

PART_COLOURS = {
    "send_lag": canvas.PINK,
    "ingest": "#a6761d",
    "preprocess": "#b2df8a",
    "pack": canvas.YELLOW,
    "transfer": canvas.VERMILION,
    "queue": "#c8c8c8",
    "copy_in": canvas.GREEN,
    "compute": canvas.BLUE,
    "return": canvas.ORANGE,
    "request_response": canvas.SKY,
    "unpack": "#999999",
    "waiting": "#c8c8c8",
    "latency": canvas.ORANGE,
    "wire": canvas.VERMILION,
}


def tail_curve(test: Test, latency: str) -> tuple[Array, Array]:
    """The bins' upper edges, and the percentage of all runs' requests in that bin or a later one."""
    tables = [(run.stored / figures.LATENCIES[latency][1]).table("upper_ms", "count") for run in test.runs]
    edges, places = np.unique(np.concatenate([table["upper_ms"] for table in tables]), return_inverse=True)
    counts = np.bincount(places, np.concatenate([table["count"] for table in tables]))
    return edges, 100 * np.cumsum(counts[::-1])[::-1] / max(counts.sum(), 1)


def _draw_tails(axes: Axes, drawn: Sequence[Drawn], latency: str) -> None:
    reach, least_percent = bounds_ms(drawn, latency), 1.0
    for bound in reach:
        axes.axvline(bound, label=f"bound {plain(bound)} ms", **canvas.BOUND)
    by_file = len({subject.index for subject, _ in drawn}) == len(drawn) and not drawn[0][0].alone
    for place, (subject, test) in enumerate(drawn):
        edges, percent = tail_curve(test, latency)
        if edges.size:
            name = (
                subject.short_name if by_file else subject.mark(f"{test.index + 1} {test.workload.scenario}")
            )
            label = shortened(name, 20) + subject.detail(test)
            if test.workload.users:  # the panel is of one curve
                label = subject.mark(plural(test.workload.users, "user")) + ("" if test.valid else " INVALID")
            style = canvas.line_style(subject.index if by_file else place)
            axes.plot(edges, percent, drawstyle="steps-pre", marker=".", markevery=[-1], label=label, **style)
            reach += [edges[0], edges[-1]]
            least_percent = min(least_percent, percent[-1])
    axes.axhline(1, color=canvas.GREY, linewidth=0.8)
    canvas.log_x(axes, reach)
    canvas.log_y(axes, [least_percent, 100])
    axes.set(
        xlabel=f"{figures.LATENCY_NAMES[latency].replace('lat', 'Lat')} (ms)",
        ylabel="Requests as slow or slower (%)",
    )
    axes.grid()
    axes.legend(loc="lower left", fontsize=7, frameon=True, edgecolor="none", ncols=1 + (len(drawn) > 8))


def _panel_title(test: Test, alone: bool) -> str:
    work = test.workload
    if work.users:
        return ", ".join(filter(None, [str(work.at_any_load), str(test.layout)]))
    return work.family if alone else str(work)


def distributions(subjects: Sequence[Subject]) -> Iterator[Plot]:
    groups = tests_by(lambda test: _panel_title(test, subjects[0].alone), subjects)
    wanted = [
        (name, drawn[start : start + canvas.MOST_LINES], latency)
        for name, drawn in groups.items()
        for start in range(0, len(drawn), canvas.MOST_LINES)
        for latency in judged_latencies(drawn[start : start + canvas.MOST_LINES])
        # A published copy may have no histograms.
        if any(tail_curve(test, latency)[0].size for _, test in drawn[start : start + canvas.MOST_LINES])
    ]
    if not (shown := wanted[: canvas.MOST_PANELS]):
        return
    figure, panels = canvas.panels(len(shown), 2.7)
    for axes, (name, drawn, latency) in zip(panels, shown, strict=True):
        _draw_tails(axes, drawn, latency)
        canvas.set_title(axes, name, len(shown))
    caption = "All ranks' requests. A curve crosses the grey line at its p99, and ends at the slowest."
    yield Plot("latency", caption + canvas.cut_note(len(shown), len(wanted), "panels"), figure)


def _shares(rows: Sequence[tuple[str, list[float]]], parts: Sequence[str], whole: str) -> Figure:
    figure = canvas.new_figure(0.24 * len(rows) + 1.15)
    axes = figure.add_subplot()
    times_ms = np.array([times for _, times in rows])
    # Clock offsets can make a short stage negative.
    drawn_ms = np.maximum(times_ms, 0)
    percent = 100 * drawn_ms / drawn_ms.sum(axis=1, keepdims=True)
    starts = np.cumsum(percent, axis=1) - percent
    present = [(place, part) for place, part in enumerate(parts) if times_ms[:, place].any()]
    for place, part in present:
        bars = axes.barh(
            range(len(rows)), percent[:, place], 0.75, starts[:, place], label=part.replace("_", " ")
        )
        for bar in bars:
            bar.set(facecolor=PART_COLOURS[part], edgecolor="white", linewidth=0.4)
        ink = "white" if PART_COLOURS[part] in (canvas.BLUE, canvas.VERMILION, canvas.GREEN) else "black"
        for row in np.flatnonzero(percent[:, place] > 12).tolist():
            middle = starts[row, place] + percent[row, place] / 2
            axes.text(
                middle, row, f"{number(times_ms[row, place])} ms", ha="center", va="center", color=ink, size=8
            )
    for row, total_ms in enumerate(times_ms.sum(axis=1)):
        axes.text(101, row, f"{number(total_ms)} ms", va="center", size=8)
    canvas.bar_rows(axes, [label for label, _ in rows])
    axes.set(xlim=(0, 100), xlabel=f"Share of {whole} (%)")
    figure.legend(loc="outside lower center", ncols=min(len(present), 7))
    return figure


def stages(subjects: Sequence[Subject]) -> Iterator[Plot]:
    rows = [
        (subject.title_of(test), times_ms)
        for drawn in tests_by(
            lambda test: str(test.index if subjects[0].alone else test.workload), subjects
        ).values()
        for subject, test in drawn
        if sum(times_ms := [figures.fact(test, f"stages_{stage}_ms") or 0 for stage in STAGES]) > 0
    ]
    if shown := rows[: canvas.MOST_BARS]:
        caption = "The mean request's stages, which add up to the latency on the right."
        figure = _shares(shown, STAGES, "the mean latency")
        yield Plot("stages", caption + canvas.cut_note(len(shown), len(rows), "tests"), figure)


def steps(subjects: Sequence[Subject]) -> Iterator[Plot]:
    rows = []
    for subject in subjects:
        for test in subject.tests:
            traffic = (test.runs[-1].stored / "traffic").table("kind", *(f"{part}_ms" for part in STEP_PARTS))
            for kind in ("prefill", "decode"):
                times_ms = [mean_of(traffic.named("kind", kind)[f"{part}_ms"]) or 0 for part in STEP_PARTS]
                if sum(times_ms) > 0:
                    rows.append((f"{subject.title_of(test)}, {kind}", times_ms))
    if shown := rows[: canvas.MOST_BARS]:
        caption = "A split model's step: compute, waiting for the slowest rank, and the exchanges."
        figure = _shares(shown, STEP_PARTS, "the mean step")
        yield Plot("steps", caption + canvas.cut_note(len(shown), len(rows), "kinds of step"), figure)
