"""The field map, which takes a trace's facts from a user's own keys."""

from collections.abc import Sequence
from typing import Any

from kappaloop.core.rubric import Frozen, Text
from kappaloop.traces.messages.lists import is_message
from kappaloop.traces.values import Json, decoded


class FieldMap(Frozen):
    """Where a user's records keep each fact about a trace, as a path such as info.task.actions.

    A mapped value beats the format's own. In a trace of spans, a path is looked up on each span from the root down:
    among its attributes and then its resource's, or in the record of a run or an observation.
    """

    id: Text | None = None
    """The name by which verdicts and labels find the run."""
    plan: Text | None = None
    """The agent's plan, as text or a list of steps."""
    reference: Text | None = None
    """The calls of a correct run."""
    expected: Text | None = None
    """The right answer. If it is taken from `metadata`, it is removed there."""
    success: Text | None = None
    """Whether the run succeeded."""
    group: Text | None = None
    """A name shared by runs that are not independent. `session` makes that the turns of a session, which `compare`
    would then pair as trials."""
    version: Text | None = None
    """The agent's version."""
    session: Text | None = None
    """The conversation of which the trace is a turn."""
    model: Text | None = None
    """The agent's model."""
    messages: Text | None = None
    """The list of messages."""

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
