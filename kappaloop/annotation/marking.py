"""The calls or steps that an annotator marked wrong, checked against the run."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping

from kappaloop.core.errors import excerpt
from kappaloop.core.trace import Trace
from kappaloop.core.units import CALLS, STEPS, JudgedUnit, Marks
from kappaloop.files import cells

DECISIVE = "decisive_step"
_BY_MESSAGE = ("wrong_messages", "decisive_message")
_COLUMNS: Mapping[JudgedUnit, tuple[str, ...]] = {
    CALLS: ("wrong_calls",),
    STEPS: ("wrong_steps", DECISIVE, *_BY_MESSAGE),
}
MARK_COLUMNS = (*_COLUMNS[CALLS], *_COLUMNS[STEPS])
_MOST_LISTED = 30

# The run as the annotator saw it, read only if it is needed. None if it has since been replaced.
ReadRun = Callable[[], Trace | None]


class BadAnswerError(ValueError):
    """An answer that the rubric does not allow. `column` says which part of it."""

    def __init__(self, column: str, problem: str) -> None:
        super().__init__(problem)
        self.column = column


def filled(row: Mapping[str, str], unit: JudgedUnit | None = None) -> list[str]:
    """The columns in which a row marks something, for one unit or for any."""
    columns = MARK_COLUMNS if unit is None else _COLUMNS.get(unit, ())
    return [column for column in columns if _words(row.get(column, ""))]


def read_marks(row: Mapping[str, str], unit: JudgedUnit, read_run: ReadRun) -> Marks:
    """What a row marks. The decisive step is a wrong one, whether or not it is also listed as such."""
    columns = filled(row, unit)
    if not columns or not (trace := read_run()):
        return Marks()
    wrong, decisive = set[int](), set[int]()
    for column in columns:
        numbers = numbers_in(row[column], column, unit, trace)
        wrong |= numbers
        if column.startswith("decisive"):
            decisive |= numbers
            if len(decisive) > 1:
                raise BadAnswerError(column, f"only one step can be decisive, not {_listed(decisive)}. Keep one.")
    return Marks(wrong=tuple(sorted(wrong)), decisive=min(decisive, default=None))


def numbers_in(text: str, column: str, unit: JudgedUnit, trace: Trace) -> set[int]:
    """The numbers of the calls or steps that one cell names."""
    given = [cells.number(word) for word in _words(text)]
    if column in _BY_MESSAGE:
        return _steps_at(given, text, column, trace)
    markable = unit.markable(trace)
    if not set(given) <= set(markable):
        fix = f"must list call numbers from 1 to {len(markable)}, as in 1 3"
        if unit is STEPS:
            fix = f"names no step of the agent's. In this run those are {_listed(markable)}"
        raise BadAnswerError(column, f"{excerpt(text)} {fix}.")
    return {number for number in markable if number in given}


def _steps_at(positions: list[float | None], text: str, column: str, trace: Trace) -> set[int]:
    steps = defaultdict[int, list[int]](list)
    for number in STEPS.markable(trace):
        if (position := trace.steps[number - 1].position) is not None:
            steps[position].append(number)
    by_number = "Name the steps by their numbers, under wrong_steps and decisive_step."
    if not steps or len(trace.turn_ids) > 1:
        raise BadAnswerError(
            column,
            "the positions of this run's messages are not known. They are kept when a run is swept from one list of "
            f"messages, so sweep it again if it was. {by_number}",
        )
    if not steps.keys() >= set(positions):
        raise BadAnswerError(
            column,
            f"{excerpt(text)} names a message at which no step of the agent's starts. Counting from 0, those are "
            f"{_listed(steps)}.",
        )
    named = {position: numbers for position, numbers in steps.items() if position in positions}
    for position, numbers in named.items():
        if len(numbers) > 1:
            raise BadAnswerError(column, f"message {position} holds the steps {_listed(numbers)}. {by_number}")
    return {number for (number,) in named.values()}


def _words(text: str) -> list[str]:
    return [] if cells.is_missing(text) else re.findall(r"[^\s,;]+", text.strip("[] "))


def _listed(numbers: Collection[int]) -> str:
    shown = ", ".join(map(str, sorted(numbers)[:_MOST_LISTED])) or "none"
    return f"{shown} and more, up to {max(numbers)}" if len(numbers) > _MOST_LISTED else shown
