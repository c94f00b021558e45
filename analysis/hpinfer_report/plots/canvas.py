"""What all plots share: colours, axes, and turning a figure into a picture."""

import io
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ..text import shortened

# Okabe and Ito's, which stay apart under every common kind of colour blindness.
BLUE, ORANGE, GREEN, PINK = "#0072B2", "#E69F00", "#009E73", "#CC79A7"
SKY, VERMILION, BLACK, YELLOW = "#56B4E9", "#D55E00", "#000000", "#F0E442"
GREY = "#777777"
BOUND: dict[str, Any] = {"color": "#333333", "linestyle": "--", "linewidth": 1.1}
_LINE_COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, VERMILION, BLACK, GREY)
MOST_LINES = 2 * len(_LINE_COLOURS)
MOST_PANELS = 18
MOST_BARS = 48
WIDTH_INCHES = 9.6

_STYLE = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.h_pad": 0.07,
    "figure.constrained_layout.w_pad": 0.07,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.4,
    "svg.fonttype": "none",  # the browser has fonts for every script that a name may be in
    "svg.hashsalt": "hpinfer",
    "text.parse_math": False,  # a $ in a name is a dollar
}


@contextmanager
def styled() -> Iterator[None]:
    """Figures are made and saved within this, whatever the user's own matplotlibrc says."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


@dataclass(frozen=True)
class Plot:
    name: str  # of its file
    caption: str
    figure: Figure

    def picture(self, form: str) -> bytes:
        buffer = io.BytesIO()
        with styled():
            self.figure.savefig(
                buffer, format=form, dpi=150, metadata={"Date": None} if form == "svg" else None
            )
        self.figure.set_layout_engine("none")  # it is laid out now, which is half the work
        return buffer.getvalue()


def line_style(index: int) -> dict[str, Any]:
    turn, colour = divmod(index, len(_LINE_COLOURS))
    return {"color": _LINE_COLOURS[colour], "linestyle": "-." if turn % 2 else "-"}


def new_figure(height_inches: float) -> Figure:
    return Figure(figsize=(WIDTH_INCHES, height_inches), layout="constrained")


def panels(count: int, height_inches: float = 2.9, most_across: int = 3) -> tuple[Figure, list[Axes]]:
    across = 2 if count == 4 and most_across == 3 else min(count, most_across)
    down = math.ceil(count / across)
    figure = new_figure(down * height_inches + 0.3)
    return figure, [figure.add_subplot(down, across, place + 1) for place in range(count)]


def set_title(axes: Axes, text: str, panel_count: int = 1) -> None:
    """Broken at its commas to fit the panel."""
    width = {1: 100, 2: 46, 4: 46}.get(panel_count, 30)
    lines: list[str] = []
    for part in text.split(", "):
        if lines and len(lines[-1]) + len(part) + 2 <= width:
            lines[-1] += f", {part}"
        else:
            lines.append(shortened(part, width))
    axes.set_title("\n".join(lines))


def _numerals(axis: Axis) -> FuncFormatter:
    def numeral(value: float, _: object) -> str:
        if max(map(abs, axis.get_view_interval())) >= 1e5:
            for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
                if abs(value) >= size:
                    return f"{value / size:.6g}{suffix}"
        return np.format_float_positional(round(value, 12), trim="-") if abs(value) < 1e3 else f"{value:,.6g}"

    return FuncFormatter(numeral)


def plain_ticks(axis: Axis, most: int = 6, whole: bool = False) -> None:
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole))
    axis.set_major_formatter(_numerals(axis))


def log_ticks(axis: Axis, low: float, high: float) -> None:
    """Plain numbers, enough of them to read a short range too."""
    decades = math.log10(high / low)
    if decades < 0.7:
        plain_ticks(axis)
    else:
        steps = (1, 2, 5) if decades < 1.8 else (1, 3) if decades < 2.8 else (1,)
        axis.set_major_locator(LogLocator(subs=steps, numticks=7))
        axis.set_major_formatter(_numerals(axis))
    axis.set_minor_locator(NullLocator())


def log_x(axes: Axes, values: Iterable[float], margin: float = 1.25) -> None:
    known = [value for value in values if value > 0] or [1.0]
    axes.set(xscale="log", xlim=(min(known) / margin, max(known) * margin))
    log_ticks(axes.xaxis, *axes.get_xlim())


def log_y(axes: Axes, values: Iterable[float], margin: float = 1.5) -> None:
    known = [value for value in values if value > 0] or [1.0]
    axes.set(yscale="log", ylim=(min(known) / margin, max(known) * margin))
    log_ticks(axes.yaxis, *axes.get_ylim())


def counts_on_x(axes: Axes, counts: Iterable[int]) -> None:
    """A logarithmic axis with ticks at the sizes that were run."""
    sizes = sorted(set(counts))
    log_x(axes, sizes)
    ticks = sizes[:1]
    for size in sizes[1:]:
        if math.log(size / ticks[-1]) >= math.log(sizes[-1] / sizes[0]) / 8:
            ticks.append(size)
    axes.set_xticks(ticks, [f"{size:,}" for size in ticks])


def bar_rows(axes: Axes, labels: Sequence[str]) -> None:
    """Rows of horizontal bars, from the top down."""
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    if max(map(len, labels), default=0) > 44:
        axes.tick_params(axis="y", labelsize=7.5)
    axes.grid(axis="x")


def legend_columns(entries: dict[str, Artist]) -> int:
    return max(1, min(len(entries), 140 // (max(map(len, entries), default=0) + 8)))


def legend_below(figure: Figure, entries: dict[str, Artist]) -> None:
    across = legend_columns(entries)
    figure.legend(list(entries.values()), list(entries), loc="outside lower center", ncols=across)


def cut_note(shown: int, whole: int, what: str) -> str:
    return f" These are the first {shown} of {whole} {what}; --test chooses others." if whole > shown else ""
