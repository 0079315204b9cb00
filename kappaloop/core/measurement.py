"""What code can tell about one run, with no model."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from kappaloop.core.extras import KeyedRun

Unit = Literal["flag", "share", "count", "seconds", "dollars", "per_1000", "number"]
Direction = Literal["higher", "lower"]
JUDGES_LAYER = "Judges"
# Reasons for a missing value that are no fact about the run.
IN_ERROR = "the verdict is an error"
FAILED = "the function failed"
PANEL_LACKS = "the panel lacks "
NOT_SWEPT = "this version of the judge has not swept the run"
OTHER_SETTINGS = "it was measured under other settings; run `kappaloop metrics` on it again"


def is_error(reason: str | None) -> bool:
    return reason is not None and reason.startswith((IN_ERROR, FAILED, PANEL_LACKS))


def is_unmeasured(reason: str | None) -> bool:
    """Whether the run could have a value, but nothing has worked it out."""
    return reason in (NOT_SWEPT, OTHER_SETTINGS)


class Value(NamedTuple):
    """A metric of one run, as a fraction, so that a summary can add up both sides.

    A quantile keeps the `samples` that it was taken from.
    """

    total: float
    over: float = 1
    samples: tuple[float, ...] = ()


class Definition(NamedTuple):
    """What a metric's values mean. `version` hashes the settings behind them; values of two versions never mix.

    A metric that is `summary_only` means nothing for a single run.
    """

    layer: str
    unit: Unit
    better: Direction
    version: str = ""
    quantile: float | None = None
    summary_only: bool = False

    @property
    def ceiling(self) -> float | None:
        """The highest value that the metric can have, or None if it has no limit. With a ceiling, the lowest is 0."""
        return {"flag": 1.0, "share": 1.0, "per_1000": 1000.0}.get(self.unit)


@dataclass(kw_only=True)
class Measured:
    """One run's metrics. Each has a value, or in `missing` the reason that it has none.

    `key` is the same whenever the same run is read. `task` is shared by the runs of one task, and `length` counts
    characters. `facets` are what a summary can be split by. `missing_parts` and `broken_floors` are the scorecard's.
    `keyed` finds the run's verdicts, and is not stored.
    """

    key: str
    id: str
    hash: str
    group: str | None
    task: str
    length: int
    started_at: datetime | None
    facets: dict[str, str]
    finish_reason: str
    tool_names: list[str]
    values: dict[str, Value] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    flagged_actions: list[str] = field(default_factory=list)
    missing_parts: list[str] = field(default_factory=list)
    broken_floors: list[str] = field(default_factory=list)
    keyed: KeyedRun | None = field(default=None, compare=False)

    @property
    def agent_version(self) -> str | None:
        return self.facets.get("agent_version")

    def number(self, name: str) -> float | None:
        value = self.values.get(name)
        return value.total / value.over if value and value.over else None
