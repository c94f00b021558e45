"""Services share a plot if their model, lengths and think time agree. Outside servers join by lengths."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ..subjects import Subject
from ..workload import lengths_of
from .points import Point, frontier
from .services import Service, find_services

Shown = tuple[Subject, Service]


@dataclass(frozen=True)
class Chart:
    heading: list[str]  # what its services have in common
    members: list[Shown]


def place_of(point: Point, devices: int | None) -> tuple[float, float] | None:
    """Its speed, and its throughput for each device."""
    speed, rate = point.speed, point.tokens_per_s
    return (speed, rate / (devices or 1)) if speed and rate else None


def frontier_of(service: Service, per_device: bool = True) -> list[tuple[float, float]]:
    return frontier(
        place
        for curve in service.curves
        for point in curve.points
        if not (point.fault or point.queued)
        and (place := place_of(point, curve.devices if per_device else 1))
    )


def _load(service: Service) -> tuple[str, ...]:
    return *lengths_of(service.first.settings), *service.workload.thinking


def _bare_name(model: str) -> str:
    return re.sub(r"[\W_]", "", model.rstrip("/").rpartition("/")[2].lower())


def _peers(outside: Service, models: list[str]) -> list[str]:
    """The models that it is named after, as Llama-3.1-8B-Instruct is after llama3.1-8b. If none, all."""
    names = _bare_name(outside.model), _bare_name(outside.workload.model)
    namesakes = [model for model in models if any(_bare_name(model) in name for name in names)]
    # Lengths that were not given are each model's own.
    return namesakes or (models if lengths_of(outside.first.settings) else [])


def services_of(subjects: Sequence[Subject], server_gpus: int | None) -> list[Shown]:
    return [
        (subject, service)
        for subject in subjects
        for service in find_services(((subject.result, test) for test in subject.tests), server_gpus)
    ]


def charts_of(services: Sequence[Shown]) -> list[Chart]:
    members: dict[tuple[str, tuple[str, ...]], list[Shown]] = defaultdict(list)
    for subject, service in services:
        if not service.is_outside:
            members[service.model, _load(service)].append((subject, service))
    built_in = list(members)
    for subject, service in services:
        if service.is_outside:
            load = _load(service)
            for model in _peers(service, [model for model, own in built_in if own == load]) or [
                "Outside servers"
            ]:
                members[model, load].append((subject, service))
    return [Chart([model, *load], own) for (model, load), own in members.items()]
