"""What a reader is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from kappaloop.traces.run import Run
from kappaloop.traces.values import Json


@dataclass(slots=True)
class Part:
    """A piece of a trace whose other pieces may be anywhere in the input.

    Once all is read, the parts with one `join` and `key` go to that function together. No key means the whole file.
    """

    join: Callable[[str, list["Part"]], Iterable[Run]]
    key: str | None
    value: Any
    place: str = ""


@dataclass(frozen=True)
class Format:
    """`names` are the values of --format that select it. `read` yields runs, parts, or records of another format."""

    names: tuple[str, ...]
    recognises: Callable[[Json], bool]
    read: Callable[[Json], Iterable[Any]]


def merged(versions: Iterable[Json]) -> Json:
    """One object from its updates, oldest first. An update leaves out, or leaves null, what it does not change."""
    return {key: value for version in versions for key, value in version.items() if value not in (None, {})}
