"""What the commands print and write, word for word. After a deliberate change, run `pytest --update-pinned`."""

import json
import re
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

from tests.support.surface import key_paths
from tests.support.tour import take_tour

PINNED = Path(__file__).parent
RELEASED_KEYS = PINNED.parent / "released" / "format_3" / "json_keys.json"
WRITTEN = ("report.html", "report.md", "gate.md", "gate.xml", "queue.csv", "dashboard.html")
# The first line of a sweep's progress.
_PROGRESS = re.compile(r"^0 of \d+ verdicts.*\n", re.M)
_PRESENT_TIME = re.compile(r"(?<=This page is from )[\d :-]+|(?<=Resolved  )[\d :-]+")


@pytest.fixture
def assert_pinned(request):
    def assert_pinned(name, text):
        text = "".join(f"{line.rstrip()}\n" for line in text.splitlines())
        if request.config.getoption("--update-pinned"):
            (PINNED / name).write_text(text, encoding="utf-8")
        assert text == (PINNED / name).read_text(encoding="utf-8")

    return assert_pinned


@pytest.fixture(autouse=True)
def _same_output_on_any_machine(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setattr("kappaloop.display.progress._SECONDS_BETWEEN_LINES", float("inf"))


def test_every_command_prints_the_pinned_words_and_has_the_released_json_keys(cli, server, assert_pinned, tmp_path):
    outcomes = take_tour(cli, server)

    for command, released in json.loads(RELEASED_KEYS.read_text()).items():
        assert key_paths(released) - key_paths(outcomes[command].json) == set(), command

    sections = [f"$ kappaloop {command}\n{_PROGRESS.sub('', outcome.err)}" for command, outcome in outcomes.items()]
    sections += [f"$ cat {name}\n{_words_of(Path(name))}" for name in WRITTEN]
    assert_pinned("tour.txt", _PRESENT_TIME.sub("NOW ", "\n".join(sections)).replace(str(tmp_path), "."))


def _words_of(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix != ".html":
        return text
    body = BeautifulSoup(text, "html.parser").body
    for drawing in body("svg"):
        drawing.decompose()
    blocks = body(["h1", "h2", "h3", "p", "tr", "dt", "dd", "figcaption", "footer"])
    return "\n".join(" ".join(block.get_text(" ").split()) for block in blocks)
