"""The monitor's YAML file: rules, objectives, and where alerts go."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from kappaloop.core.errors import InputError
from kappaloop.core.period import DAY, length_of
from kappaloop.core.rubric import Frozen, Text
from kappaloop.files.documents import read_yaml, validate
from kappaloop.monitoring.judge_drift import LEAST_ANCHORS, USUAL_ANCHORS

Severity = Literal["info", "warning", "critical"]
Length = Annotated[int, BeforeValidator(length_of)]
Name = Annotated[str, StringConstraints(pattern=r"^\w[\w .-]{0,79}$")]
_VARIABLE = re.compile(r"\$?\{?([A-Za-z_]\w{0,99})\}?", re.ASCII)
_MOST_WINDOWS = 2000

_KEYS_OF_KIND = {
    "drift": {"metric", "min_runs", "baseline", "trend", "method", "min_change"},
    "judge": {"judge", "anchors", "traffic"},
    "threshold": {"metric", "min_runs", "min", "max"},
    "count": {"metric", "min", "max", "below", "above", "absent"},
}


def _facet(value: object) -> str:
    """Refuse a value under `where` that YAML did not read as text.

    YAML reads 1.10 as 1.1, 010 as 8 and no as false, any of which would match other runs.
    """
    if not isinstance(value, str):
        raise ValueError('give one value, in quotes, such as "1.10" or "true"')
    return value


Where = dict[Text, Annotated[str, BeforeValidator(_facet)]]


class Alarm(Frozen):
    """What rules and objectives share."""

    name: Name
    """Its name in alerts and incidents. Each rule and objective has its own."""
    severity: Severity = "warning"
    """Chooses the route that its alerts take."""
    description: str = ""
    """Text for the alert."""
    runbook: str = ""
    """A link or instructions for the alert."""
    where: Where = Field(default_factory=dict)
    """Keep the runs with these values of `agent_version`, `model`, `group`, `session`, `success` or metadata keys.
    Quote a value such as "1.10", which YAML would read as a number."""


class Rule(Alarm):
    """An alarm on each window of runs, or on a change in a judge."""

    type: Literal["drift", "threshold", "count"]
    """`drift` holds a metric against its own past, or checks a `judge`. `threshold` bounds a metric's value, and
    `count` the number of runs."""
    metric: Text | None = None
    """The metric to watch. A `count` rule with one counts only the runs that are `below`, `above` or `absent`."""
    window: Length = DAY
    """The time that one reading covers, such as `6h`, on the UTC calendar."""
    windows_in_a_row: int | None = Field(default=None, ge=1, le=100, alias="for")
    """The windows in a row that fire it, and that end it. Default: 2 for a metric's drift by t-test, or else 1."""
    min_runs: int = Field(default=10, ge=1)
    """For drift and thresholds: with fewer values than this, a window shows nothing."""
    baseline: Length = 14 * DAY
    """For drift: the time before the window to compare it with. The windows of past incidents are left out."""
    trend: Length | None = 30 * DAY
    """For drift: the time over which to look for a slow trend. `null` turns that test off."""
    method: Literal["t-test", "z-score"] = "t-test"
    """For drift: the test. `z-score` ignores the baseline's uncertainty, and raises many false alarms."""
    min_change: float | None = Field(default=None, ge=0)
    """For drift: the least change that counts. An incident recovers within half of this from its baseline. Default:
    0.05 for a share, or else 5% of the baseline."""
    judge: Text | None = None
    """For drift, in place of `metric`: the calibrated judge to check in each window."""
    anchors: int = Field(default=USUAL_ANCHORS, ge=LEAST_ANCHORS, le=1000)
    """With `judge`: the most labelled traces to judge again."""
    traffic: bool = True
    """With `judge`: whether to test too if recent runs are unlike the labelled ones."""
    min: float | None = None
    """The lowest value or count that a window may have."""
    max: float | None = None
    """The highest value or count that a window may have."""
    below: float | None = None
    """Count only the runs whose `metric` is below this."""
    above: float | None = None
    """Count only the runs whose `metric` is above this."""
    absent: bool = False
    """Count only the runs that have no value of `metric`."""

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        kind = "judge" if self.type == "drift" and self.judge else self.type
        own = _KEYS_OF_KIND[kind]
        if others := self.model_fields_set & set().union(*_KEYS_OF_KIND.values()) - own:
            raise ValueError(f"`{min(others)}` is no key of a {kind} rule, whose own keys are {', '.join(sorted(own))}")
        if kind in ("drift", "threshold") and not self.metric:
            raise ValueError("give the `metric`, or the `judge` to check" if kind == "drift" else "give the `metric`")
        if kind in ("threshold", "count") and self.min is None and self.max is None:
            raise ValueError("give a `min`, a `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`, so every window would breach. Exchange them")
        if kind == "count" and bool(self.metric) != (self.absent or (self.below, self.above) != (None, None)):
            raise ValueError(
                "to count some runs, give a `metric` with `below`, `above` or `absent`. To count all, give none"
            )
        if kind == "drift" and not self.window <= self.baseline <= self.window * _MOST_WINDOWS:
            raise ValueError(f"`baseline`, by default 14d, must be from 1 to {_MOST_WINDOWS:,} times `window`")
        return self

    @property
    def needed(self) -> int:
        """The number of windows in a row that it takes for the rule to fire, or to recover."""
        return self.windows_in_a_row or (2 if self.type == "drift" and self.metric and self.method == "t-test" else 1)


