"""Content given as a list of parts: OpenAI's, Anthropic's, Gemini's, Bedrock's, Vercel's and OpenTelemetry's."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from kappaloop.core.errors import InputError, excerpt
from kappaloop.traces.messages.message import Call, Message, joined, read_call
from kappaloop.traces.values import Json, as_text, decoded, first, mapping, name_in

_TEXT = frozenset({"text", "input_text", "output_text", "refusal"})
_MEDIA = frozenset({"image_url", "image", "input_image", "input_audio", "audio", "file", "input_file"})
_OTHER_MEDIA = frozenset(
    {"document", "video", "blob", "uri", "binary", "data", "container_upload", "inline_data", "inlineData"}
    | {"file_data", "fileData", "image-url", "document-url", "audio-url", "video-url"}
)
_REASONING = frozenset(
    {"thinking", "reasoning", "reasoning_text", "summary_text", "reasoning_content", "reasoningContent"}
)
_CALLS = frozenset(
    {"tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "server_tool_call", "invalid_tool_call", "tool-call"}
    | {"function_call", "functionCall", "toolUse"}
)
_RESULTS = frozenset(
    {"tool_result", "tool_call_response", "server_tool_call_response", "tool-result", "toolResult"}
    | {"function_response", "functionResponse"}
)
_UNREADABLE = frozenset({"redacted_thinking", "redacted-reasoning", "cachePoint", "step-start", "tool_call_chunk"})
_KINDS = _TEXT | _MEDIA | _OTHER_MEDIA | _REASONING | _CALLS | _RESULTS | _UNREADABLE


@dataclass
class Content:
    """The parts of one message, sorted by what they are."""

    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)
    answer_start: int | None = None


def read_parts(parts: list[Any], *, lenient: bool) -> Content:
    """Sort a message's parts into texts, thoughts, calls and results.

    A part of an unknown kind is an error, or if `lenient`, is kept as text.
    """
    content = Content()
    for part in _unwrapped(parts) if lenient else parts:
        kind, body = _kind_and_body(part)
        if content.answer_start is None and (content.results or (content.calls and content.calls[-1].is_settled)):
            content.answer_start = len(joined(*content.texts))
        if kind in _REASONING or (kind == "text" and body.get("thought")):
            content.thoughts.append(reasoning_text(body))
        elif kind in _TEXT:
            content.texts.append(as_text(body.get("text") or body.get("refusal") or body.get("content") or ""))
        elif kind in _MEDIA or kind in _OTHER_MEDIA:
            content.texts.append(f"[{kind} not shown]")
        elif kind in _CALLS:
            content.calls.append(_read_call_part(_with_id(kind, body)))
        elif is_result(part):
            content.results.append(_read_result(_with_id(kind, body)))
        elif kind in _UNREADABLE:
            continue
        elif lenient or kind in {"search_result", "compaction"}:
            content.texts.append(as_text(_without_ciphertext(part)))
        else:
            raise InputError(
                f"the content part {excerpt(part)} is of no known kind. "
                'Give text as {"type": "text", "text": ...} and calls under `tool_calls`.'
            )
    return content


def is_part(value: Any) -> bool:
    return isinstance(value, dict) and _kind_and_body(value)[0] in _KINDS


def is_result(part: Any) -> bool:
    kind = _kind_and_body(part)[0]
    return kind in _RESULTS or kind.endswith("_tool_result")


def result_text(content: Any) -> str:
    """What a tool returned: the text of its parts, or else its JSON."""
    if isinstance(content, list) and content:
        texts = [_result_part_text(part) for part in content]
        if None not in texts:
            return "\n".join(filter(None, texts))
    return as_text(content)


def block_text(content: Any) -> str:
    """What a tool returned, as `result_text` gives it, but also reading Bedrock's untyped text and json blocks."""
    if isinstance(content, list) and content and all(mapping(b).keys() in ({"text"}, {"json"}) for b in content):
        return joined(*(as_text(first(block, "text", "json")) for block in content))
    return result_text(_without_ciphertext(content))


def reasoning_text(body: Any) -> str:
    """The readable part of a piece of reasoning, without its signature or encrypted form."""
    if isinstance(body, list):
        return joined(*map(reasoning_text, body))
    if not isinstance(body, dict):
        return as_text(body)
    keys = ("thinking", "reasoning", "text", "content", "reasoning_content", "reasoningText", "summary")
    return reasoning_text(next(filter(None, map(body.get, ("summary",) if body.get("redacted") else keys)), None))


def _unwrapped(parts: list[Any]) -> Iterator[Any]:
    """Yield the parts, unwrapping reasoning that was written as text, and dropping such copies of calls.

    OpenLLMetry writes a block that it does not know as text that holds its JSON, even beside the same call.
    """
    has_calls = any(_kind_and_body(part)[0] in _CALLS for part in parts)
    for part in parts:
        inner = decoded(part.get("content")) if mapping(part).get("type") == "text" else None
        kind = str(mapping(inner).get("type"))
        if not (has_calls and kind in _CALLS):
            yield inner if kind in _REASONING else part


def _kind_and_body(part: Any) -> tuple[str, Json]:
    if not isinstance(part, dict):
        return ("text", {"text": part}) if isinstance(part, str) else ("", {})
    if part.get("type"):
        return str(part["type"]), part
    # Gemini and Bedrock name the kind by the key that holds the body.
    kind = next((key for key, value in part.items() if key in _KINDS and value is not None), "")
    return kind, mapping(part.get(kind)) or part


def _with_id(kind: str, body: Json) -> Json:
    """Give a Gemini call or result its function's name as its id, if it has none.

    Gemini may give no ids, and then pairs calls and results by name.
    """
    return body | {"id": body.get("name")} if kind.startswith("function") and not body.get("id") else body


def _read_call_part(body: Json) -> Call:
    call = read_call({"arguments": first(body, "args", "input", "server_tool_call"), **body})
    if "result" in body:  # Inspect writes a hosted tool's result on its call.
        call.result = as_text(body["result"])
        call.failed = bool(body.get("error"))
        call.is_settled = True
    return call


def _read_result(body: Json) -> Message:
    value = first(body, "content", "response", "result", "output", "server_tool_call_response")
    kind = str(mapping(value).get("type"))
    if mapping(value).keys() == {"type", "value"}:  # Vercel's wrapper.
        value = value["value"]
    is_flagged = first(body, "is_error", "isError") or body.get("status") == "error"
    return Message(
        "tool",
        block_text(value),
        call_id=str(first(body, "tool_use_id", "toolUseId", "toolCallId", "tool_call_id", "id") or ""),
        failed=bool(is_flagged or kind in {"error-text", "error-json"} or kind.endswith("_tool_result_error")),
        tool_name=name_in(first(body, "name", "toolName")),
    )


def _result_part_text(part: Any) -> str | None:
    kind = str(mapping(part).get("type"))
    if kind in _MEDIA or (kind == "document" and "source" in part):
        return f"[{kind} not shown]"
    return str(part.get("text") or part.get("refusal") or "") if kind in _TEXT else None


def _without_ciphertext(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_ciphertext(item) for item in value]
    if isinstance(value, dict):
        return {key: _without_ciphertext(item) for key, item in value.items() if key != "encrypted_content"}
    return value
