"""Several metrics and judges as one score.

`judge.NAME` goes by the version and the threshold in calibration/NAME.json, so verdicts of another model, prompt or
mode do not count. A judge with no calibration is shown at its rubric's pass level, and cannot be a part of the score.
The figures on hallucination and topics are the judge's own view, uncorrected. Those on topics need whole levels, so
score-only mode gives none.
"""

from collections.abc import Mapping

from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError, suggest
from kappaloop.core.measurement import Definition, Measured, Value, is_error, is_unmeasured
from kappaloop.metrics.settings import ScorecardPart
from kappaloop.metrics.timing import within_limit

LAYER = "Scorecard"


class Scorecard:
    """Scores a run by the weighted mean of the parts that it has. Each part is from 0 to 1, with 1 the best."""

    def __init__(self, parts: Mapping[str, ScorecardPart], metrics: Mapping[str, Definition]) -> None:
        usable = [name for name, each in metrics.items() if not each.summary_only]
        for name, part in parts.items():
            if name not in usable:
                raise InputError(f"scorecard: {name!r} is no metric of a run. {suggest(name, usable)}")
            _check(name, part, metrics[name])
        if not any(part.weight for part in parts.values()):
            raise InputError("scorecard: no part has a weight. Give one a weight above 0, or remove the key.")
        self.parts = parts
        self._metrics = metrics
        version = digest([[name, part.model_dump(), metrics[name].version] for name, part in sorted(parts.items())])[:8]
        self._has_floor = any(part.floor for part in parts.values())
        self.definitions = {"score": Definition(LAYER, "share", "higher", version)}
        if self._has_floor:
            self.definitions["floors_met"] = Definition(LAYER, "flag", "higher", version)

    def add_to(self, run: Measured) -> None:
        """Give the run its `score` and `floors_met`, or the reason that it has none.

        A run with a broken floor scores 0, whatever else is missing. A run has no score if a floor cannot be checked.
        It also has none if a part failed or was never measured, since a judge's outage could otherwise raise the score.
        """
        scores = {name: score for name in self.parts if (score := self._score(name, run)) is not None}
        run.missing_parts = [name for name in self.parts if name not in scores]
        run.broken_floors = [name for name, score in scores.items() if score < (self.parts[name].floor or 0) - 1e-9]
        unchecked = [name for name in run.missing_parts if self.parts[name].floor]
        reasons = [run.missing.get(name, "") for name in run.missing_parts]
        gap = next(filter(is_error, reasons), None) or next(filter(is_unmeasured, reasons), None)
        if unchecked and not run.broken_floors:
            run.missing |= dict.fromkeys(self.definitions, gap or f"{unchecked[0]} has a floor, and is missing")
            return
        if self._has_floor:
            run.values["floors_met"] = Value(not run.broken_floors)
        # Doing nothing is quick, cheap and safe, so a run with no step needs an outcome to show.
        is_idle = run.number("steps") == 0
        outcomes = {run.number("task_completion"), run.number("success")}
        if run.broken_floors or (is_idle and 0 in outcomes):
            run.values["score"] = Value(0.0)
        elif gap:
            run.missing["score"] = gap
        elif is_idle and outcomes == {None}:
            run.missing["score"] = "the agent took no step, and the run has no outcome"
        elif weight := sum(self.parts[name].weight for name in scores):
            run.values["score"] = Value(
                min(1.0, sum(self.parts[name].weight * x for name, x in scores.items()) / weight)
            )
        else:
            run.missing["score"] = "the run has none of the scorecard's parts"

    def _score(self, name: str, run: Measured) -> float | None:
        if (value := run.number(name)) is None:
            return None
        limit = self.parts[name].limit
        is_lower_better = self._metrics[name].better == "lower"
        if limit:
            return within_limit(value, limit) if is_lower_better else min(1.0, max(0.0, value / limit))
        if not 0 <= value <= 1:
            raise InputError(
                f"scorecard: {name} is {value:g} for the run {run.id!r}, which is outside 0 to 1. Give it a `limit`."
            )
        return 1 - value if is_lower_better else value


def _check(name: str, part: ScorecardPart, metric: Definition) -> None:
    if not (part.weight or part.floor):
        raise InputError(f"scorecard: {name} has neither a `weight` nor a `floor`. Give it one, or remove it.")
    if part.limit is None and metric.ceiling != 1 and metric.layer != "Your own":
        raise InputError(f"scorecard: {name} is an amount. Give it the `limit` up to which it scores 1.")
