"""What a run took: its timed operations, and their tokens. No judge sees these."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Literal, Self

SpanKind = Literal["model", "tool", "agent", "handoff", "guardrail", "evaluator", "plan", "other"]
SpanStatus = Literal["ok", "error"]


@dataclass(frozen=True, kw_only=True)
class Tokens:
    """Counts of tokens, each None where the log gives none."""

    input: int | None = None
    """Sent to the model, including `cached` and `cache_written`."""
    output: int | None = None
    """Written by the model, including its reasoning."""
    cached: int | None = None
    """Read from the prompt cache."""
    cache_written: int | None = None
    """Written to the prompt cache."""
    unexplained: int | None = field(default=None, compare=False)
    """What the log's own total has beyond input and output."""

    @classmethod
    def total(cls, counts: Iterable["Tokens | None"]) -> Self:
        """Each figure's sum over the counts that have it."""
        given = [each for each in counts if each]
        known = {f.name: [n for each in given if (n := getattr(each, f.name)) is not None] for f in fields(cls)}
        return cls(**{name: sum(numbers) for name, numbers in known.items() if numbers})


@dataclass(frozen=True, kw_only=True)
class Span:
    """One operation of a run. What the log lacks is None."""

    id: str
    """What `parent` and a step's or a call's `span_id` refer to."""
    kind: SpanKind = "other"
    """"model", "tool", "agent", "handoff", "guardrail", "evaluator", "plan" or "other"."""
    name: str = ""
    """Its name in the log."""
    parent: str | None = None
    """The id of the span that it is part of."""
    started_at: datetime | None = None
    """When it started."""
    ended_at: datetime | None = None
    """When it ended."""
    status: SpanStatus | None = None
    """"ok" or "error"."""
    error: str | None = None
    """The error's message."""
    agent: str | None = None
    """The agent that it belongs to, or that a handoff comes from."""
    to_agent: str | None = None
    """The agent that a handoff goes to."""
    model: str | None = None
    """The model that was called."""
    tokens: Tokens | None = None
    """Its tokens. A span that only repeats those of another has none, so the spans of a trace add up."""
