"""An audit as Markdown for a pull request. It holds no trace text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from kappaloop.report.facts import facts_about, heading_of
from kappaloop.report.grids import Grid, grids_of
from kappaloop.report.metric_grids import absent_grid, headline_of, layer_grids, remarks_on
from kappaloop.report.overview import overview_of
from kappaloop.report.terminal import printable
from kappaloop.workflows.assessment import CalibrationReport
from kappaloop.workflows.metrics_report import MetricsReport

# Brackets alone make no link, and an underscore inside a word no emphasis, so intervals and names stay readable.
_MARKUP = re.compile(r"[\\`*|<>&~$]|(?<=\])\(|(?<![^\W_])_|_(?![^\W_])|^[-+](?![\d.])|^[#\[]|(?<=\d)[.)](?= )")
# GitHub turns these into mentions, references and links even when they are escaped.
_AUTOLINK = re.compile(r"(@|#(?=\d)|:(?=//)|www(?=\.))", re.IGNORECASE)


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


def table_of(headers: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [headers, ["---"] * len(headers), *rows])


def escaped(text: str) -> str:
    lines = (_MARKUP.sub(r"\\\g<0>", printable(line).strip()) for line in text.splitlines())
    return "<br>".join(_AUTOLINK.sub(r"\1&#8203;", line) for line in lines)
