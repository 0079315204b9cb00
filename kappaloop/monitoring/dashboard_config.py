"""The dashboard's YAML file."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from kappaloop.core.errors import InputError
from kappaloop.core.measurement import Definition
from kappaloop.core.period import DAY, MINUTE, length_text
from kappaloop.core.rubric import Frozen, Text
from kappaloop.files.documents import read_yaml, validate
from kappaloop.monitoring.rules import Length, Where

TileLevel = Literal["ok", "warning", "critical"]
# YAML reads yes as a boolean, which would pass for 1.
Bound = Annotated[float, BeforeValidator(lambda x: str(x) if isinstance(x, bool) else x)]
_MOST_PANELS = 60
_MOST_STEPS = 750
# The shortest window that takes each step.
_STEPS = {120 * DAY: 7 * DAY, 7 * DAY: DAY, 3 * DAY: 360 * MINUTE, 360 * MINUTE: 60 * MINUTE, 60 * MINUTE: 5 * MINUTE}


class Tile(Frozen):
    """One panel of the dashboard, as the YAML file describes it."""

    type: Literal["timeseries", "bar", "gauge", "stat"]
    """How it is drawn. In a time series, up to three lines have a band for their 95% intervals, and a hollow point has
    under half the usual number of runs."""
    metric: Text
    """A process metric, `score`, a judge's own pass rate as `judge.NAME`, or its mean score as `judge.NAME.score`."""
    title: Text | None = Field(default=None, max_length=200)
    """Its heading. Default: the metric's name."""
    window: Length | None = None
    """The time that it covers, such as `6h`, `7d` or `2w`. Default: the dashboard's."""
    step: Length | None = None
    """The time behind each point of a time series, at most 750 to a window. Steps follow the UTC calendar, so the last
    may be partial. Default: to suit the window, such as `1d` from 7 to 119 days."""
    where: Where = Field(default_factory=dict)
    """Keep the runs with these values of `agent_version`, `model`, `group`, `session`, `success` or metadata keys.
    Quote a value such as "1.10", which YAML would read as a number."""
    by: Text | None = None
    """Split by one of the keys of `where`, into at most 6 lines or 20 other parts: the agent versions seen last, or the
    values with the most runs. Default: `agent_version` for a bar."""
    corrected: bool = False
    """Give `judge.NAME` as the share that people would pass."""
    warning: Bound | None = None
    """A value worse than this gets the level `warning`. That sends no alert, and leaves the exit code at 0."""
    critical: Bound | None = None
    """A value worse than this gets the level `critical`."""

    @model_validator(mode="after")
    def _check_step(self) -> Self:
        if self.step and self.type != "timeseries":
            raise ValueError("only a timeseries has a `step`. Remove it")
        return self

    @property
    def split(self) -> str | None:
        return self.by or ("agent_version" if self.type == "bar" else None)

    @property
    def thresholds(self) -> dict[TileLevel, float]:
        """The thresholds that are set, by level, with the milder first."""
        given: dict[TileLevel, float | None] = {"warning": self.warning, "critical": self.critical}
        return {level: bound for level, bound in given.items() if bound is not None}

    def step_in(self, window: int) -> int:
        return self.step or next((step for least, step in _STEPS.items() if window >= least), MINUTE)

    def level_of(self, value: float | None, definition: Definition) -> TileLevel | None:
        """The level that a value reaches, or None if there is no value or no threshold.

        A value exactly on a threshold has not passed it.
        """
        if value is None or not self.thresholds:
            return None
        sign = 1 if definition.better == "higher" else -1
        passed = [level for level, bound in self.thresholds.items() if sign * round(value - bound, 12) < 0]
        return passed[-1] if passed else "ok"

    def check_thresholds(self, definition: Definition, *, where: str) -> None:
        for level, bound in self.thresholds.items():
            if definition.ceiling and not 0 <= bound <= definition.ceiling:
                raise InputError(
                    f"{where}.{level}: {self.metric} lies from 0 to {definition.ceiling:g}, not {bound:g}."
                )
        if self.level_of(self.warning, definition) == "critical":
            side = "below" if definition.better == "higher" else "above"
            raise InputError(
                f"{where}.critical: a {definition.better} {self.metric} is better, so `critical` lies {side} "
                "`warning`. Exchange them."
            )


class Layout(Frozen):
    """The dashboard's YAML file: its title, window and panels."""

    version: Literal[1] = 1
    """The version of this file's format."""
    title: Text = Field(default="Agent dashboard", max_length=200)
    """The page's heading."""
    window: Length = 30 * DAY
    """The time behind the judges' pass rates, and behind each panel with no window of its own."""
    panels: tuple[Tile, ...] = ()
    """Up to 60. Default: the share of runs with a plan, each judge, and the headline metrics that have values."""

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if len(self.panels) > _MOST_PANELS:
            raise ValueError(f"panels: there are more than the limit of {_MOST_PANELS}. Split the file")
        for number, tile in enumerate(self.panels, start=1):
            if tile.step and not 2 <= (window := tile.window or self.window) / tile.step <= _MOST_STEPS:
                raise ValueError(
                    f"panels.{number}.step: the window, {length_text(window)}, must hold 2 to {_MOST_STEPS} steps"
                )
        return self


def read_layout(path: Path) -> Layout:
    given = {key: value for key, value in read_yaml(path).items() if value is not None}
    if not isinstance(tiles := given.get("panels", []), list):
        raise InputError(f"{path}: panels: start each panel with a dash, as in `- {{type: stat, metric: success}}`.")
    given["panels"] = [
        {key: value for key, value in each.items() if value is not None} if isinstance(each, dict) else each
        for each in tiles
    ]
    return validate(Layout, given, where=path)
