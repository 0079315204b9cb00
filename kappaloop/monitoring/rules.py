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
    """What rules and objectives share. `where` keeps only the runs with these values."""

    name: Name
    severity: Severity = "warning"
    description: str = ""
    runbook: str = ""
    where: Where = Field(default_factory=dict)


class Rule(Alarm):
    type: Literal["drift", "threshold", "count"]
    metric: Text | None = None
    window: Length = DAY
    windows_in_a_row: int | None = Field(default=None, ge=1, le=100, alias="for")
    min_runs: int = Field(default=10, ge=1)
    baseline: Length = 14 * DAY
    trend: Length | None = 30 * DAY
    method: Literal["t-test", "z-score"] = "t-test"
    min_change: float | None = Field(default=None, ge=0)
    judge: Text | None = None
    anchors: int = Field(default=USUAL_ANCHORS, ge=LEAST_ANCHORS, le=1000)
    traffic: bool = True
    min: float | None = None
    max: float | None = None
    below: float | None = None
    above: float | None = None
    absent: bool = False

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
    """An alarm on how many runs meet a target.

    Over the last `window`, this `share` of the runs must have an `indicator` as good as `target`.
    """

    indicator: Text
    target: float
    window: Length = 30 * DAY
    share: float = Field(gt=0, le=1)
    min_runs: int = Field(default=10, ge=1)


class Monitoring(Frozen):
    """The monitor's YAML file: its rules, objectives and routes.

    `routes` names, for each severity, the environment variables that hold Apprise URLs.
    """

    version: Literal[1] = 1
    routes: dict[Severity, tuple[str, ...]] = Field(default_factory=dict)
    rules: tuple[Rule, ...] = ()
    objectives: tuple[Objective, ...] = ()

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
