"""Tool calls that a model wrote as text: in tags, as a JSON reply, or in ReAct's form."""

import re
from collections.abc import Iterator
from typing import Any

from kappaloop.traces.messages.message import Call, Message, joined, parsed_arguments
from kappaloop.traces.values import decoded, first, json_reply, mapping, python_literal

_NAME_KEYS = ("name", "tool_name", "tool", "function", "action")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "action_input", "tool_input", "tool_args", "input")
_NAME = re.compile(r"[A-Za-z_][\w.:/-]{0,127}")
_NO_TOOLS = frozenset({"finish", "final answer", "none", "n/a"})

_CALL_TAG = re.compile(
    r"<(tool_call|function_call|functioncall|tool_use)>|<(function)=([\w.:/-]{1,128})>"
    r'|<(invoke) name="([\w.:/-]{1,128})">'
)
_PARAMETER_TAG = re.compile(r'<parameter(?:=| name=")([\w.-]{1,128})"?>')
_WRAPPER_TAG = re.compile(r"</?(?:tool_calls|function_calls)>")
_LIST_MARKER = re.compile(r"\[TOOL_CALLS\]|<\|python_tag\|>")
_RESULT_TAG = re.compile(r"<(tool_response|tool_result|function_response|function_results?|observation)>")
_OBSERVATION = re.compile(r"^\**Observation(?: \d{1,3})?\**:\**", re.MULTILINE)
_THOUGHT = re.compile(r"^\**(?:Thought|Action|Final Answer)(?: \d{1,3})?\**:", re.MULTILINE)
_ACTION = re.compile(r"^\**Action(?: \d{1,3})?\**:\**", re.MULTILINE)
_ACTION_INPUT = re.compile(r"^\**Action Input(?: \d{1,3})?\**:\**", re.MULTILINE)
_BRACKETED = re.compile(r"(\w{1,128})(?:\[(.*)\]|\((\{.*\})\))", re.DOTALL)


def with_text_calls(messages: list[Message], *, user_may_answer: bool) -> list[Message]:
    """The messages, with each call that was written as text made a call, and what answered it made its result.

    With `user_may_answer`, the program that ran a call may have put its result in an unmarked message of the user's.
    """
    written = {}
    for index, message in enumerate(messages):
        if message.role == "assistant" and not message.calls and _may_hold_call(message.text):
            written[index] = _turns_in(message.text)
            message.has_unread_call = bool(written[index]) or _looks_like_a_call(message.text)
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
            # A run may end on an answer in JSON that only looks like a call.
            may_be_answer = json_reply(message.text) and not (following and following.role == "user")
            if is_answered or not (has_real_calls or may_be_answer):
                message.text, message.calls = turns[0].text, turns[0].calls
                message.has_unread_call = False
                mended += [message, *turns[1:]]
                for turn in turns:
                    turn.agent = message.agent
                waiting = sum(not call.is_settled for call in mended[-1].calls)
                continue
        results = _marked_results(message) if waiting else []
        if waiting and not results and message.role == "user" and user_may_answer and not has_real_calls:
            results = [message.text]
        mended += [_as_result(message, text) for text in results] or [message]
        waiting = max(waiting - len(results), 0) if results else 0
    return mended


def _may_hold_call(text: str) -> bool:
    """Most text has none of these marks, which is far quicker to see."""
    return "{" in text or "Action" in text or ("<" in text and ("<tool_" in text or "<func" in text or "<inv" in text))


def _looks_like_a_call(text: str) -> bool:
    """Whether text has the marks of a call, even of one that cannot be read."""
    has_action = "Action Input" in text and _ACTION_INPUT.search(text)
    return bool(has_action or _CALL_TAG.search(text) or "[TOOL_CALLS]" in text or "<|python_tag|>" in text)


def _turns_in(text: str) -> list[Message]:
    """The turns that an agent's text holds, if the first has a call."""
    if "<" in text and (turn := _tagged_turn(text)).calls:
        return [turn]
    if ("_CALLS]" in text or "<|" in text) and (marker := _LIST_MARKER.search(text)):
        calls = _json_calls(decoded(text[marker.end() :].strip()))
        return [Message("assistant", text[: marker.start()].strip(), calls=calls)] if calls else []
    if calls := _json_calls(reply := json_reply(text)):
        # What else the reply holds, such as a thought or a plan, stays as the turn's text.
        has_more = mapping(reply).keys() - {*_NAME_KEYS, *_ARGUMENT_KEYS, "id", "type", "tool_calls"}
        return [Message("assistant", text if has_more else "", calls=calls)]
    turns = list(_react_turns(text)) if "Action" in text else []
    return turns if turns and turns[0].calls else []


