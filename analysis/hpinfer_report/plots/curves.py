"""Throughput against each user's speed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .. import figures
from ..curves.charts import Chart, Shown, frontier_of, place_of
from ..curves.services import Curve
from ..curves.wording import LACK_OF_GPUS
from ..text import plural, shortened
from . import canvas
from .canvas import Plot

_MOST_CHARTS = 12
_HEIGHT_INCHES, _LEGEND_LINE_INCHES = 4.4, 0.17
_MARKERS = "osD^vP<"  # one fewer than the colours, so that pairs of the two do not repeat
_FRONTIER: dict[str, Any] = {"linewidth": 7, "alpha": 0.22, "solid_joinstyle": "miter", "zorder": 1}
_MARKS: dict[str, dict[str, Any]] = {
    "users wait in a queue": {"marker": "x", "markersize": 8},
    "INVALID or not steady": {"marker": "o", "markerfacecolor": "white"},
}
_HOW_TO_READ = (
    "Each point is marked with its users; higher and further right is better. Only output tokens count. "
    "A band joins a system's best points in steps, since nothing between them was measured."
)
# Of a point's label, as shares of the axes.
_LETTER_WIDTH, _LINE_HEIGHT, _MARKER_WIDTH = 0.0078, 0.032, 0.012


@dataclass(frozen=True)
class _Label:
    text: str
    place: tuple[float, float]
    colour: str


def _name(chart: Chart, shown: Shown, curve: Curve) -> str:
    """What tells it from the chart's other curves."""
    subject, service = shown
    parts = [] if subject.alone else [subject.short_name]
    if service.is_outside:
        parts += [shortened(service.model, 40), service.hardware]
    elif len(chart.members) > 1:
        parts.append(plural(curve.devices or 0, service.unit))
    parts += [*(own for own in service.work if own not in chart.heading), curve.name]
    tests = [test for point in curve.points for test in point.tests]
    if any(test.ended_early for test in tests):
        parts.append(f"ended early: {figures.measured_lengths(*tests)}")
    return shortened(", ".join(filter(None, parts)), 150)


def _draw_curve(
    axes: Axes, curve: Curve, devices: int | None, style: dict[str, Any], marks: dict[str, Artist]
) -> tuple[Artist, list[_Label]]:
    placed = [(point, place) for point in curve.points if (place := place_of(point, devices))]
    sound = [place for point, place in placed if not (point.fault or point.queued)]
    (line,) = axes.plot(
        *np.reshape(sound, (-1, 2)).T, drawstyle="steps-post", linewidth=0.8, markersize=5, **style
    )
    for point, place in placed:
        if point.fault or point.queued:
            name = list(_MARKS)[bool(point.fault)]
            axes.plot(*place, color=style["color"], linestyle="", label=name, **_MARKS[name])
            marks[name] = Line2D([], [], color=canvas.GREY, linestyle="", **_MARKS[name])
    return line, [_Label(f"{point.users:,}", place, style["color"]) for point, place in placed]


def _write_labels(axes: Axes, labels: Sequence[_Label]) -> int:
    """Each at the first free corner of its point. Returns how many found none."""
    places = axes.transLimits.transform(np.reshape([label.place for label in labels], (-1, 2)))
    taken = [(across, up, _MARKER_WIDTH, 2 * _MARKER_WIDTH) for across, up in places]
    left_out = 0
    for label, (across, up) in zip(labels, places, strict=True):
        width = _LETTER_WIDTH * len(label.text)
        beside, above = width / 2 + 0.6 * _MARKER_WIDTH, 0.9 * _LINE_HEIGHT
        for right, top in ((1, 0.7), (0, 1), (-1, 0.7), (1, -0.7), (-1, -0.7), (0, -1), (1, 0), (-1, 0)):
            box = np.array([across + right * beside, up + top * above, width, _LINE_HEIGHT])
            overlaps = abs(np.array(taken)[:, :2] - box[:2]) < (np.array(taken)[:, 2:] + box[2:]) / 2
            if box[1] > _LINE_HEIGHT / 2 and not overlaps.all(axis=1).any():
                how: dict[str, Any] = {"ha": "center", "va": "center", "size": 7.5, "in_layout": False}
                axes.text(box[0], box[1], label.text, color=label.colour, transform=axes.transAxes, **how)
                taken.append(tuple(box))
                break
        else:
            left_out += 1
    return left_out


