"""The UI messages of Vercel's AI SDK. One message holds every step of a reply, with each result on its call."""

from itertools import groupby
from typing import Any

from kappaloop.core.errors import InputError, excerpt
from kappaloop.traces.messages.chat import read_chat_message
from kappaloop.traces.messages.message import Call, Message, read_call
from kappaloop.traces.messages.parts import result_text
from kappaloop.traces.values import Json, as_text, first, mapping, mappings

_STEP_START = {"type": "step-start"}
# These are for the page to show. The model never sees them.
_DISPLAY_ONLY = ("data-", "source")


def is_ui_message(raw: Json) -> bool:
    if "toolInvocations" in raw or "experimental_attachments" in raw:
        return "role" in raw
    if "parts" not in raw or "role" not in raw:
        return False
    parts = mappings(raw["parts"])
    is_version_4 = "id" in raw and isinstance(raw.get("content"), str) and any("type" in part for part in parts)
    return is_version_4 or any(_is_tool(part) or _kind(part).startswith(("step-", *_DISPLAY_ONLY)) for part in parts)


def read_ui_message(raw: Json, *, lenient: bool) -> list[Message]:
    parts = raw.get("parts") or _parts_of_old_message(raw)
    files = [{"type": "file"} for _ in mappings(raw.get("experimental_attachments"))]
    shown = [part for part in [*parts, *files] if not _kind(part).startswith(_DISPLAY_ONLY)]
    steps = _steps(shown)
    # The SDK leaves `metadata` to the application. Its guides keep these there, for the whole reply.
    metadata = mapping(raw.get("metadata"))
    totals = {
        "usage": first(metadata, "totalUsage", "usage"),
        "model": first(metadata, "model", "modelId"),
        "timestamp": first(raw | metadata, "createdAt", "created_at"),
    }
    messages = []
    for step in steps:
        said = [part for part in step if not _is_tool(part)]
        chat = {"role": raw["role"], "content": said or None} | (totals if step is steps[-1] else {})
        turn, *results = read_chat_message(chat, lenient=lenient)
        turn.calls += [_read_tool(part) for part in step if _is_tool(part)]
        messages += [turn, *results]
    return messages


def _kind(part: Any) -> str:
    return str(mapping(part).get("type"))


def _is_tool(part: Any) -> bool:
    """A model message's `tool-call` and `tool-result` parts look alike, but have no state."""
    kind = _kind(part)
    return kind in ("dynamic-tool", "tool-invocation") or (kind.startswith("tool-") and "state" in part)


def _parts_of_old_message(raw: Json) -> list[Json]:
    """The parts of a message from before there were any. Its text is taken to follow the results."""
    parts = [{"type": "reasoning", "text": raw["reasoning"]}] if raw.get("reasoning") else []
    for _, invocations in groupby(mappings(raw.get("toolInvocations")), key=lambda each: each.get("step")):
        parts += [*({"type": "tool-invocation", "toolInvocation": each} for each in invocations), _STEP_START]
    return parts + ([{"type": "text", "text": raw["content"]}] if raw.get("content") else [])


def _steps(parts: list[Any]) -> list[list[Any]]:
    """Split at each marker. Applications often store no markers, and then text after a call starts a step."""
    has_markers = any(_kind(part) == "step-start" for part in parts)
    steps: list[list[Any]] = [[]]
    for part in parts:
        if _kind(part) == "step-start":
            steps.append([])
        elif not has_markers and steps[-1] and _is_tool(steps[-1][-1]) and not _is_tool(part):
            steps.append([part])
        else:
            steps[-1].append(part)
    return [step for step in steps if step]


def _read_tool(part: Json) -> Call:
    body = mapping(part.get("toolInvocation")) or part
    name = body.get("toolName") or (part["type"].removeprefix("tool-") if body is part else None)
    if part["type"] in ("dynamic-tool", "tool-invocation") and not body.get("toolName"):
        raise InputError(f"the part {excerpt(part)} has no `toolName`. Add it.")
    call = read_call(
        {"name": name, "arguments": first(body, "input", "args", "rawInput"), "id": body.get("toolCallId")}
    )
    call.is_settled = True
    state = body.get("state")
    approval = mapping(body.get("approval"))
    if state == "output-error":
        call.result = as_text(body.get("errorText"))
        call.failed = True
    elif state == "output-denied" or approval.get("approved") is False:
        call.result = f"The user denied this call. {as_text(approval.get('reason'))}".strip()
        call.failed = True
    elif state in ("output-available", "result") or "result" in body:
        call.result = result_text(first(body, "output", "result"))
    return call
