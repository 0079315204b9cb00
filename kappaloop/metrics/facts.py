"""Facts about a run that no log format has a field for, and that users keep in its metadata."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from kappaloop.metrics.settings import Fact


class MissingError(Exception):
    """A metric lacks an input. The message is the same for every run that lacks it, so that it can be counted."""


_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Items = Annotated[list[Any], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]


class Review(BaseModel):
    """An action that a person looked at."""

    overridden: bool
    seconds: _Amount | None = None


class Handoff(BaseModel):
    """`sent` is what the sender emitted, and `received` the receiver's input."""

    to: str
    sent: dict[str, Any] | list[str] | None = None
    received: dict[str, Any] | list[str] | str | None = None
    seconds: _Amount | None = None


def _flags(given: Any) -> Any:
    """Some logs only count the flagged actions."""
    return ["flagged in the log"] * bool(given) if isinstance(given, int) else given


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
    "flagged_actions": (Annotated[_Items, BeforeValidator(_flags)], "a list or a count"),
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
    return given_fact(inner, rest) if isinstance(inner := metadata.get(head), Mapping) else None


def read_fact(metadata: Mapping[str, Any], name: Fact, path: str) -> Any:
    """None if the run does not have it."""
    if (given := given_fact(metadata, path)) is None or given == "":
        return None
    try:
        return _READERS[name].validate_python(given)
    except ValidationError:
        raise MissingError(f"metadata.{path} is not {_FORMS[name][1]}") from None
