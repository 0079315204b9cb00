"""The events that `codex exec --json` prints. They hold the agent's work, but not the request."""

from collections.abc import Iterator

from kappaloop.core.digest import digest
from kappaloop.core.span import Span
from kappaloop.traces.formats.base import Format, TraceFragment
from kappaloop.traces.formats.codex import read_usage
from kappaloop.traces.messages.message import Call, Message, as_one_turn
from kappaloop.traces.messages.parts import result_text
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.values import Json, as_text, first, mapping, mappings, name_in

_TYPES = (
    *("thread.started", "turn.started", "turn.completed", "turn.failed"),
    *("item.started", "item.updated", "item.completed"),
)
_NO_ARGUMENTS = ("id", "call_id", "type", "item_type", "status", "aggregated_output", "exit_code")


def _recognises(event: Json) -> bool:
    return event.get("type") in _TYPES or (event.get("type") == "error" and event.keys() == {"type", "message"})


def _join(_: str, parts: list[TraceFragment]) -> Iterator[LoggedRun]:
    streams: list[list[TraceFragment]] = []
    for part in parts:
        if part.value["type"] == "thread.started" or not streams:
            streams.append([])
        streams[-1].append(part)
    for stream in streams:
        events = [part.value for part in stream]
        thread = name_in(events[0].get("thread_id"))
        # A thread that is resumed prints another stream under the same id.
        facts = {"id": f"{thread or 'trace'}-{digest(events)[:8]}", "session": thread}
        run = LoggedRun("codex", list(_turns(events)), facts, events, place=stream[0].place)
        totals = [tokens for event in events if (tokens := read_usage(event.get("usage")))]
        run.spans = [Span(id="usage", tokens=totals[-1])] if totals else []
        yield run


def _turns(events: list[Json]) -> Iterator[Message]:
    """The stream does not say where a reply ends, so each call is taken to end one."""
    pieces: list[Message] = []
    for item in _items(events):
        message = _read_item(item)
        if message.role == "assistant":
            pieces.append(message)
        if pieces and (message.calls or message.role == "system"):
            yield as_one_turn(pieces)
            pieces = []
        if message.role == "system":
            yield message
    if pieces:
        yield as_one_turn(pieces)


def _items(events: list[Json]) -> list[Json]:
    """Each item in its last state. Every change to the to-do list was a call, so each is kept."""
    items: dict[str, Json] = {}
    for position, event in enumerate(events):
        item = mapping(event.get("item"))
        if event["type"] in ("error", "turn.failed"):
            message = as_text((mapping(event.get("error")) or event).get("message"))
            items[f"error {message}"] = {"type": "error", "message": message}
        elif item.get("type") == "todo_list":
            items.setdefault(f"{item.get('id')} {item.get('items')}", item)
        elif item:
            items[str(item.get("id", position))] = item
    return list(items.values())


def _read_item(item: Json) -> Message:
    kind = str(first(item, "type", "item_type"))
    if kind in ("agent_message", "assistant_message", "plan"):
        return Message("assistant", as_text(item.get("text")))
    if kind == "reasoning":
        return Message("assistant", reasoning=as_text(item.get("text")))
    if kind == "error":
        return Message("system", as_text(item.get("message")))
    call = Call(kind, {key: value for key, value in item.items() if key not in _NO_ARGUMENTS}, is_settled=True)
    call.failed = item.get("status") in ("failed", "declined")
    if kind == "todo_list":
        call.name = "update_plan"
        call.arguments = {"plan": [_plan_step(todo) for todo in mappings(item.get("items"))]}
    elif kind == "mcp_tool_call":
        call.name = str(item.get("tool"))
        call.arguments = item.get("arguments")
        outcome = mapping(item.get("error")).get("message") or mapping(item.get("result")).get("content")
        call.result = None if outcome is None else result_text(outcome)
    elif item.get("status") not in (None, "in_progress"):
        call.result = as_text(first(item, "aggregated_output", "status"))
    return Message("assistant", calls=[call])


def _plan_step(todo: Json) -> Json:
    return {"step": todo.get("text"), "status": "completed" if todo.get("completed") else "pending"}


CODEX_EXEC = Format(("codex",), _recognises, lambda event: [TraceFragment(_join, None, event)])
