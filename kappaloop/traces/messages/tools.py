"""The definitions of the tools that an agent was offered."""

from functools import lru_cache
from typing import Any

from pydantic_core import from_json, to_json

from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.trace import Tool
from kappaloop.traces.values import decoded, first, mapping


def read_tools(listed: Any) -> tuple[Tool, ...]:
    if isinstance(listed, str):  # Data sets keep them as JSON text, since their schemas differ from row to row.
        listed = None if listed.strip() in ("", "null") else decoded(listed)
    if not isinstance(listed, list | None):
        raise InputError(f"tools: expected a list, not {excerpt(listed)}.")
    return _read_once(to_json(listed)) if listed else ()


def tools_in(value: Any) -> tuple[Tool, ...]:
    """The tool definitions that can be made out in what a tracing tool recorded."""
    listed = decoded(value)
    entries = map(decoded, listed) if isinstance(listed, list) else ()
    return read_tools([each for entry in entries for each in _definitions(entry) if _name(each)])


@lru_cache(maxsize=64)
def _read_once(encoded: bytes) -> tuple[Tool, ...]:
    """Read a JSON list of tool definitions. It is cached, so runs that offer the same tools (most do) share a copy."""
    tools = []
    for entry in from_json(encoded):
        for function in _definitions(entry):
            if not (name := _name(function)):
                raise InputError(f"each entry of `tools` needs a `name`, found {excerpt(entry)}.")
            schema = first(function, "parameters", "input_schema", "inputSchema", "parameters_json_schema")
            schema = schema["json"] if mapping(schema).keys() == {"json"} else schema
            tools.append(Tool(name=str(name), description=str(function.get("description") or ""), parameters=schema))
    return tuple(tools)


def _definitions(entry: Any) -> list[Any]:
    entry = decoded(entry)
    declared = first(mapping(entry), "function_declarations", "functionDeclarations")
    return declared if isinstance(declared, list) else [first(mapping(entry), "function", "toolSpec") or entry]


def _name(function: Any) -> Any:
    # Hosted tools such as web_search have a type and no name.
    return mapping(function).get("name") or mapping(function).get("type")
