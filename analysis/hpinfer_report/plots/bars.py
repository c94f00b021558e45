"""Rows of bars that compare results."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.container import BarContainer
from matplotlib.figure import Figure

from ..estimate import Estimate
from ..subjects import Subject
from ..text import number, shortened
from . import canvas


def panel_rows(bar_counts: Sequence[int]) -> tuple[Figure, list[list[Axes]]]:
    """A row of three panels for each group of bars."""
    figure = canvas.new_figure(sum(0.22 * count + 0.85 for count in bar_counts))
    rows = figure.subplots(len(bar_counts), 3, squeeze=False, height_ratios=[own + 0.2 for own in bar_counts])
    return figure, [list(row) for row in rows]


def title_row(panels: Sequence[Axes], title: str) -> None:
    # A title may run over the panels beside it, so the layout takes its height from a blank one.
    panels[1].set_title(" ")
    panels[0].set_title(shortened(title, 84), in_layout=False)


def draw_estimates(
    axes: Axes,
    subjects: Sequence[Subject],
    values: Sequence[Estimate | None],
    label: str,
    lacking: str = "not measured",
) -> BarContainer:
    lengths = [own.value if own else 0 for own in values]
    spreads = [own.value * (own.spread_percent or 0) / 100 if own else 0 for own in values]
    colours = [canvas.line_style(subject.index)["color"] for subject in subjects]
    bars = axes.barh(range(len(subjects)), lengths, 0.7, color=colours)
    for row, (own, length, spread) in enumerate(zip(values, lengths, spreads, strict=True)):
        if spread:
            axes.plot(
                [max(length - spread, 0), length + spread], [row, row], "|-", color="#333333", linewidth=1
            )
        text = number(length) if own else lacking
        axes.annotate(text, (length + spread, row), (4, 0), textcoords="offset points", va="center", size=8)
    reach = max(length + spread for length, spread in zip(lengths, spreads, strict=True))
    axes.set(xlim=(0, 1.3 * reach or 1), xlabel=label)
    canvas.plain_ticks(axes.xaxis, 4)
    if not reach:
        axes.set_xticks([])
    return bars
