"""The sample as a table, for teams with no server: each trace's text, then a row for each question."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from kappaloop.annotation.marking import DECISIVE
from kappaloop.annotation.reading import Page, Passage, level_title
from kappaloop.annotation.shown_extras import EXTRAS_KEY
from kappaloop.core.errors import InputError
from kappaloop.core.rubric import Rubric
from kappaloop.core.units import STEPS
from kappaloop.files.table import MAX_TABLE_MEGABYTES, write_csv
from kappaloop.files.text import MEGABYTE
from kappaloop.files.workbook import SheetRow, write_workbook

_TEXT_WIDTH = 100
# A row of a workbook can show about 27 lines, and a cell holds 32,767 characters.
_LINES_PER_ROW = 20
_WIDTHS = {
    "part": 32,
    "text": _TEXT_WIDTH + 10,
    "score": 12,
    "wrong_calls": 12,
    "wrong_steps": 12,
    DECISIVE: 14,
    "comment": 30,
    "annotator": 14,
    "judge": 22,
    "trace_id": 18,
    "item": 20,
    "adjudicated": 12,
    EXTRAS_KEY: 12,
}
# Half the import limit, since markup and the answers add to it.
_MOST_CHARACTERS = MAX_TABLE_MEGABYTES * MEGABYTE // 2


def write_sheet(path: Path, pages: Iterable[Page], rubrics: Mapping[str, Rubric], *, annotator: str = "") -> None:
    """Write the pages as an xlsx or CSV sheet, by the file's suffix. Once filled in, it is a label file."""
    if path.suffix.lower() not in {".xlsx", ".csv"}:
        raise InputError(f"{path}: a sheet is written as .xlsx or .csv. End the name with one of them.")
    rows = []
    size = 0
    for row in (row for page in pages for row in _rows(page, rubrics, annotator)):
        rows.append(row)
        size += sum(len(cell.encode()) + 100 for cell in row.cells.values())
        if size > _MOST_CHARACTERS:
            raise InputError(f"{path} would be too large to import. Export fewer traces at a time, with --limit.")
    has_steps = any(rubric.judged is STEPS for rubric in rubrics.values())
    has_extras = any(rubric.has_extras for rubric in rubrics.values())
    needed = {STEPS.column: has_steps, DECISIVE: has_steps, EXTRAS_KEY: has_extras}
    widths = {name: width for name, width in _WIDTHS.items() if needed.get(name, True)}
    if path.suffix.lower() == ".xlsx":
        write_workbook(path, widths, rows)
    else:
        write_csv(path, [list(widths), *([row.cells.get(name, "") for name in widths] for row in rows)], bom=True)


def _rows(page: Page, rubrics: Mapping[str, Rubric], annotator: str) -> Iterator[SheetRow]:
    item = page.assignment.item
    yield SheetRow({"part": "Next trace", "item": item.key}, is_heading=True)
    yield from _text_rows([*page.tools, *page.brief, *page.steps, *page.dispute], item.key)
    for judge in page.assignment.asks:
        extras = page.extras_for(judge)
        if any(part.kind == "spoiler" for part in extras):
            yield SheetRow({"part": "Stop", "text": "Answer the questions above before you read on.", "item": item.key})
        yield from _text_rows((part.passage for part in extras), item.key)
        rubric = rubrics[judge]
        levels = rubric.best_first
        lines = [rubric.question, *(f"{level_title(level)}: {level.description}" for level in levels)]
        if (unit := rubric.judged).is_marked:
            worst = level_title(levels[-1])
            lines.append(f"Answer {worst} if any {unit.name} is, and list their numbers under {unit.column}.")
        if unit.has_decisive:
            lines.append(f"If one of them did most to make the run fail, put its number under {DECISIVE}.")
        cells = {
            "part": "Question",
            "text": "\n".join(lines),
            "annotator": annotator,
            "judge": judge,
            "trace_id": item.member.trace_id,
            "item": item.key,
            "adjudicated": "yes" if page.dispute else "",
        }
        if judge in page.extras_keys:
            cells[EXTRAS_KEY] = page.extras_keys[judge]
        yield SheetRow(cells, choices={"score": [*map(level_title, levels), "cannot tell"]})


def _text_rows(passages: Iterable[Passage], key: str) -> Iterator[SheetRow]:
    for heading, text in passages:
        for number, piece in enumerate(_pieces(text)):
            yield SheetRow({"part": "(continued)" if number else heading, "text": piece, "item": key})


def _pieces(text: str) -> Iterator[str]:
    """Cut a text between lines, or inside a very long one, so that each piece fits a row."""
    most = _TEXT_WIDTH * _LINES_PER_ROW
    held = list[str]()
    height = 0
    for line in text.splitlines():
        for part in (line[start : start + most] for start in range(0, len(line) or 1, most)):
            lines = 1 + len(part) // _TEXT_WIDTH
            if held and height + lines > _LINES_PER_ROW:
                yield "\n".join(held)
                held = []
                height = 0
            held.append(part)
            height += lines
    yield "\n".join(held)
