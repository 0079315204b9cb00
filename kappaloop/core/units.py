"""What a question is asked of: the whole run, each of its tool calls, or each of the agent's steps.

A verdict and a label are always about one run. With calls or steps, they also mark the ones that are wrong.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple

from kappaloop.core.trace import Trace

UnitName = Literal["trace", "call", "step"]


class Marks(NamedTuple):
    """The numbers of the calls or steps that a verdict answered for, and of those that it found wrong, in order."""

    answered: tuple[int, ...] = ()
    wrong: tuple[int, ...] = ()
    decisive: int | None = None

    @property
    def first_wrong(self) -> int | None:
        return min(self.wrong, default=None)


class JudgedUnit:
    """The whole run, in which nothing is marked. The subclasses say what differs for calls and for steps.

    `column` names the wrong ones in tables and label files. `yes_or_no` are the levels of a rubric that gives none.
    """

    name: ClassVar[UnitName] = "trace"
    is_marked: ClassVar[bool] = False
    has_decisive: ClassVar[bool] = False
    column: ClassVar[str | None] = None

    @property
    def yes_or_no(self) -> list[dict[str, object]]:
        return [{"score": 1, "name": "pass", "description": "Yes."}, {"score": 0, "name": "fail", "description": "No."}]

    def markable(self, trace: Trace) -> tuple[int, ...]:
        """The numbers that can be marked wrong in this trace, as judges and annotators are shown them."""
        return ()

    def title(self, number: int) -> str:
        return f"{self.name.title()} {number}"


class _MarkedUnit(JudgedUnit):
    """Each call or step is on the level 1 or 0, and the run passes only if none is on 0."""

    is_marked = True

    @property
    def yes_or_no(self) -> list[dict[str, object]]:
        return [
            {"score": 1, "name": "correct", "description": f"The answer for this {self.name} is yes."},
            {"score": 0, "name": "incorrect", "description": f"The answer for this {self.name} is no."},
        ]


class Calls(_MarkedUnit):
    """Tool calls, numbered from 1 through the whole run."""

    name = "call"
    column = "wrong_calls"

    def markable(self, trace: Trace) -> tuple[int, ...]:
        return tuple(range(1, len(trace.calls) + 1))

    def score(self, chances: Sequence[float]) -> float:
        """The share of correct calls. Each chance of being correct is 1 or 0, except in score-only mode."""
        return sum(chances) / len(chances)


class Steps(_MarkedUnit):
    """The agent's steps. They keep their numbers among all steps, so the user's turns leave gaps."""

    name = "step"
    has_decisive = True
    column = "wrong_steps"

    def markable(self, trace: Trace) -> tuple[int, ...]:
        return tuple(number for number, step in enumerate(trace.steps, start=1) if step.role == "assistant")

    def score(self, correct: Iterable[bool]) -> float:
        """1 if no step is wrong, or else 0. With a share, enough sound steps would lift any run over a threshold."""
        return float(all(correct))


RUN = JudgedUnit()
CALLS = Calls()
STEPS = Steps()
UNITS: Mapping[str, JudgedUnit] = {unit.name: unit for unit in (RUN, CALLS, STEPS)}
