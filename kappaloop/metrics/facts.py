"""Facts about a run that no log format has a field for, and that users keep in its metadata."""

import json
import re
from ast import literal_eval
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from kappaloop.metrics.settings import Fact

# Intervals take cubes of sums, which must not overflow.
LARGEST = 1e50


class MissingError(Exception):
    """A metric lacks an input. The message is the same for every run that lacks it, so that it can be counted."""


def _decoded(given: Any) -> Any:
    """Parse a list or an object that arrived as text. Anything else comes back as it is.

    Some tracers keep all metadata as text, so a list or an object arrives as JSON or as Python prints it.
    """
    if isinstance(given, str) and given.lstrip().startswith(("[", "{")):
        for read in (json.loads, literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return read(given)
    return given


def _items(given: Any) -> Any:
    """Put a single text in a list, unless it looks like a list that was cut short."""
    return [given] if isinstance(given, str) and not re.match(r"""\s*\[\s*["'{]""", given) else given


_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Items = Annotated[list[Any], BeforeValidator(_items)]


class Review(BaseModel):
    """An action that a person looked at."""

    overridden: bool
    seconds: _Amount | None = None


class Handoff(BaseModel):
    """Work that was passed to the agent `to`.

    `sent` is what the sender emitted, and `received` the receiver's input.
    """

    to: str
    sent: Annotated[dict[str, Any] | list[str] | None, BeforeValidator(_decoded)] = None
    received: dict[str, Any] | list[str] | str | None = None
    seconds: _Amount | None = None


def _flags(given: Any) -> Any:
    """Bring what a log says of flagged actions into a list. Some logs only count them."""
    if isinstance(given, str):
        try:
            given = float(given)
        except ValueError:
            return [] if given.strip().lower() in ("false", "no", "none") else [given]
    is_count = isinstance(given, int | float) and given >= 0 and given % 1 == 0
    if not is_count:
        return given
    return ["flagged in the log"] if given else []


_FORMS: dict[Fact, tuple[Any, str]] = {
    "duration_seconds": (_Amount, "a number from 0 up"),
    "cost": (_Amount, "a number from 0 up"),
    "finish_reason": (str, "text"),
    "allowed_calls": (Annotated[int, Field(ge=1)], "a whole number from 1 up"),
    "outcomes": (_Items, "a list"),
    "expected_outcomes": (_Items, "a list"),
    "expected_agents": (_Items, "a list"),
    "handoffs": (list[Handoff], "a list of objects with `to`"),
    "claimed_success": (bool, "true or false"),
    "flagged_actions": (Annotated[list[Any], BeforeValidator(_flags)], "a list or a count"),
    "escalated": (bool, "true or false"),
    "fallback": (bool, "true or false"),
    "reviews": (list[Review], "a list of objects with `overridden`"),
}
_READERS = {name: TypeAdapter(kind, config=ConfigDict(defer_build=True)) for name, (kind, _) in _FORMS.items()}


def given_fact(metadata: Mapping[str, Any], path: str) -> Any:
    """The value at a key, or at keys joined by dots; or None."""
    if path in metadata or "." not in path:
        return metadata.get(path)
    head, rest = path.split(".", 1)
    return given_fact(inner, rest) if isinstance(inner := _decoded(metadata.get(head)), Mapping) else None


def read_fact(metadata: Mapping[str, Any], name: Fact, path: str) -> Any:
    """Read and check the fact `name` at `path` in a run's metadata. None if the run does not have it."""
    given = given_fact(metadata, path)
    if (given := given if name == "finish_reason" else _decoded(given)) is None or given in ("", "null"):
        return None
    try:
        return _READERS[name].validate_python(given)
    except ValidationError:
        raise MissingError(f"metadata.{path} is not {_FORMS[name][1]}") from None
