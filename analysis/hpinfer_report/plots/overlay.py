"""Several results side by side: per GPU, per node and per joule."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .. import figures
from ..estimate import Estimate
from ..score import checked_score
from ..span import checked_span
from ..subjects import Subject, tests_by
from ..text import shortened
from . import canvas
from .bars import draw_estimates, panel_rows, title_row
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
        if span := checked_span(result):
            remark = "" if span.official else "unofficial"
            bar = _bar(subject, span.rspan, result.devices(span.test), dict(span.tokens_per_kwh), remark)
            bars[f"{span.kind}, ruleset {result.ruleset}", "TFLOP/s", "tokens/kWh"][subject.index] = bar
    for workload, drawn in tests_by(lambda test: str(test.workload), subjects).items():
        rated = [(rate, *own) for own in drawn if own[1].valid and (rate := figures.samples_per_s(own[1]))]
        for rate, subject, test in sorted(rated, key=lambda own: own[0].value):
            speaks = figures.tokens_per_s(test) is not None
            efficiency, unit = (
                (figures.tokens_per_kwh, "tokens/kWh") if speaks else (figures.samples_per_j, "samples/J")
            )
            per_joule = {scope: efficiency(test, scope) for scope in test.scopes}
            remark = "set rate" if test.workload.scenario == "server" and not test.runs[0].searched else ""
            remark = ", ".join(filter(None, (test.sweep, remark, "ended early" * test.ended_early)))
            bar = _bar(subject, rate, subject.result.devices(test), per_joule, remark)
            if test.is_of_outside_servers:
                bar = Bar(subject, rate, None, per_joule, remark)
            bars[f"{workload}, ruleset {subject.result.ruleset}", "samples/s", unit][subject.index] = bar
    return [Group(*key, [own[index] for index in sorted(own)]) for key, own in bars.items() if len(own) > 1]


def overlay(subjects: Sequence[Subject]) -> Iterator[Plot]:
    wanted = groups(subjects)
    if not (shown := wanted[:_MOST_GROUPS]):
        return
    figure, rows = panel_rows([len(group.bars) for group in shown])
    for panels, group in zip(rows, shown, strict=True):
        bars, owners = group.bars, [bar.subject for bar in group.bars]
        scopes = Counter(scope for bar in bars for scope in bar.per_joule)
        scope = next((own for own, _ in scopes.most_common(1)), "")
        device = "GPU" if any(bar.subject.result.gpus for bar in bars) else "rank"
        share = f"Per {device}" if bars[0].per_node else "All servers"
        draw_estimates(panels[0], owners, [bar.per_gpu for bar in bars], f"{share} ({group.rate_unit})")
        draw_estimates(panels[1], owners, [bar.per_node for bar in bars], f"Per node ({group.rate_unit})")
        energy = f"{shortened(scope, 14) or 'Per joule'} ({group.energy_unit})"
        draw_estimates(panels[2], owners, [bar.per_joule.get(scope) for bar in bars], energy)
        names = [bar.subject.short_name + (f" ({bar.remark})" if bar.remark else "") for bar in bars]
        for axes in panels:
            canvas.bar_rows(axes, names if axes is panels[0] else [""] * len(bars))
        title_row(panels, group.title)
    caption = (
        "What two or more results have in common. A line on a bar is its measured spread. The energy panel "
        "holds one scope, which it names. Without GPUs, a rank stands for one."
    )
    yield Plot("overlay", caption + canvas.cut_note(len(shown), len(wanted), "workloads"), figure)
