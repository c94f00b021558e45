"""Energy over the size of the batch, or over the users of a closed loop."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .. import figures
from ..result import Test
from ..subjects import Subject
from ..text import shortened
from . import canvas
from .canvas import Plot

Curves = dict[str, list[tuple[int, float]]]
_OF_TOKENS = "Output (tokens/kWh)"


class Panel(NamedTuple):
    """It holds one kind of request and one scope."""

    title: str
    x_label: str
    y_label: str


def _height(test: Test, scope: str) -> tuple[str, float] | None:
    if tokens := figures.tokens_per_kwh(test, scope):
        return _OF_TOKENS, tokens.value
    per_joule = figures.samples_per_j(test, scope)
    return ("Energy per sample (J)", 1 / per_joule.value) if per_joule else None


def _energy_curves(subjects: Sequence[Subject]) -> dict[Panel, Curves]:
    panels: dict[Panel, Curves] = defaultdict(lambda: defaultdict(list))
    for subject in subjects:
        for test in subject.tests:
            work = test.workload
            x_label = "Load (users)" if work.users else "Largest batch (samples)"
            size = work.users or test.settings.integer("batch") or 1
            layout = [test.layout.short] if work.users and test.layout.ranks > 1 else []
            curve = subject.mark(", ".join([work.scenario, work.placement, *layout, *work.thinking]))
            for scope in test.scopes if test.valid else ():
                if height := _height(test, scope):
                    panels[Panel(f"{work.family}, {scope}", x_label, height[0])][curve].append(
                        (size, height[1])
                    )
    return panels


def energy_over_batch(subjects: Sequence[Subject]) -> Iterator[Plot]:
    wanted = _energy_curves(subjects)
    if not (shown := list(wanted.items())[: canvas.MOST_PANELS]):
        return
    figure, panels = canvas.panels(len(shown), 2.6)
    names = list(dict.fromkeys(name for _, curves in shown for name in curves))
    legend = {}
    for axes, (panel, curves) in zip(panels, shown, strict=True):
        for name, points in curves.items():
            sizes, heights = zip(*sorted(points), strict=True)
            style = canvas.line_style(names.index(name))
            if len(set(sizes)) < len(sizes):  # a sweep over something else
                style["linestyle"] = ""
            marker = "osD^v"[names.index(name) % 5]
            (legend[shortened(name, 60)],) = axes.plot(sizes, heights, marker=marker, markersize=5, **style)
        canvas.counts_on_x(axes, (size for points in curves.values() for size, _ in points))
        axes.set(xlabel=panel.x_label, ylabel=panel.y_label, ylim=(0, 1.15 * axes.dataLim.y1))
        canvas.plain_ticks(axes.yaxis)
        canvas.set_title(axes, panel.title, len(shown))
        axes.grid()
    canvas.legend_below(figure, dict(legend))
    caption = "Valid tests, idle power included. Scopes overlap, so each has its own panel."
    if any(panel.y_label == _OF_TOKENS for panel, _ in shown):
        caption += " In tokens/kWh, higher is better, and only output tokens count."
    if all(len(points) == 1 for _, curves in shown for points in curves.values()):
        caption += " A sweep, as with --batch 1,8,64, gives curves."
    yield Plot("energy", caption + canvas.cut_note(len(shown), len(wanted), "panels"), figure)
