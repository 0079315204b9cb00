"""Altair charts, drawn to SVG here so that the page needs no script."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import altair as alt
import numpy as np
import pandas as pd
import vl_convert
from markupsafe import Markup

from kappaloop.calibration.slices import threshold_curve
from kappaloop.core.panel import Offer, Tradeoff
from kappaloop.core.period import DAY, time_text
from kappaloop.report.metric_grids import shown
from kappaloop.workflows.assessment import Assessment
from kappaloop.workflows.dashboard_panels import PanelView

_WIDTH, _HEIGHT = 290, 170
_INK, _MUTED, _BLUE, _ORANGE = "#1c2430", "#5b6676", "#2563b0", "#d9730d"
_MOST_BARS, _MOST_BANDS = 12, 3
# None is red or amber, which are the thresholds'.
LINE_COLOURS = (_BLUE, "#0f8b7e", "#8a4fc2", _INK, "#58aee0", "#c2559a")
_LEVEL_COLOURS = {"warning": "#c98a00", "critical": "#b3261e"}
_POINT = re.compile(r'<path aria-label="([^"]*)"([^>]*aria-roledescription="circle"[^>]*)/>')


def kappa_against_threshold(assessment: Assessment) -> Markup | None:
    curve = pd.DataFrame(threshold_curve(assessment.candidate.observations))
    if len(curve) < 2:
        return None
    names, shipped = {"kappa": "Kappa", "tpr": "TPR", "tnr": "TNR"}, assessment.evidence.threshold
    is_coarse = len(curve) <= _MOST_BARS
    ticks: dict[str, Any] = {"values": curve["threshold"].tolist(), "format": "~g"} if is_coarse else {"tickCount": 5}
    x = alt.X("threshold:Q", title="Lowest passing score", axis=alt.Axis(**ticks)).scale(
        zero=False, nice=False, padding=10
    )
    lines = (
        alt.Chart(curve.rename(columns=names).melt("threshold"))
        .mark_line(point=is_coarse)
        .encode(
            x=x,
            y=alt.Y("value:Q", title=None).scale(domainMax=1),
            color=alt.Color("variable:N", title=None).scale(domain=list(names.values()), range=[_INK, _BLUE, _ORANGE]),
            strokeWidth=alt.when(alt.datum.variable == "Kappa").then(alt.value(2.5)).otherwise(alt.value(1.2)),
        )
    )
    return _svg(lines + _dashes(pd.DataFrame({"threshold": [shipped]}), x=x))


def scores_by_label(assessment: Assessment) -> Markup | None:
    seen = assessment.candidate.observations
    labelled, design = seen.sample(~np.isnan(seen.human))
    if len(labelled) == 0:
        return None
    scores = seen.scores[labelled]
    if len(np.unique(scores)) > _MOST_BARS:
        edges = np.histogram_bin_edges(scores, _MOST_BARS)
        scores = ((edges[:-1] + edges[1:]) / 2)[np.digitize(scores, edges[1:-1])]
    labels = np.where(seen.human[labelled] == 1, "Labelled pass", "Labelled fail")
    weights = pd.DataFrame({"score": scores, "label": labels, "share": design.weights})
    shares = weights.groupby(["label", "score"]).sum() / weights.groupby("label")[["share"]].sum()
    order = ["Labelled fail", "Labelled pass"]
    return _svg(
        alt.Chart(shares.reset_index())
        .mark_bar()
        .encode(
            x=alt.X("score:O", title="Judge's score").axis(labelAngle=0, format=".3~g", labelOverlap=True),
            xOffset=alt.XOffset("label:N", sort=order),
            y=alt.Y("share:Q", title=None).axis(format="%"),
            color=alt.Color("label:N", title=None).scale(domain=order, range=[_ORANGE, _BLUE]),
        )
    )


def kappa_against_cost(rivals: Sequence[Assessment]) -> Markup:
    """Each rival needs a kappa and a price."""
    points = pd.DataFrame(
        {"model": each.title, "cost": each.candidate.cost_per_1000, **vars(each.evidence.kappa)} for each in rivals
    )[["model", "cost", "value", "low", "high"]]
    base = alt.Chart(points).encode(
        x=alt.X("cost:Q", title="Dollars per 1,000 traces").scale(padding=12).axis(tickCount=5),
        color=alt.Color("model:N", title=None).legend(direction="vertical", labelLimit=_WIDTH),
    )
    intervals = base.mark_rule(strokeWidth=2).encode(y=alt.Y("low:Q", title="Kappa").scale(domainMax=1), y2="high:Q")
    bar = _dashes(pd.DataFrame({"low": [rivals[0].decision.kappa_bar]}), y="low:Q")
    return _svg(intervals + base.mark_circle(size=90, opacity=1).encode(y="value:Q") + bar)


def kappa_along(
    points: Sequence[Offer | Tradeoff], key: Literal["price", "automated"], *, in_dollars: bool
) -> Markup | None:
    """A panel's held-out kappa against its price, or against the share that it decides."""
    known = pd.DataFrame([(getattr(each, key), each.kappa) for each in points], columns=["x", "kappa"]).dropna()
    if known["x"].nunique() < 2:
        return None
    title = "Share automated" if key == "automated" else "Dollars per 1,000 traces" if in_dollars else "Calls per trace"
    x = (
        alt.X("x:Q", title=title)
        .scale(zero=False, padding=8)
        .axis(tickCount=5, format="%" if key == "automated" else "~g")
    )
    y = alt.Y("kappa:Q", title="Kappa").scale(zero=False, padding=8).axis(tickCount=5)
    line = alt.Chart(known.reset_index()).mark_line(color=_BLUE, point=alt.OverlayMarkDef(color=_BLUE))
    return _svg(line.encode(x=x, y=y, order="index:Q"))


