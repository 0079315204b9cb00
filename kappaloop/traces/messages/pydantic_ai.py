"""Pydantic AI's messages: requests and responses, each a list of parts."""

from collections.abc import Iterator
from typing import Any

from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.span import Tokens
from kappaloop.traces.messages.message import Call, Message, joined, read_call
from kappaloop.traces.times import nanoseconds
from kappaloop.traces.tokens import count
from kappaloop.traces.values import Json, as_text, first, mapping, name_in

_CALLS = ("tool-call", "builtin-tool-call")
_RESULTS = ("tool-return", "builtin-tool-return")
_RETRIES = ("retry-prompt", "retry-feedback")
_FROM_THE_PROGRAM = ("system-prompt", "instruction", "instruction-delta", "capability", "compaction", *_RETRIES)
_SETTINGS = ("tool-availability-delta", "capability-load-delta", "model-settings-delta", "instruction-baseline")
_FILES = ("binary", "image-url", "audio-url", "video-url", "document-url", "uploaded-file")
_TEXTS = ("text-content", "structured-content")


def is_pydantic_ai_message(raw: Json) -> bool:
    return raw.get("kind") in ("request", "response") and isinstance(raw.get("parts"), list) and "role" not in raw


def read_pydantic_ai_message(raw: Json) -> list[Message]:
    """Read a request or a response, without the `instructions` that every request repeats."""
    turn = Message("assistant")
    texts: list[str] = []
    thoughts: list[str] = []
    others: list[Message] = []
    for part in raw["parts"]:
        kind = mapping(part).get("part_kind")
        if kind in _CALLS:
            turn.calls.append(_read_call(part))
        elif kind == "thinking":
            thoughts.append(_text(part.get("content")))
        elif kind in ("text", "file") or (kind == "speech" and part.get("speaker") == "assistant"):
            texts.append(_text(first(part, "content", "transcript")))
        elif kind not in _SETTINGS:
            turn.answer_start = turn.answer_start if others else len(joined(*texts))
            others.append(_read_other_part(kind, part))
    if raw["kind"] == "request":
        return others
    turn.text = joined(*texts)
    turn.reasoning = joined(*thoughts)
    turn.model = name_in(raw.get("model_name"))
    turn.tokens = _tokens(mapping(raw.get("usage")))
    turn.time = nanoseconds(raw.get("timestamp"))
    return [turn, *others]


def _read_call(part: Json) -> Call:
    arguments = part.get("args") or {}
    if mapping(arguments).keys() in ({"args_json"}, {"args_dict"}):  # The earliest versions wrap them.
        arguments = first(arguments, "args_json", "args_dict")
    return read_call({"name": part.get("tool_name"), "arguments": arguments, "id": _call_id(part)})


def _call_id(part: Json) -> str:
    """Early versions leave the id null where the provider gives none, and pair by name."""
    return str(part.get("tool_call_id") or part.get("tool_name"))


def _read_other_part(kind: Any, part: Any) -> Message:
    content = first(mapping(part), "content", "transcript")
    text = _text(content)
    if kind in _RESULTS or (kind in _RETRIES and part.get("tool_name")):
        failed = kind in _RETRIES or part.get("outcome") in ("failed", "retried", "denied")
        return Message("tool", text, call_id=_call_id(part), failed=failed, time=nanoseconds(part.get("timestamp")))
    if kind in ("user-prompt", "speech"):
        return Message("user", joined(*_item_texts(content)) if isinstance(content, list) else text)
    if kind in _FROM_THE_PROGRAM:
        return Message("system", text)
    raise InputError(f"the part {excerpt(part)} is of no `part_kind` that can be read. Remove it, or upgrade.")


def _text(content: Any) -> str:
    """A part's content, with a note in place of each file."""
    items = content if isinstance(content, list) else [content]
    if any(mapping(item).get("kind") in (*_FILES, *_TEXTS) for item in items):
        return joined(*_item_texts(items))
    return as_text(content)


def _item_texts(items: list[Any]) -> Iterator[str]:
    for item in items:
        kind = mapping(item).get("kind")
        if kind in _FILES:
            yield f"[{kind} not shown]"
        elif kind != "cache-point":
            yield as_text(item.get("content") if kind in _TEXTS else item)


def _tokens(usage: Json) -> Tokens | None:
    """The input count includes the cache, whatever the provider. A figure that was not reported is 0."""
    details = mapping(usage.get("details"))
    tokens = Tokens(
        input=count(usage, "input_tokens", "request_tokens"),
        output=count(usage, "output_tokens", "response_tokens"),
        cached=count(details | usage, "cache_read_tokens", "cached_tokens", "cache_read_input_tokens"),
        cache_written=count(details | usage, "cache_write_tokens", "cache_creation_input_tokens"),
    )
    return tokens if tokens.input or tokens.output else None
