"""What a release gate requires, and its answer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from kappaloop.monitoring.gate import Result, Standards
from kappaloop.workflows.gate.conditions import Condition

_EXIT_CODES: dict[Result, int] = {"pass": 0, "fail": 1, "inconclusive": 3}


@dataclass(frozen=True, kw_only=True)
class Gate:
    """What a release must meet, as the flags of `kappaloop check` give it.

    `max_drop` holds each metric's margin against the baseline. The empty name stands for every judge. `limit` is
    the most runs to take from the files for each side.
    """

    calibrations: Sequence[Path] = ()
    min_pass_rate: float | None = None
    at_least: Mapping[str, float] = field(default_factory=dict)
    at_most: Mapping[str, float] = field(default_factory=dict)
    max_drop: Mapping[str, float] = field(default_factory=dict)
    baseline: str | None = None
    agent_version: str | None = None
    limit: int | None = None
    judges: bool = True
    raw: bool = False
    allow_untrusted: bool = False
    require_confirmed: bool = False
    on_inconclusive: Literal["pass", "fail"] | None = None
    standards: Standards = field(default_factory=Standards)


@dataclass(frozen=True)
class GateResult:
    """The tested conditions of a gate, and the overall result and exit code that follow from them.

    `commands` would settle an inconclusive result with people's labels. `stopped` says why the cap on cost ended
    the check, if it did. `cost` is in dollars, and None if a price is unknown.
    """

    gate: Gate
    conditions: list[Condition]
    runs: int
    model_calls: int
    notes: list[str]
    skipped_records: int
    commands: Sequence[str] = ()
    cost: float | None = None
    stopped: str | None = None

    @property
    def confirmed(self) -> bool:
        """Whether people labelled the version under test, for every pass rate that was checked. False with none."""
        rates = [condition for condition in self.conditions if condition.is_pass_rate]
        return bool(rates) and all(condition.is_confirmed for condition in rates)

    @property
    def result(self) -> Result:
        return _worst(condition.result for condition in self.conditions)

    def outcome_of(self, condition: Condition) -> Result:
        """Return the condition's result after --on-inconclusive, which cannot pass one that too few runs back up."""
        if condition.result != "inconclusive" or (self.gate.on_inconclusive == "pass" and condition.is_thin):
            return condition.result
        return self.gate.on_inconclusive or "inconclusive"

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[_worst(map(self.outcome_of, self.conditions))]

    def as_json(self) -> dict[str, Any]:
        rates = [each.level for each in self.conditions if each.is_pass_rate]
        lowest = min(rates, key=lambda rate: -1 if rate.value is None else rate.value, default=None)
        return {
            "result": self.result,
            "exit_code": self.exit_code,
            "pass_rate": lowest and asdict(lowest),
            "confirmed": self.confirmed,
            "commands": list(self.commands),
            "corrected": not self.gate.raw,
            "traces": self.runs,
            "model_calls": self.model_calls,
            "cost": self.cost,
            "stopped": self.stopped,
            "checks": [each.as_json() for each in self.conditions],
            "notes": self.notes,
            "skipped_records": self.skipped_records,
        }


def _worst(results: Iterable[Result]) -> Result:
    distinct = set(results)
    if "fail" in distinct:
        return "fail"
    return "inconclusive" if "inconclusive" in distinct else "pass"
