"""A file opened by what its first bytes say it is. Only CSV has no such mark, and goes by its name."""

import gzip
import io
import json
import zlib
from collections.abc import Collection, Iterator
from typing import IO, Any

from kappaloop.core.errors import InputError
from kappaloop.files.text import MEGABYTE
from kappaloop.traces.json_text import Record, split_records
from kappaloop.traces.sources import TABLE_SUFFIXES, Source
from kappaloop.traces.tables import read_csv, read_parquet

MAX_LINE_MEGABYTES = 256


def read_records(source: Source, *, text_columns: Collection[str | None] = ()) -> Iterator[Record]:
    """Yield (place, record) from JSON Lines, JSON or CSV, gzipped or not, or from Parquet or an Inspect archive."""
    name = source.name
    limit = MAX_LINE_MEGABYTES * MEGABYTE
    with source.open() as opened:
        stream = opened if isinstance(opened, io.BufferedReader) else io.BufferedReader(_Raw(opened), MEGABYTE)
        try:
            if stream.peek(4).startswith(b"PK\x03\x04"):
                from kappaloop.traces.archives import read_archive

                yield from read_archive(name, stream, limit=limit)
                return
            if stream.peek(4).startswith(b"PAR1"):
                yield from read_parquet(name, stream)
                return
            binary = gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(b"\x1f\x8b") else stream
            opening = binary.peek(4)[:4]
            is_table = name.lower().endswith(TABLE_SUFFIXES) and not opening.startswith((b"{", b"[{"))
            text = io.TextIOWrapper(binary, encoding=json.detect_encoding(opening), errors="surrogateescape")
            try:
                yield from read_csv(name, text, text_columns) if is_table else split_records(name, text, limit=limit)
            finally:
                text.detach()  # Standard input is not ours to close.
        except UnicodeDecodeError:
            raise InputError(f"{name} is not UTF-8 text. Save it with the encoding UTF-8.") from None
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InputError(f"{name}: the gzip data is damaged or cut off. Copy or export it again.") from None


class _Raw(io.RawIOBase):
    """Any object with `read`, as a stream that can be buffered and peeked at."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
