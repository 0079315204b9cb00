"""The scores that stand on a platform's traces, and the verdicts that we put there."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

# The key in a score's metadata that marks it as ours. Its value is a digest of all that was written.
STAMP = "kappaloop"


@dataclass(frozen=True, slots=True)
class Listed:
    """A trace in a platform's list. `handle` is whatever else its platform needs to find it again, and is small."""

    id: str
    is_running: bool = False
    handle: Any = None


@dataclass(frozen=True, kw_only=True)
class Score:
    """A score that stands on a trace. Times are in seconds since 1970, by the platform's record.

    `by_a_person` is None for a score that was sent through the API and may be an end user's or a program's.
    `handle` is what its platform needs to change or delete it.
    """

    trace: Listed
    name: str
    value: str | float | bool | None
    comment: str = ""
    by_a_person: bool | None
    author: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    created_at: float
    updated_at: float
    handle: Any = None

    @property
    def is_ours(self) -> bool:
        return STAMP in self.metadata and not self.by_a_person

    @property
    def first_written_at(self) -> float:
        """Some platforms date a replaced score anew, so each replacement carries the first one's time."""
        return min(self.created_at, float(self.metadata.get("first_written_at", self.created_at)))


@dataclass(frozen=True, kw_only=True)
class Posting:
    """A verdict as it is written. A trace has one for each judge's `name` and `model`.

    `metadata` repeats the outcome and the model, and has the judge's version and uses.
    """

    trace: Listed
    name: str
    model: str
    score: float
    outcome: Literal["pass", "fail", "unsure"]
    reason: str
    metadata: Mapping[str, str]
    replaces: Score | None = None
