"""A message with a `role`: OpenAI chat, and the dialects that add to it."""

from contextlib import suppress
from typing import Any

from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.trace import Role
from kappaloop.traces.messages.message import Call, Message, joined, read_call
from kappaloop.traces.messages.parts import block_text, is_result, read_parts, reasoning_text, result_text
from kappaloop.traces.times import nanoseconds
from kappaloop.traces.tokens import read_tokens
from kappaloop.traces.values import Json, as_text, decoded, first, mapping, name_in

ROLES: dict[str, Role] = {
    # The later ones are what a harness says of the run, which is no agent's work.
    **dict.fromkeys(("system", "developer", "exit", "error", "info", "warning", "control", "event", "meta"), "system"),
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "gpt", "bot", "chatbot"), "assistant"),
    **dict.fromkeys(("tool-call", "tool_call", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "environment", "env", "ipython"), "tool"),
    **dict.fromkeys(("tool-response", "tool_response", "tool_result", "toolresult", "tool_output"), "tool"),
    **dict.fromkeys(("function_response", "function_result"), "tool"),
}
_CALL_KEYS = ("tool_calls", "toolCalls", "function_calls", "functionCalls", "function_call", "functionCall")
_CALL_ID_KEYS = ("tool_call_id", "toolCallId", "tool_use_id", "call_id")
_USAGE_KEYS = ("usage", "usageMetadata", "usage_metadata", "token_usage", "metrics")
_CONTENT_KEYS = frozenset({"content", "parts", "refusal", "reasoning_content", "reasoning", *_CALL_KEYS})


def read_chat_message(raw: Json, *, lenient: bool = False) -> list[Message]:
    """Read one chat message. It gives several where it holds tool results, as Anthropic's do."""
    if not (isinstance(raw["role"], str) and (role_name := raw["role"].strip())):
        raise InputError(f"{excerpt(raw['role'])} is no role. Write system, user, assistant or tool.")
    known_role = ROLES.get(role_name.lower())
    call_id = first(raw, *_CALL_ID_KEYS)
    role: Role = known_role or ("tool" if call_id else "assistant")
    if _CONTENT_KEYS.isdisjoint(raw) and not lenient:
        raise InputError(f"no `content` or `tool_calls` among its keys {excerpt(list(raw))}. Add one.")
    content = first(raw, "content", "parts")
    holds_results = isinstance(content, list) and content and ("parts" in raw or is_result(content[0]))
    if role == "tool" and (call_id or not holds_results):
        return [_with_timing(_read_result(raw, content, lenient), raw)]
    message = Message(role, calls=_read_calls(raw), agent=str(raw["name"]) if raw.get("name") else None)
    if not known_role:
        message.agent = message.agent or role_name
        message.has_unknown_role = True
    message.reasoning = _reasoning(raw)
    if not isinstance(content, list) or not content:
        message.text = as_text(content or raw.get("refusal"))
        return [_with_timing(message, raw)]
    parts = read_parts(content, lenient=lenient)
    message.text = joined(*parts.texts)
    message.answer_start = parts.answer_start if role == "assistant" else None
    message.reasoning = message.reasoning or joined(*parts.thoughts)
    # LangChain and Bedrock write a call both as a part and under `tool_calls`.
    listed = {(call.id, call.name) for call in message.calls}
    names = {call.name for call in message.calls}
    message.calls += [c for c in parts.calls if ((c.id, c.name) not in listed if c.id else c.name not in names)]
    if role == "assistant":
        return [_with_timing(message, raw), *parts.results]
    return [*parts.results, *([message] if message.text or not parts.results else [])]


def _read_calls(raw: Json) -> list[Call]:
    # LangChain keeps the provider's own form of the calls apart, and some tracers write only that.
    for holder in (raw, mapping(raw.get("additional_kwargs"))):
        for key in _CALL_KEYS:
            if given := holder.get(key):
                if key.endswith("s") and not isinstance(given := decoded(given), list):
                    raise InputError(f"`{key}` must be a list, not {excerpt(given)}.")
                return list(map(read_call, given if key.endswith("s") else [given]))
    return []


def _reasoning(raw: Json) -> str:
    given = raw.get("reasoning_content") or raw.get("reasoning") or raw.get("thinking_blocks")
    return reasoning_text(given) if isinstance(given, list) else as_text(given)


def _read_result(raw: Json, content: Any, lenient: bool) -> Message:
    listed = raw.get("tool_call_ids")
    call_id = first(raw, *_CALL_ID_KEYS) or (listed[0] if isinstance(listed, list) and listed else raw.get("id"))
    text = block_text(content) if lenient else result_text(content)
    error = raw.get("error")
    return Message(
        "tool",
        text or as_text(mapping(error).get("message")),
        call_id=str(call_id or ""),
        failed=bool(error or first(raw, "is_error", "isError") or raw.get("status") == "error"),
        tool_name=name_in(first(raw, "name", "tool_name", "toolName")),
    )


def _with_timing(message: Message, raw: Json) -> Message:
    message.span_id = name_in(raw.get("span_id"))
    # A simulated user's tokens are not the agent's cost.
    if message.role == "assistant":
        message.model = name_in(raw.get("model"))
        if type(raw.get("answer_start")) is int:
            message.answer_start = raw["answer_start"]
        message.tokens = read_tokens(usage) if (usage := first(raw, *_USAGE_KEYS)) else None
    with suppress(InputError):  # No chat format defines this key, so it may hold anything.
        message.time = nanoseconds(raw.get("timestamp"))
    return message
