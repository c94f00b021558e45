"""What a user asks of a service."""

from dataclasses import dataclass, fields

from ..errors import InputError
from ..text import plain
from .points import Point

_MOST = 1e12  # so that no product of two overflows


@dataclass(frozen=True)
class Demand:
    tokens_per_s: float
    ttft_ms: float | None = None
    users: int | None = None
    gpu_hour_price: float | None = None
    kwh_price: float | None = None

    def __post_init__(self) -> None:
        for name, value in ((own.name, getattr(self, own.name)) for own in fields(self)):
            option = "--" + name.removesuffix("_ms").replace("_", "-")
            if value is not None and not 0 < value <= _MOST:
                raise InputError(f"{option} is {plain(value)}; it must be above 0, and at most {_MOST:,.0f}")
        if self.users and self.users % 1:
            raise InputError(f"--users is {plain(self.users)}; it must be a whole number")

    def __str__(self) -> str:
        ttft = f" and a TTFT within {self.ttft_ms:,.10g} ms" if self.ttft_ms else ""
        return f"{self.tokens_per_s:,.10g} tokens/s for each user{ttft}"

    def is_fast_enough(self, point: Point) -> bool:
        return (point.speed or 0) >= self.tokens_per_s

    def starts_soon_enough(self, point: Point) -> bool:
        """With no limit on TTFT, a queue must not pass for capacity."""
        if self.ttft_ms is None:
            return not point.queued
        return point.ttft_ms is not None and point.ttft_ms <= self.ttft_ms

    def is_met_by(self, point: Point) -> bool:
        return not point.fault and self.is_fast_enough(point) and self.starts_soon_enough(point)
