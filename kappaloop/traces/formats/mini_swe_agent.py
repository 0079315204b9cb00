"""mini-swe-agent's trajectories. A command is a tool call or a block of bash, and the shell answers as the user."""

import re
from collections.abc import Iterator
from typing import Any

from kappaloop.core.errors import InputError, excerpt
from kappaloop.traces.fields import look_up
from kappaloop.traces.formats.base import Format
from kappaloop.traces.formats.message_list import NAMES, run_of
from kappaloop.traces.messages.lists import read_messages
from kappaloop.traces.messages.message import Call, Message, as_one_turn
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.times import nanoseconds
from kappaloop.traces.tokens import read_tokens
from kappaloop.traces.values import Json, as_text, decoded, mapping, mappings, name_in

_BASH_FENCE = re.compile(r"```bash[^\S\n]*\n")
_RETURN_CODE = re.compile(r"<returncode>(-?\d+)</returncode>")


def _recognises(record: Json) -> bool:
    if "trajectory_format" in record:
        return str(record["trajectory_format"]).startswith("mini-swe-agent")
    # The messages alone are known by the last one, or by the first result.
    listed = record.get("messages")
    if not isinstance(listed, list) or len(listed) < 4 or not isinstance(listed[-1], dict):
        return False
    if "extra" in listed[-1] and "exit_status" in mapping(listed[-1]["extra"]):
        return True
    fourth = listed[3]
    return (
        isinstance(fourth, dict)
        and fourth.get("role") == "user"
        and str(fourth.get("content")).startswith("<returncode>")
    )


def _read(record: Json) -> list[LoggedRun]:
    listed = decoded(record["messages"])
    if not isinstance(listed, list):
        raise InputError(f"messages: expected a list, not {excerpt(listed)}.")
    run = run_of(record, list(_messages(listed)), "mini_swe_agent")
    run.facts = {
        "group": name_in(record.get("instance_id")),
        "model": look_up([record], "info.config.model.model_name"),
        "agent_version": look_up([record], "info.mini_version"),
    } | record
    return [run]


def _messages(listed: list[Any]) -> Iterator[Message]:
    waiting: list[Call] = []
    has_acted = False
    for number, entry in enumerate(listed, start=1):
        extra = mapping(mapping(entry).get("extra"))
        if mapping(entry).get("role") == "exit":
            yield Message("system", as_text(entry.get("content")))
            continue
        message = _read_entry(entry, number)
        if message.role == "assistant":
            has_acted = True
            if not message.calls:
                message.calls = _written_calls(message.text, extra, number)
            waiting = message.calls[::-1]
            _add_usage(message, mapping(extra.get("response")) or entry)
        elif extra.get("interrupt_type") == "FormatError":
            # A reply with no usable command is kept only beside the complaint about it.
            rejected = Message("assistant", as_text(extra.get("model_response")))
            _add_usage(rejected, mapping(extra.get("response")))
            yield rejected
            message.role = "system"
        elif message.role == "user" and has_acted and not str(extra.get("interrupt_type")).startswith("User"):
            message.role = "tool" if waiting else "system"
            message.call_id = waiting[-1].id if waiting else ""
        if message.role == "tool":
            del waiting[-1:]
            written = _RETURN_CODE.match(message.text)
            message.failed = bool(extra.get("returncode") or (written and written[1] != "0"))
        message.time = message.time or nanoseconds(extra.get("timestamp"))
        yield message


def _read_entry(entry: Any, number: int) -> Message:
    """With the Responses API, a reply is the whole response."""
    items = entry["output"] if mapping(entry).get("object") == "response" else [entry]
    return as_one_turn(read_messages(items, start=number)[0] or [Message("assistant")])


def _add_usage(turn: Message, response: Json) -> None:
    turn.tokens = turn.tokens or read_tokens(response.get("usage"))
    turn.model = turn.model or name_in(response.get("model"))


def _written_calls(text: str, extra: Json, number: int) -> list[Call]:
    if "actions" in extra:
        commands = [action.get("command") for action in mappings(extra["actions"])]
    else:  # Version 1 runs a reply's block of bash only if there is just one.
        blocks = [after.partition("\n```") for after in _BASH_FENCE.split(text)[1:]]
        commands = [command.strip() for command, fence, _ in blocks if fence and len(blocks) == 1]
    return [Call("bash", {"command": command}, f"action-{number}-{n}") for n, command in enumerate(commands)]


MINI_SWE_AGENT = Format(("mini_swe_agent", *NAMES), _recognises, _read)
