"""Turns that say and do nearly what a recent one did."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from rapidfuzz.distance import Indel

from kappaloop.core.measurement import Value
from kappaloop.core.trace import Step
from kappaloop.metrics.facts import MissingError
from kappaloop.metrics.run import RunFacts, is_among

WINDOW = 10
LEAST_ROUGE_L = 0.8
# Comparing two turns takes time with the product of their lengths.
MOST_WORDS = 2000
# Dates, paths and ids stay whole. Scripts without spaces go character by character.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+(?:[-./:@][^\W{_UNSPACED}]+)*")


def near_repeat_rate(run: RunFacts) -> Value:
    """The share of turns with a ROUGE-L F1 of 0.8 or more against one of the 10 before.

    A turn is its text, tool names and argument values, up to 2,000 words.
    """
    run.need_arguments()
    turns = [words for step in run.turns if (words := _words(step, run.settings.ignore_tools))]
    if len(turns) < 2:
        raise MissingError("the agent has fewer than two turns with words")
    recent = deque[list[int]](maxlen=WINDOW)
    repeats = 0
    for words in turns:
        repeats += any(is_near(words, earlier) for earlier in recent)
        recent.append(words)
    return Value(repeats, len(turns))


def is_near(first: list[int], second: list[int]) -> bool:
    """Whether two turns' words are nearly the same, by ROUGE-L.

    ROUGE-L's F1 is twice the longest common subsequence over the sum of both lengths (Lin, 2004). That is one minus the
    Indel distance over the same sum.
    """
    most = int(round((1 - LEAST_ROUGE_L) * (len(first) + len(second)), 6))
    return Indel.distance(first, second, score_cutoff=most) <= most


def _words(step: Step, ignored: tuple[str, ...]) -> list[int]:
    """Hashes of the words in a turn's text and calls.

    Argument names are left out, or any two calls of one tool would look alike.
    """
    calls = [call for call in step.calls if not is_among(call.name, ignored)]
    text = " ".join([step.text, *(part for call in calls for part in (call.name, *_leaves(call.arguments)))])
    return list(map(hash, islice(_WORD.findall(text.casefold()), MOST_WORDS)))


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in [value[key] for key in sorted(value)] if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield str(value)
