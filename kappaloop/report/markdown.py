"""An audit as Markdown for a pull request. It holds no trace text."""

import re
from collections.abc import Iterable, Sequence

from kappaloop.report.facts import facts_about, heading_of
from kappaloop.report.grids import grids_of
from kappaloop.report.overview import overview_of
from kappaloop.report.terminal import printable
from kappaloop.workflows.assessment import CalibrationReport

# Brackets alone make no link, and an underscore inside a word no emphasis, so intervals and names stay readable.
_MARKUP = re.compile(r"[\\`*|<>&~$]|(?<=\])\(|(?<![^\W_])_|_(?![^\W_])|^[-+](?![\d.])|^[#\[]|(?<=\d)[.)](?= )")
# GitHub turns these into mentions, references and links even when they are escaped.
_AUTOLINK = re.compile(r"(@|#(?=\d)|:(?=//)|www(?=\.))", re.IGNORECASE)


def markdown_of(report: CalibrationReport, *, title: str, notes: Sequence[str] = ()) -> str:
    overview = overview_of(report)
    rows = [["<br>".join(map(_text, cells[column])) for column in overview.columns] for cells in overview.cells]
    blocks = [f"## {_text(title)}", _text(overview.headline), _table(overview.columns, rows)]
    blocks += map(_text, [*notes, *overview.notes])
    for each in overview.judges:
        facts = facts_about(each).items()
        blocks += ["<details><summary>", _text(heading_of(each)), "</summary>"]
        blocks.append("\n".join(f"- **{name}:** {_text(value)}" for name, value in facts))
        for grid in grids_of(each):
            blocks += [f"**{grid.title}**", _table(grid.headers, [map(_text, row) for row in grid.rows])]
            blocks += [_text(grid.note)] if grid.note else []
        blocks.append("</details>")
    return "\n\n".join(blocks) + "\n"


def _table(headers: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [headers, ["---"] * len(headers), *rows])


def _text(text: str) -> str:
    lines = (_MARKUP.sub(r"\\\g<0>", printable(line).strip()) for line in text.splitlines())
    return "<br>".join(_AUTOLINK.sub(r"\1&#8203;", line) for line in lines)
