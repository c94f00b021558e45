"""How one copy of a language model is split over ranks."""

from dataclasses import asdict, dataclass

from .records import Record

LAYOUT_KEYS = ("tensor_parallel", "expert_parallel", "pipeline_parallel")


@dataclass(frozen=True)
class Layout:
    tensor: int
    expert: int
    pipeline: int

    @property
    def ranks(self) -> int:
        return self.tensor * self.expert * self.pipeline

    def __str__(self) -> str:
        """As in `tensor parallel 2, expert parallel 8`; empty for a model on one rank."""
        return ", ".join(f"{way} parallel {count}" for way, count in asdict(self).items() if count > 1)

    @property
    def short(self) -> str:
        """As in `tensor 2, expert 8`."""
        return str(self).replace(" parallel", "") or "not split"


def layout_of(settings: Record) -> Layout:
    return Layout(*(settings.integer(key) or 1 for key in LAYOUT_KEYS))


def with_whole_layout(settings: Record) -> Record:
    """A language model's settings leave out the ways in which hpinfer chose not to split it."""
    return Record(dict.fromkeys(LAYOUT_KEYS, 1) | settings) if "tensor_parallel" in settings else settings
