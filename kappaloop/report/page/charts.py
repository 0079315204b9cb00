"""Altair charts, drawn to SVG here so that the page needs no script."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd
import vl_convert
from markupsafe import Markup

from kappaloop.calibration.slices import threshold_curve
from kappaloop.workflows.assessment import Assessment

_WIDTH, _HEIGHT = 290, 170
_INK, _MUTED, _BLUE, _ORANGE = "#1c2430", "#5b6676", "#2563b0", "#d9730d"
_MOST_BARS = 12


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


def _dashes(where: pd.DataFrame, **channel: Any) -> Any:
    return alt.Chart(where).mark_rule(strokeDash=[4, 3], color=_MUTED).encode(**channel)


def _svg(chart: Any) -> Markup:
    """Vega escapes every text that it draws."""
    styled = (
        chart.properties(width=_WIDTH, height=_HEIGHT)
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
