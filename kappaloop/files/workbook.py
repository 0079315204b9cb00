"""Writing a workbook for people to fill in. Every cell is text, so none runs as a formula."""

import io
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from kappaloop.files.cells import guarded
from kappaloop.files.text import write_bytes

_LINE_POINTS = 15
_TALLEST_ROW_POINTS = 409
_LONGEST_CHOICE_LIST = 255  # Excel calls a file with a longer one corrupt.


@dataclass(frozen=True)
class SheetRow:
    """One row of a sheet, with its texts by column.

    A column in `choices` is highlighted, and offers those choices in a list.
    """

    cells: Mapping[str, str]
    is_heading: bool = False
    choices: Mapping[str, Sequence[str]] = field(default_factory=dict)


def write_workbook(path: Path, widths: Mapping[str, int], rows: Iterable[SheetRow]) -> None:
    """Write one sheet. `widths` names its columns, in order."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Alignment, Font, NamedStyle, PatternFill
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    workbook = Workbook(write_only=True)
    for name, colour in {"text": None, "heading": "D9E1F2", "question": "F2F2F2", "answer": "FFF2CC"}.items():
        style = NamedStyle(name, font=Font("Calibri", 11, bold=name == "heading"))
        style.alignment = Alignment(wrap_text=True, vertical="top")
        style.fill = PatternFill("solid", fgColor=colour) if colour else PatternFill()
        workbook.add_named_style(style)
    sheet = workbook.create_sheet("Labels")
    letters = {name: get_column_letter(n) for n, name in enumerate(widths, 1)}
    sheet.freeze_panes = "A2"
    for name, width in widths.items():
        sheet.column_dimensions[letters[name]].width = width

    places = defaultdict(list)
    for number, row in enumerate(chain([SheetRow({name: name for name in widths}, is_heading=True)], rows), start=1):
        cells = []
        for name in widths:
            text = ILLEGAL_CHARACTERS_RE.sub("?", row.cells.get(name, ""))
            # No cell here needs a guard, but an apostrophe of the text's own must survive reading.
            cell = WriteOnlyCell(sheet, (guarded(text) if text.startswith("'") else text) or None)
            cell.data_type = "s"
            cell.style = "heading" if row.is_heading else "question" if row.choices else "text"
            if name in row.choices:
                cell.style = "answer"
                places[",".join(row.choices[name]).replace('"', '""')].append(f"{letters[name]}{number}")
            cells.append(cell)
        # Not every program fits a row to its text.
        lines = max(sum(1 + len(line) // widths[name] for line in text.split("\n")) for name, text in row.cells.items())
        sheet.row_dimensions[number].height = min(_LINE_POINTS * lines + 2, _TALLEST_ROW_POINTS)
        sheet.append(cells)
    for choices, addresses in places.items():
        if len(choices) <= _LONGEST_CHOICE_LIST:
            sheet.data_validations.append(DataValidation("list", formula1=f'"{choices}"', sqref=" ".join(addresses)))
    content = io.BytesIO()
    workbook.save(content)
    write_bytes(path, content.getvalue())
