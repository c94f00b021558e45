"""Throughput against tail latency."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .. import figures
from ..subjects import Drawn, Subject, tests_by
from ..text import plain, shortened
from . import canvas
from .canvas import Plot

_MARKERS = {"offline": "s", "server": "o", "single-stream": "^", "multi-stream": "D", "users": "v"}
_OF_A_REQUEST = ("latency", "ttft", "tpot")


def judged_latencies(drawn: Sequence[Drawn]) -> list[str]:
    """A language model is judged by its tokens, and by the whole answer only where that has a bound."""
    has = [name for name in _OF_A_REQUEST if any(figures.fact(test, f"{name}_p99_ms") for _, test in drawn)]
    return [name for name in has if name != "latency" or len(has) == 1 or bounds_ms(drawn, name)]


def bounds_ms(drawn: Sequence[Drawn], latency: str) -> list[float]:
    servers = [test for _, test in drawn if test.workload.scenario == "server"]
    return sorted({bound for test in servers if (bound := test.settings.number(f"{latency}_bound_ms"))})


def _draw_search(axes: Axes, drawn: Drawn, latency: str, share: float, colour: str) -> list[float]:
    column = "p99_ms" if latency == "latency" else f"{latency}_p99_ms"
    steps = (drawn[1].runs[-1].stored / "search").table("rate_per_s", column)
    steps = steps.where(np.argsort(steps["rate_per_s"]))
    steps = steps.where(steps[column] > 0)
    axes.plot(steps["rate_per_s"] * share, steps[column], ".:", color=colour, linewidth=1, markersize=5)
    return list(steps[column])


def _name_points(axes: Axes, points: dict[str, tuple[float, float]]) -> None:
    """Those that have room on their right."""
    places = (axes.transScale + axes.transLimits).transform(np.reshape(list(points.values()), (-1, 2)))
    for at, (name, point) in enumerate(points.items()):
        room = 0.008 * max(len(name), 3) / axes.get_position().width
        across, up = np.delete(places - places[at], at, axis=0).T
        if not ((across >= 0) & (across < room) & (abs(up) < 0.05)).any():
            axes.annotate(name, point, xytext=(5, -3), textcoords="offset points", fontsize=7.5)


def _draw_panel(axes: Axes, drawn: Sequence[Drawn], latency: str, legend: dict[str, Artist]) -> None:
    alone = drawn[0][0].alone
    whole = alone or drawn[0][1].is_of_outside_servers
    heights = bounds_ms(drawn, latency)
    for bound in heights:
        axes.axhline(bound, **canvas.BOUND)
        label, edge = f" bound {plain(bound)} ms", axes.get_yaxis_transform()
        axes.text(0, bound, label, size=8, va="bottom", transform=edge)
    points = {}
    for subject, test in drawn:
        rate, tail = figures.fact(test, "samples_per_s"), figures.fact(test, f"{latency}_p99_ms")
        if not rate or not tail:
            continue
        scenario, share = test.workload.scenario, 1 if whole else 1 / subject.result.devices(test)
        marker = _MARKERS.get(scenario, "P")
        colour = canvas.line_style([*_MARKERS, scenario].index(scenario) if alone else subject.index)["color"]
        key = colour if alone else canvas.GREY
        legend.setdefault(scenario, Line2D([], [], color=key, marker=marker, linestyle=""))
        if searched := _draw_search(axes, (subject, test), latency, share, colour):
            legend.setdefault("rate search", Line2D([], [], color=key, marker=".", linestyle=":"))
        if not test.valid:
            hollow = Line2D([], [], color=canvas.GREY, marker="o", markerfacecolor="white", linestyle="")
            legend.setdefault("hollow: INVALID", hollow)
        axes.plot(rate * share, tail, marker, color=colour, markerfacecolor=colour if test.valid else "white")
        values = ", ".join(shortened(key.value(test.settings) or "auto", 12) for key in test.swept)
        points[f"{subject.letter}{test.index + 1}" + (f" ({values})" if values else "")] = (
            rate * share,
            tail,
        )
        heights += [tail, *searched]
    canvas.log_y(axes, heights, margin=2)
    axes.set_xlim(0, 1.25 * max(axes.dataLim.x1, 1e-9))
    canvas.plain_ticks(axes.xaxis)
    _name_points(axes, points)
    unit = "GPU" if any(subject.result.gpus for subject, _ in drawn) else "rank"
    axes.set_xlabel("Throughput (samples/s)" if whole else f"Throughput per {unit} (samples/s)")
    axes.set_ylabel(f"p99 {figures.LATENCY_NAMES[latency]} (ms)")
    axes.grid()


def throughput_and_tail(subjects: Sequence[Subject]) -> Iterator[Plot]:
    families = tests_by(lambda test: test.workload.family, subjects)
    # A lone Offline point shows no trade-off.
    telling = {
        name: own
        for name, own in families.items()
        if len(own) > 1 or own[0][1].workload.scenario != "offline"
    }
    wanted = [
        (name, own, latency)
        for name, own in (telling or families).items()
        for latency in judged_latencies(own)
    ]
    if not (shown := wanted[: canvas.MOST_PANELS]):
        return
    figure, panels = canvas.panels(len(shown))
    legend: dict[str, Artist] = {
        own.short_name: Line2D([], [], color=canvas.line_style(own.index)["color"], linewidth=6)
        for own in subjects
        if not own.alone
    }
    for axes, (name, drawn, latency) in zip(panels, shown, strict=True):
        _draw_panel(axes, drawn, latency, legend)
        canvas.set_title(axes, name, len(shown))
    canvas.legend_below(figure, legend)
    caption = (
        "Each point is a test, by its number; lower and further right is better. Offline keeps the queues "
        "full, so its latency is mostly waiting. A search's steps stand at the rate that was offered."
    )
    if swept := dict.fromkeys(key.name for _, drawn, _ in shown for _, test in drawn for key in test.swept):
        caption += f" In brackets is what was swept: {', '.join(swept)}."
    yield Plot("throughput", caption + canvas.cut_note(len(shown), len(wanted), "panels"), figure)