def _tagged_turn(text: str) -> Message:
    words: list[str] = []
    calls: list[Call] = []
    done = 0
    while opening := _CALL_TAG.search(text, done):
        closing = f"</{opening[1] or opening[2] or opening[4]}>"
        end = text.find(closing, opening.end())
        end = len(text) if end < 0 else end  # The closing tag is often the stop sequence.
        body = text[opening.end() : end].strip()
        name = opening[3] or opening[5]
        if not name and (inner := _CALL_TAG.match(body)) and inner[3]:
            name, body = inner[3], body[inner.end() :].removesuffix("</function>").strip()
        found = [Call(name, _parameters(body))] if name else _json_calls(python_literal(decoded(body)))
        words.append(text[done : opening.start() if found else end + len(closing)])
        calls += found
        done = end + len(closing)
    pieces = (_WRAPPER_TAG.sub("", piece).strip() for piece in [*words, text[done:]])
    return Message("assistant", joined(*pieces), calls=calls)


def _parameters(body: str) -> Any:
    pieces = _PARAMETER_TAG.split(body)[1:]
    values = (piece.partition("</parameter>")[0].strip("\n") for piece in pieces[1::2])
    return dict(zip(pieces[::2], values, strict=True)) if pieces else parsed_arguments(body)


def _json_calls(value: Any) -> list[Call]:
    """The calls that a JSON value is, or none if any part of it is something else."""
    if not isinstance(value, dict | list):
        return []
    value = mapping(value).get("tool_calls", value)
    calls = []
    for entry in value if isinstance(value, list) else [value]:
        body = mapping(mapping(entry).get("function")) or mapping(entry)
        name = first(body, *_NAME_KEYS)
        if not _is_tool_name(name) or body.keys().isdisjoint(_ARGUMENT_KEYS):
            return []
        arguments = first(body, *_ARGUMENT_KEYS)
        calls.append(Call(name, parsed_arguments(arguments) if isinstance(arguments, str) else arguments))
    return calls


def _react_turns(text: str) -> Iterator[Message]:
    """One message can hold several rounds of thought, action and observation."""
    said, *rounds = _OBSERVATION.split(text)
    for number, observed in enumerate(rounds):
        turn = _react_turn(said)
        if not turn.calls:
            said = "Observation:".join([said, *rounds[number:]])
            break
        end = thought.start() if (thought := _THOUGHT.search(observed)) else len(observed)
        if result := observed[:end].strip():
            turn.calls[-1].result = result
            turn.calls[-1].is_settled = True
        yield turn
        said = observed[end:]
    if said.strip():
        yield _react_turn(said)


def _react_turn(text: str) -> Message:
    thought, *actions = _ACTION.split(text)
    calls = [call for action in actions for call in _action_calls(action.strip())]
    is_read = actions and len(calls) >= len(actions)
    return Message("assistant", thought.strip(), calls=calls) if is_read else Message("assistant", text.strip())


def _action_calls(action: str) -> list[Call]:
    name, *given = _ACTION_INPUT.split(action, maxsplit=1)
    if not given:
        if not (bracketed := _BRACKETED.fullmatch(action)):
            return _json_calls(json_reply(action))
        name, given = bracketed[1], [bracketed[2] or bracketed[3] or ""]
    name = name.strip(" \r\n`*")
    # ReAct's tools may have spaces in their names, as in "Search the web".
    if not _is_tool_name(name.replace(" ", "_")) or name.lower() in _NO_TOOLS:
        return []
    return [Call(name, json_reply(given[0]) or python_literal(parsed_arguments(given[0].strip())))]


def _is_tool_name(name: Any) -> bool:
    return isinstance(name, str) and bool(_NAME.fullmatch(name)) and name.lower() not in _NO_TOOLS


def _marked_results(message: Message) -> list[str]:
    """The results that a message holds, by its role, its tags or its first word."""
    if message.role == "assistant":
        return []
    text = message.text.strip()
    if tag := _RESULT_TAG.match(text):
        return [piece.partition(f"</{tag[1]}>")[0].strip() for piece in text.split(tag[0])[1:]]
    if observation := _OBSERVATION.match(text):
        return [text[observation.end() :].strip()]
    return [message.text] if message.role == "tool" else []


def _as_result(message: Message, text: str) -> Message:
    # Hermes writes the tool's name into its result.
    named = mapping(decoded(text)) if '"content"' in text else {}
    name = str(named["name"]) if named.keys() >= {"name", "content"} else message.tool_name
    return Message("tool", text, failed=message.failed, time=message.time, tool_name=name)