def _draw(axes: Axes, chart: Chart, per_device: bool) -> tuple[dict[str, Artist], list[_Label]]:
    """One service has a colour for each layout. Several have one each, and layouts differ by marker."""
    legend: dict[str, Artist] = {}
    marks: dict[str, Artist] = {}
    labels, best = [], []
    is_alone = len(chart.members) == 1
    for index, (subject, service) in enumerate(chart.members):
        if per_device and not service.curves[0].devices:
            continue
        for place, curve in enumerate(service.curves):
            style = canvas.line_style(place if is_alone else index) | {
                "marker": _MARKERS[place % len(_MARKERS)]
            }
            line, own = _draw_curve(axes, curve, curve.devices if per_device else 1, style, marks)
            name = _name(chart, (subject, service), curve)
            legend[name if own else f"{name} (no speed was measured)"] = line
            labels += own
        if steps := frontier_of(service, per_device):
            colour = canvas.GREY if is_alone else canvas.line_style(index)["color"]
            axes.plot(
                *np.transpose(steps), drawstyle="steps-post", color=colour, label="frontier", **_FRONTIER
            )
            marks["best frontier"] = Line2D([], [], color=canvas.GREY, **_FRONTIER)
            best += steps
    return legend | marks, sorted(labels, key=lambda label: label.place not in best)


def _plot(chart: Chart, name: str, per_device: bool, caption: str) -> Iterator[Plot]:
    figure = canvas.new_figure(_HEIGHT_INCHES)
    axes = figure.add_subplot()
    legend, labels = _draw(axes, chart, per_device)
    if not labels:
        return
    figure.set_figheight(_HEIGHT_INCHES + _LEGEND_LINE_INCHES * len(legend) / canvas.legend_columns(legend))
    units = dict.fromkeys(service.unit for _, service in chart.members if service.curves[0].devices)
    axes.set_xlim(0, 1.08 * max(label.place[0] for label in labels))
    axes.set_ylim(0, 1.12 * max(label.place[1] for label in labels))
    axes.set_xlabel("Speed for each user, 1000 / p90 TPOT (tokens/s)")
    axes.set_ylabel(
        f"Output {'per ' + ' or '.join(units) if per_device else 'of the whole system'} (tokens/s)"
    )
    for axis in (axes.xaxis, axes.yaxis):
        canvas.plain_ticks(axis, 8)
    axes.grid()
    canvas.set_title(axes, ", ".join(chart.heading))
    canvas.legend_below(figure, legend)
    if crowded := _write_labels(axes, labels):
        caption += f" For {plural(crowded, 'point')} with no room for a number, see the table."
    yield Plot(name, caption, figure)


def _caption(chart: Chart) -> str:
    caption = _HOW_TO_READ
    outside = [service for _, service in chart.members if service.is_outside]
    if outside and len(chart.members) > 1:
        caption += (
            " Outside servers stand here because the lengths asked for agree. "
            "Their model is as they name it, and its precision is not known."
        )
    if any(test.ended_early for service in outside for test in service.tests):
        caption += (
            " A server that ended its answers early did other work: its label has the measured lengths."
        )
    return caption


def curve_plots(charts: Sequence[Chart]) -> Iterator[Plot]:
    for number, chart in enumerate(charts[:_MOST_CHARTS], 1):
        cut = canvas.cut_note(number, len(charts), "workloads") if number == _MOST_CHARTS else ""
        caption = _caption(chart) + cut
        if all(service.curves[0].devices for _, service in chart.members):
            yield from _plot(chart, f"curve-{number}", True, caption)
            continue
        without = f"{_HOW_TO_READ} The outside servers are only in the next plot."
        yield from _plot(chart, f"curve-{number}", True, without)
        of_wholes = f"{caption} {LACK_OF_GPUS} So this plot is of whole systems."
        yield from _plot(chart, f"curve-{number}-whole", False, of_wholes)
