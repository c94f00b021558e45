"""What holds of one meter's readings. A log that breaks it has been misread, and must give no figure."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..records import Array

MOST_REPEATS = 0.1  # the share of a meter's times that may have two readings, as from a poll that came late
_MOST_HURRIED = 1 / 3  # the share of its intervals that may be under a quarter of the usual one


def repeated_times(times_s: Array, values: Array, count_equal: bool) -> Array:
    """The places of readings whose time an earlier one has.

    Equal readings are left out where two exports overlap, as they are then far apart and in the minority.
    """
    distinct, first, slots = np.unique(times_s, return_index=True, return_inverse=True)
    later = np.arange(times_s.size) != first[slots]
    if not count_equal:
        return np.flatnonzero(values != values[first][slots])
    if 2 * np.unique(slots[later]).size > distinct.size:
        return np.flatnonzero(later)
    neighbours = np.append(False, np.diff(times_s) == 0)
    return np.flatnonzero((values != values[first][slots]) | neighbours)


def comes_in_bursts(times_s: Array) -> bool:
    """As where a tool reads several meters one after another, and then rests."""
    intervals = np.sort(np.diff(times_s))
    if intervals.size < 3:
        return False
    # The interval in which the median moment falls, which the bursts do not shorten.
    usual = intervals[np.searchsorted(np.cumsum(intervals), intervals.sum() / 2)]
    return bool(np.mean(intervals < usual / 4) > _MOST_HURRIED)


def sorts_into_meters(times_s: Array, labels: Sequence[str]) -> bool:
    """Whether the rows of each label come at a steady pace of their own, in turn with the others'."""
    if not 1 < len(set(labels)) <= len(labels) / 3:
        return False
    by_label = defaultdict(list)
    for time_s, label in zip(times_s, labels, strict=True):
        by_label[label].append(time_s)
    steady = []
    for own in by_label.values():
        intervals = np.diff(np.sort(own))
        usual = np.median(intervals) if intervals.size > 1 else 0
        if usual > 0 and np.mean(abs(intervals - usual) < usual / 4) > 0.8:
            steady.append((min(own), max(own), len(own)))
    steady.sort()
    reach = np.maximum.accumulate([last for _, last, _ in steady])
    overlap = any(first < reached for (first, _, _), reached in zip(steady[1:], reach, strict=False))
    return overlap and sum(count for _, _, count in steady) > 0.8 * len(labels)
