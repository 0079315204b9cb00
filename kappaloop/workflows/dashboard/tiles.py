"""Work out the numbers on each tile of the dashboard. The config file and the page call a tile a panel."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from statistics import median
from typing import Any

from kappaloop.core.errors import suggest
from kappaloop.core.estimate import Estimate
from kappaloop.core.measurement import Definition
from kappaloop.core.notes import NO_VALUE
from kappaloop.core.period import Period, length_text, moment_at, window_start
from kappaloop.display.links import Runs
from kappaloop.metrics.summary import Figure
from kappaloop.monitoring.dashboard_config import Tile, TileLevel
from kappaloop.monitoring.series import Series
from kappaloop.traces.pairing import natural_order
from kappaloop.workflows.dashboard.falls import Fall
from kappaloop.workflows.measure.timeline import column_of, figure_of
from kappaloop.workflows.saved_judge.saved import SavedJudge

_MOST_LINES = 6
_MOST_PARTS = 20
_MOST_ERRORS = 0.2


@dataclass(frozen=True)
class Readout:
    """A metric's figure over one time window. `window` is None for all time.

    `errors` counts those of the figure's missing runs that are errors. `level` grades it by the tile's thresholds.
    """

    figure: Figure
    errors: int
    window: int | None
    level: TileLevel | None = None

    @property
    def estimate(self) -> Estimate:
        return self.figure.estimate

    @property
    def absent(self) -> int:
        """The number of runs that have neither a value nor an error."""
        return sum(self.figure.missing.values()) - self.errors

    @property
    def is_broken(self) -> bool:
        """Whether so many runs are errors that the figure cannot be relied on."""
        return self.errors > _MOST_ERRORS * (self.errors + self.figure.runs)

    @property
    def window_text(self) -> str:
        return length_text(self.window) if self.window else "all"

    def as_json(self) -> dict[str, Any]:
        counts = {"runs": self.figure.runs, "errors": self.errors, "missing": self.figure.missing}
        return {**asdict(self.estimate), **counts, "window": self.window_text, "level": self.level}


@dataclass(frozen=True)
class TilePart:
    """A tile's figures for one value of its `by` key.

    `whole` covers the tile's window. A time series also has its `steps` by their start times, and `recent`, which
    covers one step's length up to now.
    """

    name: str
    whole: Readout
    recent: Readout | None = None
    steps: dict[int, Readout] = field(default_factory=dict)

    @property
    def headline(self) -> Readout:
        """The figure to show first. It is the recent one, if any, since a month's mean would hide a bad yesterday."""
        return self.recent or self.whole

    @cached_property
    def thin_steps(self) -> set[int]:
        """The starts of the steps that have under half the usual number of runs."""
        counts = {at: each.figure.runs for at, each in self.steps.items() if each.figure.runs}
        usual = median(counts.values()) if counts else 0
        return {at for at, count in counts.items() if 2 * count < usual}

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name or None,
            **self.whole.as_json(),
            "recent": self.recent and self.recent.as_json(),
            "steps": [{"start": moment_at(at).isoformat(), **each.as_json()} for at, each in self.steps.items()],
        }


@dataclass(frozen=True)
class TileView:
    """A tile with the figures that it shows."""

    tile: Tile
    definition: Definition
    parts: list[TilePart]
    notes: list[str]
    falls: Sequence[Fall] = ()

    @property
    def title(self) -> str:
        return self.tile.title or self.tile.metric

    def runs_in(self, part: TilePart, start: int, end: int) -> Runs | None:
        """The runs behind a part's figure in that time. No filter picks out those that lack the key of a split."""
        if part.name == NO_VALUE:
            return None
        split = {self.tile.split: part.name} if self.tile.split and part.name else {}
        return Runs(where={**self.tile.where, **split}, period=Period(moment_at(start), moment_at(end)))

    @property
    def level(self) -> TileLevel | None:
        """The worst alert level among the tile's parts."""
        levels = {part.headline.level for part in self.parts}
        worst_first = list[TileLevel](("critical", "warning", "ok"))
        return next((level for level in worst_first if level in levels), None)

    def as_json(self) -> dict[str, Any]:
        return {
            **self.tile.model_dump(include={"type", "metric", "where", "corrected", "warning", "critical"}),
            "title": self.title,
            "by": self.tile.split,
            "level": self.level,
            "notes": self.notes,
            "unit": self.definition.unit,
            "better": self.definition.better,
            "parts": [part.as_json() for part in self.parts],
        }


