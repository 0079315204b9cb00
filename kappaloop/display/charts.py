"""The look of every chart. Charts are drawn to SVG here, so that a page needs no script."""

from typing import Any

import altair as alt
import pandas as pd
import vl_convert
from markupsafe import Markup

WIDTH = 290
HEIGHT = 170
INK = "#1c2430"
MUTED = "#5b6676"
BLUE = "#2563b0"
ORANGE = "#d9730d"


def dashed_rule(where: pd.DataFrame, colour: str = MUTED, **channel: Any) -> Any:
    """Draw a dashed reference line at each value in `where`."""
    return alt.Chart(where).mark_rule(strokeDash=[4, 3], color=colour).encode(**channel)


def svg_of(chart: Any, *, width: int = WIDTH, height: int = HEIGHT) -> Markup:
    """Draw a chart as SVG in the shared style. The result is safe to put in a page, because Vega escapes all text."""
    styled = (
        chart.properties(width=width, height=height)
        .configure(font="Helvetica, Arial, sans-serif", background="transparent")
        .configure_view(stroke=None)
        .configure_axis(
            gridColor="#e8ebef",
            labelColor=MUTED,
            titleColor=MUTED,
            titleFontWeight="normal",
            labelFontSize=11,
            titleFontSize=12,
        )
        .configure_legend(orient="bottom", labelFontSize=12, offset=8, columnPadding=16)
    )
    return Markup(vl_convert.vegalite_to_svg(styled.to_dict(validate=False), allowed_base_urls=[]))
