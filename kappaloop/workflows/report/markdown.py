"""An audit as Markdown for a pull request. It holds no trace text."""

from collections.abc import Sequence
from dataclasses import replace

from kappaloop.display.markdown import escaped, table_of
from kappaloop.display.text import Grid
from kappaloop.workflows.calibrate.assessment import CalibrationReport
from kappaloop.workflows.calibrate.facts import facts_about
from kappaloop.workflows.calibrate.grids import grids_of
from kappaloop.workflows.measure.conclusion import conclusion_of, how_compared
from kappaloop.workflows.measure.grids import absent_grid, headline_of, layer_grids, remarks_on
from kappaloop.workflows.measure.summary import MetricsReport
from kappaloop.workflows.report.overview import overview_of


def markdown_of(
    report: CalibrationReport, *, title: str, notes: Sequence[str] = (), metrics: MetricsReport | None = None
) -> str:
    blocks = [f"## {escaped(title)}"]
    if report.assessments:
        blocks += _judge_blocks(report, notes)
    else:
        blocks += map(escaped, notes)
    if metrics:
        opening = [conclusion_of(metrics), headline_of(metrics), how_compared(metrics), *remarks_on(metrics)]
        blocks += ["### Process metrics", *map(escaped, filter(None, opening))]
        # Flagged actions are left out, because they can quote the trace.
        grids = [*layer_grids(replace(metrics, flagged={})), absent_grid(metrics)]
        blocks += [block for grid in grids if grid.rows for block in _grid_blocks(grid)]
    return "\n\n".join(blocks) + "\n"


def _judge_blocks(report: CalibrationReport, notes: Sequence[str]) -> list[str]:
    overview = overview_of(report)
    rows = [["<br>".join(map(escaped, cells[column])) for column in overview.columns] for cells in overview.cells]
    blocks = [escaped(f"{overview.conclusion} {overview.headline}"), table_of(overview.columns, rows)]
    blocks += map(escaped, [overview.legend, *overview.promises, *notes, *overview.notes])
    for assessment, choice in zip(overview.judges, overview.choices, strict=True):
        facts = facts_about(assessment, choice).items()
        blocks += ["<details><summary>", escaped(assessment.heading), "</summary>"]
        blocks.append("\n".join(f"- **{name}:** {escaped(value)}" for name, value in facts))
        blocks += [*(block for grid in grids_of(assessment) for block in _grid_blocks(grid)), "</details>"]
    return blocks


def _grid_blocks(grid: Grid) -> list[str]:
    table = table_of(list(map(escaped, grid.headers)), [map(escaped, row) for row in grid.rows])
    blocks = [f"**{escaped(grid.title)}**", table]
    if grid.note:
        blocks.append(escaped(grid.note))
    return blocks
