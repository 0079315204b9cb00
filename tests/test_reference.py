"""docs/reference/ says what the code says, and leaves nothing out."""

import json
import re

import pytest

from docs.generate import FOLDER, pages
from docs.generate.markdown import UNDESCRIBED, anchor
from tests.support.doc_examples import PAGES
from tests.support.records import REPOSITORY
from tests.support.surface import commands

# The page on commands names these once, for all of them.
TOKEN_COUNTS = {"input_tokens", "output_tokens", "cached_tokens", "cache_written_tokens"}


@pytest.fixture(scope="module")
def generated():
    return pages()


def section_of(command, generated):
    return re.search(rf"^#+ {command}\n(.*?)(?=^#|\Z)", generated["commands.md"], flags=re.M | re.S)[1]


def anchors_of(page):
    names = list(map(anchor, re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), flags=re.M)))
    return {*names, *(f"{name}-1" for name in names if names.count(name) > 1)}


def test_the_committed_pages_are_current(generated):
    committed = {path.name: path.read_text(encoding="utf-8") for path in FOLDER.glob("*.md")}
    stale = sorted(name for name in committed | generated if committed.get(name) != generated.get(name))
    assert not stale, "Run `make docs`, and commit docs/reference/."


def test_every_option_key_and_exported_name_has_a_description(generated):
    bare = []
    for name, page in generated.items():
        for heading, text in re.findall(r"^#+ (.*?)\n(.*?)(?=^#|\Z)", page, flags=re.M | re.S):
            bare += [f"{name}, {heading}: {line}" for line in text.splitlines() if UNDESCRIBED in line]
    assert bare == []


def test_every_option_is_under_its_command(generated):
    for name, command in commands().items():
        text = section_of(name, generated) if name else generated["commands.md"]
        flags = [flag for each in command.params for flag in (*each.opts, *each.secondary_opts) if flag[0] == "-"]
        assert [flag for flag in flags if not re.search(f"{flag}[ `]", text)] == [], name


def test_every_released_json_key_is_under_its_command(generated):
    released = json.loads((REPOSITORY / "tests" / "released" / "format_3" / "json_keys.json").read_text())
    for line, document in released.items():
        name = max((each for each in commands() if line.startswith(each)), key=len)
        named = set(re.findall(r"`(\w+)`", section_of(name, generated)))
        assert set(document) - named - TOKEN_COUNTS == set(), line


def test_help_leaves_the_details_to_the_reference(cli, generated):
    text = cli("sweep", "--help").out
    assert "`unfinished`" in section_of("sweep", generated)
    assert "unfinished" not in text
    assert "--calibration PATH" in text


def test_links_to_and_from_the_reference_reach_their_heading():
    broken = []
    for page in [*PAGES, *FOLDER.glob("*.md")]:
        for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = (page.parent / path).resolve() if path else page
            is_reached = target.exists() and (not heading or heading in anchors_of(target))
            if FOLDER in (page.parent, target.parent) and not is_reached:
                broken.append(f"{page.name}: {path}#{heading}")
    assert broken == []
