"""Text files in, and whole files out."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from kappaloop.core.errors import InputError

MEGABYTE = 1024 * 1024


def check_readable(path: Path, *, max_megabytes: int | None = None) -> None:
    """Refuse a path that is missing, a folder, or past a size limit."""
    if not path.exists():
        raise InputError(f"{path}: no such file. Check the path.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the files in it instead.")
    if max_megabytes is not None and path.stat().st_size > max_megabytes * MEGABYTE:
        raise InputError(f"{path} is larger than the limit of {max_megabytes} MB. Split or trim it.")


def read_text(path: Path, *, max_megabytes: int = 5) -> str:
    """Read UTF-8, UTF-16 with a byte-order mark, or Windows-1252, with any line ends as "\\n"."""
    from bs4.dammit import UnicodeDammit

    check_readable(path, max_megabytes=max_megabytes)
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def check_writable(path: Path) -> None:
    """Refuse an output path before any work is spent on its content."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{path} cannot be written. Give the name of a file in a writable folder.")


def write_text(path: Path, text: str, *, mode: int = 0o666) -> None:
    write_bytes(path, text.encode(errors="replace"), mode=mode)


def write_bytes(path: Path, content: bytes, *, mode: int = 0o666) -> None:
    with replacing(path, mode=mode) as stream:
        stream.write(content)


@contextmanager
def replacing(path: Path, *, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """Replace a file in one step, so that no reader ever sees half of it."""
    check_writable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        draft.touch(mode)
        with draft.open("wb") as stream:
            yield stream
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_output(out: Path | None, inputs: Iterable[Path | None], *, flag: str = "--out") -> None:
    """Refuse, before any work, an output that cannot be written or would destroy an input."""
    if out is None:
        return
    check_writable(out)
    if out.resolve() in {path.resolve() for path in inputs if path}:
        raise InputError(f"{flag} would overwrite {out}, which this command reads. Choose another name.")
