"""The forms in which a model writes a tool call as text: tags, a JSON reply, or ReAct."""

import ast
import json
import re
import warnings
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
OBSERVATION = re.compile(r"^\**Observation(?: \d{1,3})?\**:\**", re.MULTILINE)
_CALL_MARK = re.compile(
    r"<(?:[|\uff5c](?:tool[_\u2581]call|python_tag)|tool_(?:call|use|code)|use_mcp_tool"
    r"|function(?:_?calls?>|=)|invoke name=)"
)
# Llama's and Gemma's calls in Python's notation.
_CODE_MARK = re.compile(r"\[[\w.]{1,128}\(\w{1,64}=|```tool_code")
_JSON_BLOCK = re.compile(r"```json\s")
_LONGEST_CODE = 100_000
_THOUGHT = re.compile(r"^\**(?:Thought|Action|Final Answer)(?: \d{1,3})?\**:", re.MULTILINE)
_ACTION = re.compile(r"^\**Action(?: \d{1,3})?\**:\**", re.MULTILINE)
_ACTION_INPUT = re.compile(r"^\**Action Input(?: \d{1,3})?\**:\**", re.MULTILINE)
_BRACKETED = re.compile(r"(\w{1,128})(?:\[(.*)\]|\((\{.*\})\))", re.DOTALL)


def may_hold_call(text: str) -> bool:
    """Most text has none of these marks, which is far quicker to see."""
    return (
        "{" in text
        or "Action" in text
        or bool(("<" in text and _CALL_MARK.search(text)) or ("(" in text and _CODE_MARK.search(text)))
    )


def looks_like_a_call(text: str, turns: list[Message]) -> bool:
    """Whether text has the marks of a call, even of one that cannot be read. `turns` are what was read of it."""
    if turns and not _JSON_BLOCK.search(text):
        return True
    return bool(
        _CALL_MARK.search(text)
        or _CODE_MARK.search(text)
        or any(mark in text for mark in ("Action Input:", "[TOOL_CALLS]", "to=functions."))
    )


def turns_in(text: str) -> list[Message]:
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
    if "Action" in text and (turns := list(_react_turns(text)))[0].calls:
        return turns
    if (block := _JSON_BLOCK.search(text)) and (calls := _json_calls(decoded(text[block.end() :].partition("```")[0]))):
        return [Message("assistant", text[: block.start()].strip(), calls=calls)]
    return []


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
    said, *rounds = OBSERVATION.split(text)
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
            return _json_calls(json_reply(action)) or _python_calls(action)
        name, given = bracketed[1], [bracketed[2] or bracketed[3] or ""]
    name = name.strip(" \r\n`*")
    # ReAct's tools may have spaces in their names, as in "Search the web".
    if not _is_tool_name(name.replace(" ", "_")) or name.lower() in _NO_TOOLS:
        return []
    return [Call(name, json_reply(given[0]) or python_literal(parsed_arguments(given[0].strip())))]


def _python_calls(code: str) -> list[Call]:
    """A call such as tide(port="Westby"). Only its literals are parsed, so nothing in the text can run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            call = ast.parse(code[:_LONGEST_CODE], mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and _is_tool_name(call.func.id)):
            return []
        given = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
        given |= {"args": list(map(ast.literal_eval, call.args))} if call.args else {}
        return [Call(call.func.id, parsed_arguments(json.dumps(given)))]
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return []


def _is_tool_name(name: Any) -> bool:
    return isinstance(name, str) and bool(_NAME.fullmatch(name)) and name.lower() not in _NO_TOOLS
