"""Tables as people save them: CSV with any common separator, or a workbook."""

import csv
import io
import math
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from xml.etree.ElementTree import ParseError

from kappaloop.core.errors import InputError, excerpt, suggest
from kappaloop.files import cells
from kappaloop.files.text import MEGABYTE, check_readable, read_text, write_text

MAX_TABLE_MEGABYTES = 200
_HEADER_SEARCH_ROWS = 50
_SEPARATORS = ",;\t"
_SUMMARY_ROW = re.compile(r"(grand )?(totals?|sum|average|mean):?")

NumberedRow = tuple[int, list[str]]


class MissingColumnError(InputError):
    """No row of the file could be the header that was asked for."""


@dataclass(frozen=True)
class Table:
    """Rows of trimmed text under a header. `lines` has each row's line in the file, or its index in a DataFrame."""

    source: Path | str
    header: list[str]
    rows: list[list[str]]
    lines: Sequence[object]
    row_word: str = "line"

    def has(self, column: str) -> bool:
        return bool(_positions(self.header, column))

    def texts(self, column: str) -> list[str]:
        positions = _positions(self.header, column)
        if len(positions) > 1:
            raise InputError(f"{self.source}: {len(positions)} columns are named {column!r}. Rename all but one.")
        return [row[positions[0]] for row in self.rows]

    def numbers(self, column: str, *, pass_at: float | None = None) -> list[float]:
        """Read a column as numbers, with NaN for an empty cell.

        The word pass reads as `pass_at` and fail as one less. Without `pass_at` they are 1 and 0.
        """
        texts = self.texts(column)
        distinct = dict.fromkeys(texts)
        has_decimal_commas = any("," in text and not cells.comma_is_ambiguous(text) for text in distinct)
        meanings = {"none": math.nan}
        # Among levels, an unplaced pass or fail would be a guess.
        if pass_at is not None or all(cells.number(text) in {None, 0, 1} for text in distinct):
            top = 1.0 if pass_at is None else pass_at
            meanings |= {word: top if passed else top - 1 for word, passed in cells.OUTCOMES.items()}
        values = {}
        for text in distinct:
            value = math.nan if cells.is_missing(text) else meanings.get(cells.keyword(text), cells.number(text))
            if value is None:
                problem = f"{excerpt(text)} is not a number. Correct it, or leave the cell empty."
                raise self.error(texts.index(text), column, problem)
            if cells.comma_is_ambiguous(text) and not has_decimal_commas:
                problem = f"the comma in {text!r} could mark decimals or thousands. Use a decimal point."
                raise self.error(texts.index(text), column, problem)
            values[text] = value
        return [values[text] for text in texts]

    def error(self, row: int, column: str, problem: str) -> InputError:
        """An error that points at one cell."""
        return InputError(f"{self.source}, {self.place(row)}, column {column!r}: {problem}")

    def place(self, row: int) -> str:
        """Where the user finds a row, such as "line 12"."""
        return f"{self.row_word} {self.lines[row]}"


def read_table(path: Path, columns: Sequence[str]) -> Table:
    """Read the table whose header holds `columns`, in any letter case.

    Knowing the columns settles both the separator and the header row, so neither is guessed.
    """
    refuse_repeated_columns(columns)
    check_readable(path, max_megabytes=MAX_TABLE_MEGABYTES)
    if path.suffix.lower() in {".xls", ".ods", ".numbers"}:
        raise InputError(f"{path}: this kind of workbook cannot be read. Save it as .xlsx or .csv.")
    is_workbook = path.suffix.lower() in {".xlsx", ".xlsm"}
    found: dict[str, Table] = {}
    nearest: tuple[int, int, list[str]] = (0, 0, [])
    for name, rows in _sheets(path) if is_workbook else _splittings(path):
        for _, header in islice(rows, _HEADER_SEARCH_ROWS):
            matches = sum(bool(_positions(header, column)) for column in columns)
            if matches == len(columns):
                found[name] = _table(path, header, rows, ragged=is_workbook)
                break
            nearest = max(nearest, (matches, len(header), header), key=lambda candidate: candidate[:2])
        if found and not is_workbook:
            break
    if len(found) > 1:
        raise InputError(f"{path}: the sheets {', '.join(found)} all hold these columns. Keep one per file.")
    if found:
        return found.popitem()[1]
    header = nearest[2]
    if not header:
        raise InputError(f"{path} is empty. It needs a header row with: {', '.join(columns)}.")
    missing = next(column for column in columns if not _positions(header, column))
    choices = suggest(missing, (cell[:60] for cell in header if cell))
    raise MissingColumnError(f"{path}: no column {missing!r}. {choices}")


def stream_rows(
    source: str, lines: Iterable[str], *, header_names: Collection[str]
) -> Iterator[tuple[int, dict[str, str] | InputError]]:
    """Yield (line, row or its error) from a CSV text of any length, with the cells as they were written.

    The header is the first row with one of `header_names`, which are identifiers, or else the first of several cells.
    """
    lines = iter(lines)
    opening = list(islice(lines, _HEADER_SEARCH_ROWS))
    start, separator = _find_header(opening, header_names)
    rows = _split(source, chain(opening[start:], lines), separator, first_line=start + 1)
    header = [name.strip() for name in next(rows, (0, []))[1]]
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{source}, line {start + 1}: two columns are named {twice[0]!r}. Rename one.")
    for line, row in rows:
        trimmed = [cell.strip() for cell in row]
        if any(trimmed[len(header) :]):
            yield line, _too_many_cells(source, line, len(row), len(header))
        elif any(trimmed) and trimmed not in (header, ["```"]):  # Joined exports repeat the header.
            yield line, {name: cell for name, cell in zip(header, row, strict=False) if name}


