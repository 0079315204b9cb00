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
_NOTHING = frozenset({"none", "-", "\N{EN DASH}", "\N{EM DASH}"})
_DASH = re.compile(r"(?<=\d) *[-\N{EN DASH}] *(?=\d)")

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
    return [column for column in columns if _words(row.get(column, ""), column)]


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
    if column in _BY_MESSAGE:
        return _steps_at(text, column, trace)
    markable = unit.markable(trace)
    if (named := _named(text, column, markable)) is None:
        fix = f"must list call numbers from 1 to {len(markable)}, as in 1 3"
        if unit is STEPS:
            fix = f"names no step of the agent's. In this run those are {_listed(markable)}"
        raise BadAnswerError(column, f"{excerpt(text)} {fix}.")
    return named


def _named(text: str, column: str, allowed: Collection[int]) -> set[int] | None:
    """The numbers in a cell, or None if one is not allowed. A range takes the allowed ones between its ends."""
    named = set[int]()
    for word in _words(text, column):
        first, _, last = word.partition("..")
        low, high = cells.number(first), cells.number(last or first)
        if low is None or high is None or low > high:
            raise BadAnswerError(column, f"{excerpt(text)} is not a list of numbers. Write it as 2 5, or as 2-5.")
        if low not in allowed or high not in allowed:
            return None
        named.update(number for number in allowed if low <= number <= high)
    return named


def _steps_at(text: str, column: str, trace: Trace) -> set[int]:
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
    if (positions := _named(text, column, steps)) is None:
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


def _words(text: str, column: str) -> list[str]:
    """The numbers and ranges in a cell, as in "steps 2-4 and 7" under wrong_steps. A range comes as 2..4."""
    plain = cells.keyword(text).strip("[] ")
    if cells.is_missing(text) or plain in _NOTHING:
        return []
    noun = column.rpartition("_")[2].removesuffix("s")
    numbers = re.sub(rf"{noun}s?|and|[#&]", " ", plain).strip() or plain
    return re.findall(r"[^\s,;]+", _DASH.sub("..", numbers))


def _listed(numbers: Collection[int]) -> str:
    shown = ", ".join(map(str, sorted(numbers)[:_MOST_LISTED])) or "none"
    return f"{shown} and more, up to {max(numbers)}" if len(numbers) > _MOST_LISTED else shown
