"""What went into a model or came out of it, in whatever form its producer wrote."""

from dataclasses import dataclass, field
from typing import Any, Literal

from kappaloop.core.span import Tokens
from kappaloop.core.trace import Tool
from kappaloop.traces.messages.lists import is_message, read_messages
from kappaloop.traces.messages.message import Message, merge_turns
from kappaloop.traces.messages.parts import is_part
from kappaloop.traces.messages.tools import tools_in
from kappaloop.traces.tokens import read_tokens
from kappaloop.traces.values import Json, as_text, decoded, first, mapping, mappings, name_in

Speaker = Literal["system", "user", "assistant"]

HIDDEN = "__REDACTED__"
_SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction", "system_prompt")
_REQUEST_KEYS = ("messages", "contents", "input", "inputs", "prompt", "prompts", "task", "query", "question")
_REPLY_KEYS = ("messages", "output", "outputs", "message", "completion", "raw", "text")


@dataclass
class Payload:
    messages: list[Message] = field(default_factory=list)
    tools: tuple[Tool, ...] = ()
    tokens: Tokens | None = None
    model: str | None = None
    dialect: str = "openai_chat"


def read_payload(value: Any, speaker: Speaker, *, lenient: bool = True) -> Payload:
    """Read a request or a reply. What names no role is taken as the speaker's."""
    body = decoded(value)
    payload = Payload()
    listed = _as_messages(body, speaker, payload) if isinstance(body, dict | list) else _said(speaker, body)
    if offers := [raw["content"] for raw in listed if _is_offer(raw)]:
        listed = [raw for raw in listed if not _is_offer(raw)]
        payload.tools = tools_in(offers)
    messages, payload.dialect = read_messages(listed, lenient=lenient)
    for message in messages:
        message.text = "" if message.text == HIDDEN else message.text
    payload.messages = merge_turns(messages)
    if speaker == "assistant" and payload.messages:
        payload.tokens = payload.tokens or payload.messages[-1].tokens
        payload.model = payload.model or payload.messages[-1].model
    return payload


def _is_offer(raw: Any) -> bool:
    """Whether a message is really the definition of a tool. Langfuse lists the offered tools as messages."""
    return mapping(raw).get("role") == "tool" and "function" in mapping(raw.get("content"))


def _as_messages(body: Any, speaker: Speaker, payload: Payload) -> list[Any]:
    if isinstance(body, dict):
        return _from_object(body, speaker, payload)
    if not isinstance(body, list):
        return _said(speaker, body)
    if len(body) == 2 and body[0] in ("user", "human", "system", "assistant", "ai"):  # LangChain's (role, text).
        return [{"role": body[0], "content": body[1]}]
    if body and all(isinstance(item, list) for item in body):
        return [raw for inner in body for raw in _as_messages(inner, speaker, payload)]
    if body and all(isinstance(item, str) or (is_part(item) and "call_id" not in item) for item in body):
        return [{"role": speaker, "content": body}]
    if any(map(is_message, body)):
        return body
    if body and all("tool.name" in mapping(item) for item in body):
        return [{"role": speaker, "tool_calls": body}]
    return _said(speaker, body)


def _from_object(body: Json, speaker: Speaker, payload: Payload) -> list[Any]:
    usage = first(body, "usage", "usage_metadata", "usageMetadata") or mapping(body.get("llm_output")).get(
        "token_usage"
    )
    payload.tokens = payload.tokens or read_tokens(usage)
    payload.model = payload.model or name_in(body.get("model"))
    if is_message(body):
        return [body]
    if speaker == "assistant":
        return _from_reply(body, payload)
    settings = mapping(body.get("config")) | mapping(body.get("toolConfig")) | body
    payload.tools = payload.tools or tools_in(first(settings, "tools", "functions"))
    if (inner := first(body, *_REQUEST_KEYS, "parts") or body.get("kwargs") or body.get("args")) is None:
        return [] if body.keys() == {"content"} else _said(speaker, body)
    system = _as_messages(first(settings, *_SYSTEM_KEYS), "system", payload)
    return [{**raw, "role": "system"} for raw in mappings(system)] + _as_messages(inner, speaker, payload)


def _from_reply(body: Json, payload: Payload) -> list[Any]:
    options = first(body, "choices", "generations", "candidates")
    if isinstance(options, list):
        # Only the first of several samples goes on into the run.
        while isinstance(options, list):
            options = options[0] if options else None
        return _as_messages(options, "assistant", payload)
    if is_message(body.get("content")):
        return [body["content"]]
    if not body.keys().isdisjoint({"content", "tool_calls", "parts"}):
        return [{**body, "role": "assistant"}]
    inner = first(body, *_REPLY_KEYS)
    if body.keys() <= {"id", "model"} and "model" in body:  # Phoenix's stand-in for a reply that was not captured.
        return []
    if inner is None and body.keys() <= {"error", "type", "request_id"} and body.get("error"):
        return []
    return _said("assistant", body) if inner is None else _as_messages(inner, "assistant", payload)


def _said(speaker: Speaker, value: Any) -> list[Any]:
    return [] if value in (None, "", [], {}, HIDDEN) else [{"role": speaker, "content": as_text(value)}]