def _find_header(opening: list[str], header_names: Collection[str]) -> tuple[int, str]:
    """The header's position among the first lines, and the separator."""
    best = (False, False, False), 0, ","
    for position, line in enumerate(opening):
        if any(best[0]) and "{" in line:  # A cell of JSON shows that the rows have begun.
            break
        splittings = {mark: next(csv.reader([line[:10_000]], delimiter=mark), []) for mark in _SEPARATORS}
        separator = max(splittings, key=lambda mark: len(splittings[mark]))
        names = [cells.identifier(name) for name in splittings[separator] if name.strip()]
        fit = any(name in header_names for name in names), len(names) > 1, bool(names)
        if fit > best[0]:
            best = fit, position, separator
    return best[1], best[2]


def refuse_repeated_columns(columns: Sequence[str]) -> None:
    if twice := [column for column, count in Counter(columns).items() if count > 1]:
        raise InputError(f"The column {twice[0]!r} is named twice. Name each column once.")


def write_csv(path: Path, rows: Iterable[Sequence[str]], *, bom: bool = False) -> None:
    """Write rows so that a spreadsheet shows a cell such as =A1 as text and does not run it.

    Excel needs the `bom` to read the file as UTF-8.
    """
    lines = "".join(f"{_csv_line(row)}\n" for row in rows)
    write_text(path, f"\N{ZERO WIDTH NO-BREAK SPACE}{lines}" if bom else lines)


def _csv_line(row: Sequence[str]) -> str:
    buffer = io.StringIO()
    # The writer quotes only the characters of its own line end, and a bare \r would start a new row.
    csv.writer(buffer, lineterminator="\r\n").writerow(map(cells.guarded, row))
    return buffer.getvalue().removesuffix("\r\n")


def _positions(header: Sequence[str], column: str) -> list[int]:
    exact = [index for index, name in enumerate(header) if name == column]
    wanted = cells.identifier(column)
    return exact or [index for index, name in enumerate(header) if cells.identifier(name) == wanted]


def _table(path: Path, header: list[str], body: Iterable[NumberedRow], *, ragged: bool) -> Table:
    rows = []
    lines = []
    for line, row in body:
        if row == header:  # Joined exports repeat it.
            continue
        if len(row) > len(header) and not ragged:
            raise _too_many_cells(path, line, len(row), len(header))
        rows.append(row[: len(header)] + [""] * (len(header) - len(row)))
        lines.append(line)
    if not rows:
        raise InputError(f"{path} has a header but no rows. Check the export.")
    if _SUMMARY_ROW.fullmatch(cells.keyword(next(filter(None, rows[-1]), ""))):
        raise InputError(f"{path}, line {lines[-1]}: this looks like a totals row, not an item. Delete it.")
    return Table(path, header, rows, lines)


def _too_many_cells(source: Path | str, line: int, found: int, expected: int) -> InputError:
    return InputError(
        f"{source}, line {line}: {found} cells under a header of {expected}. "
        'Name every column, and put quotes around a value that holds the separator, such as "3,5".'
    )


def _filled(rows: Iterable[tuple[int, Iterable[str]]]) -> Iterator[NumberedRow]:
    for line, raw in rows:
        row = [cells.tidied(cell) for cell in raw]
        while row and not row[-1]:
            row.pop()
        if row and row != ["```"]:
            yield line, row


def _splittings(path: Path) -> Iterator[tuple[str, Iterator[NumberedRow]]]:
    text = read_text(path, max_megabytes=MAX_TABLE_MEGABYTES)
    for separator in sorted(_SEPARATORS, key=text[:10_000].count, reverse=True):
        yield separator, _filled(_split(path, io.StringIO(text), separator))


def _split(source: Path | str, lines: Iterable[str], separator: str, *, first_line: int = 1) -> Iterator[NumberedRow]:
    csv.field_size_limit(MAX_TABLE_MEGABYTES * MEGABYTE)
    # The marker row shows whether an unclosed quote swallowed the rest of the file.
    reader = csv.reader(chain(lines, ["\n", "\0"]), delimiter=separator, skipinitialspace=True)
    line = first_line
    try:
        for row in reader:
            if row and row[-1].endswith("\n\0"):
                raise InputError(f'{source}, line {line}: a quote (") is never closed. Close or remove it.')
            if row != ["\0"]:
                yield line, row
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"{source}, line {line}: not valid CSV ({error}). Check the quotes of that row.") from None


def _sheets(path: Path) -> Iterator[tuple[str, Iterator[NumberedRow]]]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_TABLE_MEGABYTES * MEGABYTE:
                raise InputError(f"{path} unpacks to more than {MAX_TABLE_MEGABYTES} MB. Save it as CSV.")
        workbook = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        for sheet in workbook.worksheets:
            # Some exporters record a wrong size, which would cut rows off.
            sheet.reset_dimensions()
            texts = [["" if v is None else str(v) for v in row] for row in sheet.iter_rows(values_only=True)]
            yield sheet.title, _filled(enumerate(texts, start=1))
    except (zipfile.BadZipFile, KeyError, ValueError, ParseError):
        raise InputError(f"{path} is not a readable workbook. Save it again as .xlsx or .csv.") from None
