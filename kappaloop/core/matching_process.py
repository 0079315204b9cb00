"""The program that matches users' patterns for `matching.py`. It runs alone, with only the standard library."""

import faulthandler
import pickle
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

_OPENING_RUN = re.compile(
    r"(?P<flags>\(\?[ais]+\))?(?P<run>(?P<character>\[\^?(\\.|[^\]\\^])(\\.|[^\]\\])*\]|\\[wSd])\+)"
)


def spans_of(pattern: str, text: str) -> list[tuple[int, int]]:
    """Where `re.finditer` finds the pattern, leaving out empty matches."""
    return [found.span() for found in _matches(pattern, text) if found[0]]


def _matches(pattern: str, text: str) -> Iterator[re.Match[str]]:
    plain, skipping = _compiled(pattern)
    position = 0
    while skipping:
        # The last match may have ended inside a run, where `skipping` does not look.
        found = plain.match(text, position) or skipping.search(text, position)
        if found is None:
            return
        if not found[0]:
            break
        yield found
        position = found.end()
    yield from plain.finditer(text, position)


@cache
def _compiled(pattern: str) -> tuple[re.Pattern[str], re.Pattern[str] | None]:
    """The pattern, and if it opens with a run such as [a-z]+, a form that is tried only where a run begins.

    Such a pattern that fails at the start of a run fails all through it. Trying anyway takes quadratic time.
    """
    if not (opening := _OPENING_RUN.match(pattern)):
        return re.compile(pattern), None
    skipping = f"{opening['flags'] or ''}(?<!{opening['character']}){pattern[opening.start('run') :]}"
    return re.compile(pattern), re.compile(skipping)


def _serve() -> None:
    def reply(answer: object) -> None:
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()

    reply("ready")
    while True:
        limits, texts = pickle.load(sys.stdin.buffer)
        for pattern, seconds in limits.items():
            # This timer ends the process even in the middle of a match, and even if the parent is gone.
            faulthandler.dump_traceback_later(seconds, exit=True)
            spans = [spans_of(pattern, text) for text in texts]
            faulthandler.cancel_dump_traceback_later()
            reply(spans)


if __name__ == "__main__":
    with suppress(EOFError):
        _serve()
