"""A record that holds one whole conversation, in any dialect of messages, or in the native form."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.span import Span
from kappaloop.traces.export import OWN_KEY, read_spans
from kappaloop.traces.formats.base import Format, TraceFragment
from kappaloop.traces.messages.lists import is_message, read_messages
from kappaloop.traces.messages.message import Message
from kappaloop.traces.messages.parts import block_text
from kappaloop.traces.messages.sharegpt import glaive_turns
from kappaloop.traces.messages.tools import read_tools
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.tokens import read_tokens
from kappaloop.traces.values import Json, as_text, decoded, first, mapping, mappings, name_in

NAMES = ("native", "openai_chat", "openai_responses", "anthropic", "langchain", "pydantic_ai", "sharegpt", "vercel_ui")
_OWN_KEYS = ("traj", "history", "conversation", "conversations", "trajectory")
_OTHER_KEYS = ("input", "items", "contents")
_REPLY_KEYS = ("response", "output", "completion")


class _Snapshot(NamedTuple):
    """One state in a LangGraph history, read as a run. `marks` holds each message's id and content."""

    marks: list[tuple[str | None, str]]
    run: LoggedRun


def read_run(record: Json, *, is_as_logged: bool = True) -> LoggedRun:
    listed = decoded(record["messages"]) if "messages" in record else _listed_elsewhere(record)
    if isinstance(listed, str) and listed.lstrip().startswith("["):
        raise InputError(
            f"messages: the text that ends in {excerpt(listed[-30:])} is not a valid JSON list. "
            "Export it again as JSON. A spreadsheet cuts long cells short."
        )
    if not isinstance(listed, list):
        raise InputError(f"messages: expected a list, not {excerpt(listed)}.")
    if "messages" not in record and record.get("input") == listed and (output := record.get("output")):
        listed = [*listed, output if is_message(output) else {"role": "assistant", "content": output}]
    messages, dialect = read_messages(listed, is_whole_log=is_as_logged)
    # A table may keep the prompt and its reply in two columns.
    if messages and messages[-1].role == "user" and isinstance(reply := first(record, *_REPLY_KEYS), str):
        messages.append(Message("assistant", reply))
    if dialect == "sharegpt" and record.get("chosen") and record.get("rejected"):
        raise InputError("this holds two replies, `chosen` and `rejected`. Write a conversation for each.")
    run = run_of(record, messages, dialect)
    if dialect == "pydantic_ai" and first(record, "session_id", "conversation_id", "thread_id") is None:
        run.facts = {"session": mapping(listed[-1]).get("conversation_id")} | record
    return run


def run_of(record: Json, messages: list[Message], dialect: str) -> LoggedRun:
    """The run of these messages, with what their record says beside them."""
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
    run.stated_tokens = read_tokens(record["usage"]) if "usage" in record else None
    if run.stated_tokens and not any(message.tokens for message in messages):
        run.spans = [*run.spans, Span(id="usage", tokens=run.stated_tokens)]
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
    if isinstance(chat := record.get("chat"), str) and chat.lstrip().startswith("USER:"):
        return glaive_turns(as_text(record.get("system"))) + glaive_turns(chat.lstrip())
    found = (
        mapping(record.get("values")).get("messages"),
        *(decoded(record.get(key)) for key in _OWN_KEYS),
        *map(record.get, _OTHER_KEYS),
    )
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


MESSAGE_LIST = Format(NAMES, _recognises, _read)
