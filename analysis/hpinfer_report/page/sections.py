"""What the page holds, in order."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from .. import __version__
from ..curves.charts import charts_of, services_of
from ..errors import ResultError
from ..plots import latency, network
from ..plots.canvas import Plot, styled
from ..plots.ceilings import ceilings
from ..plots.curves import curve_plots
from ..plots.energy import energy_over_batch
from ..plots.exchanges import exchanges, unevenness
from ..plots.heat_maps import heat_maps
from ..plots.overlay import overlay
from ..plots.span import span_layouts
from ..plots.speedup import speed_ups
from ..plots.throughput import throughput_and_tail
from ..plots.timeline import timelines
from ..power.join import power_table
from ..speedup import sweep_table
from ..subjects import Subject
from ..sweeps import find_sweeps
from ..tables import Table
from ..templating import fill
from .curves import points_table
from .hardware import fabric, slowest_links, slowest_ranks
from .layouts import split_models, step_exchanges
from .method import method_of
from .verdict import verdict_of


@dataclass
class Section:
    key: str
    title: str
    lack: str  # what it says if it has no plot
    plots: list[Plot]
    tables: list[Table] = field(default_factory=list)


def _filled(tables: Iterable[Table]) -> list[Table]:
    return [table for table in tables if table.rows]


def _across_results(subjects: Sequence[Subject]) -> list[Section]:
    sections = [
        Section("overlay", "Side by side", "No two results share a valid workload.", [*overlay(subjects)])
    ]
    # Closed loops stand side by side in their curves.
    drawn = [test for subject in subjects for test in subject.tests if not test.workload.users]
    sweeps, _ = find_sweeps([subject.result for subject in subjects])
    # A curve through unlike systems would not be one of scaling.
    sweeps = [
        own for own in sweeps if len({point.result.label("name", "system") for point in own.points}) == 1
    ]
    if sweeps := [own for own in sweeps if any(own.baseline.test is test for test in drawn)]:
        sections.append(
            Section("scaling", "Scaling", "", [*speed_ups(sweeps)], [sweep_table(own) for own in sweeps])
        )
    return sections


def _curves(subjects: Sequence[Subject], server_gpus: int | None) -> list[Section]:
    if not (services := services_of(subjects, server_gpus)):
        return []
    tables = [points_table(subject, service, server_gpus) for subject, service in services]
    plots = [*curve_plots(charts_of(services))]
    return [Section("curves", "Users and their speed", "No point has a speed for each user.", plots, tables)]


def _sections(subjects: Sequence[Subject]) -> list[Section]:
    of_nodes, of_links = heat_maps(subjects)
    no_test = "No test answered any request."
    latencies = [*latency.distributions(subjects), *latency.stages(subjects), *latency.steps(subjects)]
    of_rspan = [*span_layouts(subjects)]
    of_splits = [table(subject) for table in (split_models, step_exchanges) for subject in subjects]
    return [
        *([] if subjects[0].alone else _across_results(subjects)),
        *([Section("rspan", "Rspan", "", of_rspan)] if of_rspan else []),
        Section("throughput", "Throughput and tail latency", no_test, [*throughput_and_tail(subjects)]),
        Section("latency", "Latency and its stages", no_test, latencies),
        Section("ceilings", "Share of the ceilings", "There is no valid test.", [*ceilings(subjects)]),
        Section(
            "nodes",
            "Nodes and GPUs",
            "No device was measured.",
            of_nodes,
            _filled(map(slowest_ranks, subjects)),
        ),
        Section(
            "links",
            "Links",
            "Not measured: no request went from one rank to another, and the probe links did not run.",
            [*of_links, *network.collectives(subjects), *exchanges(subjects), *unevenness(subjects)],
            _filled([*of_splits, *map(slowest_links, subjects), *map(fabric, subjects)]),
        ),
        Section(
            "timeline", "Power, clocks and temperature", "No test left a time series.", [*timelines(subjects)]
        ),
        Section(
            "energy",
            "Energy",
            "Not measured in any valid test; the method's notes say why. --power-log adds a site's meters.",
            [*energy_over_batch(subjects)],
            _filled(power_table(subject.result) for subject in subjects),
        ),
    ]


def _address(plot: Plot) -> str:
    """As an image, nothing in a plot can become a part of the page."""
    return "data:image/svg+xml;base64," + base64.b64encode(plot.picture("svg")).decode()


def compose(
    subjects: Sequence[Subject], refused: list[ResultError], test: str | None, server_gpus: int | None
) -> tuple[str, list[Plot]]:
    with styled():
        sections = [*_curves(subjects, server_gpus), *_sections(subjects)]
    plots = [plot for section in sections for plot in section.plots]
    text = fill(
        "page.html",
        title=subjects[0].name if subjects[0].alone else f"{len(subjects)} results",
        verdicts=[verdict_of(subject) for subject in subjects],
        sections=sections,
        addresses={plot.name: _address(plot) for plot in plots},
        methods=[method_of(subject) for subject in subjects],
        refused=refused,
        selector=test,
        version=__version__,
    )
    return text, plots
