"""What the tuner made of the ways to run ops together, and which plans of our own were wrong."""

import re
from collections.abc import Iterator

from comparison.machine import NotMeasured

CONTESTS = ("pooled", "bottleneck", "gated", "rotated", "sub-batches", "attention fp8")


def winners(plans: dict[str, str]) -> Iterator[str]:
    """A wrong plan of ours leaves the row without a figure, since a rival would hide it."""
    for key, plan in plans.items():
        if key.endswith(" dropped"):
            if re.search(r"(^|; )(own |\d+ at a time)|\+ own [^;]*: (gives|an output)", plan):
                raise NotMeasured(f"{key}: {plan}")
        elif key.startswith(CONTESTS):
            yield f"    {key}: {plan}"
