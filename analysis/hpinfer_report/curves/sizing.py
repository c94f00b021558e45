"""What one curve says of a demand: the most users, the devices that more would need, and the costs."""

import math
from dataclasses import dataclass
from functools import cached_property

from .demand import Demand
from .points import Point
from .services import Curve

_MILLION, _SECONDS_IN_AN_HOUR = 1e6, 3600


def _crossing(low: float, high: float, limit: float) -> float:
    """How far along the way from `low` to `high` the limit lies; 1 if it is not passed."""
    return (limit - low) / (high - low) if high > limit else 1


@dataclass(frozen=True)
class Sizing:
    curve: Curve
    demand: Demand

    @property
    def usable(self) -> list[Point]:
        return [point for point in self.curve.points if not point.fault]

    @cached_property
    def point(self) -> Point | None:
        """The one with the most users that meets the demand."""
        return next(filter(self.demand.is_met_by, reversed(self.curve.points)), None)

    @property
    def users(self) -> int:
        return self.point.users if self.point else 0

    @property
    def next_point(self) -> Point | None:
        """The first valid one beyond. Without it, the curve does not show where the capacity ends."""
        return next((point for point in self.usable if point.users > self.users), None)

    @property
    def is_open_ended(self) -> bool:
        return self.point is not None and self.next_point is None

    @property
    def estimated_users(self) -> int | None:
        """Where TPOT or TTFT would pass its limit, if both grew evenly up to the next point."""
        low, high, demand = self.point, self.next_point, self.demand
        # They do not grow evenly across the start of a queue.
        if not (low and high and low.speed and high.speed) or (high.queued and not low.queued):
            return None
        shares = [_crossing(1 / low.speed, 1 / high.speed, 1 / demand.tokens_per_s)]
        if demand.ttft_ms:
            shares.append(_crossing(low.ttft_ms or 0, high.ttft_ms or math.inf, demand.ttft_ms))
        users = low.users + math.floor(min(shares) * (high.users - low.users) + 1e-9)
        return users if low.users < users < high.users else None

    @property
    def copies_needed(self) -> int | None:
        if not (wanted := self.demand.users) or not self.users:
            return None
        # A point with fewer users than copies left some of them idle.
        return int(min(wanted, -(-wanted * self.curve.copies // self.users)))

    @property
    def devices_needed(self) -> int | None:
        copies, devices = self.copies_needed, self.curve.devices
        return -(-copies * devices // self.curve.copies) if copies and devices else None

    @property
    def is_scaled(self) -> bool:
        """Whether the devices needed are another number than was measured."""
        return self.copies_needed not in (None, self.curve.copies)

    @property
    def device_cost(self) -> float | None:
        """Of a million output tokens."""
        price, devices, rate = (
            self.demand.gpu_hour_price,
            self.curve.devices,
            self.point and self.point.tokens_per_s,
        )
        return _MILLION * price * devices / _SECONDS_IN_AN_HOUR / rate if price and devices and rate else None

    def energy_cost(self, scope: str) -> float | None:
        """Of a million output tokens."""
        price, tokens_per_kwh = self.demand.kwh_price, self.point and self.point.tokens_per_kwh(scope)
        return _MILLION * price / tokens_per_kwh if price and tokens_per_kwh else None


def best_first(curves: list[Curve], demand: Demand) -> list[Sizing]:
    """By users. Of two with as many, the faster is first."""

    def merit(sizing: Sizing) -> tuple[int, float]:
        points = [sizing.point] if sizing.point else sizing.usable
        return sizing.users, max((point.speed or 0 for point in points), default=0)

    return sorted((Sizing(curve, demand) for curve in curves), key=merit, reverse=True)


def smallest(sizings: list[Sizing]) -> Sizing | None:
    """The one that needs the fewest devices for the users asked for, which may not be the best."""
    sized = [sizing for sizing in sizings if sizing.copies_needed]
    return min(sized, key=lambda own: own.devices_needed or own.copies_needed or 0, default=None)
