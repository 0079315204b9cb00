"""Filling the dashboard's template."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from kappaloop.core.measurement import IN_ERROR, NOT_SWEPT
from kappaloop.core.period import length_text, moment_at
from kappaloop.display.html import templates_of
from kappaloop.display.text import shown
from kappaloop.monitoring.series import JUDGE_CHANGED
from kappaloop.workflows.dashboard import charts
from kappaloop.workflows.dashboard.read import Dashboard
from kappaloop.workflows.dashboard.tiles import Readout, TileView
from kappaloop.workflows.measure.verdicts import LAYER, NOT_APPLICABLE

_TEMPLATES = templates_of(__package__)
_MOST_REASONS = 4
_BRIEFLY = {
    IN_ERROR: "in error",
    NOT_APPLICABLE: "not applicable",
    NOT_SWEPT: "not swept",
    JUDGE_CHANGED: "scored by a changed judge",
}


class Scale(NamedTuple):
    """The ends of a panel's bars or gauges."""

    least: float
    most: float

    def at(self, value: float) -> float:
        """In percent of the way along."""
        return round(100 * min(1, max(0, (value - self.least) / (self.most - self.least))), 2)


def page_of_dashboard(dashboard: Dashboard, *, refresh: int = 0) -> str:
    # Small panels get narrower columns. Each run of one size is a block, which keeps the file's order.
    blocks = [(size, list(views)) for size, views in groupby(dashboard.tiles, key=_size_of)]
    helpers = (shown, length_text, headline_of, caption_of, counts_of, scale_of, zones_of, when)
    return _TEMPLATES.get_template("dashboard.html").render(
        title=dashboard.layout.title,
        dashboard=dashboard,
        blocks=blocks,
        refresh=refresh,
        charts=charts,
        **{each.__name__: each for each in helpers},
    )


def page_of_failure(message: str, *, refresh: int = 0) -> str:
    template = _TEMPLATES.get_template("failure.html")
    return template.render(title="The dashboard cannot be shown", message=message, refresh=refresh)


def when(moment: int) -> str:
    return f"{moment_at(moment):%Y-%m-%d %H:%M} UTC"


def headline_of(dashboard: Dashboard) -> str:
    if dashboard.now is None or dashboard.latest is None:
        return f"Stored runs: {dashboard.runs:,}."
    end = f"the latest stored run, {when(dashboard.latest)}"
    if dashboard.is_now_given:
        end = f"{when(dashboard.now)}, as --now says"
    return f"Windows end at {end}. Runs in the last {length_text(dashboard.layout.window)}: {dashboard.runs:,}."


def caption_of(view: TileView) -> str:
    """What the panel's numbers are."""
    tile = view.tile
    whole = view.parts[0].whole
    is_rate = view.definition.layer == LAYER and view.definition.unit == "flag"
    words = [
        tile.title and tile.metric,
        is_rate and ("corrected pass rate" if tile.corrected else "raw pass rate, not corrected"),
        view.definition.layer == LAYER and not is_rate and "the judge's own view",
        tile.split and f"by {tile.split}",
        *(f"{key} = {value}" for key, value in tile.where.items()),
        # A time series has two windows, and names each beside its figure.
        not view.parts[0].recent and (f"last {whole.window_text}" if whole.window else "all runs"),
        f"{view.definition.better} is better" * bool(view.parts[0].recent and view.definition.layer != LAYER),
    ]
    return " · ".join(each for each in words if each)


def counts_of(readout: Readout) -> str:
    """The runs behind a figure, and those that are not, by reason."""
    figure = readout.figure
    reasons = Counter(readout.figure.missing).most_common()
    counts = [f"{count:,} {_BRIEFLY.get(reason) or f'left out: {reason}'}" for reason, count in reasons[:_MOST_REASONS]]
    if rest := sum(count for _, count in reasons[_MOST_REASONS:]):
        counts.append(f"{rest:,} left out for other reasons")
    if not figure.runs:
        return " · ".join(counts) or "there is no run"
    runs = f"{figure.runs:,} run{'s' * (figure.runs != 1)}"
    return " · ".join(filter(None, [readout.estimate.undefined, runs, *counts]))


def scale_of(view: TileView) -> Scale:
    if ceiling := view.definition.ceiling:
        return Scale(0, ceiling)
    ends = [0.0, *view.tile.thresholds.values()]
    ends += [x for each in view.parts for x in (each.whole.estimate.value, each.whole.estimate.high) if x]
    least, most = (float(f"{1.2 * end:.2g}") for end in (min(ends), max(ends)))
    return Scale(least, most if most > least else 1)


def zones_of(view: TileView, scale: Scale) -> Iterator[tuple[str, float, float]]:
    """Each level's stretch of the scale. A worse one is drawn over a milder one."""
    if view.tile.thresholds:
        yield "ok", 0, 100
    for level, bound in view.tile.thresholds.items():
        yield (level, 0, scale.at(bound)) if view.definition.better == "higher" else (level, scale.at(bound), 100)


def _size_of(view: TileView) -> str:
    return "small" if len(view.parts) == 1 and view.tile.type != "bar" and not view.parts[0].steps else "large"
