"""Checks that no two files that are compiled as one have a local function of the same name.

usage: check_local_names.py SOURCE...

They would be overloads in a unity build, so a call could reach the other file's function without any error.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path

UNNAMED_NAMESPACE = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
FUNCTION = re.compile(
    r"^(?!TEST|INSTANTIATE|PLANT|using |static_assert)[\w\[][^\n(=]*[ &*](\w+)\(", re.MULTILINE
)
ATTRIBUTES = {"alignas", "__launch_bounds__"}


def unit_of(source: Path) -> Path:
    if source.parts[0] == "tests":
        return source.parent if source.stem.endswith("_test") else source
    return source if source.parts[0] == "benchmarks" else Path(*source.parent.parts[:2])


def clashes(sources: list[Path]) -> list[str]:
    files: dict[tuple[Path, str], set[str]] = defaultdict(set)
    for source in sources:
        for code in UNNAMED_NAMESPACE.findall(source.read_text(encoding="utf-8")):
            for name in set(FUNCTION.findall(code)) - ATTRIBUTES:
                files[unit_of(source), name].add(str(source))
    return [
        f"{' and '.join(sorted(owners))} each have a local {name}(); rename one"
        for (_, name), owners in files.items()
        if len(owners) > 1
    ]


if __name__ == "__main__":
    sys.exit("\n".join(clashes([Path(name) for name in sys.argv[1:]])) or 0)
