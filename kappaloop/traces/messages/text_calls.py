"""Turning calls that were written as text into calls, where the conversation shows that they were meant to run."""

import re

from kappaloop.traces.messages.call_forms import OBSERVATION, looks_like_a_call, may_hold_call, turns_in
from kappaloop.traces.messages.message import Message
from kappaloop.traces.values import decoded, json_reply, mapping

_RESULT_TAG = re.compile(r"<(tool_response|tool_result|function_response|function_results?|observation)>")
_RESULT_MARK = re.compile(
    rf"{_RESULT_TAG.pattern}|\**Observation(?: \d{{1,3}})?\**:|<returncode>|\[[^\n]{{1,200}}\] Result:|EXECUTION RESULT"
)


def with_text_calls(messages: list[Message], *, user_may_answer: bool) -> list[Message]:
    """The messages, with each call that was written as text made a call, and what answered it made its result.

    With `user_may_answer`, the program that ran a call may have put its result in an unmarked message of the user's.
    """
    written = {}
    for index, message in enumerate(messages):
        if not message.calls and message.role == "assistant":
            following = messages[index + 1] if index + 1 < len(messages) else None
            is_marked = following is not None and following.role == "user" and _is_marked(following.text)
            if is_marked or may_hold_call(message.text):
                written[index] = turns_in(message.text)
                message.has_unread_call = is_marked or looks_like_a_call(message.text, written[index])
    if not any(written.values()):
        return messages
    # Where an agent has real calls, one in its text was run only if a result shows it.
    has_real_calls = any(message.calls for message in messages)
    mended: list[Message] = []
    waiting = 0
    for index, message in enumerate(messages):
        if turns := written.get(index, []):
            following = messages[index + 1] if index + 1 < len(messages) else None
            is_answered = turns[0].calls[0].is_settled or (following and _marked_results(following))
            if is_answered or (not has_real_calls and _is_meant_to_run(message.text, following)):
                message.text, message.calls = turns[0].text, turns[0].calls
                message.has_unread_call = False
                mended += [message, *turns[1:]]
                for turn in turns:
                    turn.agent, turn.position = message.agent, message.position
                waiting = sum(not call.is_settled for call in mended[-1].calls)
                continue
        results = _marked_results(message) if waiting else []
        if waiting and not results and message.role == "user" and user_may_answer and not has_real_calls:
            results = [message.text]
        mended += [_as_result(message, text) for text in results] or [message]
        waiting = max(waiting - len(results), 0) if results else 0
    return mended


def _is_meant_to_run(text: str, following: Message | None) -> bool:
    """Whether a call that no marked result follows was one, and no example or answer that looks like one."""
    if reply := json_reply(text):
        return following is not None and following.role == "user" and "parameters" not in mapping(reply)
    return "Action" in text or not (text.rstrip().endswith(("```", ".", "?", "!")) or "```\n<" in text)


def _is_marked(text: str) -> bool:
    """Whether a message in the user's name opens as a program's result does."""
    return bool(_RESULT_MARK.match(text))


def _marked_results(message: Message) -> list[str]:
    """The results that a message holds, by its role, its tags or its first word."""
    if message.role == "assistant":
        return []
    text = message.text.strip()
    if tag := _RESULT_TAG.match(text):
        return [piece.partition(f"</{tag[1]}>")[0].strip() for piece in text.split(tag[0])[1:]]
    if observation := OBSERVATION.match(text):
        return [text[observation.end() :].strip()]
    return [message.text] if message.role == "tool" else []


def _as_result(message: Message, text: str) -> Message:
    # Hermes writes the tool's name into its result.
    named = mapping(decoded(text)) if '"content"' in text else {}
    name = str(named["name"]) if named.keys() >= {"name", "content"} else message.tool_name
    return Message("tool", text, failed=message.failed, time=message.time, tool_name=name)
