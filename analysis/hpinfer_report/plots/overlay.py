"""Several results side by side: per GPU, per node and per joule."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes

from .. import figures
from ..estimate import Estimate
from ..score import checked_score
from ..subjects import Subject, tests_by
from ..text import number, shortened
from . import canvas
from .canvas import Plot

_MOST_GROUPS = 12


@dataclass(frozen=True)
class Bar:
    subject: Subject
    per_gpu: Estimate  # of outside servers, whose GPUs and nodes are not known, the whole rate
    per_node: Estimate | None
    per_joule: dict[str, Estimate | None]  # by scope
    remark: str = ""


@dataclass(frozen=True)
class Group:
    title: str
    rate_unit: str
    energy_unit: str
    bars: list[Bar]


def _bar(
    subject: Subject, rate: Estimate, devices: int, per_joule: dict[str, Estimate | None], remark: str
) -> Bar:
    return Bar(subject, rate.times(1 / devices), rate.times(1 / subject.result.nodes), per_joule, remark)


def groups(subjects: Sequence[Subject]) -> list[Group]:
    """What at least two results have in common, under one ruleset. Of a sweep, the fastest test counts."""
    bars: dict[tuple[str, str, str], dict[int, Bar]] = defaultdict(dict)
    for subject in subjects:
        result = subject.result
        if (score := checked_score(result)) and score.rserve:
            name = "Rserve" if result.score_class == "full" else f"Rserve, {result.score_class} class"
            title = f"{name}, {result.score.text('precision_bits')}-bit, ruleset {result.ruleset}"
            remark = "" if result.official else "unofficial"
            bar = _bar(subject, score.rserve, result.devices(), dict(score.efficiency), remark)
            bars[title, "TFLOP/s", "GFLOP/J"][subject.index] = bar
    for workload, drawn in tests_by(lambda test: str(test.workload), subjects).items():
        rated = [(rate, *own) for own in drawn if own[1].valid and (rate := figures.samples_per_s(own[1]))]
        for rate, subject, test in sorted(rated, key=lambda own: own[0].value):
            per_joule = {scope: figures.samples_per_j(test, scope) for scope in test.scopes}
            remark = "set rate" if test.workload.scenario == "server" and not test.runs[0].searched else ""
            remark = ", ".join(filter(None, (test.sweep, remark)))
            bar = _bar(subject, rate, subject.result.devices(test), per_joule, remark)
            if test.is_of_outside_servers:
                bar = Bar(subject, rate, None, per_joule, remark)
            bars[f"{workload}, ruleset {subject.result.ruleset}", "samples/s", "samples/J"][subject.index] = (
                bar
            )
    return [Group(*key, [own[index] for index in sorted(own)]) for key, own in bars.items() if len(own) > 1]


def _draw_bars(axes: Axes, bars: Sequence[Bar], values: Sequence[Estimate | None], label: str) -> None:
    lengths = [own.value if own else 0 for own in values]
    spreads = [own.value * (own.spread_percent or 0) / 100 if own else 0 for own in values]
    axes.barh(
        range(len(bars)), lengths, 0.7, color=[canvas.line_style(bar.subject.index)["color"] for bar in bars]
    )
    for row, (own, length, spread) in enumerate(zip(values, lengths, spreads, strict=True)):
        if spread:
            axes.plot(
                [max(length - spread, 0), length + spread], [row, row], "|-", color="#333333", linewidth=1
            )
        axes.text(length + spread, row, f" {number(length) if own else 'not measured'}", va="center", size=8)
    reach = max(length + spread for length, spread in zip(lengths, spreads, strict=True))
    axes.set(xlim=(0, 1.3 * reach or 1), xlabel=label)
    canvas.plain_ticks(axes.xaxis, 4)
    if not reach:
        axes.set_xticks([])


def overlay(subjects: Sequence[Subject]) -> Iterator[Plot]:
    wanted = groups(subjects)
    if not (shown := wanted[:_MOST_GROUPS]):
        return
    heights = [0.22 * len(group.bars) + 0.85 for group in shown]
    figure = canvas.new_figure(sum(heights))
    rows = figure.subplots(len(shown), 3, squeeze=False, height_ratios=[len(own.bars) + 0.2 for own in shown])
    for panels, group in zip(rows, shown, strict=True):
        bars = group.bars
        scopes = Counter(scope for bar in bars for scope in bar.per_joule)
        scope = next((own for own, _ in scopes.most_common(1)), "")
        device = "GPU" if any(bar.subject.result.gpus for bar in bars) else "rank"
        share = f"Per {device}" if bars[0].per_node else "All servers"
        _draw_bars(panels[0], bars, [bar.per_gpu for bar in bars], f"{share} ({group.rate_unit})")
        _draw_bars(panels[1], bars, [bar.per_node for bar in bars], f"Per node ({group.rate_unit})")
        energy = f"{shortened(scope, 14) or 'Per joule'} ({group.energy_unit})"
        _draw_bars(panels[2], bars, [bar.per_joule.get(scope) for bar in bars], energy)
        names = [bar.subject.short_name + (f" ({bar.remark})" if bar.remark else "") for bar in bars]
        for axes in panels:
            canvas.bar_rows(axes, names if axes is panels[0] else [""] * len(bars))
        # A title may run over the panels beside it, so the layout takes its height from a blank one.
        panels[1].set_title(" ")
        panels[0].set_title(shortened(group.title, 84), in_layout=False)
    caption = (
        "What two or more results have in common. A line on a bar is its measured spread. The energy panel "
        "holds one scope, which it names. Without GPUs, a rank stands for one."
    )
    yield Plot("overlay", caption + canvas.cut_note(len(shown), len(wanted), "workloads"), figure)
