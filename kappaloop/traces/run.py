"""What a format's reader makes of a log, and the trace that is built from it."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict

from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError
from kappaloop.core.span import Span, Tokens
from kappaloop.core.trace import Tool, ToolCall, Trace
from kappaloop.files.documents import validate
from kappaloop.traces.messages.conversation import converse
from kappaloop.traces.messages.message import Message, read_call
from kappaloop.traces.plans import find_plan
from kappaloop.traces.times import zoned
from kappaloop.traces.values import Json, first, name_in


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
    instructions, task, steps, made = converse(run.messages, make_spans=not run.has_all_spans)
    spans = (*made, *run.spans)
    metadata = facts.metadata or {}
    model = run.facts.get("model")
    started_at = zoned(facts.started_at)
    if not isinstance(model, str):
        model = next((span.model for span in spans if span.model), None) if spans and "model" not in metadata else None
    if spans and not started_at:
        started_at = min(filter(None, (span.started_at or span.ended_at for span in spans)), default=None)
    return Trace(
        id=clean_id(facts.id or "") or f"trace-{digest(run.sources[0])[:12]}",
        task=task,
        instructions=instructions,
        tools=run.tools,
        steps=steps,
        plan=find_plan(run.facts.get("plan"), steps),
        reference=reference,
        success=facts.success,
        group=facts.group or None,
        agent_version=facts.agent_version,
        model=model,
        started_at=started_at,
        metadata=metadata,
        session=name_in(first(run.facts, "session", "session_id", "conversation_id", "thread_id")),
        spans=spans,
    )


def read_reference(listed: list[Any]) -> tuple[ToolCall, ...]:
    """Read the calls of a correct run. Each entry is a call, or just a tool's name."""
    calls = (read_call({"name": each} if isinstance(each, str) else each) for each in listed)
    return tuple(ToolCall(name=call.name, arguments=call.arguments) for call in calls)


def clean_id(name: str) -> str:
    """Normalise an id as table cells are normalised, so that a label finds its trace."""
    return unicodedata.normalize("NFC", name).strip()
