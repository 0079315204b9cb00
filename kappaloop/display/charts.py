"""The look of every chart. Charts are drawn to SVG here, so that a page needs no script."""

import subprocess
import sys
from functools import cache
from typing import Any

import altair as alt
import pandas as pd
import vl_convert
from markupsafe import Markup

from kappaloop.core.warning import warn_caller

WIDTH = 290
HEIGHT = 170
INK = "#1c2430"
MUTED = "#5b6676"
BLUE = "#2563b0"
ORANGE = "#d9730d"

_NO_ROOM = "the limit on virtual memory (ulimit -v) leaves the chart renderer too little room"
_TRIAL = """
import resource, sys, vl_convert
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv[1]),) * 2)
vl_convert.vegalite_to_svg({"mark": "point", "data": {"values": []}}, allowed_base_urls=[])
"""


def dashed_rule(where: pd.DataFrame, colour: str = MUTED, **channel: Any) -> Any:
    """Draw a dashed reference line at each value in `where`."""
    return alt.Chart(where).mark_rule(strokeDash=[4, 3], color=colour).encode(**channel)


def svg_of(chart: Any, *, width: int = WIDTH, height: int = HEIGHT) -> Markup:
    """Draw a chart as SVG in the shared style. The result is safe to put in a page, because Vega escapes all text.

    Where charts cannot be drawn, the result is a line that says why.
    """
    if not _can_draw():
        return Markup('<p class="note">No chart: {}.</p>').format(_NO_ROOM)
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


@cache
def _can_draw() -> bool:
    """The renderer reserves gigabytes of addresses, and aborts its process if it cannot. So a child tries first."""
    if sys.platform == "win32":
        return True
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        return True
    import psutil

    room = limit - psutil.Process().memory_info().vms
    if subprocess.run([sys.executable, "-P", "-c", _TRIAL, str(room)], capture_output=True, check=False).returncode:
        warn_caller(f"The page has no charts: {_NO_ROOM}. Lift the limit to get them.")
        return False
    return True
