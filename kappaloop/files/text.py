"""Text files in, and whole files out."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from kappaloop.core.errors import InputError
from kappaloop.core.warning import warn_caller
from kappaloop.files.kinds import FileKind

MEGABYTE = 1024 * 1024
_SHOWN_EITHER_SIDE = 60
_OPEN_STREAM = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/\w+/fd/\d+")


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
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
    text = (decoded.unicode_markup or "").replace("\r\n", "\n").replace("\r", "\n")
    encoding = decoded.original_encoding or "utf-8"
    if decoded.contains_replacement_characters or not encoding.lower().startswith("utf"):
        _warn_of_encoding(path, encoding, text)
    return text


def _warn_of_encoding(path: Path, encoding: str, text: str) -> None:
    """Almost any bytes are valid Windows-1252, so only a person can tell whether the text came out right."""
    if found := re.search(r"[^\0-\x7f]", text):
        before, after = text[: found.start()], text[found.start() :]
        line = before.rpartition("\n")[2][-_SHOWN_EITHER_SIDE:] + after[:_SHOWN_EITHER_SIDE].partition("\n")[0]
        number = before.count("\n") + 1
        warn_caller(
            f"{path} is not valid UTF-8, and was read as {encoding.title()}. Line {number} then reads {line!r}. "
            "If that is garbled, save the file as UTF-8 and run this again."
        )


def is_stream(path: Path) -> bool:
    """Whether the path is a pipe, a device or an open stream such as /dev/stdout, which must not be replaced."""
    return bool(_OPEN_STREAM.fullmatch(str(path))) or (path.exists() and not path.is_file() and not path.is_dir())


def check_writable(path: Path) -> None:
    """Refuse an output path before any work is spent on its content."""
    if is_stream(path):
        return
    target = _followed(path)
    folder = next((parent for parent in target.parents if parent.exists()), target)
    if target.is_dir() or target.is_symlink() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{path} cannot be written. Give the name of a file in a writable folder.")


def write_text(path: Path, text: str, *, mode: int = 0o666) -> None:
    write_bytes(path, text.encode(errors="replace"), mode=mode)


def write_bytes(path: Path, content: bytes, *, mode: int = 0o666) -> None:
    with replacing(path, mode=mode) as stream:
        stream.write(content)


@contextmanager
def replacing(path: Path, *, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """Replace a file in one step, so that no reader ever sees half of it.

    A link is followed, and a pipe is written to. A file keeps its owner, and its permissions as far as `mode` allows.
    """
    check_writable(path)
    if is_stream(path):
        with path.open("ab") as stream:
            yield stream
        return
    target = _followed(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    old = target.stat() if target.exists() else None
    try:
        draft.touch(0o600 if old else mode)
        with draft.open("wb") as stream:
            yield stream
        if old:
            _take_over(draft, old, mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _take_over(draft: Path, old: os.stat_result, mode: int) -> None:
    if hasattr(os, "chown"):
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):  # Only root may give a file away.
                os.chown(draft, owner, group)
    with suppress(OSError):  # Some mounts have no permissions.
        draft.chmod(stat.S_IMODE(old.st_mode) & (mode | 0o111))


def _followed(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links.


def check_output(
    out: Path | None, inputs: Iterable[Path | None], *, flag: str = "--out", kind: FileKind | None = None
) -> None:
    """Refuse, before any work, an output that cannot be written, or would destroy an input or another kind of file."""
    if out is None or is_stream(out):
        return
    check_writable(out)
    if _followed(out) in {_followed(path) for path in inputs if path}:
        raise InputError(f"{flag} would overwrite {out}, which this command reads. Choose another name.")
    if kind:
        kind.check(out, flag=flag)
