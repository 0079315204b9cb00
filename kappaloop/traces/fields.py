"""The field map, which takes a trace's facts from a user's own keys."""

from collections.abc import Sequence
from typing import Any

from kappaloop.core.rubric import Frozen, Text
from kappaloop.traces.messages.lists import is_message
from kappaloop.traces.values import Json, decoded


class FieldMap(Frozen):
    """Where a user's records keep each fact about a trace, as a path such as info.task.actions."""

    id: Text | None = None
    plan: Text | None = None
    reference: Text | None = None
    expected: Text | None = None
    success: Text | None = None
    group: Text | None = None
    version: Text | None = None
    session: Text | None = None
    model: Text | None = None
    messages: Text | None = None

    @property
    def paths(self) -> dict[str, str]:
        """The paths that are set, by the key that each fact has in the native record."""
        return {"agent_version" if key == "version" else key: path for key, path in self if path}


def look_up(sources: Sequence[Json], path: str) -> Any:
    """The value at `path` in the first source that has one."""
    # A span's source is its attributes, so a path copied from the file can start with that word.
    ways = [each.split(".") for each in dict.fromkeys([path, path.removeprefix("attributes.")])]
    found = (_follow(source, steps) for steps in ways for source in sources)
    return next((value for value in found if value not in (None, "")), None)


def _follow(value: Any, steps: list[str]) -> Any:
    if not steps:
        return value
    value = decoded(value)
    if isinstance(value, list) and steps[0].removeprefix("-").isdecimal():
        return _follow(value[int(steps[0])], steps[1:]) if -len(value) <= int(steps[0]) < len(value) else None
    # A key can hold dots itself, as span attributes do.
    for length in range(len(steps), 0, -1) if isinstance(value, dict) else ():
        if (key := ".".join(steps[:length])) in value and (found := _follow(value[key], steps[length:])) is not None:
            return found
    return None


def path_to_messages(value: Any, depth: int = 4) -> str | None:
    """The path of the first list of messages in a record, as the field map would give it."""
    if isinstance(value, list) and value and is_message(value[0]):
        return ""
    inner = value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    for key, item in inner if depth else ():
        if (path := path_to_messages(item, depth - 1)) is not None:
            return f"{key}.{path}".removesuffix(".")
    return None
