"""ShareGPT's turns, `from` and `value`, with the calls that LLaMA-Factory and Glaive add to them."""

import re
from typing import Any

from kappaloop.core.errors import InputError, excerpt
from kappaloop.traces.messages.chat import read_chat_message
from kappaloop.traces.messages.message import Message
from kappaloop.traces.values import Json, as_text, decoded

_CALLERS = ("function_call", "tool_call")
_ROLES = {
    **dict.fromkeys(("gpt", "chatgpt", "bard", "bing", *_CALLERS), "assistant"),
    **dict.fromkeys(("observation", "function_response", "tool_response"), "tool"),
}
_GLAIVE_SPEAKERS = {"SYSTEM": "system", "USER": "human", "ASSISTANT": "gpt", "FUNCTION RESPONSE": "observation"}
_GLAIVE_TURN = re.compile(rf"^({'|'.join(_GLAIVE_SPEAKERS)}):", re.MULTILINE)
# Glaive puts the arguments in single quotes, which is no JSON.
_GLAIVE_CALL = re.compile(r"""\{\s*"name":\s*"([^"]+)",\s*"arguments":\s*'(.*)'\s*\}""", re.DOTALL)


def is_sharegpt_turn(raw: Json) -> bool:
    return "from" in raw and "value" in raw and "role" not in raw


def read_sharegpt_turn(raw: Json, before: list[Message], *, lenient: bool) -> list[Message]:
    speaker = str(raw["from"]).strip().lower().replace("-", "_")
    value = raw["value"]
    chat = raw | {"role": _ROLES.get(speaker, raw["from"]), "content": value}
    if chat["role"] == "assistant" and isinstance(value, str) and "<functioncall>" in value:
        text, *calls = value.replace("</functioncall>", "").replace("<|endoftext|>", "").split("<functioncall>")
        chat |= {"content": text.strip(), "tool_calls": [call for each in calls for call in _calls(each)]}
    elif speaker in _CALLERS and "<tool_call>" not in as_text(value):
        thought, _, calls_text = as_text(value).rpartition("</think>")
        chat |= {"content": None, "reasoning": thought.replace("<think>", "").strip(), "tool_calls": _calls(calls_text)}
    elif speaker == "observation" and before and len(before[-1].calls) > 1:
        # Turns must alternate, so the results of parallel calls share one.
        results = decoded(value)
        if isinstance(results, list) and len(results) == len(before[-1].calls):
            pairs = zip(before[-1].calls, results, strict=True)
            return [Message("tool", as_text(result), call_id=call.id) for call, result in pairs]
    return read_chat_message(chat, lenient=lenient)


def glaive_turns(transcript: str) -> list[Json]:
    """The turns of a transcript in Glaive's own form, where each starts a line with USER: or the like."""
    pieces = _GLAIVE_TURN.split(transcript.replace("<|endoftext|>", ""))[1:]
    spoken = zip(pieces[::2], pieces[1::2], strict=True)
    return [{"from": _GLAIVE_SPEAKERS[speaker], "value": text.strip()} for speaker, text in spoken]


def _calls(text: str) -> list[Any]:
    written = decoded(text.strip())
    if isinstance(written, dict | list):
        return written if isinstance(written, list) else [written]
    if quoted := _GLAIVE_CALL.fullmatch(text.strip()):
        return [{"name": quoted[1], "arguments": quoted[2].replace("\\'", "'")}]
    raise InputError(f'the call {excerpt(text)} is not valid JSON. Write it as {{"name": ..., "arguments": ...}}.')