class Objective(Alarm):
    """An alarm on how many runs meet a target. Its error budget is the misses that `share` allows."""

    indicator: Text
    """The metric that each run is held to."""
    target: float
    """A run meets the objective if its value is as good as this."""
    window: Length = 30 * DAY
    """How far back to look. `monitor` ends it at the time that it runs, and the dashboard at the latest run."""
    share: float = Field(gt=0, le=1)
    """The share of the runs that must meet the target."""
    min_runs: int = Field(default=10, ge=1)
    """With fewer values than this, the window shows nothing."""


class Monitoring(Frozen):
    """The monitor's YAML file: its rules, objectives and routes."""

    version: Literal[1] = 1
    """The version of this file's format."""
    routes: dict[Severity, tuple[str, ...]] = Field(default_factory=dict)
    """For each severity, the names of environment variables that each hold one Apprise URL. An open incident follows
    its route as that changes."""
    rules: tuple[Rule, ...] = ()
    """What to watch in each window."""
    objectives: tuple[Objective, ...] = ()
    """The targets that a share of the runs must meet."""

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = [each.name for each in (*self.rules, *self.objectives)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"the name {twice[0]!r} is used twice. Give each rule and objective its own")
        if not names:
            raise ValueError("there are no `rules` and no `objectives`. Add one")
        return self


def read_monitoring(path: Path) -> Monitoring:
    given = {key: value for key, value in read_yaml(path).items() if value is not None}
    if not isinstance(routes := given.get("routes", {}), dict):
        raise InputError(f"{path}: routes: write a line for each severity, as in `critical: [PAGERDUTY_URL]`.")
    given["routes"] = {
        severity: _variables(listed, f"{path}: routes.{severity}") for severity, listed in routes.items()
    }
    return validate(Monitoring, given, where=path)


def _variables(listed: Any, where: str) -> list[str]:
    """The names of the environment variables in one route.

    They are checked here and not by pydantic, so that no error message repeats a URL.
    """
    found = [
        _VARIABLE.fullmatch(str(each)) for each in (listed if isinstance(listed, list) else [listed] if listed else [])
    ]
    if not all(found):
        raise InputError(
            f"{where}: name an environment variable that holds the URL. URLs are secrets, and this file is shared."
        )
    return list(dict.fromkeys(each[1] for each in found if each))
