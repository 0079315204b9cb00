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
    """The judgment of one tool call. `probability` is set in score-only mode."""

    call: int
    correct: bool
    reason: str = ""
    probability: float | None = None


@dataclass(frozen=True, kw_only=True)
class StepVerdict:
    """The judgment of one of the agent's steps. Only a wrong one has a reason."""

    step: int
    correct: bool
    reason: str = ""
    agent: str | None = None


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What model calls took. None means that the provider gave no count, or that no price is known.

    `input_tokens` includes those that were read from the prompt cache or written to it.
    """

    model_calls: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cached_tokens: int = 0
    cache_written_tokens: int = 0
    cost: float | None = 0.0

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
    """A score with its reason, or the reason that there is no score.

    `score` is None unless `status` is "scored". A calibrated judge sets `agent_version`, and `passed` if scored.
    A sweep's output has `passed` for a judge of two levels too. `plan_source` says how any plan that it saw was found.
    `tier` is the provider's cheaper tier, if that gave the reply. A judge of steps has an entry in `steps` for each of
    the agent's, and may name a wrong one as decisive. `extras_hash` stands for the expected answer and the metadata
    that the judge saw, if any.
    """

    trace_id: str
    trace_hash: str
    group: str | None = None
    agent_version: str | None = None
    judge: str
    model: str
    fingerprint: str
    order: Order = "original"
    repeat: int = 0
    status: Status
    score: float | None = None
    passed: bool | None = None
    reason: str = ""
    cited_steps: tuple[int, ...] = ()
    calls: tuple[CallVerdict, ...] = ()
    notes: tuple[str, ...] = ()
    usage: Usage = Usage()
    plan_source: PlanSource | None = None
    tier: Tier | None = None
    steps: tuple[StepVerdict, ...] = ()
    decisive_step: int | None = None
    decisive_agent: str | None = None
    extras_hash: str | None = None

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
