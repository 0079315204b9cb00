"""Leads for whoever must settle a call: where it departs from the reference, and which rules speak of it."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from kappaloop.core.trace import ToolCall

_ABSENT = object()
_MOST_RULES = 4
_SHORTEST_RULE = 5
# Words are compared by their first letters, so that "baggage" meets "baggages".
_STEM = re.compile(r"([^\W\d_]{4,6})[^\W\d_]*")


class Difference(NamedTuple):
    argument: str
    given: str
    reference: str


def differences(call: ToolCall, reference: Sequence[ToolCall]) -> list[Difference]:
    """How a call differs from the nearest reference call of its tool. Empty if one matches, or the tool has none."""
    rivals = (list(_differences(call.arguments, each.arguments, "")) for each in reference if each.name == call.name)
    return min(rivals, key=len, default=[])


class Rules:
    """The lines of a system prompt and of any procedures, searched by the rare words that they share with a text."""

    def __init__(self, texts: Sequence[str]) -> None:
        lines = (line.strip() for text in texts for line in text.splitlines())
        self._stems = {line: stems for line in lines if len(stems := _stems(line)) >= _SHORTEST_RULE}
        self._lines_with = Counter(stem for stems in self._stems.values() for stem in stems)

    def nearest(self, texts: Sequence[str]) -> list[str]:
        """The best lines for each text. A text that fits many lines equally well points to none."""
        ties = sorted(map(self._best, dict.fromkeys(texts)), key=len)
        return list(dict.fromkeys(line for tie in ties if len(tie) <= _MOST_RULES for line in tie))[:_MOST_RULES]

    def _best(self, text: str) -> list[str]:
        wanted = _stems(text)
        weights = {
            line: sum(math.log(1 + len(self._stems) / self._lines_with[stem]) for stem in sorted(shared))
            for line, stems in self._stems.items()
            if (shared := stems & wanted)
        }
        best = max(weights.values(), default=0)
        return [line for line in weights if weights[line] == best]


def _stems(text: str) -> set[str]:
    return set(_STEM.findall(text.casefold()))


def _differences(given: Any, wanted: Any, path: str) -> Iterator[Difference]:
    if isinstance(given, dict) and isinstance(wanted, dict):
        for key in given | wanted:
            yield from _differences(given.get(key, _ABSENT), wanted.get(key, _ABSENT), f"{path}.{key}" if path else key)
    elif isinstance(given, list) and isinstance(wanted, list) and len(given) == len(wanted):
        for index, pair in enumerate(zip(given, wanted, strict=True)):
            yield from _differences(pair[0], pair[1], f"{path}[{index}]")
    elif given != wanted:
        yield Difference(path or "all arguments", _text(given), _text(wanted))


def _text(value: Any) -> str:
    return "absent" if value is _ABSENT else json.dumps(value, ensure_ascii=False)
