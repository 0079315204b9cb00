"""A message and a tool call, free of any dialect. They can change until the trace is built."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.span import Tokens
from kappaloop.core.trace import Role
from kappaloop.traces.values import Json, decoded, first, name_in, parse_json

_NAME_KEYS = ("name", "toolName", "tool_name", "function_name", "tool.name")
_ARGUMENT_KEYS = ("arguments", "args", "input", "kwargs", "parameters", "tool.args")
_ID_KEYS = ("call_id", "tool_call_id", "toolCallId", "toolUseId", "id")
_KEYS_OF_A_BARE_CALL = frozenset({*_NAME_KEYS, *_ID_KEYS, "type", "function", "span_id"})


@dataclass(slots=True)
class Call:
    """A tool call while a trace is being read.

    `is_settled` means that no later message holds its result. `is_unasked` means that only a tool's span records it,
    though the model's replies were captured and should have.
    """

    name: str
    arguments: Any = None
    id: str = ""
    span_id: str | None = None
    result: str | None = None
    failed: bool = False
    is_settled: bool = False
    is_unasked: bool = False


@dataclass(slots=True)
class Message:
    """A message while a trace is being read, free of any dialect.

    With the role `tool`, this is the result of the call `call_id` to `tool_name`. Otherwise `agent` names the speaker,
    and `has_unknown_role` says that the log gave that name as a role. `has_unread_call` says that its text has the
    marks of a call, and was left as it is.
    """

    role: Role
    text: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    agent: str | None = None
    call_id: str = ""
    failed: bool = False
    span_id: str | None = None
    model: str | None = None
    tokens: Tokens | None = None
    time: int | None = None
    tool_name: str | None = None
    answer_start: int | None = None
    has_unknown_role: bool = False
    has_unread_call: bool = False
    position: int | None = None


def read_call(call: Any) -> Call:
    """Read a call in OpenAI's nested form, or in any flat one."""
    if not isinstance(call, dict) and not isinstance(call := decoded(call), dict):
        raise _unnamed(call)
    function = call.get("function")
    body = function if isinstance(function, dict) else call
    # Inspect writes the name itself under `function`.
    if not (name := body.get("name") or first(body, *_NAME_KEYS) or (body is call and function)):
        raise _unnamed(call)
    arguments = body["arguments"] if "arguments" in body else _other_arguments(body)
    # A Responses item has an `id` of its own, and its result names the `call_id`.
    call_id = (body is not call and call.get("id")) or call.get("call_id") or call.get("id") or first(call, *_ID_KEYS)
    arguments = parsed_arguments(arguments) if isinstance(arguments, str) else arguments
    return Call(str(name), arguments, str(call_id or ""), name_in(call["span_id"]) if "span_id" in call else None)


def _unnamed(call: Any) -> InputError:
    return InputError(f"a tool call needs a `name` and `arguments`, found {excerpt(call)}.")


def parsed_arguments(arguments: str) -> Any:
    try:
        return parse_json(arguments or "{}")
    except (ValueError, InputError):
        return arguments  # Broken arguments are the agent's fault, for the judge to see.


def _other_arguments(call: Json) -> Any:
    if call.keys().isdisjoint(_ARGUMENT_KEYS) and not call.keys() <= _KEYS_OF_A_BARE_CALL:
        raise InputError(f"the call {excerpt(call)} has no `arguments`. Put them under that key.")
    return first(call, *_ARGUMENT_KEYS)


def merge_turns(messages: Iterable[Message]) -> list[Message]:
    """Join the agent's neighbouring messages, for formats that write one turn as several."""
    merged: list[Message] = []
    for role, group in groupby(messages, key=lambda message: message.role):
        neighbours = list(group)
        merged += [as_one_turn(neighbours)] if role == "assistant" else neighbours
    return merged


def as_one_turn(pieces: list[Message]) -> Message:
    """Join the pieces of one turn into the first of them. The last count of tokens among them is the final one."""
    turn = pieces[0]
    if len(pieces) > 1:
        for number, each in enumerate(pieces):
            if each.answer_start is not None or any(call.is_settled for call in each.calls):
                turn.answer_start = len(
                    joined(*(piece.text for piece in pieces[:number]), each.text[: each.answer_start])
                )
                break
        turn.text = joined(*(each.text for each in pieces))
        turn.reasoning = joined(*(each.reasoning for each in pieces))
        turn.calls = [call for each in pieces for call in each.calls]
        for each in pieces:
            turn.tokens = each.tokens or turn.tokens
            turn.time = each.time or turn.time
    return turn


def joined(*texts: str) -> str:
    return "\n".join(filter(None, texts))
