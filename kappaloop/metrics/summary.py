"""The figures of a set of runs."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from math import comb
from typing import Any, Self

import numpy as np

from kappaloop.core.estimate import Estimate
from kappaloop.core.measurement import Definition
from kappaloop.metrics.columns import Column, Columns
from kappaloop.metrics.intervals import mean_of
from kappaloop.metrics.settings import MetricSettings

_MOST_TRIALS = 10


@dataclass(frozen=True)
class Figure:
    """A metric over the `runs` that have it. `missing` counts the others by reason. `human` is people's rate."""

    definition: Definition
    estimate: Estimate
    runs: int
    missing: dict[str, int]
    human: float | None = None

    @classmethod
    def of(cls, column: Column, human: float | None = None) -> Self:
        return cls(column.definition, column.estimate(), column.runs, dict(column.missing.most_common()), human)

    def as_json(self) -> dict[str, Any]:
        estimate = self.estimate
        kind = self.definition
        ends = {"value": estimate.value, "low": estimate.low, "high": estimate.high}
        return {
            **asdict(estimate),
            **{"runs": self.runs, "missing": self.missing},
            **{"layer": kind.layer, "unit": kind.unit, "better": kind.better, "version": kind.version},
            **(
                {}
                if self.human is None
                else {
                    "human": self.human,
                    "minus_human": {k: x if x is None else x - self.human for k, x in ends.items()},
                }
            ),
        }


@dataclass(frozen=True, kw_only=True)
class Summary:
    """Every metric's figure over a set of runs, with counts and warnings about them.

    `pass_k` is the chance that k runs of one task all succeed. `corrected` holds judges' corrected pass rates.
    """

    runs: int
    calls: int
    figures: dict[str, Figure]
    pass_k: dict[int, Estimate]
    finish_reasons: dict[str, int]
    missing_parts: dict[str, int]
    broken_floors: dict[str, int]
    warnings: list[str]
    corrected: Mapping[str, Estimate] = field(default_factory=dict)

    @classmethod
    def of(cls, columns: Columns, settings: MetricSettings) -> Self:
        rates = settings.human.model_dump(include={"escalation_rate", "intervention_rate", "fallback_rate"})
        figures = {name: Figure.of(column, rates.get(name)) for name, column in columns.of.items()}
        if (per_success := figures.get("cost_per_success")) and per_success.runs and per_success.estimate.value is None:
            figures["cost_per_success"] = replace(per_success, estimate=Estimate(undefined="no run succeeded"))
        return cls(
            runs=columns.runs,
            calls=columns.calls,
            figures=figures,
            pass_k=_pass_k(columns),
            finish_reasons=dict(columns.finish_reasons.most_common()),
            missing_parts=dict(columns.missing_parts),
            broken_floors=dict(columns.broken_floors),
            warnings=list(_warnings(columns, figures, settings)),
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "traces": self.runs,
            "calls": self.calls,
            **{name: figure.as_json() for name, figure in self.figures.items()},
            "corrected_pass_rates": {name: asdict(each) for name, each in self.corrected.items()},
            "pass_k": {str(k): asdict(each) for k, each in self.pass_k.items()},
            "finish_reasons": self.finish_reasons,
            "missing_parts": self.missing_parts,
            "broken_floors": self.broken_floors,
            "warnings": self.warnings,
        }


def _pass_k(columns: Columns) -> dict[int, Estimate]:
    """For each k, the chance that k runs of one task all succeed: the pass^k of Yao et al. (2024).

    It is taken over the tasks with at least k runs. Runs by two agent versions do not count as trials of the same task.
    """
    tasks = [(columns.groups[group], sum(counts), counts[1]) for (group, _), counts in columns.trials.items()]
    most = max((runs for _, runs, _ in tasks), default=0)
    estimates = {}
    for k in range(1, min(most, _MOST_TRIALS) + 1) if most > 1 else ():
        groups, chances = zip(
            *((group, comb(wins, k) / comb(runs, k)) for group, runs, wins in tasks if runs >= k), strict=True
        )
        estimates[k] = mean_of(np.array(chances), np.ones(len(chances)), np.array(groups), ceiling=1)
    return estimates


def _warnings(columns: Columns, figures: Mapping[str, Figure], settings: MetricSettings) -> Iterator[str]:
    def value(name: str) -> float | None:
        return figures[name].estimate.value if name in figures else None

    if value("intervention_rate") == 0:
        reviewed = int(columns.of["intervention_rate"].arrays[1].sum())
        yield f"None of {reviewed:,} reviewed actions was overridden. Check that reviewers do not just approve."
    if (seconds := value("review_seconds_p50")) is not None and seconds < settings.shortest_review:
        yield f"Half of the reviews took {seconds:g} s or less, which is too short to judge an action."
    if (value("cost_vs_human"), value("steps_vs_human")) != (None, None) and value("escalation_rate") is None:
        yield "No run records escalations, so the comparison with people assumes that there were none."
    for name, count in columns.broken_floors.items():
        yield f"Runs below the floor on {name}, which score 0: {count:,} of {columns.runs:,}."
    if columns.missing_parts and value("score") is not None:
        lacking = ", ".join(f"{name} in {count:,}" for name, count in columns.missing_parts.items())
        yield f"The score is of the parts that each run has. Missing, of {columns.runs:,} runs: {lacking}."
