"""The order of a session's turns."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby

from kappaloop.traces.sessions.exchanges import Turn


def in_order(turns: Sequence[Turn]) -> list[Turn]:
    """By time. Where times are equal or missing, a turn follows those that it replays, and otherwise the input."""
    times = sorted((start, number) for number, turn in enumerate(turns) if (start := _start(turn)))
    timed = (turns[number] for _, number in times)
    if len(times) == len(turns):
        return [turn for _, tied in groupby(timed, key=_start) for turn in _by_history(list(tied))]
    return list(_by_history([next(timed) if _start(turn) else turn for turn in turns]))


def _start(turn: Turn) -> datetime | None:
    return turn.trace.started_at


def _marks(turn: Turn) -> set[tuple[str, str]]:
    """How a turn shows in a later one's history, whose window may open after the request."""
    request, reply = turn.exchanges[-1].words
    return {(request, reply), ("", reply)} - {("", "")}


def _by_history(turns: list[Turn]) -> Iterator[Turn]:
    if len(turns) == 1:
        yield turns[0]
        return
    waiting = {number: {each.words for each in turn.exchanges[:-1]} for number, turn in enumerate(turns)}
    to_come = {mark for turn in turns for mark in _marks(turn)}
    while waiting:
        ready = (number for number, history in waiting.items() if to_come.isdisjoint(history))
        if (chosen := next(ready, None)) is None:
            chosen = min(waiting, key=lambda number: len(turns[number].exchanges))
        del waiting[chosen]
        to_come -= _marks(turns[chosen])
        yield turns[chosen]
