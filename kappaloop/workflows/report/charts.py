"""The report's charts."""

from collections.abc import Sequence
from typing import Any, Literal

import altair as alt
import numpy as np
import pandas as pd
from markupsafe import Markup

from kappaloop.calibration.slices import threshold_curve
from kappaloop.core.panel import Offer, Tradeoff
from kappaloop.display.charts import BLUE, INK, ORANGE, WIDTH, dashed_rule, svg_of
from kappaloop.workflows.calibrate.assessment import Assessment
from kappaloop.workflows.calibrate.facts import COST

_MOST_BARS = 12


def kappa_against_threshold(assessment: Assessment) -> Markup | None:
    """Chart kappa and the true pass and true fail rates at each threshold, or return None if there is no choice."""
    curve = pd.DataFrame(threshold_curve(assessment.judged.observations))
    if len(curve) < 2 or assessment.is_pass_or_fail:
        return None
    names = {
        "kappa": "Kappa",
        "tpr": "Labelled passes it gets right (TPR)",
        "tnr": "Labelled fails it gets right (TNR)",
    }
    chosen_threshold = assessment.evidence.threshold
    is_coarse = len(curve) <= _MOST_BARS
    ticks: dict[str, Any] = {"values": curve["threshold"].tolist(), "format": "~g"} if is_coarse else {"tickCount": 5}
    x = alt.X("threshold:Q", title="Lowest passing score", axis=alt.Axis(**ticks)).scale(
        zero=False, nice=False, padding=10
    )
    colour = (
        alt.Color("variable:N", title=None)
        .scale(domain=list(names.values()), range=[INK, BLUE, ORANGE])
        .legend(direction="vertical", labelLimit=WIDTH)
    )
    lines = (
        alt.Chart(curve.rename(columns=names).melt("threshold"))
        .mark_line(point=is_coarse)
        .encode(
            x=x,
            y=alt.Y("value:Q", title=None).scale(domainMax=1),
            color=colour,
            strokeWidth=alt.when(alt.datum.variable == "Kappa").then(alt.value(2.5)).otherwise(alt.value(1.2)),
        )
    )
    return svg_of(lines + dashed_rule(pd.DataFrame({"threshold": [chosen_threshold]}), x=x))


def scores_by_label(assessment: Assessment) -> Markup | None:
    """Chart the judge's scores on the labelled passes beside those on the labelled fails. None without labels."""
    observations = assessment.judged.observations
    labelled, design = observations.sample(~np.isnan(observations.human))
    if len(labelled) == 0 or assessment.is_pass_or_fail:  # The confusion matrix already shows two levels.
        return None
    scores = observations.scores[labelled]
    if len(np.unique(scores)) > _MOST_BARS:
        edges = np.histogram_bin_edges(scores, _MOST_BARS)
        bin_centres = (edges[:-1] + edges[1:]) / 2
        scores = bin_centres[np.digitize(scores, edges[1:-1])]
    labels = np.where(observations.human[labelled] == 1, "Labelled pass", "Labelled fail")
    weights = pd.DataFrame({"score": scores, "label": labels, "share": design.weights})
    shares = weights.groupby(["label", "score"]).sum() / weights.groupby("label")[["share"]].sum()
    order = ["Labelled fail", "Labelled pass"]
    return svg_of(
        alt.Chart(shares.reset_index())
        .mark_bar()
        .encode(
            x=alt.X("score:O", title="Judge's score").axis(
                labelAngle=0, format=".3~g", labelOverlap=True, labelSeparation=8
            ),
            xOffset=alt.XOffset("label:N", sort=order),
            y=alt.Y("share:Q", title=None).axis(format="%"),
            color=alt.Color("label:N", title=None).scale(domain=order, range=[ORANGE, BLUE]),
        )
    )


def kappa_against_cost(rivals: Sequence[Assessment]) -> Markup:
    """Chart each rival's kappa and its interval against its price. Every rival must have both."""
    points = pd.DataFrame(
        {"model": each.title, "cost": each.judged.cost_per_1000, **vars(each.evidence.kappa)} for each in rivals
    )[["model", "cost", "value", "low", "high"]]
    dearest = float(points["cost"].max()) or 1
    cost_scale = alt.Scale(domain=[0, 1.1 * dearest], nice=False)
    cost_format = "$,.2f" if dearest >= 0.04 else "$,f"
    kappa_scale = alt.Scale(domain=[min(0, float(points["low"].min())), 1])
    base = alt.Chart(points).encode(
        x=alt.X("cost:Q", title=COST, scale=cost_scale).axis(tickCount=4, format=cost_format),
        color=alt.Color("model:N", title=None).legend(direction="vertical", labelLimit=WIDTH),
    )
    intervals = base.mark_rule(strokeWidth=2).encode(y=alt.Y("low:Q", title="Kappa", scale=kappa_scale), y2="high:Q")
    bar = dashed_rule(pd.DataFrame({"low": [rivals[0].decision.kappa_bar]}), y="low:Q")
    return svg_of(intervals + base.mark_circle(size=90, opacity=1).encode(y="value:Q") + bar)


def kappa_along(
    points: Sequence[Offer | Tradeoff], key: Literal["price", "automated"], *, in_dollars: bool
) -> Markup | None:
    """Chart a panel's held-out kappa against its price, or against the share of runs that it decides."""
    known = pd.DataFrame([(getattr(each, key), each.kappa) for each in points], columns=["x", "kappa"]).dropna()
    if known["x"].nunique() < 2:
        return None
    if key == "automated":
        title = "Share automated"
        tick_format = "%"
    else:
        title = "Dollars per 1,000 traces" if in_dollars else "Calls per trace"
        tick_format = "~g"
    x = alt.X("x:Q", title=title).scale(zero=False, padding=8).axis(tickCount=5, format=tick_format)
    y = alt.Y("kappa:Q", title="Kappa").scale(zero=False, padding=8).axis(tickCount=5)
    line = alt.Chart(known.reset_index()).mark_line(color=BLUE, point=alt.OverlayMarkDef(color=BLUE))
    return svg_of(line.encode(x=x, y=y, order="index:Q"))
