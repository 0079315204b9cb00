"""The examples in the README and the manual run as written."""

import re
from pathlib import Path

import pytest

from tests.support.doc_examples import PAGES, name_of, pages_with_examples, run_examples
from tests.support.records import REPOSITORY


@pytest.mark.parametrize("page", pages_with_examples(need_studio=False), ids=name_of)
def test_the_examples_run(page, cli, server, monkeypatch):
    assert run_examples(page, cli, server, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not Path(page.parent, target).exists()] == []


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
