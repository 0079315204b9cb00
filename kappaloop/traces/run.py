"""What a format's reader makes of a log, and the trace that is built from it."""

import unicodedata
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json

from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError
from kappaloop.core.span import Span, Tokens
from kappaloop.core.trace import Tool, ToolCall, Trace
from kappaloop.files.documents import validate
from kappaloop.traces.checks import find_doubts
from kappaloop.traces.expected import expected_in
from kappaloop.traces.messages.conversation import converse, frozen
from kappaloop.traces.messages.message import Message, read_call
from kappaloop.traces.messages.text_calls import with_text_calls
from kappaloop.traces.plans.finding import find_plans
from kappaloop.traces.times import zoned
from kappaloop.traces.values import Json, first, name_in

MADE_UP_ID = "trace-"
_SESSION_KEYS = ("session", "session_id", "conversation_id", "thread_id")


@dataclass(slots=True)
class LoggedRun:
    """One run as a format's reader found it, before it is built into a trace.

    `facts` has the optional keys of the native record. `sources` hold all that was logged of the run, for the field map
    and the checks to read. `stated_tokens` is the log's own total for the run. `cut_spans` names the spans that lost
    attributes or events before they were exported.
    """

    format: str
    messages: list[Message]
    facts: Json
    sources: Sequence[Json]
    tools: tuple[Tool, ...] = ()
    spans: Sequence[Span] = ()
    has_all_spans: bool = False
    place: str | None = None
    stated_tokens: Tokens | None = None
    cut_spans: Sequence[str] = ()


class _Facts(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str | None = None
    reference: list[Any] | None = None
    success: bool | None = None
    group: str | None = None
    agent_version: str | None = None
    started_at: datetime | None = None
    metadata: dict[str, Any] | None = None


def build_trace(run: LoggedRun, *, place: str) -> Trace:
    """Build a trace from a logged run. `place` starts every error message."""
    facts = validate(_Facts, run.facts, where=place)
    try:
        reference = None if facts.reference is None else read_reference(facts.reference)
    except InputError as error:
        raise InputError(f"{place}: reference: {error}") from None
    messages = with_text_calls(run.messages, user_may_answer=not run.has_all_spans)
    conversation = converse(messages, make_spans=not run.has_all_spans)
    spans = (*conversation.spans, *run.spans)
    plan, revisions = find_plans(run.facts.get("plan"), conversation.task, conversation.steps, spans)
    # The offered tools are most of many records, and say nothing of the run.
    logged = to_json([each | {"tools": None} if "tools" in each else each for each in run.sources])
    metadata = facts.metadata or {}
    model = run.facts.get("model")
    started_at = zoned(facts.started_at)
    if not isinstance(model, str):
        model = next((span.model for span in spans if span.model), None) if spans and "model" not in metadata else None
    if spans and not started_at:
        started_at = min(filter(None, (span.started_at or span.ended_at for span in spans)), default=None)
    doubts = find_doubts(
        conversation,
        spans,
        sources=run.sources,
        logged=logged,
        stated_tokens=run.stated_tokens,
        cut_spans=run.cut_spans,
    )
    fields = {
        "id": clean_id(facts.id or "") or f"{MADE_UP_ID}{digest(run.sources[0])[:12]}",
        "task": conversation.task,
        "instructions": conversation.instructions,
        "tools": run.tools,
        "steps": conversation.steps,
        "plan": plan,
        "revisions": revisions,
        "reference": reference,
        "expected": expected_in(run.facts),
        "success": facts.success,
        "group": facts.group or None,
        "agent_version": facts.agent_version,
        "model": model,
        "started_at": started_at,
        "metadata": metadata,
        "session": None if run.facts.keys().isdisjoint(_SESSION_KEYS) else name_in(first(run.facts, *_SESSION_KEYS)),
        "spans": spans,
        "turn_ids": (),
        "steps_before_task": conversation.steps_before_task,
        # It is only ever compared with that of one stored trace, so a short checksum is enough.
        "record_hash": f"{len(logged)}-{zlib.crc32(logged)}",
        "doubts": doubts,
    }
    return frozen(Trace, fields)


def read_reference(listed: list[Any]) -> tuple[ToolCall, ...]:
    """Read the calls of a correct run. Each entry is a call, or just a tool's name."""
    return tuple(map(_reference_call, listed))


def _reference_call(entry: Any) -> ToolCall:
    if (
        type(entry) is dict
        and type(name := entry.get("name")) is str
        and name
        and type(given := entry.get("arguments")) is dict
    ):
        return frozen(ToolCall, {"name": name, "arguments": given, "result": None, "failed": False, "span_id": None})
    call = read_call({"name": entry} if isinstance(entry, str) else entry)
    return ToolCall(name=call.name, arguments=call.arguments)


def clean_id(name: str) -> str:
    """Normalise an id as table cells are normalised, so that a label finds its trace."""
    return unicodedata.normalize("NFC", name).strip()
