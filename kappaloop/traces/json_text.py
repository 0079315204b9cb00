"""JSON Lines and JSON documents, cut into records that know their line."""

import json
import re
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from typing import IO, Any

from pydantic_core import from_json

from kappaloop.core.errors import InputError
from kappaloop.files.text import MEGABYTE
from kappaloop.traces.messages.lists import is_message
from kappaloop.traces.values import TOO_DEEP, parse_json

_LINES_TO_TELL = 50
_NEXT_DOCUMENT = re.compile(r"(?<=\n}\n)(?=\s*\{)")
_SPACE = re.compile(r"[\s\ufeff]*")
_BETWEEN_ITEMS = re.compile(r"\s*([,\]])\s*")
UNDECODED = re.compile("[\udc80-\udcff]")
_DECODER = json.JSONDecoder()

# A record that cannot be parsed comes as its error, so that the caller can choose to go on.
Record = tuple[str, Any]


def split_records(name: str, stream: IO[str], *, limit: int) -> Iterator[Record]:
    """Yield (place, record or its error) from JSON Lines or JSON documents.

    `limit` bounds the characters of a line, or of a whole document.
    """
    lines = enumerate(iter(lambda: stream.readline(limit + 1), ""), start=1)
    opening, is_json_lines = _opening(lines)
    if not is_json_lines:
        line = opening[0][0]
        start = "".join(text for _, text in opening)
        yield from _documents(name, start + stream.read(max(limit + 1 - len(start), 0)), line, limit)
        return
    for line, text in chain(opening, lines):
        try:
            record = from_json(text if len(text) <= limit else "", cache_strings="keys")
        except (ValueError, TypeError):
            yield from _values(name, text, line, limit)
        else:
            yield f"{name}, line {line}", record


def _opening(lines: Iterator[tuple[int, str]]) -> tuple[list[tuple[int, str]], bool]:
    """The first lines, and whether they are JSON Lines.

    No document has two whole values in a row or ends on one, so damaged first lines do not hide JSON Lines.
    """
    opening: list[tuple[int, str]] = []
    was_whole = True
    for line, text in islice(dropwhile(lambda entry: entry[1].isspace(), lines), _LINES_TO_TELL):
        opening.append((line, text))
        if not text.isspace():
            is_whole = _is_whole(text)
            if is_whole and was_whole:
                return opening, True
            was_whole = is_whole
        if not text.endswith("\n"):
            break
    return opening, was_whole and len(opening) < _LINES_TO_TELL


def _is_whole(text: str) -> bool:
    try:
        return text.rstrip().endswith(("}", "]")) and _DECODER.decode(text) is not None
    except (ValueError, RecursionError):
        return False


def _documents(name: str, text: str, line: int, limit: int) -> Iterator[Record]:
    """Yield the records of a text that is not JSON Lines.

    Indented documents in a row are read one by one, so that a damaged one costs no other. A syntax error in an
    indented array costs that whole array.
    """
    is_series = len(text) <= limit and text.startswith("{") and text.partition("\n")[2].startswith((" ", "\t"))
    for document in _NEXT_DOCUMENT.split(text) if is_series else [text]:
        yield from _values(name, document, line, limit)
        line += document.count("\n")


def _values(name: str, text: str, first_line: int, limit: int) -> Iterator[Record]:
    """Yield the JSON values in `text`. There may be several in a row, as tools such as jq write them."""
    if len(text) > limit:
        raise InputError(
            f"{name}, line {first_line}: more than {limit // MEGABYTE} MB in one JSON value. "
            "Write one trace per line (JSON Lines)."
        )
    line = first_line
    counted = 0
    text = text.rstrip()
    if undecoded := UNDECODED.search(text):
        line += text.count("\n", 0, undecoded.start())
        yield name, InputError(f"{name}, line {line} is not UTF-8 text, as JSON must be. Save it as UTF-8.")
        return
    try:
        for start, end in _bounds(text):
            line = line + text.count("\n", counted, start)
            counted = start
            yield f"{name}, line {line}", _parsed(f"{name}, line {line}", text[start:end])
    except json.JSONDecodeError as error:
        place = f"{name}, line {first_line + error.lineno - 1}, column {error.colno}"
        loss = " The lines after it cannot be read either." if "\n" in text[error.pos :] else ""
        fix = f"Repair or remove that record.{loss}"
        if first_line == 1 and not text.lstrip().startswith(("{", "[")):
            fix = "Logs are read from JSON, JSON Lines, Parquet, or a table whose name ends in .csv or .tsv."
        yield name, InputError(f"{place}: not valid JSON ({error.msg}). {fix}")
    except RecursionError:
        yield name, InputError(f"{name}, line {line}: a record is {TOO_DEEP}")
    except ValueError:
        yield name, InputError(f"{name}, line {line}: a number is too long to read. Write it as text.")


def _bounds(text: str) -> Iterator[tuple[int, int]]:
    """Where each record starts and ends. The items of an array come one by one, so that each has its own line."""
    end = 0
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        value, end = _DECODER.raw_decode(text, start)
        if not isinstance(value, list) or not value or is_message(value[0]):
            yield start, end
            continue
        del value
        start = _SPACE.match(text, start + 1).end()  # type: ignore[union-attr]
        separator = ","
        while separator == ",":
            stop = _DECODER.raw_decode(text, start)[1]
            yield start, stop
            between = _BETWEEN_ITEMS.match(text, stop)
            start = between.end()  # type: ignore[union-attr]
            separator = between[1]  # type: ignore[index]


def _parsed(place: str, text: str) -> Any:
    try:
        return parse_json(text)
    except InputError as error:
        return InputError(f"{place}: {error}")
