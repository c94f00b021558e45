"""The manual's links lead somewhere, and the README leads to every page."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [*MANUAL, *ROOT.glob("*.md"), *ROOT.glob("examples/*.md"), *ROOT.glob("tests/*/*.md")]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_has_its_target(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), target


def test_the_readme_links_to_every_page():
    assert set(MANUAL) <= {target for target, _ in links(ROOT / "README.md")}


def test_the_pages_that_code_names_exist():
    folders = ("src", "kernels", "collectives", "analysis", "inputs", "jobscripts", "scripts", "benchmarks")
    named = {
        page.decode()
        for folder in folders
        for file in (ROOT / folder).rglob("*")
        if file.is_file() and file.suffix not in (".pyc", ".h5")
        for page in re.findall(rb"\bdocs/[\w/-]+\.md", file.read_bytes())
    }
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []
