"""The examples in the README and the manual run as written."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise

import pytest
from markdown_it import MarkdownIt

from tests.support.doc_examples import PAGES, name_of, pages_with_examples, run_examples
from tests.support.records import REPOSITORY


@pytest.mark.parametrize("page", pages_with_examples(need_studio=False), ids=name_of)
def test_the_examples_run(page, cli, server, monkeypatch):
    assert run_examples(page, cli, server, monkeypatch)


@cache
def anchors_in(page):
    """The anchors that GitHub gives a page's headings. It numbers a heading that comes again."""
    anchors, seen = set(), Counter()
    for opening, heading in pairwise(MarkdownIt().parse(page.read_text())):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            anchor = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            anchors.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
            seen[anchor] += 1
    return anchors


@pytest.mark.parametrize("page", [*PAGES, *sorted(REPOSITORY.glob("docs/reference/*.md"))], ids=name_of)
def test_links_lead_somewhere(page):
    broken = []
    for target in re.findall(r"\]\((?!https?:)([^)]+)", page.read_text()):
        file, _, anchor = target.partition("#")
        path = page.parent / file if file else page
        if not path.exists() or (anchor and anchor not in anchors_in(path)):
            broken.append(target)
    assert broken == []


def test_the_layout_in_the_readme_names_every_folder():
    layout = (REPOSITORY / "README.md").read_text().partition("## Layout")[2]
    for indent, parent in (("  ", "kappaloop"), ("    ", "kappaloop/workflows")):
        listed = " ".join(re.findall(rf"^{indent}((?:\w+/ )+)", layout, flags=re.M)).split()
        folders = [f"{path.parent.name}/" for path in (REPOSITORY / parent).glob("*/__init__.py")]
        assert sorted(listed) == sorted(folders)


def test_the_files_that_the_contributors_guide_names_exist():
    named = re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", (REPOSITORY / "CONTRIBUTING.md").read_text())
    assert len(named) > 20
    assert [name for name in named if not any((REPOSITORY / top / name).exists() for top in ("", "kappaloop"))] == []
