"""The native record: an OpenAI chat log with optional extras."""

import json
import unicodedata
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict

from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.trace import Tool, Trace
from kappaloop.files.documents import validate
from kappaloop.traces.messages import Conversation, check_nesting, read_call
from kappaloop.traces.plans import find_plan


class _Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str | None = None
    messages: list[Any]
    tools: list[dict[str, Any]] | None = None
    plan: Any = None
    reference: list[Any] | None = None
    success: bool | None = None
    group: str | None = None
    agent_version: str | None = None
    model: Any = None
    started_at: datetime | None = None
    metadata: dict[str, Any] | None = None


def read_trace(raw: Any, *, place: str) -> Trace:
    """Read one record, or a bare list of messages. `place` starts every error message."""
    if isinstance(raw, list):
        raw = {"messages": raw}
    if not isinstance(raw, Mapping) or "messages" not in raw:
        found = f"the keys {excerpt(list(raw), 200)}" if isinstance(raw, Mapping) else excerpt(raw)
        raise InputError(f"{place}: a trace is an object with a `messages` list in OpenAI chat form; found {found}.")
    try:
        check_nesting(raw)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    # Logs cut in the middle of an emoji hold lone surrogates, which no request or database accepts.
    raw = json.loads(json.dumps(raw, ensure_ascii=False, default=str).encode(errors="replace"))
    record = validate(_Record, raw, where=place)
    try:
        conversation = Conversation(record.messages)
        tools = tuple(map(_read_tool, record.tools or []))
        reference = None if record.reference is None else tuple(map(read_call, record.reference))
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    steps, started_at = conversation.steps, record.started_at
    return Trace(
        # Normalised like table cells, so that a label finds its trace.
        id=unicodedata.normalize("NFC", record.id or "").strip() or f"trace-{digest(raw)[:12]}",
        task=conversation.task,
        instructions=conversation.instructions,
        tools=tools,
        steps=steps,
        plan=find_plan(record.plan, steps),
        reference=reference,
        success=record.success,
        group=record.group or None,
        agent_version=record.agent_version,
        model=record.model if isinstance(record.model, str) else None,
        started_at=started_at and started_at.replace(tzinfo=started_at.tzinfo or UTC),
        metadata=record.metadata or {},
    )


def _read_tool(tool: Mapping[str, Any]) -> Tool:
    function = tool.get("function", tool)
    # Hosted tools such as web_search have a type and no name.
    name = isinstance(function, Mapping) and (function.get("name") or function.get("type"))
    if not name:
        raise InputError(f"each entry of `tools` needs a `name`, found {excerpt(tool)}.")
    parameters = function.get("parameters", function.get("input_schema"))
    return Tool(name=str(name), description=str(function.get("description") or ""), parameters=parameters)
