"""Inspect's .eval files: ZIP archives with one JSON document for each sample."""

import io
import sys
from collections.abc import Iterator
from typing import IO, Any

from kappaloop.core.errors import InputError
from kappaloop.files.text import MEGABYTE
from kappaloop.traces.values import parse_json

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile  # Newer logs are packed with Zstandard.


def read_archive(name: str, stream: IO[bytes], *, limit: int) -> Iterator[tuple[str, Any]]:
    """Yield (place, record or its error). `limit` bounds each unpacked member, and an archive read from a stream."""
    too_large = f"more than {limit // MEGABYTE} MB"
    if not stream.seekable():
        stream = io.BytesIO(content := stream.read(limit + 1))
        if len(content) > limit:
            raise InputError(f"{name}: {too_large} of archive in a stream. Copy it to a local file.")

    def member(path: str) -> Any:
        if archive.getinfo(path).file_size > limit:
            return InputError(f"{name}, {path}: {too_large} in one JSON value. Remove that sample.")
        try:
            return parse_json(archive.read(path).decode())
        except Exception as error:  # Each compression method has errors of its own.
            return InputError(f"{name}, {path}: cannot be read ({error}). Copy or export the log again.")

    try:
        archive = zipfile.ZipFile(stream)
    except zipfile.BadZipFile:
        raise InputError(f"{name}: the ZIP data is damaged or cut off. Copy or export it again.") from None
    paths = dict.fromkeys(archive.namelist())
    # A log that is still being written has only the second.
    header = next((member(path) for path in ("header.json", "_journal/start.json") if path in paths), None)
    if isinstance(header, InputError):
        raise header
    if not isinstance(header, dict):
        raise InputError(f"{name} is a ZIP file but no Inspect log. Unpack it.")
    for path in paths:
        if path.startswith("samples/") and path.endswith(".json"):
            sample = member(path)
            record = sample if isinstance(sample, InputError) else {"eval": header.get("eval"), "sample": sample}
            yield f"{name}, {path}", record
