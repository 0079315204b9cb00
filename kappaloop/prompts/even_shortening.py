"""How prompt format 1 shortens a run. Released calibrations rest on its exact output, so it must not change."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

from kappaloop.prompts.lines import Entry, Line, LineKind, omission

_SHORTEST_CUT = 60
_MARKER_LENGTH = 32
_WEIGHTS: dict[LineKind, int] = {"plan": 2**40, "task": 8, "brief": 3, "arguments": 3}


def shorten_evenly(fixed: Sequence[Line], entries: Sequence[Entry], max_chars: int) -> int:
    """Cut the middles of long texts, and if that is not enough, drop steps without a call from the middle outwards.

    Returns about the length that is left.
    """
    lines = [*fixed, *(line for entry in entries for line in entry.lines)]
    longest = max((len(line.text) for line in lines), default=0)
    excess = _length(lines, _SHORTEST_CUT) - max_chars
    spare = [entry for entry in entries[1:-1] if not entry.step.calls]
    for entry in sorted(spare, key=lambda entry: abs(entry.number - len(entries) / 2)):
        if excess <= 0:
            break
        entry.is_dropped = True
        excess -= _length(entry.lines, _SHORTEST_CUT)

    kept = [*fixed, *(line for entry in entries if not entry.is_dropped for line in entry.lines)]
    cuts = range(_SHORTEST_CUT, max(longest, _SHORTEST_CUT) + 1)
    cut = cuts[max(bisect_right(cuts, max_chars, key=lambda cut: _length(kept, cut)) - 1, 0)]
    length = _length(kept, cut)
    for line in kept:
        keep = _keep(line, cut)
        if len(line.text) > keep + _MARKER_LENGTH:
            start = keep * 2 // 3
            end = len(line.text) - (keep - start)
            line.text = line.text[:start] + omission(end - start) + line.text[end:]
    return length


def _keep(line: Line, cut: int) -> int:
    return cut * _WEIGHTS.get(line.kind, 1)


def _length(lines: Iterable[Line], cut: int) -> int:
    return sum(len(line.head) + 1 + min(len(line.text), _keep(line, cut) + _MARKER_LENGTH) for line in lines)
