"""The results on one page, each with the name that it has in every plot and table."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .result import Result, Test
from .text import shortened


@dataclass(frozen=True)
class Subject:
    result: Result
    tests: tuple[Test, ...]  # those to draw
    index: int
    alone: bool

    @property
    def letter(self) -> str:
        """Tells results of one name apart."""
        return "" if self.alone else chr(ord("A") + self.index)

    @property
    def name(self) -> str:
        return self.result.name if self.alone else f"{self.letter}: {self.result.name}"

    @property
    def short_name(self) -> str:
        return shortened(self.name, 28)

    @property
    def suffix(self) -> str:
        """For the file name of a plot of its own."""
        return "" if self.alone else f"-{self.letter.lower()}"

    def mark(self, text: str) -> str:
        return text if self.alone else f"{self.letter}: {text}"

    def detail(self, test: Test) -> str:
        """What tells a test from the others of a sweep, and its verdict if that is bad."""
        return (f", {test.sweep}" if test.swept else "") + ("" if test.valid else " INVALID")

    def title_of(self, test: Test) -> str:
        return self.mark(shortened(test.name, 44)) + self.detail(test)

    def layout_of(self, test: Test) -> str:
        return self.mark(f"test {test.index + 1}: {test.layout.short}")


Drawn = tuple[Subject, Test]


def tests_by(key: Callable[[Test], str], subjects: Sequence[Subject]) -> dict[str, list[Drawn]]:
    groups = defaultdict(list)
    for subject in subjects:
        for test in subject.tests:
            groups[key(test)].append((subject, test))
    return dict(groups)