def readout_of(series: Series, window: int | None, corrector: SavedJudge | None = None) -> Readout:
    """Sum up a series as one figure.

    With a `corrector`, the series holds that judge's passes, and the estimate is corrected for the judge's errors.
    """
    figure = figure_of(series)
    if corrector and figure.runs:
        if corrector.is_edited:
            estimate = Estimate(undefined="its calibration file was edited")
        else:
            estimate = corrector.corrected_pass_rate(column_of(series))
        figure = replace(figure, estimate=estimate)
    return Readout(figure, series.errors, window)


@dataclass(frozen=True)
class Viewer:
    """Turns series into the figures on tiles, over windows that end at `now`.

    `now` is None if no run has a time. `window` is for the tiles that set none. `keys` are the facets of the runs
    that were read.
    """

    now: int | None
    window: int
    keys: Collection[str]

    def last(self, series: Series, window: int) -> Series:
        """Return the part of a series that lies in the window up to now, or all of it if no run has a time."""
        return series if self.now is None else series.between(self.now - window, self.now)

    def readout(self, series: Series, window: int, corrector: SavedJudge | None = None) -> Readout:
        return readout_of(self.last(series, window), None if self.now is None else window, corrector)

    def starts(self, tile: Tile) -> range:
        """The starts of a tile's steps. One that begins before the window may hold only minutes, and is left out."""
        if self.now is None:
            return range(0)
        window = tile.window or self.window
        step = tile.step_in(window)
        return range(window_start(max(self.now - window, 0) + step - 1, step), self.now, step)

    def view(
        self, tile: Tile, definition: Definition, split: Mapping[str, Series], corrector: SavedJudge | None
    ) -> TileView:
        """Work out a tile's figures. `split` has a series for each value of the tile's `by` key."""
        window = tile.window or self.window
        in_window = {name: self.last(series, window) for name, series in split.items()}
        present = {name: series for name, series in in_window.items() if series.points}
        kept = _chosen(tile, present)
        notes = []
        if len(kept) < len(present):
            which = "seen last" if tile.split == "agent_version" else "with the most runs"
            notes.append(f"Of {len(present):,} values of {tile.split}, these are the {len(kept)} {which}.")
        for key in filter(None, [*tile.where, tile.split]):
            if self.keys and key not in self.keys:
                notes.append(f"No run has the key {key!r}. {suggest(key, sorted(self.keys))}")
        shown = {name: present[name] for name in sorted(kept, key=natural_order)} or {"": Series(definition, [])}
        parts = [self._part(tile, name, series, window, corrector) for name, series in shown.items()]
        return TileView(tile, definition, parts, notes)

    def _part(self, tile: Tile, name: str, series: Series, window: int, corrector: SavedJudge | None) -> TilePart:
        def graded(readout: Readout) -> Readout:
            level = tile.level_of(readout.estimate.value, series.definition)
            # With many errors the tile is not called ok, because the runs in error could be the bad ones.
            return replace(readout, level=None if level == "ok" and readout.is_broken else level)

        whole = graded(self.readout(series, window, corrector))
        if tile.type != "timeseries" or self.now is None:
            return TilePart(name, whole)
        step = tile.step_in(window)
        starts = self.starts(tile)
        steps = {at: graded(readout_of(series.between(at, at + step), step, corrector)) for at in starts}
        return TilePart(name, whole, graded(self.readout(series, step, corrector)), steps)


def _chosen(tile: Tile, split: Mapping[str, Series]) -> Sequence[str]:
    """Choose the values of the tile's `by` key to show: those with the most runs, or the agent versions seen last.

    Versions go by time because a new one has few runs, and is the one that people look for.
    """

    def rank(name: str) -> tuple[object, ...]:
        points = split[name].points
        last_seen = points[-1].time if tile.split == "agent_version" else 0
        return last_seen, len(points), natural_order(name)

    limit = _MOST_LINES if tile.type == "timeseries" else _MOST_PARTS
    return sorted(split, key=rank, reverse=True)[:limit]
