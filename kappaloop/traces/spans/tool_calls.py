"""The call that a tool span records, out of the wrappers that tracing puts around it."""

from typing import Any

from kappaloop.traces.messages.lists import is_message, read_messages
from kappaloop.traces.messages.message import Call
from kappaloop.traces.messages.parts import block_text
from kappaloop.traces.messages.payloads import HIDDEN
from kappaloop.traces.values import as_text, decoded, mapping, name_in, python_literal

_MCP_RESULT_KEYS = frozenset({"content", "isError", "is_error", "structuredContent", "meta", "_meta"})


def executed_call(name: Any, arguments: Any, output: Any, call_id: Any = None) -> Call:
    """The call that a tool span records, without the wrappers that tracing adds.

    Its arguments and result are None where they were not captured.
    """
    call = Call(str(name or "(unnamed)"), _unwrap_arguments(arguments), name_in(call_id) or "")
    value = decoded(output)
    if mapping(value).keys() in ({"output"}, {"outputs"}, {"output", "kwargs"}):
        output = value = value.get("output", value.get("outputs"))
    is_tool_message = (
        is_message(value) and (found := read_messages([value], lenient=True)[0]) and found[0].role == "tool"
    )
    if is_tool_message:
        call.result = found[0].text
        call.failed = found[0].failed
        call.id = call.id or found[0].call_id
    elif isinstance(mapping(value).get("content"), list) and value.keys() <= _MCP_RESULT_KEYS:
        call.result = block_text(value["content"])
        call.failed = bool(value.get("isError") or value.get("is_error"))
    elif output is not None and output != HIDDEN:
        call.result = (
            block_text(value) if isinstance(value, list) else as_text(value if isinstance(value, str) else output)
        )
    return call


def _unwrap_arguments(given: Any) -> Any:
    value: Any = {} if given == "" else None if given == HIDDEN else python_literal(decoded(given))
    keys = mapping(value).keys()
    if keys >= {"args", "kwargs"} and isinstance(value["kwargs"], dict):
        return {"args": value["args"], **value["kwargs"]} if value["args"] else value["kwargs"]
    if "input_str" in keys:
        return value.get("inputs") or python_literal(decoded(value["input_str"]))
    if "args" in keys and value.get("type") == "tool_call":
        return value["args"]
    if keys == {"input"} and isinstance(inner := python_literal(decoded(value["input"])), dict):
        return inner
    return value
