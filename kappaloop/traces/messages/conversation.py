"""Messages sorted into instructions, a task and steps, with each result on its call."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

from kappaloop.core.span import Span
from kappaloop.core.trace import Step, ToolCall
from kappaloop.traces.messages.message import Call, Message
from kappaloop.traces.messages.open_calls import OpenCalls
from kappaloop.traces.times import moment
from kappaloop.traces.values import as_text, decoded, mapping

Built = TypeVar("Built")

_new = object.__new__
_set = object.__setattr__
_MCP_ERROR_IN_PYTHON = re.compile(r"isError(=|': )True[)}]?$")


class Conversation(NamedTuple):
    """`turns` has the message behind each of the `steps`."""

    instructions: str
    task: str
    steps: tuple[Step, ...]
    spans: list[Span]
    turns: list[Message]
    repeated_ids: set[str]
    steps_before_task: int


def converse(messages: Iterable[Message], *, make_spans: bool) -> Conversation:
    """Sort messages into instructions, a task and steps, and put each result on its call.

    With `make_spans`, a message that carries a time, a model or tokens gets a span to hold them.
    """
    instructions: list[str] = []
    task: list[str] = []
    turns: list[Message] = []
    spans: list[Span] = []
    open_calls = OpenCalls()
    last_result = None
    before_task = 0
    for message in messages:
        role = message.role
        is_measured = make_spans and (message.time or message.tokens or message.model)
        if role == "tool" and (call := open_calls.answer(message)):
            last_result = message
            if is_measured:
                spans.append(_span_of(message, len(spans), call.name))
                call.span_id = spans[-1].id
        elif role == "tool" and last_result and _is_copy(message, last_result):
            continue
        elif role == "system" and not turns:
            instructions.append(message.text)
        elif role == "user" and not (turns and task):
            task.append(message.text)
            before_task = len(turns)
        else:
            last_result = None
            if message.calls:
                open_calls.add(message.calls)
            if is_measured and role == "assistant":
                spans.append(_span_of(message, len(spans)))
                message.span_id = spans[-1].id
            if message.text or message.calls or message.reasoning or role == "tool":
                turns.append(message)
    if open_calls.repeated_ids and any(call.result is None for turn in turns for call in turn.calls):
        turns = _without_copied_calls(turns)
    steps = tuple(map(_step_of, turns))
    opening = "\n\n".join(instructions), "\n\n".join(task)
    return Conversation(*opening, steps, spans, turns, open_calls.repeated_ids, before_task)


def call_key(call: Call) -> tuple[str, str, str] | None:
    """What is equal for two records of one call. None if it has no id of its own to show that."""
    return (call.id, call.name, as_text(call.arguments)) if call.id and call.id != call.name else None


def _is_copy(result: Message, earlier: Message) -> bool:
    return bool(result.call_id) and (result.call_id, result.text) == (earlier.call_id, earlier.text)


def _without_copied_calls(turns: list[Message]) -> list[Message]:
    """The turns, without the calls that were logged twice and run once.

    A copy has no result. It stands in the same turn as its call, or in the turn before one that was answered.
    """
    kept: list[Message] = []
    answered_next: set[object] = set()
    for turn in reversed(turns):
        answered = {call_key(call) for call in turn.calls if call.result is not None} - {None}
        known = answered | answered_next
        calls = []
        for call in turn.calls:
            if call.result is not None or (key := call_key(call)) is None:
                calls.append(call)
            elif key not in known:
                known.add(key)
                calls.append(call)
        was_only_copies = turn.calls and not (calls or turn.text or turn.reasoning)
        turn.calls = calls
        if not was_only_copies:
            kept.append(turn)
            answered_next = set(answered)
    return kept[::-1]


def _step_of(turn: Message) -> Step:
    """This and `_call_of` do what `frozen` does in place, since most of a reading's time goes to them."""
    fields = {
        "role": turn.role,
        "text": turn.text,
        "reasoning": turn.reasoning,
        "calls": tuple(map(_call_of, turn.calls)) if turn.calls else (),
        "agent": None if turn.role == "tool" else turn.agent,
        "span_id": turn.span_id,
        "answer_start": turn.answer_start,
        "position": turn.position,
    }
    _set(step := _new(Step), "__dict__", fields)
    return step


def _call_of(c: Call) -> ToolCall:
    failed = c.failed or (c.result is not None and "isError" in c.result and _is_mcp_error(c.result))
    fields = {"name": c.name, "arguments": c.arguments, "result": c.result, "failed": failed, "span_id": c.span_id}
    _set(call := _new(ToolCall), "__dict__", fields)
    return call


def _is_mcp_error(result: str) -> bool:
    """Whether a result is MCP's own, passed on whole with its flag set."""
    given = mapping(decoded(result))
    return ("content" in given and given.get("isError") is True) or bool(_MCP_ERROR_IN_PYTHON.search(result[-20:]))


def frozen(kind: type[Built], fields: dict[str, Any]) -> Built:
    """A frozen dataclass from all its fields. Its own __init__ sets them one by one, at four times the cost."""
    built = _new(kind)
    _set(built, "__dict__", fields)
    return built


def _span_of(message: Message, count: int, tool: str = "") -> Span:
    """A span that holds a message's time, model and tokens.

    A message's time is when it was complete. When its work began is not known.
    """
    return Span(
        id=f"message-{count + 1}",
        kind="tool" if tool else "model",
        name=tool,
        ended_at=moment(message.time),
        status="error" if message.failed else None,
        agent=message.agent,
        model=message.model,
        tokens=message.tokens,
    )
