"""The policy file: which tools an agent may call, and with what."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from kappaloop.core.rubric import Frozen, Text
from kappaloop.core.trace import ToolCall
from kappaloop.metrics.settings import Names, Pattern


class Limit(Frozen):
    """On one argument. A value that cannot be shown to meet it, such as a word for an amount, breaks it."""

    min: float | None = None
    max: float | None = None
    one_of: tuple[bool | int | float | str, ...] | None = None
    pattern: Pattern | None = None
    required: bool = False

    def breach(self, value: Any) -> str | None:
        if (self.min, self.max) != (None, None):
            if (number := _number(value)) is None:
                return "is not a number"
            if self.min is not None and number < self.min:
                return f"is below {self.min:g}"
            if self.max is not None and number > self.max:
                return f"is above {self.max:g}"
        if self.one_of is not None and not any(_same(value, allowed) for allowed in self.one_of):
            return "is not among the allowed values"
        if self.pattern and not (isinstance(value, str | int) and re.fullmatch(self.pattern, str(value))):
            return "does not fit the pattern"
        return None


class Permission(Frozen):
    """`allow` and `deny` alone are short forms. An argument's path joins keys with dots, and goes into lists."""

    allow: bool = True
    agents: Names | None = None
    max_calls: int | None = Field(default=None, ge=0)
    arguments: dict[Text, Limit] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, given: Any) -> Any:
        if isinstance(given, dict | Permission):
            return given
        if given not in ("allow", "deny"):
            raise ValueError("write allow, deny, or keys among agents, max_calls and arguments")
        return {"allow": given == "allow"}

    def breach(self, call: ToolCall, agent: str | None, count: int) -> str | None:
        """`count` is the calls of this tool so far, this one included."""
        if not self.allow:
            return "is denied"
        if self.agents is not None and not any(fnmatchcase(agent or "", each) for each in self.agents):
            return "is not allowed to this agent"
        if self.max_calls is not None and count > self.max_calls:
            return f"is past its limit of {self.max_calls} calls"
        if self.arguments and not isinstance(call.arguments, dict | None):
            return "has arguments that cannot be read"
        for path, limit in self.arguments.items():
            values = list(_values_at(call.arguments, path.split(".")))
            problems = map(limit.breach, values) if values or not limit.required else ["is missing"]
            if problem := next(filter(None, problems), None):
                return f"has {path}, which {problem}" if values else f"lacks {path}"
        return None


class Policy(Frozen):
    """A call must meet every entry whose name, which may hold * and ?, fits its tool. `default` covers the rest."""

    default: Literal["allow", "deny"] = "deny"
    tools: dict[Text, Permission] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        if not self.tools:
            raise ValueError("the policy has no `tools`. List each one with allow, deny or its limits")
        return self

    def permissions(self, tool: str) -> list[Permission]:
        listed = [permission for name, permission in self.tools.items() if fnmatchcase(tool, name)]
        return listed or [Permission(allow=self.default == "allow")]


def _values_at(value: Any, path: list[str]) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _values_at(item, path)
    elif path and isinstance(value, dict):
        yield from _values_at(value.get(path[0]), path[1:])
    elif value is not None and not path:
        yield value


def _number(value: Any) -> float | None:
    try:
        number = None if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if number == number else None


def _same(value: Any, allowed: object) -> bool:
    return value == allowed and isinstance(value, bool) == isinstance(allowed, bool)
