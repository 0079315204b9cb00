"""A record that holds one whole conversation: OpenAI chat or Responses, Anthropic, LangChain, or the native form."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.span import Span
from kappaloop.traces.export import OWN_KEY, read_spans
from kappaloop.traces.formats.base import Format, TraceFragment
from kappaloop.traces.messages.lists import is_message, read_messages
from kappaloop.traces.messages.message import Message
from kappaloop.traces.messages.parts import block_text
from kappaloop.traces.messages.tools import read_tools
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.tokens import read_tokens
from kappaloop.traces.values import Json, as_text, decoded, first, mapping, mappings, name_in

NAMES = ("native", "openai_chat", "openai_responses", "anthropic", "langchain")
_OWN_KEYS = ("traj", "history", "conversation", "trajectory")
_OTHER_KEYS = (*_OWN_KEYS, "input", "items", "contents")


class _Snapshot(NamedTuple):
    """One state in a LangGraph history, read as a run. `marks` holds each message's id and content."""

    marks: list[tuple[str | None, str]]
    run: LoggedRun


def read_run(record: Json) -> LoggedRun:
    listed = decoded(record["messages"]) if "messages" in record else _listed_elsewhere(record)
    if not isinstance(listed, list):
        raise InputError(f"messages: expected a list, not {excerpt(listed)}.")
    if "messages" not in record and record.get("input") == listed and (output := record.get("output")):
        listed = [*listed, output if is_message(output) else {"role": "assistant", "content": output}]
    messages, dialect = read_messages(listed)
    system = record.get("system") or (record.get("instructions") if "messages" not in record else None)
    if system and _is_prompt(system) and not any(message.role == "system" for message in messages):
        messages.insert(0, Message("system", block_text(system)))
        dialect = "anthropic" if dialect == "openai_chat" and "system" in record else dialect
    run = LoggedRun(dialect, messages, record, (record,), read_tools(record.get("tools")))
    if OWN_KEY in record and "spans" in mapping(record[OWN_KEY]):
        run.format = "native"
        run.spans = read_spans(record)
        run.has_all_spans = True
        return run
    if dialect == "openai_responses":
        run.spans = _follow_handoffs(messages)
    if "usage" in record and not any(m.tokens for m in messages) and (tokens := read_tokens(record["usage"])):
        run.spans = [*run.spans, Span(id="usage", tokens=tokens)]
    return run


def _is_prompt(value: Any) -> bool:
    """Whether a value looks like a system prompt. A log may also use `system` for the name of a system."""
    return bool(mappings(value)) or (isinstance(value, str) and (" " in value or not value.isascii()))


def holds_conversation(record: Json) -> bool:
    """Whether a record has messages under a key that no span would use."""
    return "messages" in record or (not record.keys().isdisjoint(_OWN_KEYS) and _listed_elsewhere(record) is not None)


def _recognises(record: Json) -> bool:
    return "messages" in record or _listed_elsewhere(record) is not None or _is_empty_snapshot(record)


def _is_empty_snapshot(record: Json) -> bool:
    """Whether this is the state before any input, with which LangGraph's history opens."""
    return "next" in record and record.get("values") in ({}, {"messages": []})


def _listed_elsewhere(record: Json) -> list[Any] | None:
    found = (mapping(record.get("values")).get("messages"), *map(record.get, _OTHER_KEYS))
    return next((each for each in found if isinstance(each, list) and each and is_message(each[0])), None)


def _read(record: Json) -> list[LoggedRun | TraceFragment]:
    if _is_empty_snapshot(record):
        return []
    run = read_run(record)
    if run.format == "langchain" and "id" not in record:
        listed = mappings(decoded(record.get("messages")) or _listed_elsewhere(record))
        bodies = [mapping(first(raw, "kwargs", "data")) or raw for raw in listed]
        marks = [(name_in(body.get("id")), as_text(body.get("content"))) for body in bodies]
        if marks[0][0]:
            return [TraceFragment(_last_snapshots, repr(marks[0]), _Snapshot(marks, run))]
    return [run]


def _last_snapshots(_: str, parts: list[TraceFragment]) -> Iterator[LoggedRun]:
    """Yield the runs of those snapshots that no other continues.

    LangGraph's states are cumulative, so one that another continues is no run of its own.
    """
    continued = {mark for part in parts for mark in enumerate(part.value.marks[:-1])}
    for part in parts:
        marks, run = part.value
        if (len(marks) - 1, marks[-1]) not in continued:
            run.place = part.place
            yield run


def _follow_handoffs(messages: list[Message]) -> list[Span]:
    """Name the agent on each turn after a handoff, and return a span for each handoff.

    The Agents SDK answers a call to transfer_to_... with the name of the agent that goes on.
    """
    agent = None
    transfers = set[str]()
    spans = list[Span]()
    for message in messages:
        if message.role == "assistant":
            message.agent = message.agent or agent
            transfers = {call.id for call in message.calls if call.name.startswith("transfer_to_")}
        elif message.call_id in transfers and (to := name_in(mapping(decoded(message.text)).get("assistant"))):
            spans.append(Span(id=f"handoff-{len(spans) + 1}", kind="handoff", agent=agent, to_agent=to))
            agent = to
    return spans


def _read_loose(message: Json) -> list[TraceFragment]:
    read_messages([message])  # A fault is then reported on its own line.
    return [TraceFragment(_join_loose, _conversation_of(message), message)]


def _conversation_of(message: Json) -> str | None:
    return name_in(first(message, "trace_id", "run_id", "conversation_id", "session_id", "thread_id"))


def _join_loose(_: str, parts: list[TraceFragment]) -> list[LoggedRun]:
    listed = [part.value for part in parts]
    run = read_run({"messages": listed})
    run.sources = [*run.sources, listed[0]]
    run.facts = {"id": _conversation_of(listed[0])}
    return [run]


MESSAGE_LIST = Format(NAMES, _recognises, _read)
LOOSE_MESSAGES = Format(NAMES, is_message, _read_loose)
