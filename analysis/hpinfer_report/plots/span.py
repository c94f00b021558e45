"""The tests that can give Rspan, layout by layout."""

from collections import Counter
from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes

from .. import figures
from ..result import Test
from ..score_rules import CLASSES
from ..span import spans_nodes
from ..subjects import Drawn, Subject, tests_by
from ..text import shortened
from . import canvas
from .bars import draw_estimates, panel_rows, title_row
from .canvas import Plot

_MOST_GROUPS = 6


def _name(subject: Subject, test: Test) -> str:
    counts = subject.result.span.integer("test_index") == test.index
    return subject.layout_of(test) + (" (Rspan)" if counts else "")


def _draw_group(panels: Sequence[Axes], drawn: Sequence[Drawn]) -> None:
    subjects, tests = zip(*drawn, strict=True)
    scopes = Counter(scope for test in tests for scope in test.scopes)
    scope = next((own for own, _ in scopes.most_common(1)), "")
    columns = {
        "Rate (TFLOP/s)": [figures.tflop_per_s(test) for test in tests],
        "Output (tokens/s)": [figures.tokens_per_s(test) for test in tests],
        f"{shortened(scope, 14) or 'Energy'} (tokens/kWh)": [
            figures.tokens_per_kwh(own, scope) for own in tests
        ],
    }
    names = [_name(subject, test) for subject, test in drawn]
    for axes, (label, values) in zip(panels, columns.items(), strict=True):
        for bar, test in zip(draw_estimates(axes, subjects, values, label), tests, strict=True):
            if not spans_nodes(test):
                bar.set(hatch="///", edgecolor="white")
        canvas.bar_rows(axes, names if axes is panels[0] else [""] * len(names))


def span_layouts(subjects: Sequence[Subject]) -> Iterator[Plot]:
    models = {rules.span_model for rules in CLASSES.values()}
    wanted = {
        workload: valid[: canvas.MOST_LINES]
        for workload, drawn in tests_by(lambda test: str(test.workload), subjects).items()
        if drawn[0][1].workload.model in models and drawn[0][1].workload.scenario == "server"
        if (valid := [own for own in drawn if own[1].valid and not own[1].is_of_outside_servers])
    }
    if not (shown := list(wanted.items())[:_MOST_GROUPS]):
        return
    figure, rows = panel_rows([len(drawn) for _, drawn in shown])
    for panels, (workload, drawn) in zip(rows, shown, strict=True):
        _draw_group(panels, drawn)
        title_row(panels, workload.replace(", server, spread", ""))
    caption = (
        "The valid Server tests of Rspan's model, over the whole system. "
        "A hatched bar has an expert group within one node, so it cannot be official."
    )
    yield Plot("rspan", caption + canvas.cut_note(len(shown), len(wanted), "workloads"), figure)
