"""docs/reference/ says what the code says."""

import pytest

from docs.generate import FOLDER, pages


@pytest.fixture(scope="module")
def generated():
    return pages()


def test_the_committed_pages_are_current(generated):
    committed = {path.name: path.read_text(encoding="utf-8") for path in FOLDER.iterdir()}
    stale = sorted(name for name in committed | generated if committed.get(name) != generated.get(name))
    assert not stale, "Run `make docs`, and commit docs/reference/."
