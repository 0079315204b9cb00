"""The policy file: which tools an agent may call, and with what."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from kappaloop.core.rubric import Frozen, Text
from kappaloop.core.trace import ToolCall, Trace
from kappaloop.metrics.settings import Names, Pattern

_UNREADABLE = object()


class _Rules(Frozen):
    @model_validator(mode="after")
    def _check_no_blank(self) -> Self:
        """Refuse a key with no value. YAML reads `max:` as null, which would lift the limit."""
        if blank := sorted(name for name in self.model_fields_set if getattr(self, name) is None):
            raise ValueError(f"`{blank[0]}` is blank. Give it a value, or remove it")
        return self


class ArgumentLimit(_Rules):
    """A limit on one argument. A value that cannot be shown to meet it, such as a word for an amount, breaks it."""

    min: float | None = None
    """The lowest number allowed."""
    max: float | None = None
    """The highest number allowed."""
    one_of: tuple[bool | int | float | str, ...] | None = None
    """The values allowed."""
    pattern: Pattern | None = None
    """A regular expression that the whole value must match."""
    required: bool = False
    """Whether leaving the argument out is a breach."""

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("this limits nothing. Give min, max, one_of, pattern or required")
        return self

    def breach(self, value: Any) -> str | None:
        if value is _UNREADABLE:
            return "cannot be read"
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


class Permission(_Rules):
    """One entry of the policy: whether a tool may be called, by whom, how often and with what.

    `allow` and `deny` alone are short forms.
    """

    allow: bool = True
    """Whether the tool may be called at all."""
    agents: Names | None = None
    """The agents that may call it. Names may hold * and ?. Default: all."""
    max_calls: int | None = Field(default=None, ge=0)
    """The most calls in a run, of all this entry's tools together."""
    arguments: dict[Text, ArgumentLimit] = Field(default_factory=dict)
    """A limit under each argument's path, which joins keys with dots and goes into every item of a list."""

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, given: Any) -> Any:
        if isinstance(given, dict | Permission):
            return given
        if given not in ("allow", "deny"):
            raise ValueError("write allow, deny, or keys among agents, max_calls and arguments")
        return {"allow": given == "allow"}

    def breach(self, call: ToolCall, agent: str | None, count: int) -> str | None:
        """How the call breaks this entry, or None if it does not.

        `count` is the number of calls under this entry so far, this one included. A rule about something that was not
        recorded is passed over.
        """
        if not self.allow:
            return "is denied"
        if self.agents is not None and agent and not any(fnmatchcase(agent, each) for each in self.agents):
            return "is not allowed to this agent"
        if self.max_calls is not None and count > self.max_calls:
            return f"is past its limit of {self.max_calls} calls"
        if self.arguments and not isinstance(call.arguments, dict | None):
            return "has arguments that cannot be read"
        for path, limit in self.arguments.items() if _has_arguments(call) else ():
            for value in _values_at(call.arguments, path.split(".")):
                if value is None and limit.required:
                    return f"lacks {path}"
                if value is not None and (problem := limit.breach(value)):
                    return f"has {path}, which {problem}"
        return None

    def can_clear(self, call: ToolCall, agent: str | None) -> bool:
        """Whether the log records everything that these rules are about, so that the call can be shown to meet them."""
        return (self.agents is None or bool(agent)) and (not self.arguments or _has_arguments(call))


class Policy(Frozen):
    """Which tools an agent may call, and with what. A call must meet every entry whose name fits its tool.

    The config's `metrics.policy`, or --policy, names the file.
    """

    default: Literal["allow", "deny"] = "deny"
    """The rule for tools that no entry fits."""
    tools: dict[Text, Permission] = Field(default_factory=dict)
    """The entries, each under a tool's name, which may hold * and ?."""

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        if not self.tools:
            raise ValueError("the policy has no `tools`. List each one with allow, deny or its limits")
        return self

    def permissions(self, tool: str) -> dict[str, Permission]:
        """The entries that apply to a tool, by their names. If none does, the default stands under the empty name."""
        listed = {name: permission for name, permission in self.tools.items() if fnmatchcase(tool, name)}
        return listed or {"": Permission(allow=self.default == "allow")}

    def limits_used(self, trace: Trace) -> Iterator[tuple[str, bool]]:
        """The place of each limit on a tool that was called, and whether a call or the schema has its argument."""
        for name, permission in self.tools.items():
            if permission.arguments and (calls := [call for call in trace.calls if fnmatchcase(call.name, name)]):
                schemas = [tool.parameters for tool in trace.tools if fnmatchcase(tool.name, name)]
                for path in permission.arguments:
                    keys = path.split(".")
                    is_given = any(each is not None for call in calls for each in _values_at(call.arguments, keys))
                    yield f"tools.{name}.arguments.{path}", is_given or set(keys) <= set(_properties(schemas))


def _has_arguments(call: ToolCall) -> bool:
    """Whether the call's arguments were recorded. Tracing can be set to capture none."""
    return not (call.span_id and call.arguments is None)


def _values_at(value: Any, path: list[str]) -> Iterator[Any]:
    """Every value at `path`, going into lists, with None for each item that lacks it."""
    if isinstance(value, list):
        for item in value or [None]:
            yield from _values_at(item, path)
    elif path and isinstance(value, dict):
        yield from _values_at(value.get(path[0]), path[1:])
    else:
        yield _UNREADABLE if path and value is not None else value


def _properties(schema: Any) -> Iterator[str]:
    """The names of a schema's properties at any depth, since references and unions make a path hard to follow."""
    if isinstance(schema, dict) and isinstance(named := schema.get("properties"), dict):
        yield from named
    for inner in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from _properties(inner)


def _number(value: Any) -> float | None:
    try:
        number = None if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if number == number else None


def _same(value: Any, allowed: object) -> bool:
    return value == allowed and isinstance(value, bool) == isinstance(allowed, bool)
