"""Render the dashboard as an HTML page."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from kappaloop.core.measurement import IN_ERROR, JUDGES_LAYER, NOT_SWEPT
from kappaloop.core.period import Period, length_text, moment_at
from kappaloop.display.html import templates_of
from kappaloop.display.links import AddressOf, Linker, Runs
from kappaloop.display.text import shown
from kappaloop.monitoring.series import JUDGE_CHANGED
from kappaloop.workflows.dashboard import charts
from kappaloop.workflows.dashboard.conclusion import conclusion_of, fall_text
from kappaloop.workflows.dashboard.read import Dashboard
from kappaloop.workflows.dashboard.tiles import Readout, TileView
from kappaloop.workflows.measure.meanings import meaning_of
from kappaloop.workflows.measure.verdicts import NOT_APPLICABLE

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
        """Return how far along the scale a value lies, from 0 to 100."""
        return round(100 * min(1, max(0, (value - self.least) / (self.most - self.least))), 2)


def page_of_dashboard(dashboard: Dashboard, *, refresh: int = 0, address_of: AddressOf | None = None) -> str:
    # Small panels get narrower columns. Only neighbours of one size share a block, which keeps the file's order.
    blocks = [(size, list(views)) for size, views in groupby(dashboard.tiles, key=_size_of)]
    helpers = (shown, length_text, headline_of, caption_of, counts_of, scale_of, zones_of, when, runs_since)
    return _TEMPLATES.get_template("dashboard.html").render(
        title=dashboard.layout.title,
        dashboard=dashboard,
        blocks=blocks,
        refresh=refresh,
        link=Linker(address_of),
        charts=charts,
        conclusion=conclusion_of(dashboard),
        fall_text=fall_text,
        **{helper.__name__: helper for helper in helpers},
    )


def page_of_failure(message: str, *, refresh: int = 0) -> str:
    template = _TEMPLATES.get_template("failure.html")
    return template.render(title="The dashboard cannot be shown", message=message, refresh=refresh)


def when(moment: int) -> str:
    return f"{moment_at(moment):%Y-%m-%d %H:%M} UTC"


def runs_since(moment: int, where: Mapping[str, str] | None = None) -> Runs:
    return Runs(where=where or {}, period=Period(since=moment_at(moment)))


def headline_of(dashboard: Dashboard) -> str:
    if dashboard.now is None or dashboard.latest is None:
        return f"Stored runs: {dashboard.runs:,}."
    end = f"the latest stored run, {when(dashboard.latest)}"
    if dashboard.is_now_given:
        end = f"{when(dashboard.now)}, as --now says"
    return f"Windows end at {end}. Runs in the last {length_text(dashboard.layout.window)}: {dashboard.runs:,}."


def caption_of(view: TileView) -> str:
    """Say what a panel's numbers are: which metric, of which runs, and over what time."""
    tile = view.tile
    part = view.parts[0]
    is_from_judge = view.definition.layer == JUDGES_LAYER
    phrases = []
    if tile.title:
        phrases.append(tile.metric)
    if meaning := "Share of runs that people would pass" if tile.corrected else meaning_of(tile.metric):
        phrases.append(meaning)
    if is_from_judge and view.definition.unit == "flag":
        phrases.append("corrected pass rate" if tile.corrected else "raw pass rate, not corrected")
    elif is_from_judge:
        phrases.append("the judge's own view")
    if tile.split:
        phrases.append(f"by {tile.split}")
    phrases += [f"{key} = {value}" for key, value in tile.where.items()]
    # A time series has two windows and names each beside its figure, so its caption names none.
    if not part.recent:
        phrases.append(f"last {part.whole.window_text}" if part.whole.window else "all runs")
    elif not is_from_judge:
        phrases.append(f"{view.definition.better} is better")
    return " · ".join(phrases)


def counts_of(readout: Readout) -> str:
    """Say how many runs are behind a figure, and how many were left out for each reason."""
    figure = readout.figure
    reasons = Counter(readout.figure.missing).most_common()
    counts = []
    for reason, count in reasons[:_MOST_REASONS]:
        why = _BRIEFLY.get(reason, f"left out: {reason}")
        counts.append(f"{count:,} {why}")
    if rest := sum(count for _, count in reasons[_MOST_REASONS:]):
        counts.append(f"{rest:,} left out for other reasons")
    if not figure.runs:
        return " · ".join(counts) or "there is no run"
    runs = "1 run" if figure.runs == 1 else f"{figure.runs:,} runs"
    return " · ".join(filter(None, [readout.estimate.undefined, runs, *counts]))


def scale_of(view: TileView) -> Scale:
    """Choose a panel's scale: the metric's whole range if it has one, or else its values with some room to spare."""
    if ceiling := view.definition.ceiling:
        return Scale(0, ceiling)
    ends = [0.0, *view.tile.thresholds.values()]
    for part in view.parts:
        ends += filter(None, (part.whole.estimate.value, part.whole.estimate.high))
    least, most = (float(f"{1.2 * end:.2g}") for end in (min(ends), max(ends)))
    return Scale(least, most if most > least else 1)


def zones_of(view: TileView, scale: Scale) -> Iterator[tuple[str, float, float]]:
    """Yield each alert level with its stretch of the scale, in percent. A worse level is drawn over a milder one."""
    if view.tile.thresholds:
        yield "ok", 0, 100
    for level, bound in view.tile.thresholds.items():
        if view.definition.better == "higher":
            yield level, 0, scale.at(bound)
        else:
            yield level, scale.at(bound), 100


def _size_of(view: TileView) -> str:
    return "small" if len(view.parts) == 1 and view.tile.type != "bar" and not view.parts[0].steps else "large"
