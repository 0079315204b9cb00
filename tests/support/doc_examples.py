"""Running the examples in a page of the docs as written."""

import re
import shutil

from tests.support.oracle import oracle
from tests.support.records import REPOSITORY, write

PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted(REPOSITORY.glob("docs/*.md")), REPOSITORY / "datasets" / "README.md"]
# Its examples need libraries that have an environment of their own, so tests/harnesses runs them.
HARNESSES = REPOSITORY / "docs" / "harnesses.md"
# Its examples need a server, so tests/platforms runs them.
PLATFORMS = REPOSITORY / "docs" / "platforms.md"
# People label between its commands, and tests/test_tutorial.py plays their part.
TUTORIAL = REPOSITORY / "docs" / "tutorial.md"
_BLOCK = re.compile(r"^```(\w+)(?: title=(\S+))?\n(.*?)^```", re.MULTILINE | re.DOTALL)
_RUNNABLE = re.compile(r"^```(sh\nkappaloop|python)", re.MULTILINE)


def name_of(page):
    return page.relative_to(REPOSITORY).as_posix()


def pages_with_examples(*, need_studio):
    texts = {page: page.read_text() for page in PAGES if page not in (HARNESSES, PLATFORMS, TUTORIAL)}
    return [
        page for page, text in texts.items() if _RUNNABLE.search(text) and ("\nkappaloop studio" in text) == need_studio
    ]


def run_examples(page, cli, server, monkeypatch, *, answer=None):
    """Return how many ran."""
    monkeypatch.setenv("OPENAI_API_KEY", "unused-key")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.answer = answer or oracle()
    shutil.copytree(REPOSITORY / "datasets", "datasets")
    names, ran = {}, 0
    for language, title, code in _BLOCK.findall(page.read_text()):
        if title:
            write(title, code)
        elif language == "python":
            exec(code, names)
            ran += 1
        elif language == "sh" and code.startswith("kappaloop"):
            for line in code.replace("\\\n", "").splitlines():
                cli(line.partition(" #")[0].removeprefix("kappaloop"))
                ran += 1
    return ran
