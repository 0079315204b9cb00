"""The dashboard's chart of a metric over time."""

import re

import altair as alt
import numpy as np
import pandas as pd
from markupsafe import Markup

from kappaloop.core.period import DAY, time_text
from kappaloop.display.charts import BLUE, INK, dashed_rule, svg_of
from kappaloop.display.text import shown
from kappaloop.workflows.dashboard.tiles import TileView

_MOST_BANDS = 3
# None is red or amber, which are the thresholds'.
LINE_COLOURS = (BLUE, "#0f8b7e", "#8a4fc2", INK, "#58aee0", "#c2559a")
_LEVEL_COLOURS = {"warning": "#c98a00", "critical": "#b3261e"}
_POINT = re.compile(r'<path aria-label="([^"]*)"([^>]*aria-roledescription="circle"[^>]*)/>')


def over_time(view: TileView) -> Markup | None:
    """A step with no value is a gap in its line. The page has the legend, so no name enters the drawing."""
    unit = view.definition.unit
    ceiling = view.definition.ceiling
    rows = [
        {"line": line, "at": at, "value": each.estimate.value, "low": each.estimate.low, "high": each.estimate.high}
        | {"text": f"{time_text(at)}: {shown(each.estimate, unit)}, runs: {each.figure.runs:,}"}
        for line, part in enumerate(view.parts)
        for at, each in part.steps.items()
    ]
    points = pd.DataFrame(rows, columns=["line", "at", "value", "low", "high", "text"])
    if points["value"].isna().all():
        return None
    points = points.astype({"value": float, "low": float, "high": float})
    starts = list(view.parts[0].steps)
    has_bands = len(view.parts) <= _MOST_BANDS
    # One step with two runs has a vast interval, which would flatten all the others.
    reach = (points["high"] - points["low"]).median() if has_bands and points["low"].notna().any() else 0
    ends = points[["value", "low", "high"]].clip(points["value"].min() - reach, points["value"].max() + reach)
    heights = [np.nanmin(ends), np.nanmax(ends), *view.tile.thresholds.values()]
    least = float(min(heights))
    most = float(max(heights))
    if least == most:
        least, most = (0, ceiling) if ceiling else (min(0, 2 * least), max(0, 2 * most) or 1)
    points[["low", "high"]] = points[["low", "high"]].clip(least, most)
    span = starts[-1] - starts[0]
    every = (len(starts) + 4) // 5
    form = "%b %Y" if span > 365 * DAY else "%b %-d" if all(at % DAY == 0 for at in starts) else "%b %-d %H:%M"
    x = alt.X("at:T", title=None).scale(type="utc", domain=[starts[0], starts[-1]], padding=6)
    x = x.axis(values=starts[::-1][::every], format=form, grid=False, labelOverlap=True, labelSeparation=8)
    axis = alt.Axis(tickCount=4, minExtent=32, domain=False, ticks=False, format="$" * (unit == "dollars") + ",f")
    scale = alt.Scale(domain=[least, most], nice=False, padding=6)
    y, low = (alt.Y(f"{name}:Q", title=None, axis=axis, scale=scale) for name in ("value", "low"))
    colours = alt.Color("line:N", legend=None).scale(domain=list(range(len(LINE_COLOURS))), range=list(LINE_COLOURS))
    base = alt.Chart(points).encode(x=x, color=colours)
    layers = [base.mark_area(opacity=0.14, aria=False).encode(y=low, y2="high:Q")] if has_bands else []
    for level, bound in view.tile.thresholds.items():
        layers.append(dashed_rule(pd.DataFrame({"value": [bound]}), _LEVEL_COLOURS[level], y=y))
    layers.append(base.mark_line(strokeWidth=1.6, aria=False).encode(y=y))
    dots = base.mark_circle(size=22 if len(starts) <= 45 else 7, opacity=1, stroke="transparent", strokeWidth=7)
    drawing = svg_of(alt.layer(*layers, dots.encode(y=y, description="text:N")), width=320, height=130)
    # A title element is a tooltip that needs no script.
    return Markup(_POINT.sub(r"<path\2><title>\1</title></path>", str(drawing)))
