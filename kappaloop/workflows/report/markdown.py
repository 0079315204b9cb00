"""An audit as Markdown for a pull request. It holds no trace text."""

from collections.abc import Sequence
from dataclasses import replace

from kappaloop.display.markdown import escaped, table_of
from kappaloop.display.text import Grid
from kappaloop.workflows.calibrate.assessment import CalibrationReport
from kappaloop.workflows.calibrate.facts import facts_about, heading_of
from kappaloop.workflows.calibrate.grids import grids_of
from kappaloop.workflows.measure.grids import absent_grid, headline_of, layer_grids, remarks_on
from kappaloop.workflows.measure.summary import MetricsReport
from kappaloop.workflows.report.overview import overview_of


def markdown_of(
    report: CalibrationReport, *, title: str, notes: Sequence[str] = (), metrics: MetricsReport | None = None
) -> str:
    blocks = [f"## {escaped(title)}", *(_judges(report, notes) if report.assessments else map(escaped, notes))]
    if metrics:
        blocks += ["### Process metrics", *map(escaped, [headline_of(metrics), *remarks_on(metrics)])]
        # Flagged actions can quote the log.
        grids = [*layer_grids(replace(metrics, flagged={})), absent_grid(metrics)]
        blocks += [block for grid in grids if grid.rows for block in _grid(grid)]
    return "\n\n".join(blocks) + "\n"


def _judges(report: CalibrationReport, notes: Sequence[str]) -> list[str]:
    overview = overview_of(report)
    rows = [["<br>".join(map(escaped, cells[column])) for column in overview.columns] for cells in overview.cells]
    blocks = [escaped(overview.headline), table_of(overview.columns, rows)]
    blocks += map(escaped, [*notes, *overview.notes])
    for each in overview.judges:
        facts = facts_about(each).items()
        blocks += ["<details><summary>", escaped(heading_of(each)), "</summary>"]
        blocks.append("\n".join(f"- **{name}:** {escaped(value)}" for name, value in facts))
        blocks += [*(block for grid in grids_of(each) for block in _grid(grid)), "</details>"]
    return blocks


def _grid(grid: Grid) -> list[str]:
    table = table_of(list(map(escaped, grid.headers)), [map(escaped, row) for row in grid.rows])
    return [f"**{escaped(grid.title)}**", table, *([escaped(grid.note)] if grid.note else [])]
