"""What makes two tests the same work, whatever system and tuning they ran with."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .keys import KEYS, Key
from .records import Record
from .text import plain, plural

PRECISION_BITS = {"fp64": 64, "fp32": 32, "fp16": 16, "bf16": 16, "fp8": 8, "int8": 8}
# These have fields of their own in a Workload.
_HEADLINE_KEYS = ("model", "mode", "scenario", "placement", "precision", "think_time")
_LENGTH_KEYS = ("inputs", "input_tokens", "output_tokens")


@dataclass(frozen=True, order=True)
class Workload:
    model: str
    scenario: str
    placement: str
    precision_bits: int  # 0 for a model without arithmetic
    terms: tuple[str, ...]
    bounds: tuple[str, ...]
    think_time_s: float = 0
    users: int = 0  # of a closed loop

    @property
    def _kind(self) -> list[str]:
        return [f"{self.precision_bits}-bit", *self.terms] if self.precision_bits else list(self.terms)

    @property
    def family(self) -> str:
        """The work of one request, however requests arrive."""
        return ", ".join([self.model, *self._kind])

    @property
    def thinking(self) -> list[str]:
        return [f"think time {plain(self.think_time_s)} s"] if self.think_time_s else []

    @property
    def at_any_load(self) -> "Workload":
        """What the points of a curve have in common."""
        return replace(self, users=0)

    def __str__(self) -> str:
        scenario = plural(self.users, "user") if self.users else self.scenario
        return ", ".join([self.model, scenario, self.placement, *self._kind, *self.bounds, *self.thinking])


def placement_of(settings: Record) -> str:
    placement = settings.text("placement")
    return f"clients:{settings.text('clients')}" if placement == "clients" else placement


def scenario_of(settings: Record) -> str:
    """An accuracy run is no Offline test: its rate includes the reading of its inputs."""
    return "accuracy" if settings.text("mode") == "accuracy" else settings.text("scenario")


def users_of(settings: Record) -> int | None:
    """In any other scenario, `concurrency` is only a limit that a test may be tuned with."""
    return settings.integer("concurrency") if settings.text("scenario") == "users" else None


def trace_of(settings: Record) -> str:
    """The file whose arrivals were replayed, if any."""
    arrivals = settings.text("arrivals")
    return "" if arrivals == "poisson" or arrivals.startswith("bursty:") else arrivals


def arrival_variation(settings: Record) -> float | None:
    """The coefficient of variation of the time between arrivals, where they are drawn at random."""
    if settings.text("scenario") != "server" or trace_of(settings):
        return None
    bursts = re.fullmatch(r"bursty:(\d*\.?\d+)", settings.text("arrivals"))
    return float(bursts[1]) if bursts else 1


def _phrase(key: Key, settings: Record) -> str:
    """Empty where the key does not set this work apart."""
    if not key.defines_work or key.name in _HEADLINE_KEYS or not key.value(settings):
        return ""
    if key.is_default(settings) and not (key.only_for_delay and settings.text("model") == "delay"):
        return ""
    return (key.label or f"{key.name} {{}}").format(key.value(settings))


def lengths_of(settings: Record) -> list[str]:
    """What sets a language model's lengths; empty where they are the model's own."""
    return [phrase for key in KEYS if key.name in _LENGTH_KEYS and (phrase := _phrase(key, settings))]


def _is_of_the_load(key: Key, settings: Record) -> bool:
    """As against the work of one request, which a trace sets too."""
    return key.only_in_server and not (key.name == "arrivals" and trace_of(settings))


def workload_of(settings: Record) -> Workload:
    phrases = [(key, phrase) for key in KEYS if (phrase := _phrase(key, settings))]
    bounds = tuple(phrase for key, phrase in phrases if _is_of_the_load(key, settings))
    delay = settings.text("model") == "delay"
    return Workload(
        model=settings.text("model"),
        scenario=scenario_of(settings),
        placement=placement_of(settings),
        precision_bits=0 if delay else PRECISION_BITS.get(settings.text("precision"), 0),
        terms=tuple(phrase for key, phrase in phrases if not _is_of_the_load(key, settings)),
        bounds=bounds if settings.text("scenario") == "server" else (),
        think_time_s=settings.number("think_time_s") or 0,
        users=users_of(settings) or 0,
    )


def _spelling(word: str) -> str:
    word = re.sub(r"(?<==)(\d+)-(\d+)$", r"\1 to \2", word.strip())  # 1-28 is not 128
    return word.lower().replace("_", "").replace("-", "")


def selects(selector: str, settings: Record) -> bool:
    """`resnet50,server,batch=8`: each word is a model, scenario, placement, precision, backend or setting."""
    words = {_spelling(settings.text(name)) for name in ("model", "scenario", "precision", "backend")}
    words |= {"all", settings.text("placement"), placement_of(settings)}
    ranges = {key.stored_as: key.value(settings) for key in KEYS if key.upper_end in settings}
    for name, value in (settings | ranges).items():
        option = name.removesuffix("_ms").removesuffix("_per_s").removesuffix("_s").removesuffix("_bytes")
        words |= {_spelling(f"{key}={plain(value)}") for key in (name, option)}
    return all(_spelling(word) in words for word in selector.split(","))


def swept_keys(tests: Sequence[Record]) -> list[Key]:
    """As few keys as tell these settings apart. Those that hpinfer may have set are the last choice."""
    chosen: list[Key] = []

    def kinds(keys: list[Key]) -> int:
        return len({tuple(key.value(settings) for key in keys) for settings in tests})

    derived = ("min_requests", "batch") if any(map(users_of, tests)) else ("min_requests",)
    for key in sorted(KEYS, key=lambda key: key.name in derived) if len(tests) > 1 else ():
        if kinds([*chosen, key]) > kinds(chosen):
            chosen.append(key)
    return chosen
