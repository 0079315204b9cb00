"""The numbers on one panel of the dashboard."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from kappaloop.core.errors import suggest
from kappaloop.core.estimate import Estimate
from kappaloop.core.measurement import Definition
from kappaloop.core.period import length_text, moment_at, window_start
from kappaloop.metrics.summary import Figure
from kappaloop.monitoring.dashboard_config import Tile, TileLevel
from kappaloop.monitoring.series import Series
from kappaloop.traces.pairing import natural_order
from kappaloop.workflows.measure.timeline import column_of, figure_of
from kappaloop.workflows.saved_judge.saved import SavedJudge

_MOST_LINES = 6
_MOST_PARTS = 20
_MOST_ERRORS = 0.2


@dataclass(frozen=True)
class Readout:
    """A figure over a `window`, which is None for all time. Its `errors` are among the figure's missing runs."""

    figure: Figure
    errors: int
    window: int | None
    level: TileLevel | None = None

    @property
    def estimate(self) -> Estimate:
        return self.figure.estimate

    @property
    def absent(self) -> int:
        """The runs that have neither a value nor an error."""
        return sum(self.figure.missing.values()) - self.errors

    @property
    def is_broken(self) -> bool:
        return self.errors > _MOST_ERRORS * (self.errors + self.figure.runs)

    @property
    def window_text(self) -> str:
        return length_text(self.window) if self.window else "all"

    def as_json(self) -> dict[str, Any]:
        counts = {"runs": self.figure.runs, "errors": self.errors, "missing": self.figure.missing}
        return {**asdict(self.estimate), **counts, "window": self.window_text, "level": self.level}


@dataclass(frozen=True)
class TilePart:
    """One value of a panel's `by`. A time series adds its `steps` by their starts, and a `recent` step up to now."""

    name: str
    whole: Readout
    recent: Readout | None = None
    steps: dict[int, Readout] = field(default_factory=dict)

    @property
    def headline(self) -> Readout:
        """A month's mean would hide a bad yesterday."""
        return self.recent or self.whole

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name or None,
            **self.whole.as_json(),
            "recent": self.recent and self.recent.as_json(),
            "steps": [{"start": moment_at(at).isoformat(), **each.as_json()} for at, each in self.steps.items()],
        }


@dataclass(frozen=True)
class TileView:
    tile: Tile
    definition: Definition
    parts: list[TilePart]
    notes: list[str]

    @property
    def title(self) -> str:
        return self.tile.title or self.tile.metric

    @property
    def level(self) -> TileLevel | None:
        """The worst of its parts."""
        found = {part.headline.level for part in self.parts}
        order = list[TileLevel](("critical", "warning", "ok"))
        return next((level for level in order if level in found), None)

    def as_json(self) -> dict[str, Any]:
        return {
            **self.tile.model_dump(include={"type", "metric", "where", "corrected", "warning", "critical"}),
            **{"title": self.title, "by": self.tile.split, "level": self.level, "notes": self.notes},
            **{"unit": self.definition.unit, "better": self.definition.better},
            "parts": [part.as_json() for part in self.parts],
        }


def readout_of(series: Series, window: int | None, corrector: SavedJudge | None = None) -> Readout:
    """With a `corrector`, the series is that judge's passes, and the estimate allows for its errors."""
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
    """`now` is None where no run has a time. `keys` are the facets of the runs that were read."""

    now: int | None
    window: int
    keys: Collection[str]

    def last(self, series: Series, window: int) -> Series:
        return series if self.now is None else series.between(self.now - window, self.now)

    def readout(self, series: Series, window: int, corrector: SavedJudge | None = None) -> Readout:
        return readout_of(self.last(series, window), None if self.now is None else window, corrector)

    def view(
        self, tile: Tile, definition: Definition, split: Mapping[str, Series], corrector: SavedJudge | None
    ) -> TileView:
        window = tile.window or self.window
        present = {name: own for name, each in split.items() if (own := self.last(each, window)).points}
        kept = _chosen(tile, present)
        notes = []
        if len(kept) < len(present):
            which = "seen last" if tile.split == "agent_version" else "with the most runs"
            notes.append(f"Of {len(present):,} values of {tile.split}, these are the {len(kept)} {which}.")
        for key in filter(None, [*tile.where, tile.split] if self.keys else ()):
            if key not in self.keys:
                notes.append(f"No run has the key {key!r}. {suggest(key, sorted(self.keys))}")
        shown = {name: present[name] for name in sorted(kept, key=natural_order)} or {"": Series(definition, [])}
        parts = [self._part(tile, name, series, window, corrector) for name, series in shown.items()]
        return TileView(tile, definition, parts, notes)

    def _part(self, tile: Tile, name: str, series: Series, window: int, corrector: SavedJudge | None) -> TilePart:
        def graded(found: Readout) -> Readout:
            level = tile.level_of(found.estimate.value, series.definition)
            # The runs in error could be the bad ones.
            return replace(found, level=None if level == "ok" and found.is_broken else level)

        whole = graded(self.readout(series, window, corrector))
        if tile.type != "timeseries" or self.now is None:
            return TilePart(name, whole)
        step = tile.step_in(window)
        # The step that the window's start cuts may hold only minutes, so it is not drawn.
        starts = range(window_start(max(self.now - window, 0) + step - 1, step), self.now, step)
        steps = {at: graded(readout_of(series.between(at, at + step), step, corrector)) for at in starts}
        return TilePart(name, whole, graded(self.readout(series, step, corrector)), steps)


def _chosen(tile: Tile, split: Mapping[str, Series]) -> Sequence[str]:
    """A new version has few runs, and is the one that people look for."""

    def rank(name: str) -> tuple[object, ...]:
        points = split[name].points
        return points[-1].time * (tile.split == "agent_version"), len(points), natural_order(name)

    return sorted(split, key=rank, reverse=True)[: _MOST_LINES if tile.type == "timeseries" else _MOST_PARTS]
