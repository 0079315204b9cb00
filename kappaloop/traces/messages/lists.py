"""A list of messages, each read in its own dialect."""

from typing import Any

from pydantic_core import from_json

from kappaloop.core.errors import InputError, excerpt
from kappaloop.traces.messages.chat import ROLES, read_chat_message
from kappaloop.traces.messages.langchain import as_chat_message, is_langchain_message
from kappaloop.traces.messages.message import Call, Message, merge_turns, read_call
from kappaloop.traces.messages.pydantic_ai import is_pydantic_ai_message, read_pydantic_ai_message
from kappaloop.traces.messages.responses import is_item, read_item
from kappaloop.traces.messages.sharegpt import is_sharegpt_turn, read_sharegpt_turn
from kappaloop.traces.messages.vercel_ui import is_ui_message, read_ui_message
from kappaloop.traces.values import as_text, mapping, mappings, name_in

_PLAIN_KEYS = frozenset({"role", "content", "tool_calls", "tool_call_id", "name"})
_ANTHROPIC_PARTS = frozenset({"tool_use", "tool_result", "thinking", "redacted_thinking", "server_tool_use"})


def is_message(raw: Any) -> bool:
    if not isinstance(raw, dict) or "messages" in raw:
        return False
    if "role" in raw or is_pydantic_ai_message(raw) or is_sharegpt_turn(raw):
        return True
    return "type" in raw and (is_item(raw) or is_langchain_message(raw))


def read_messages(
    listed: list[Any], *, lenient: bool = False, start: int = 1, is_whole_log: bool = False
) -> tuple[list[Message], str]:
    """Read a list of messages, and return them with the name of their format.

    Tracing tools write messages in loose forms, which a user cannot mend. So with `lenient`, what is unknown is kept as
    text. With `is_whole_log`, each message keeps its position in the list, by which people's labels may name it.
    """
    messages: list[Message] = []
    dialect = "openai_chat"
    instructions = None
    for number, raw in enumerate(listed, start):
        try:
            if (plain := _read_plain(raw)) is not None:
                plain.position = number - start if is_whole_log else None
                messages.append(plain)
            else:
                dialect = _dialect(raw) or dialect
                # Pydantic AI repeats the instructions on every request.
                if dialect == "pydantic_ai" and mapping(raw).get("instructions") not in (None, instructions):
                    instructions = raw["instructions"]
                    messages.append(Message("system", as_text(instructions)))
                for message in _read_any(raw, messages, lenient):
                    message.position = number - start if is_whole_log else None
                    messages.append(message)
        except InputError as error:
            if not lenient:
                raise InputError(f"message {number}: {error}") from None
            messages += read_chat_message({"role": _likely_role(raw, messages), "content": mapping(raw) or str(raw)})
    return merge_turns(messages) if dialect == "openai_responses" else messages, dialect


def _read_plain(raw: Any) -> Message | None:
    """Read a plain OpenAI chat message, or return None for any other kind.

    Most messages are plain, and are much quicker to read directly.
    """
    if type(raw) is not dict or not _PLAIN_KEYS.issuperset(raw):
        return None
    text = raw.get("content", False)
    role = raw.get("role")
    if text is None:
        text = ""
    elif type(text) is not str:
        return None
    if role == "tool":
        result = Message(role, text, "", [], None, str(raw.get("tool_call_id") or ""))
        if "name" in raw:
            result.tool_name = name_in(raw["name"])
        return result
    if role not in ("assistant", "user", "system") or type(name := raw.get("name", "")) is not str:
        return None
    if (calls := raw.get("tool_calls")) is None:
        return Message(role, text, "", [], name or None)
    return Message(role, text, "", list(map(_read_plain_call, calls)), name or None) if type(calls) is list else None


def _read_plain_call(raw: Any) -> Call:
    try:
        function = raw["function"]
        if (
            len(raw) == 3
            and type(name := function["name"]) is str
            and name
            and type(raw["id"]) is str
            and raw["id"]
            and "type" in raw
        ):
            return Call(name, from_json(function["arguments"]), raw["id"])
    except (KeyError, TypeError, ValueError):
        pass
    return read_call(raw)


def _read_any(raw: Any, before: list[Message], lenient: bool) -> list[Message]:
    if not isinstance(raw, dict):
        raise InputError(f"expected an object with a `role`, found {excerpt(raw)}.")
    if is_item(raw):
        return read_item(raw)
    if is_pydantic_ai_message(raw):
        return read_pydantic_ai_message(raw)
    if is_sharegpt_turn(raw):
        return read_sharegpt_turn(raw, before, lenient=lenient)
    if is_ui_message(raw):
        return read_ui_message(raw, lenient=lenient)
    if _is_langchain(raw) and (raw := as_chat_message(raw)) is None:
        return []
    if lenient and str(raw.get("role")).lower() not in ROLES:
        raw = {**raw, "role": _likely_role(raw, before)}
    if "role" not in raw:
        raise InputError(f"expected an object with a `role`, found {excerpt(raw)}.")
    return read_chat_message(raw, lenient=lenient)


def _is_langchain(raw: dict[str, Any]) -> bool:
    return (not raw.get("role") or "additional_kwargs" in raw) and is_langchain_message(raw)


def _likely_role(raw: Any, before: list[Message]) -> str:
    """A message's role, guessed from its calls or the message before it if it names no known one.

    Langfuse writes a tool's name as the role of its result, and some tracers write no role.
    """
    if role := ROLES.get(str(mapping(raw).get("role")).lower()):
        return role
    if mapping(raw).get("tool_calls"):
        return "assistant"
    return "tool" if before and (before[-1].calls or before[-1].role == "tool") else "user"


def _dialect(raw: Any) -> str | None:
    if not isinstance(raw, dict):
        return None
    if is_item(raw):
        return "openai_responses"
    if is_pydantic_ai_message(raw):
        return "pydantic_ai"
    if is_sharegpt_turn(raw):
        return "sharegpt"
    if is_ui_message(raw):
        return "vercel_ui"
    if _is_langchain(raw):
        return "langchain"
    kinds = {str(part.get("type")) for part in mappings(raw.get("content"))}
    return None if _ANTHROPIC_PARTS.isdisjoint(kinds) else "anthropic"
