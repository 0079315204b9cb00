"""Opening a source of labels, whichever kind it is."""

import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kappaloop.annotation.layout import Layout
from kappaloop.annotation.marking import MARK_COLUMNS
from kappaloop.annotation.saved_file import FORMAT_KEY, Line, is_saved_file, read_saved
from kappaloop.annotation.studio.exports import Task, read_export
from kappaloop.core.errors import InputError, excerpt, suggest
from kappaloop.core.saved_labels import SavedLabels
from kappaloop.files import cells
from kappaloop.files.frames import restore_whole_number, table_of_frame, with_index_as_columns
from kappaloop.files.table import MAX_TABLE_MEGABYTES, MissingColumnError, Table, read_table
from kappaloop.files.text import check_readable, read_text
from kappaloop.traces.fields import FieldMap, look_up
from kappaloop.traces.json_text import split_records
from kappaloop.traces.record_values import values_in_records

if TYPE_CHECKING:
    import pandas as pd

_OTHER_NAMES = "If the file has other names, give them with --field FIELD=COLUMN or --human JUDGE=COLUMN."
_JSON_OPENING = re.compile(rb'\{"|\[\{|<{7}')


class LabelTable(NamedTuple):
    table: Table
    layout: Layout


def open_source(
    source: "Path | pd.DataFrame", layout: Layout, judges: Sequence[str]
) -> LabelTable | list[Task] | SavedLabels:
    """Read a table of labels, an export from Label Studio, or saved labels.

    A table with no column of scores is searched for columns that are named for the `judges`.
    """
    if not isinstance(source, Path):
        return _laid_out(partial(_frame_table, source), layout, judges)
    if source.suffix.lower() == ".gz":
        raise InputError(f"{source} is compressed. Unpack it, or if it is a log with labels in it, pass --from-traces.")
    may_be_export = layout == Layout()
    if not _is_json(source):
        try:
            return LabelTable(read_table(source, layout.required), layout)
        except MissingColumnError:
            with suppress(MissingColumnError):
                if may_be_export:
                    return read_export(source)
        return _laid_out(lambda required, _: read_table(source, required), layout, judges)
    text = read_text(source, max_megabytes=MAX_TABLE_MEGABYTES)
    if may_be_export and source.suffix.lower() == ".json" and (tasks := _export(source, text)) is not None:
        return tasks
    lines = _json_lines(source, text)
    return read_saved(lines) if is_saved_file(lines) else _laid_out(partial(_json_table, source, lines), layout, judges)


def open_saved(path: Path) -> SavedLabels | None:
    """The saved labels in a file, or None if it is another kind of file."""
    lines = _json_lines(path, read_text(path, max_megabytes=MAX_TABLE_MEGABYTES)) if _is_json(path) else []
    return read_saved(lines) if is_saved_file(lines) else None


def open_traces(path: Path, layout: Layout, *, fields: FieldMap, format: str | None) -> LabelTable:
    """Read the labels that a log keeps in the record of each run. The layout's columns are paths in that record."""
    if not layout.questions:
        raise InputError("--from-traces needs the path of the label in each record. Pass --human JUDGE=PATH.")
    if "trace_id" in layout.fields:
        raise InputError("With --from-traces a run has the id that a sweep gives it. Leave trace_id out of --field.")
    paths = layout.required[1:]
    runs = list(values_in_records(path, paths, fields=fields, format=format))
    for position, wanted in enumerate(paths):
        if all(values[position] is None for _, _, values in runs):
            raise InputError(f"{path}: no run has a value at {excerpt(wanted)}. Give a path such as metadata.review.")
    rows = ((place, [trace_id, *values]) for place, trace_id, values in runs)
    return LabelTable(table_of_records(path, layout.required, rows), layout)


def _export(path: Path, text: str) -> list[Task] | None:
    """The tasks in a .json file, or None if it is a list of labels."""
    if re.search(r'"(annotations|annotation_id)"\s*:', text):
        return read_export(path)
    if re.search(rf'"(trace[ _-]id|{FORMAT_KEY})"', text, re.IGNORECASE):
        return None
    try:
        return None if read_export(path) else []
    except InputError as error:
        raise InputError(f"{error} {_OTHER_NAMES}") from None


