"""What a reader is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from kappaloop.core.errors import InputError, excerpt
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.values import Json

# What exports and API responses wrap their records in. The last three are often empty beside something else.
WRAPPERS = ("data", "traces", "runs", "spans", "observations", "post", "patch", "raw_otel_json")
WRAPPERS_IF_FILLED = ("results", "records", "simulations")
# What reading a record raises when a value is not of the type that its format gives it.
BAD_RECORD = (InputError, AttributeError, IndexError, KeyError, OverflowError, TypeError, ValueError)


@dataclass(slots=True)
class TraceFragment:
    """A piece of a trace whose other pieces may be anywhere in the input.

    Once all is read, the pieces with the same `join` and `key` go to that function together. With no key, all those of
    one file go together.
    """

    join: Callable[[str, list["TraceFragment"]], Iterable[LoggedRun | InputError]]
    key: str | None
    value: Any
    place: str = ""


@dataclass(frozen=True)
class Format:
    """One log format: how to recognise its records, and how to read them.

    `names` are the values of --format that select it. `read` yields runs, parts, or records of another format.
    """

    names: tuple[str, ...]
    recognises: Callable[[Json], bool]
    read: Callable[[Json], Iterable[Any]]


def merged(versions: Iterable[Json]) -> Json:
    """One object from its updates, oldest first. An update leaves out, or leaves null, what it does not change."""
    return {key: value for version in versions for key, value in version.items() if value not in (None, {})}


def placed(place: str, error: Exception) -> InputError:
    if isinstance(error, InputError):
        return InputError(f"{place}: {error}")
    cause = f"the key {error} is missing" if isinstance(error, KeyError) else excerpt(str(error), 120)
    return InputError(f"{place}: the record does not have the shape of its format: {cause}. Repair or remove it.")
