"""What a run took: its timed operations, and their tokens. No judge sees these."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Literal, Self

SpanKind = Literal["model", "tool", "agent", "handoff", "guardrail", "evaluator", "plan", "other"]
SpanStatus = Literal["ok", "error"]


@dataclass(frozen=True, kw_only=True)
class Tokens:
    """Counts of tokens, each None where the log gives none.

    `input` includes the tokens read from a cache (`cached`) and written to one. `output` includes reasoning.
    `unexplained` is what the log's own total has beyond those two.
    """

    input: int | None = None
    output: int | None = None
    cached: int | None = None
    cache_written: int | None = None
    unexplained: int | None = field(default=None, compare=False)

    @classmethod
    def total(cls, counts: Iterable["Tokens | None"]) -> Self:
        """Each figure's sum over the counts that have it."""
        given = [each for each in counts if each]
        known = {f.name: [n for each in given if (n := getattr(each, f.name)) is not None] for f in fields(cls)}
        return cls(**{name: sum(numbers) for name, numbers in known.items() if numbers})


@dataclass(frozen=True, kw_only=True)
class Span:
    """One operation of a run. A handoff goes from `agent` to `to_agent`.

    A span that only repeats the tokens of another has none, so the spans of a trace add up.
    """

    id: str
    kind: SpanKind = "other"
    name: str = ""
    parent: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    status: SpanStatus | None = None
    error: str | None = None
    agent: str | None = None
    to_agent: str | None = None
    model: str | None = None
    tokens: Tokens | None = None