def over_time(view: PanelView) -> Markup | None:
    """A step with no value is a gap in its line. The page has the legend, so no name enters the drawing."""
    unit, ceiling = view.definition.unit, view.definition.ceiling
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
    heights = [np.nanmin(ends), np.nanmax(ends), *view.panel.thresholds.values()]
    least, most = float(min(heights)), float(max(heights))
    if least == most:
        least, most = (0, ceiling) if ceiling else (min(0, 2 * least), max(0, 2 * most) or 1)
    points[["low", "high"]] = points[["low", "high"]].clip(least, most)
    span, every = starts[-1] - starts[0], (len(starts) + 4) // 5
    form = "%b %Y" if span > 365 * DAY else "%b %-d" if all(at % DAY == 0 for at in starts) else "%b %-d %H:%M"
    x = alt.X("at:T", title=None).scale(type="utc", domain=[starts[0], starts[-1]], padding=6)
    x = x.axis(values=starts[::-1][::every], format=form, grid=False, labelOverlap=True, labelSeparation=8)
    axis = alt.Axis(tickCount=4, minExtent=32, domain=False, ticks=False, format="$" * (unit == "dollars") + ",f")
    scale = alt.Scale(domain=[least, most], nice=False, padding=6)
    y, low = (alt.Y(f"{name}:Q", title=None, axis=axis, scale=scale) for name in ("value", "low"))
    colours = alt.Color("line:N", legend=None).scale(domain=list(range(len(LINE_COLOURS))), range=list(LINE_COLOURS))
    base = alt.Chart(points).encode(x=x, color=colours)
    layers = [base.mark_area(opacity=0.14, aria=False).encode(y=low, y2="high:Q")] if has_bands else []
    for level, bound in view.panel.thresholds.items():
        layers.append(_dashes(pd.DataFrame({"value": [bound]}), _LEVEL_COLOURS[level], y=y))
    layers.append(base.mark_line(strokeWidth=1.6, aria=False).encode(y=y))
    dots = base.mark_circle(size=22 if len(starts) <= 45 else 7, opacity=1, stroke="transparent", strokeWidth=7)
    drawing = _svg(alt.layer(*layers, dots.encode(y=y, description="text:N")), width=320, height=130)
    # A title element is a tooltip that needs no script.
    return Markup(_POINT.sub(r"<path\2><title>\1</title></path>", str(drawing)))


def _dashes(where: pd.DataFrame, colour: str = _MUTED, **channel: Any) -> Any:
    return alt.Chart(where).mark_rule(strokeDash=[4, 3], color=colour).encode(**channel)


def _svg(chart: Any, *, width: int = _WIDTH, height: int = _HEIGHT) -> Markup:
    """Vega escapes every text that it draws."""
    styled = (
        chart.properties(width=width, height=height)
        .configure(font="Helvetica, Arial, sans-serif", background="transparent")
        .configure_view(stroke=None)
        .configure_axis(
            gridColor="#e8ebef",
            labelColor=_MUTED,
            titleColor=_MUTED,
            titleFontWeight="normal",
            labelFontSize=11,
            titleFontSize=12,
        )
        .configure_legend(orient="bottom", labelFontSize=12, offset=8, columnPadding=16)
    )
    return Markup(vl_convert.vegalite_to_svg(styled.to_dict(validate=False), allowed_base_urls=[]))
