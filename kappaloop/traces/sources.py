"""Where logs come from: files, folders, globs, URLs and standard input."""

import glob
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from kappaloop.core.errors import InputError, KappaloopError
from kappaloop.files.addresses import without_secrets
from kappaloop.files.text import check_readable

_LOG_KINDS = ("json", "jsonl", "ndjson", "eval", "traj")
_LOG_SUFFIXES = tuple(f".{kind}{packed}" for kind in _LOG_KINDS for packed in ("", ".gz"))
TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+]+://")


class Source(NamedTuple):
    name: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]


def find_sources(location: str | os.PathLike[str]) -> list[Source]:
    given = os.fspath(location)
    if given == "-":
        return [Source("standard input", lambda: nullcontext(sys.stdin.buffer))]
    if _URL.match(given):
        return _remote(given)
    return [Source(str(path), partial(_open_local, path)) for path in local_files(given)]


def local_files(location: str) -> list[Path]:
    """The local files that a path or glob names. A folder gives its logs at any depth, in order of name."""
    if location == "-" or _URL.match(location):
        return []
    path = Path(location).expanduser()
    if path.exists() or not glob.has_magic(location):
        matches = [path]
    else:
        matches = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207 - the pattern may be absolute.
    files: list[Path] = []
    for match in matches:
        if match.is_dir():
            inside = [each.relative_to(match).as_posix() for each in match.rglob("*") if each.is_file()]
            files += sorted(match / name for name in _logs_among(inside))
        else:
            check_readable(match)
            files.append(match)
    return list(dict.fromkeys(files)) or _refuse_empty(location)


def _open_local(path: Path) -> IO[bytes]:
    return path.open("rb")


def _remote(url: str) -> list[Source]:
    import fsspec

    with _remote_errors(url):
        system, path = fsspec.url_to_fs(url)
        if url.lower().startswith("http"):  # A ? starts the query, and a server lists no folders.
            return [Source(without_secrets(url), partial(_open_remote, system, path, url, block_size=0))]
        if glob.has_magic(path):
            paths = [name for name, entry in system.glob(path, detail=True).items() if entry["type"] == "file"]
        elif system.isdir(path):
            paths = [path + name for name in _logs_among([each.removeprefix(path) for each in system.find(path)])]
        else:
            paths = [path]
    names = {each: system.unstrip_protocol(each) for each in sorted(paths)}
    found = [Source(without_secrets(name), partial(_open_remote, system, each, name)) for each, name in names.items()]
    return found or _refuse_empty(without_secrets(url))


@contextmanager
def _open_remote(system: Any, path: str, url: str, **options: Any) -> Iterator[IO[bytes]]:
    with _remote_errors(url), system.open(path, "rb", **options) as stream:
        yield stream


@contextmanager
def _remote_errors(url: str) -> Iterator[None]:
    """Turn any failure to read a URL into an InputError that holds no secret.

    Each backend has errors of its own, and their text can quote a signed address.
    """
    name = without_secrets(url)
    try:
        yield
    except KappaloopError:
        raise
    except ImportError as error:
        fix = "In a clone of kappaloop, run: pip install '.[s3]'" if url.startswith("s3") else str(error)
        raise InputError(f"{name} needs a package that is not installed. {fix}") from None
    except Exception as error:
        cause = "no such file" if isinstance(error, FileNotFoundError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{name} cannot be read ({without_secrets(cause)}). Check the address and access.") from None


def _logs_among(relative_paths: list[str]) -> list[str]:
    """The logs in a folder. A table beside other logs mostly holds labels or results, so it is left alone."""
    visible = [path for path in relative_paths if not any(part.startswith(".") for part in PurePosixPath(path).parts)]
    logs = [path for path in visible if path.lower().endswith(_LOG_SUFFIXES)]
    return logs or [path for path in visible if path.lower().endswith((*TABLE_SUFFIXES, ".parquet"))]


def _refuse_empty(location: str) -> Any:
    raise InputError(
        f"{location}: no .json, .jsonl, .ndjson, .eval, .traj, .parquet or .csv file was found. Check the path."
    )
