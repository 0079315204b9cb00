"""Cutting one text of a run, around the sentences in which the agent gives a cause."""

import re
from collections.abc import Sequence

from kappaloop.prompts.lines import omission

# Room for the mark of one cut, with a count of up to nine digits.
MARKER_LENGTH = 40
# The words are English. In other languages a cause is cut like any other text.
_CAUSE = re.compile(
    r"\b(?:because|since|instead|due to|so i|therefore|cannot|can['\u2019]t|could not|couldn['\u2019]t|unable"
    r"|fail(?:ed|s|ure)|error|blocked|denied|unavailable|timed out|skip(?:ped|ping)?)\b",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"[.!?]\s+|\n\s*")
# How far a sentence is followed on each side of the word that marks it as a cause.
_REACH = 160
_LONG_ADDRESS = re.compile(r"(https?://[^\s\"'<>)\]]{60})[^\s\"'<>)\]]{20,}")

Passage = tuple[int, int]


def without_long_addresses(text: str) -> str:
    return _LONG_ADDRESS.sub(r"\1[...]", text)


def causes_in(text: str) -> list[Passage]:
    """The start and end of each sentence that gives a cause or names a failure, in English."""
    passages: list[Passage] = []
    done = 0
    for word in _CAUSE.finditer(text):
        if word.start() < done:
            continue
        earliest = max(done, word.start() - _REACH)
        start = max((end.end() for end in _SENTENCE_END.finditer(text, earliest, word.start())), default=earliest)
        end = _SENTENCE_END.search(text, word.end(), word.end() + _REACH)
        done = end.start() + 1 if end else min(word.end() + _REACH, len(text))
        passages.append((start, done))
    return passages


def room_for(passages: Sequence[Passage]) -> int:
    return sum(end - start + MARKER_LENGTH for start, end in passages)


def excerpt(text: str, keep: int, passages: Sequence[Passage] = (), passage_room: int = 0) -> str:
    """The start and the end of a text, and those of its passages that fit in `passage_room`, with each cut marked.

    The result is at most `keep + passage_room + MARKER_LENGTH` characters long.
    """
    if len(text) <= keep + passage_room + MARKER_LENGTH:
        return text
    chosen = []
    for passage in passages:
        if (needed := room_for([passage])) <= passage_room:
            chosen.append(passage)
            passage_room -= needed
    keep += passage_room
    done = keep * 2 // 3
    pieces = [text[:done]]
    for start, end in sorted([*chosen, (len(text) - (keep - done), len(text))]):
        if end > done:
            is_worth_a_mark = start - done > MARKER_LENGTH
            pieces.append(omission(start - done) + text[start:end] if is_worth_a_mark else text[done:end])
            done = end
    return "".join(pieces)
