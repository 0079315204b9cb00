"""What a judge said about one trace."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from kappaloop.core.extras import with_extras
from kappaloop.core.trace import PlanSource
from kappaloop.core.units import Marks
from kappaloop.core.verdict_notes import kind_of_note

Status = Literal["scored", "not_applicable", "error"]
Order = Literal["original", "swapped"]
Tier = Literal["flex", "batch"]

MOST_REPEATS = 100


class VerdictKey(NamedTuple):
    """What makes two verdicts the same piece of work. For `trace_hash`, see `judged_hash` in core/extras.py."""

    fingerprint: str
    trace_hash: str
    order: Order
    repeat: int


@dataclass(frozen=True, kw_only=True)
class CallVerdict:
    """The judgment of one tool call."""

    call: int
    """The call's number in the run, from 1."""
    correct: bool
    """Whether the judge finds it right."""
    reason: str = ""
    """The judge's reason."""
    probability: float | None = None
    """In score-only mode, the chance that it is right."""


@dataclass(frozen=True, kw_only=True)
class StepVerdict:
    """The judgment of one of the agent's steps."""

    step: int
    """The step's number in the run, from 1."""
    correct: bool
    """Whether the judge finds it right."""
    reason: str = ""
    """Only a wrong step has a reason."""
    agent: str | None = None
    """The agent that took it."""


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What model calls took. None means that the provider gave no count, or that no price is known."""

    model_calls: int = 0
    """How many calls were made."""
    input_tokens: int | None = 0
    """Sent to the model, including those read from the prompt cache or written to it."""
    output_tokens: int | None = 0
    """Written by the model."""
    cached_tokens: int = 0
    """Read from the prompt cache."""
    cache_written_tokens: int = 0
    """Written to the prompt cache."""
    cost: float | None = 0.0
    """In dollars."""

    def __add__(self, other: "Usage") -> "Usage":
        def total(name: str) -> int | None:
            mine = getattr(self, name)
            theirs = getattr(other, name)
            return None if mine is None or theirs is None else mine + theirs

        return Usage(
            model_calls=self.model_calls + other.model_calls,
            input_tokens=total("input_tokens"),
            output_tokens=total("output_tokens"),
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cache_written_tokens=self.cache_written_tokens + other.cache_written_tokens,
            cost=total("cost"),
        )

    def shares(self, count: int) -> "list[Usage]":
        """Parts that add up to the whole, as even as whole numbers allow."""
        counts = {name: value for name, value in vars(self).items() if name != "cost"}
        return [
            Usage(
                **{name: value and (value + count - 1 - index) // count for name, value in counts.items()},
                cost=self.cost and self.cost / count,
            )
            for index in range(count)
        ]


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """A score with its reason, or the reason that there is no score."""

    trace_id: str
    """The id of the run."""
    trace_hash: str
    """The run's `hash`."""
    group: str | None = None
    """The run's `group`."""
    agent_version: str | None = None
    """The run's agent version. Only a calibrated judge sets it."""
    judge: str
    """The judge's name."""
    model: str
    """The judge's model."""
    fingerprint: str
    """A hash of the judge: its rubric, template, model and settings."""
    order: Order = "original"
    """"original", or "swapped" if the levels were shown in reverse."""
    repeat: int = 0
    """Which asking of the same question this is, from 0."""
    status: Status
    """"scored", "not_applicable" or "error"."""
    score: float | None = None
    """None unless `status` is "scored"."""
    passed: bool | None = None
    """A calibrated judge's decision. It is None where there is no score, or a vote or an escalating judge is unsure. A
    sweep's output has it for a judge of two levels too.
    """
    reason: str = ""
    """The judge's reason, or why there is no score."""
    cited_steps: tuple[int, ...] = ()
    """The steps that the judge points to, from 1."""
    calls: tuple[CallVerdict, ...] = ()
    """From a judge of calls: an entry for each call."""
    notes: tuple[str, ...] = ()
    """Whether the trace was shortened or lacked schemas, or a setting was dropped."""
    usage: Usage = Usage()
    """The model calls, tokens and dollars that it took."""
    plan_source: PlanSource | None = None
    """How the plan was found, if the judge saw one: "field", "rules" or "model"."""
    tier: Tier | None = None
    """"flex" or "batch", if the provider's cheaper tier gave the reply."""
    steps: tuple[StepVerdict, ...] = ()
    """From a judge of steps: an entry for each of the agent's."""
    decisive_step: int | None = None
    """The wrong step that sank the run, if the judge names one."""
    decisive_agent: str | None = None
    """The agent that took that step."""
    extras_hash: str | None = None
    """Stands for the expected answer and the metadata that the judge saw, if any."""

    @property
    def key(self) -> VerdictKey:
        return VerdictKey(self.fingerprint, with_extras(self.trace_hash, self.extras_hash), self.order, self.repeat)

    @property
    def marks(self) -> Marks:
        """The calls or the steps that it answered for. There are none on a whole run, or without a score."""
        correct = {each.call: each.correct for each in self.calls} | {each.step: each.correct for each in self.steps}
        return Marks(tuple(correct), tuple(number for number in correct if not correct[number]), self.decisive_step)

    @property
    def was_shortened(self) -> bool:
        """Whether the run was too long for the judge to see all of it."""
        return any(kind_of_note(note) == "shortened" for note in self.notes)


@dataclass(frozen=True, kw_only=True)
class Tally:
    """Verdicts counted by status, so that absence stands beside every mean."""

    scored: int = 0
    not_applicable: int = 0
    errors: int = 0

    @classmethod
    def of(cls, verdicts: Iterable[Verdict]) -> Self:
        return cls.counted(Counter(verdict.status for verdict in verdicts))

    @classmethod
    def counted(cls, counts: Counter[Status]) -> Self:
        return cls(scored=counts["scored"], not_applicable=counts["not_applicable"], errors=counts["error"])

    def __str__(self) -> str:
        total = self.scored + self.not_applicable + self.errors
        absent = [f"{self.not_applicable} not applicable"] if self.not_applicable else []
        absent += [f"{self.errors} in error"] if self.errors else []
        return ", ".join([f"{self.scored} of {total} scored", *absent])
