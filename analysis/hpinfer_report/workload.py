"""What makes two tests the same work, whatever system and tuning they ran with."""

from collections.abc import Sequence
from dataclasses import dataclass

from .keys import KEYS, Key
from .records import Record
from .text import plain

PRECISION_BITS = {"fp64": 64, "fp32": 32, "fp16": 16, "bf16": 16, "fp8": 8, "int8": 8}
# These have fields of their own in a Workload.
_HEADLINE_KEYS = ("model", "mode", "scenario", "placement", "precision")


@dataclass(frozen=True, order=True)
class Workload:
    model: str
    scenario: str
    placement: str
    precision_bits: int  # 0 for a model without arithmetic
    terms: tuple[str, ...]
    bounds: tuple[str, ...]

    @property
    def _kind(self) -> list[str]:
        return [f"{self.precision_bits}-bit", *self.terms] if self.precision_bits else list(self.terms)

    @property
    def family(self) -> str:
        """The work of one request, however requests arrive."""
        return ", ".join([self.model, *self._kind])

    def __str__(self) -> str:
        return ", ".join([self.model, self.scenario, self.placement, *self._kind, *self.bounds])


def placement_of(settings: Record) -> str:
    placement = settings.text("placement")
    return f"clients:{settings.text('clients')}" if placement == "clients" else placement


def scenario_of(settings: Record) -> str:
    """An accuracy run is no Offline test: its rate includes the reading of its inputs."""
    return "accuracy" if settings.text("mode") == "accuracy" else settings.text("scenario")


def _phrase(key: Key, settings: Record) -> str:
    """Empty where the key does not set this work apart."""
    if not key.defines_work or key.name in _HEADLINE_KEYS or not key.value(settings):
        return ""
    if key.is_default(settings) and not (key.only_for_delay and settings.text("model") == "delay"):
        return ""
    return (key.label or f"{key.name} {{}}").format(key.value(settings))


def workload_of(settings: Record) -> Workload:
    phrases = [(key, phrase) for key in KEYS if (phrase := _phrase(key, settings))]
    bounds = tuple(phrase for key, phrase in phrases if key.only_in_server)
    delay = settings.text("model") == "delay"
    return Workload(
        model=settings.text("model"),
        scenario=scenario_of(settings),
        placement=placement_of(settings),
        precision_bits=0 if delay else PRECISION_BITS.get(settings.text("precision"), 0),
        terms=tuple(phrase for key, phrase in phrases if not key.only_in_server),
        bounds=bounds if settings.text("scenario") == "server" else (),
    )


def _spelling(word: str) -> str:
    return word.strip().lower().replace("_", "").replace("-", "")


def selects(selector: str, settings: Record) -> bool:
    """`resnet50,server,batch=8`: each word is a model, scenario, placement, precision, backend or setting."""
    words = {_spelling(settings.text(name)) for name in ("model", "scenario", "precision", "backend")}
    words |= {"all", settings.text("placement"), placement_of(settings)}
    for name, value in settings.items():
        option = name.removesuffix("_ms").removesuffix("_per_s").removesuffix("_s").removesuffix("_bytes")
        words |= {_spelling(f"{key}={plain(value)}") for key in (name, option)}
    return all(_spelling(word) in words for word in selector.split(","))


def swept_keys(tests: Sequence[Record]) -> list[Key]:
    """As few keys as tell these settings apart. `min_requests` is last: hpinfer may have set it."""
    chosen: list[Key] = []

    def kinds(keys: list[Key]) -> int:
        return len({tuple(key.value(settings) for key in keys) for settings in tests})

    for key in sorted(KEYS, key=lambda key: key.name == "min_requests") if len(tests) > 1 else ():
        if kinds([*chosen, key]) > kinds(chosen):
            chosen.append(key)
    return chosen