def _laid_out(read: Callable[[list[str], list[str]], Table], layout: Layout, judges: Sequence[str]) -> LabelTable:
    """`read` takes the required and the optional columns."""
    try:
        return LabelTable(read(layout.required, layout.optional), layout)
    except MissingColumnError as missing:
        if not (layout.questions or layout.fields.keys() & {"judge", "score"}):
            with suppress(MissingColumnError):
                named = list(dict.fromkeys([layout.column("trace_id"), *layout.fields.values()]))
                table = read(named, ["judge", "score", *layout.optional, *judges])
                questions = [(judge, judge) for judge in judges if table.has(judge)]
                if questions and not table.has("score"):
                    return LabelTable(table, replace(layout, questions=questions))
                if table.has("judge") and any(table.has(layout.column(name)) for name in MARK_COLUMNS):
                    return LabelTable(table, layout)
        raise MissingColumnError(f"{missing} {_OTHER_NAMES}") from None


def _frame_table(frame: "pd.DataFrame", required: list[str], optional: list[str]) -> Table:
    present = {cells.identifier(str(name)) for name in with_index_as_columns(frame).columns}
    try:
        return table_of_frame(frame, required, optional=optional)
    except InputError as error:
        raise error if present.issuperset(map(cells.identifier, required)) else MissingColumnError(error) from None


def _is_json(path: Path) -> bool:
    """Saved labels are JSON Lines under any name, so the first bytes count too, in any encoding."""
    check_readable(path, max_megabytes=MAX_TABLE_MEGABYTES)
    if path.suffix.lower() in {".json", ".jsonl", ".ndjson"}:
        return True
    with path.open("rb") as stream:
        return bool(_JSON_OPENING.match(re.sub(rb"[^!-~]", b"", stream.read(200))))


def _json_lines(path: Path, text: str) -> list[Line]:
    if conflict := re.search(r"^<{7} ", text, re.MULTILINE):
        line = text.count("\n", 0, conflict.start()) + 1
        raise InputError(
            f"{path}, line {line}: this is a conflict from version control. Import each side's version of the file, "
            f"then run `kappaloop labels save` with --replace."
        )
    lines = []
    for place, record in split_records(str(path), io.StringIO(text), limit=len(text) + 1) if text.strip() else ():
        if isinstance(record, InputError):
            raise InputError(re.sub("Logs are read from.*", "Repair or remove that line.", str(record)))
        for each in record if isinstance(record, list) else [record]:
            if not isinstance(each, dict):
                raise InputError(f"{place}: expected a JSON object, not {excerpt(each)}. Write one for each row.")
            lines.append((place, each))
    if not lines:
        raise InputError(f"{path} is empty: it holds no label. Check the export.")
    return lines


def _json_table(path: Path, lines: Sequence[Line], required: list[str], optional: list[str]) -> Table:
    """A column is a key, spelt as freely as in a table's header, or a path to a value further in."""
    keys = list(dict.fromkeys(key for _, line in lines for key in line))
    columns = {}
    for column in dict.fromkeys([*required, *optional]):
        spellings = [key for key in keys if cells.identifier(key) == cells.identifier(column)]
        paths = dict.fromkeys([column, *spellings])
        values = [next((v for each in paths if (v := look_up([line], each)) is not None), None) for _, line in lines]
        if spellings or any(value is not None for value in values):
            columns[column] = values
        elif column in required:
            raise MissingColumnError(f"{path}: no record has {column!r}. {suggest(column, (key[:60] for key in keys))}")
    rows = zip((place for place, _ in lines), zip(*columns.values(), strict=True), strict=True)
    return table_of_records(path, list(columns), rows)


def table_of_records(path: Path | str, header: list[str], rows: Iterable[tuple[str, Sequence[Any]]]) -> Table:
    placed = list(rows)
    places = [place.removeprefix(f"{path}, ") for place, _ in placed]
    is_by_line = all(place.startswith("line ") for place in places)
    return Table(
        path,
        header,
        [list(map(cell_text, values)) for _, values in placed],
        [place.removeprefix("line ") for place in places] if is_by_line else places,
        row_word="line" if is_by_line else "at",
    )


def cell_text(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(cell_text, value))
    text = value if isinstance(value, str) else "" if value is None else json.dumps(restore_whole_number(value))
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode()).strip()
