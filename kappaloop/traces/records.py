"""A file opened by what its first bytes say it is."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from typing import IO, Any

from kappaloop.core.errors import InputError
from kappaloop.files.text import MEGABYTE
from kappaloop.traces.json_text import Record, split_records
from kappaloop.traces.sources import Source

MAX_LINE_MEGABYTES = 256


def read_records(source: Source) -> Iterator[Record]:
    """Yield (place, record) from JSON Lines or JSON, gzipped or not, or from an Inspect archive."""
    name = source.name
    limit = MAX_LINE_MEGABYTES * MEGABYTE
    with source.open() as opened:
        stream = opened if isinstance(opened, io.BufferedReader) else io.BufferedReader(_Raw(opened), MEGABYTE)
        try:
            if stream.peek(4).startswith(b"PK\x03\x04"):
                from kappaloop.traces.archives import read_archive

                yield from read_archive(name, stream, limit=limit)
                return
            binary = gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(b"\x1f\x8b") else stream
            encoding = json.detect_encoding(binary.peek(4)[:4])
            text = io.TextIOWrapper(binary, encoding=encoding, errors="surrogateescape")
            try:
                yield from split_records(name, text, limit=limit)
            finally:
                text.detach()  # Standard input is not ours to close.
        except UnicodeDecodeError:
            raise InputError(f"{name} is not UTF-8 text, as JSON must be. Save it with the encoding UTF-8.") from None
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
