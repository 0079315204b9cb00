"""CSV and Parquet tables, with a record in each row."""

import ast
import math
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from typing import IO, Any

from kappaloop.core.errors import InputError, excerpt
from kappaloop.files import cells
from kappaloop.files.frames import restore_whole_number
from kappaloop.files.table import stream_rows
from kappaloop.files.text import MEGABYTE
from kappaloop.traces.expected import OUTPUT_KEYS, with_empty_output
from kappaloop.traces.formats.input_output import ANSWER_KEYS, INPUT_KEYS, INPUT_OUTPUT
from kappaloop.traces.formats.registry import BUILTIN
from kappaloop.traces.json_text import UNDECODED, Record
from kappaloop.traces.messages.lists import is_message
from kappaloop.traces.messages.parts import is_part
from kappaloop.traces.objects import as_json
from kappaloop.traces.values import Json, decoded

_ROWS_AT_ONCE = 64
# What someone said stays text, even if it is "true" or "N/A".
_ANSWERS = frozenset(ANSWER_KEYS) - {"reference"}
_SPOKEN = frozenset({*INPUT_KEYS, *OUTPUT_KEYS, *_ANSWERS, "content", "value", "system", "system_prompt"})
_HEADER_NAMES = frozenset({"id", "messages", "conversations", "conversation", "role", *INPUT_KEYS, *OUTPUT_KEYS})
_FACTS = frozenset(
    {"tools", "plan", "reference", "success", "group", "session", "agent_version", "model", "started_at"}
)
_KNOWN_NAMES = _SPOKEN | _HEADER_NAMES | _FACTS
_NAME_ENDINGS = ("id", "group", "session", "version", "name")
_DAY_NUMBER = re.compile(r"[0-9]{5}([.,][0-9]+)?")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,18})(\.[0-9]+)?")


def read_csv(name: str, lines: Iterable[str], texts: Collection[str | None] = ()) -> Iterator[Record]:
    """Yield (place, record or its error) for each row. The columns in `texts` stay as they were typed."""
    for line, row in stream_rows(name, lines, header_names=_HEADER_NAMES):
        place = f"{name}, line {line}"
        if isinstance(row, InputError):
            yield place, row
        elif any(not cell.isascii() and UNDECODED.search(cell) for cell in row.values()):
            yield place, InputError(f'{place} is not UTF-8 text. Save the table as "CSV UTF-8".')
        elif _DAY_NUMBER.fullmatch(time := row.get("started_at", "").strip()):
            problem = f"started_at: {time} looks like a spreadsheet's count of days. Write it as 2026-01-31T09:00:00Z."
            yield place, InputError(f"{place}: {problem}")
        else:
            yield place, _record({column: _typed(column, cell, texts) for column, cell in row.items()})


def read_parquet(name: str, stream: IO[bytes]) -> Iterator[Record]:
    """Yield (place, record or its error) for each row."""
    for number, row in enumerate(_parquet_rows(name, stream), start=1):
        place = f"{name}, row {number}"
        try:
            record = _record({column: restore_whole_number(cell) for column, cell in as_json(row).items()})
        except InputError as error:
            yield place, InputError(f"{place}: {error}")
        else:
            yield place, record


def _parquet_rows(name: str, stream: IO[bytes]) -> Iterator[Json]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError(
            f"{name} needs the `parquet` extra. In a clone of kappaloop, run: pip install '.[parquet]'"
        ) from None
    with ExitStack() as stack:
        if not stream.seekable():  # The index of a Parquet file is at its end.
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
            stream = copy
        try:
            table = pyarrow.parquet.ParquetFile(stream, buffer_size=MEGABYTE, pre_buffer=False)
            for batch in table.iter_batches(_ROWS_AT_ONCE, use_threads=False):
                rows = batch.to_pylist(maps_as_pydicts="lossy")
                yield from (with_empty_output(_without_nulls(row), row) for row in rows)
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            cause = excerpt(str(error), 120)
            raise InputError(f"{name}: the Parquet data cannot be read ({cause}). Copy or export it again.") from None


def _without_nulls(value: Any) -> Any:
    """Parquet gives every object in a column the fields of all the others, as nulls."""
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: _without_nulls(item) for key, item in value.items() if not _is_null(item)}
    return _with_content(kept, value)


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _with_content(kept: Json, whole: Json) -> Json:
    """A message that says nothing is still a message."""
    return {"content": None} | kept if "role" in kept and "content" in whole and "content" not in kept else kept


def _typed(column: str, cell: str, texts: Collection[str | None]) -> Any:
    """What a cell of a CSV file held before it was made text. None if it is empty."""
    text = cell.strip()
    name = cells.identifier(column)
    if not text:
        return None
    if name in _SPOKEN or name == "id" or column in texts or len(text) > 40:
        return cell
    if cells.is_missing(text):
        return None
    if name.endswith(_NAME_ENDINGS):
        return text
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    return (float(text) if "." in text else int(text)) if _NUMBER.fullmatch(text) else cell


def _record(row: Json) -> Json:
    record = _with_content({column: _structure(cell) for column, cell in row.items() if cell is not None}, row)
    # Where a row is a message, JSON in its text stays as it was written, as a tool's result often is.
    if is_message(record):
        texts = [key for key in ("content", "output", "value") if isinstance(row.get(key), str)]
        record |= {key: row[key] for key in texts if not _holds_parts(record[key])}
    # A header typed as "Messages" means the same. The field map still finds a column as it is written.
    record = {
        name: cell for column, cell in record.items() if (name := cells.identifier(column)) in _KNOWN_NAMES
    } | record
    record = with_empty_output(record, row)
    if "messages" not in record:
        listed = [cell for column, cell in record.items() if _is_conversation(cell) and column.lower() not in _SPOKEN]
        if len(listed) == 1 and not any(each.recognises(record) for each in BUILTIN if each is not INPUT_OUTPUT):
            record["messages"] = listed[0]
    return record


def _is_conversation(cell: Any) -> bool:
    """Whether a cell holds a whole run. One that ends on the user's turn is a prompt, with its reply elsewhere."""
    return isinstance(cell, list) and len(cell) > 1 and all(map(is_message, cell)) and cell[-1].get("role") != "user"


def _holds_parts(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(is_part, value))


def _structure(cell: Any) -> Any:
    """The list or object that a cell holds as JSON or as Python prints it, or else the cell."""
    if not (isinstance(cell, str) and cell.lstrip().startswith(("[", "{"))):
        return cell
    value = decoded(cell)
    if isinstance(value, str):
        try:
            value = as_json(ast.literal_eval(cell.strip()))
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, InputError):
            return cell
    return value
