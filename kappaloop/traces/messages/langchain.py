"""LangChain messages, in their flat, constructor and stored forms. The class that one names is only ever text."""

from typing import Any

from kappaloop.traces.values import Json, first, mapping, mappings

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "tool"}
_OTHER_TYPES = ("chat", "generic", "remove")


def is_langchain_message(raw: Json) -> bool:
    kind, body = _kind_and_body(raw)
    return (kind in _ROLES or kind in _OTHER_TYPES) and ("content" in body or body is not raw)


def as_chat_message(raw: Json) -> Json | None:
    """A LangChain message in OpenAI's chat form, or None for an instruction to remove a message, which is no turn."""
    kind, body = _kind_and_body(raw)
    if kind == "remove":
        return None
    extras = mapping(body.get("additional_kwargs"))
    response = mapping(body.get("response_metadata"))
    calls = mappings(body.get("tool_calls")) + mappings(body.get("invalid_tool_calls"))
    return {
        "role": _ROLES.get(kind) or body.get("role"),
        "content": body.get("content"),
        "name": body.get("name"),
        "reasoning_content": extras.get("reasoning_content") or mapping(extras.get("reasoning")).get("summary"),
        "refusal": extras.get("refusal"),
        "tool_calls": [
            {**call, "name": call.get("name") or "(unnamed)"} if "function" not in call else call for call in calls
        ]
        or extras.get("tool_calls"),
        "function_call": extras.get("function_call"),
        "tool_call_id": body.get("tool_call_id"),
        "status": body.get("status"),
        "model": first(response, "model_name", "model"),
        "usage": body.get("usage_metadata") or first(response, "token_usage", "tokenUsage", "usage"),
    }


def _kind_and_body(raw: Json) -> tuple[str, Json]:
    name: Any = raw.get("type")
    body = raw
    if name == "constructor" and isinstance(raw.get("id"), list) and raw["id"]:
        name = raw["id"][-1]
        body = mapping(raw.get("kwargs"))
    elif "content" not in raw and "content" in mapping(raw.get("data")):
        body = raw["data"]
    return str(name).lower().removesuffix("chunk").removesuffix("message"), body
