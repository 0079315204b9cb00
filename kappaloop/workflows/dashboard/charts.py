"""Draw the dashboard's chart of a metric over time."""

import re

import altair as alt
import numpy as np
import pandas as pd
from markupsafe import Markup

from kappaloop.core.period import DAY, time_text
from kappaloop.display.charts import BLUE, INK, dashed_rule, svg_of
from kappaloop.display.links import Linker
from kappaloop.display.text import shown
from kappaloop.workflows.dashboard.tiles import TileView

_MOST_BANDS = 3
# No line is red or amber, because those colours mark the thresholds and falls.
LINE_COLOURS = (BLUE, "#0f8b7e", "#8a4fc2", INK, "#58aee0", "#c2559a")
_LEVEL_COLOURS = {"warning": "#c98a00", "critical": "#b3261e"}
_HOLLOW = ' class="thin" style="fill: #fff; stroke: {}; stroke-width: 1.3"'
_POINT = re.compile(r'<path aria-label="([^"]*)"([^>]*aria-roledescription="circle"[^>]*)/>')


def over_time(view: TileView, link: Linker) -> Markup | None:
    """Draw a line for each part of a tile, or return None if there is no value to draw.

    A step with no value is a gap in its line. The page has the legend, so no name enters the drawing.
    """
    points = _points_of(view)
    if points["value"].isna().all():
        return None
    points = points.astype({"value": float, "low": float, "high": float})
    starts = list(view.parts[0].steps)
    has_bands = len(view.parts) <= _MOST_BANDS
    least, most = _value_range(view, points, has_bands)
    points[["low", "high"]] = points[["low", "high"]].clip(least, most)

    number_format = "$,f" if view.definition.unit == "dollars" else ",f"
    axis = alt.Axis(tickCount=4, minExtent=32, domain=False, ticks=False, format=number_format)
    scale = alt.Scale(domain=[least, most], nice=False, padding=6)
    y = alt.Y("value:Q", title=None, axis=axis, scale=scale)
    low = alt.Y("low:Q", title=None, axis=axis, scale=scale)
    colours = alt.Color("line:N", legend=None).scale(domain=list(range(len(LINE_COLOURS))), range=list(LINE_COLOURS))
    base = alt.Chart(points).encode(x=_time_axis(starts), color=colours)
    layers = [base.mark_area(opacity=0.14, aria=False).encode(y=low, y2="high:Q")] if has_bands else []
    for level, bound in view.tile.thresholds.items():
        layers.append(dashed_rule(pd.DataFrame({"value": [bound]}), _LEVEL_COLOURS[level], y=y))
    for fall in view.falls:
        if fall.at > starts[0]:
            layers.append(
                dashed_rule(pd.DataFrame({"at": [fall.at]}), _LEVEL_COLOURS["critical"], x=_time_axis(starts))
            )
    layers.append(base.mark_line(strokeWidth=1.6, aria=False).encode(y=y))
    dots = base.mark_circle(size=22 if len(starts) <= 45 else 7, opacity=1, stroke="transparent", strokeWidth=7)
    drawing = svg_of(alt.layer(*layers, dots.encode(y=y, description="dot:N")), width=320, height=130)
    steps = [(line, start) for line, part in enumerate(view.parts) for start in part.steps]

    def dot(found: re.Match[str]) -> str:
        """Give a dot its tooltip, as a title element that needs no script, and its link."""
        line, start = steps[int(found[1])]
        part = view.parts[line]
        readout = part.steps[start]
        look = _HOLLOW.format(LINE_COLOURS[line]) if start in part.thin_steps else ""
        text = f"{time_text(start)}: {shown(readout.estimate, view.definition.unit)}, runs: {readout.figure.runs:,}"
        drawn = Markup("<path{}><title>{}</title></path>").format(Markup(found[2] + look), text)
        return link(drawn, view.runs_in(part, start, start + (readout.window or 0)))

    return Markup(_POINT.sub(dot, str(drawing)))


def _points_of(view: TileView) -> pd.DataFrame:
    rows = list[tuple[object, ...]]()
    for line, part in enumerate(view.parts):
        for start, readout in part.steps.items():
            estimate = readout.estimate
            rows.append((line, start, estimate.value, estimate.low, estimate.high, str(len(rows))))
    return pd.DataFrame(rows, columns=["line", "at", "value", "low", "high", "dot"])


def _value_range(view: TileView, points: pd.DataFrame, has_bands: bool) -> tuple[float, float]:
    """Choose the ends of the vertical axis, so that it takes in the values, the thresholds and most intervals."""
    # One step with two runs has a vast interval, which would flatten all the others. So an interval may stretch the
    # axis only by the width of a typical one.
    reach = (points["high"] - points["low"]).median() if has_bands and points["low"].notna().any() else 0
    ends = points[["value", "low", "high"]].clip(points["value"].min() - reach, points["value"].max() + reach)
    heights = [np.nanmin(ends), np.nanmax(ends), *view.tile.thresholds.values()]
    least = float(min(heights))
    most = float(max(heights))
    if least != most:
        return least, most
    # A flat line spans no range, so show the whole scale, or else from 0 to twice its value.
    if ceiling := view.definition.ceiling:
        return 0, ceiling
    return min(0, 2 * least), max(0, 2 * most) or 1


def _time_axis(starts: list[int]) -> alt.X:
    """Build the horizontal axis, with at most five ticks that count back from the latest step."""
    if starts[-1] - starts[0] > 365 * DAY:
        time_format = "%b %Y"
    elif all(start % DAY == 0 for start in starts):
        time_format = "%b %-d"
    else:
        time_format = "%b %-d %H:%M"
    steps_per_tick = (len(starts) + 4) // 5
    ticks = starts[::-1][::steps_per_tick]
    x = alt.X("at:T", title=None).scale(type="utc", domain=[starts[0], starts[-1]], padding=6)
    return x.axis(values=ticks, format=time_format, grid=False, labelOverlap=True, labelSeparation=8)
