"""A private copy of a SQLite store that cannot be written.

SQLite needs to write beside a store even to read its write-ahead log, and an earlier release's store needs migrating.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from kappaloop.core.errors import InputError

_TRIES = 5
_LOG_HEADER_BYTES = 32


def is_read_only(path: Path) -> bool:
    real = Path(os.path.realpath(path))
    return real.is_file() and not (os.access(real, os.W_OK) and os.access(real.parent, os.W_OK))


@contextmanager
def snapshot_of(path: Path) -> Iterator[Path]:
    """Copy the store with its log, which may hold the latest rows, to a folder that is deleted afterwards."""
    source = path.resolve()
    with TemporaryDirectory(prefix="kappaloop-") as folder:
        copy = Path(folder, source.name)
        try:
            is_whole = any(_copied_whole(source, copy) for _ in range(_TRIES))
        except OSError as error:
            raise InputError(
                f"The store {path} is read-only, so it is read from a copy, and copying failed: {error}. "
                "Check that its files can be read, and that the folder in TMPDIR has room."
            ) from None
        if not is_whole:
            raise InputError(f"The store {path} is read-only here, and keeps changing. Try again when it is at rest.")
        yield copy


def _copied_whole(source: Path, copy: Path) -> bool:
    """Whether the copy is of one moment. Someone may be writing through another mount."""
    before = _state_of(source)
    shutil.copyfile(source, copy)
    for ending in ("-wal", "-journal"):
        Path(f"{copy}{ending}").unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{source}{ending}", f"{copy}{ending}")
    return _state_of(source) == before


def _state_of(source: Path) -> tuple[int, int, bytes]:
    """A log that only grows is safe to copy. Its header changes when it starts again."""
    header = b""
    with suppress(FileNotFoundError), Path(f"{source}-wal").open("rb") as log:
        header = log.read(_LOG_HEADER_BYTES)
    status = source.stat()
    return status.st_size, status.st_mtime_ns, header
