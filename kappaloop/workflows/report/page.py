"""An audit as an HTML page."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from kappaloop.display.html import templates_of
from kappaloop.display.links import AddressOf, Linker
from kappaloop.display.text import price, stated
from kappaloop.workflows.browse.drawing import STYLE
from kappaloop.workflows.calibrate.assessment import Assessment, CalibrationReport, Choice
from kappaloop.workflows.calibrate.facts import comparison_of, facts_about
from kappaloop.workflows.calibrate.grids import grids_of
from kappaloop.workflows.measure.conclusion import conclusion_of, how_compared
from kappaloop.workflows.measure.grids import absent_grid, headline_of, layer_grids, remarks_on
from kappaloop.workflows.measure.summary import MetricsReport
from kappaloop.workflows.report import charts
from kappaloop.workflows.report.disagreements import Disagreement
from kappaloop.workflows.report.overview import overview_of, ranked

_TEMPLATES = templates_of(__package__)
_TEMPLATES.globals |= {
    each.__name__: each for each in (absent_grid, conclusion_of, headline_of, how_compared, layer_grids, remarks_on)
}


class Rivalry(NamedTuple):
    """The rivals on one question, with a chart of kappa against price if two have both, and its caption."""

    name: str
    rivals: Sequence[Assessment]
    finding: str
    chart: Markup | None
    caption: str


def page_of(
    report: CalibrationReport,
    worst: Mapping[tuple[str, str | None], Sequence[Disagreement]],
    *,
    title: str,
    notes: Sequence[str] = (),
    metrics: MetricsReport | None = None,
    is_revealed: bool = False,
    address_of: AddressOf | None = None,
) -> str:
    """Render the audit. `worst` has each judge's worst disagreements, by `Assessment.key`."""
    return _TEMPLATES.get_template("report.html").render(
        title=title,
        notes=notes,
        overview=overview_of(report),
        rivalries=list(_rivalries(report.choices)),
        worst=worst,
        run_style=STYLE,
        is_revealed=is_revealed,
        metrics=metrics,
        link=Linker(address_of),
        charts=charts,
        facts_about=facts_about,
        grids_of=grids_of,
        price=price,
        stated=stated,
    )


def page_of_metrics(
    metrics: MetricsReport, *, title: str = "Agent runs", notes: Sequence[str] = (), address_of: AddressOf | None = None
) -> str:
    """Render a page that has process metrics and no judges."""
    return _TEMPLATES.get_template("metrics.html").render(
        title=title, notes=notes, metrics=metrics, link=Linker(address_of)
    )


def _rivalries(choices: Sequence[Choice]) -> Iterator[Rivalry]:
    for choice in choices:
        plotted = [each for each in choice.rivals if None not in (each.evidence.kappa.value, each.judged.cost_per_1000)]
        if len(choice.rivals) > 1 and (choice.lead.model or len(plotted) > 1):
            absent = sorted({each.title for each in choice.rivals} - {each.title for each in plotted})
            caveat = f" Not shown, because the kappa or the price is unknown: {', '.join(absent)}." if absent else ""
            chart = charts.kappa_against_cost(plotted) if len(plotted) > 1 else None
            caption = f"The dashed line is the kappa needed for trust.{caveat}"
            yield Rivalry(choice.name, ranked(choice), comparison_of(choice), chart, caption)
