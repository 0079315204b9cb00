"""The rollout files in which Codex CLI keeps its sessions.

A rollout holds the items that the model saw, and events that repeat them for the screen. The items are the run.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from kappaloop.core.errors import InputError
from kappaloop.core.span import Tokens
from kappaloop.traces.formats.base import BAD_RECORD, Format, TraceFragment, placed
from kappaloop.traces.messages.lists import is_message, read_messages
from kappaloop.traces.messages.message import Message, as_one_turn
from kappaloop.traces.messages.parts import block_text
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.times import moment, nanoseconds
from kappaloop.traces.tokens import read_tokens
from kappaloop.traces.values import Json, as_text, decoded, first, mapping, name_in

_LINE_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_LINE_KEYS = frozenset({"timestamp", "ordinal", "type", "payload", "metadata"})
_EARLY_HEADER_KEYS = frozenset({"id", "timestamp", "instructions", "git"})
_NO_TURN = ("ghost_snapshot", "compaction_summary", "context_compaction", "other")
# What Codex says to the model in the user's name.
_INJECTED = (
    *("# AGENTS.md instructions", "<user_instructions>", "<environment_context>", "<skill>", "<user_shell_command>"),
    *("<turn_aborted>", "<subagent_notification>", "<user_action>"),
)
_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d+)$", re.MULTILINE)


def _recognises(line: Json) -> bool:
    if not ("type" in line and isinstance(line.get("payload"), dict)):
        return False
    # New versions keep adding kinds of line.
    return line["type"] in _LINE_TYPES or ("timestamp" in line and line.keys() <= _LINE_KEYS)


def _read(line: Json) -> list[TraceFragment]:
    if line["type"] == "response_item":
        _read_item(line["payload"])  # A fault is then reported on its own line.
    return [TraceFragment(read_sessions, None, line)]


def is_early_marker(line: Json) -> bool:
    """Whether this is a header or a state line. Early rollouts have these between bare items."""
    is_header = {"id", "timestamp", "instructions"} <= line.keys() <= _EARLY_HEADER_KEYS
    return is_header or line.get("record_type") == "state"


def read_sessions(_: str, parts: list[TraceFragment]) -> Iterator[LoggedRun | InputError]:
    """Read the lines of one file, in which each header starts a session."""
    for session in _sessions(parts):
        try:
            run = _read_session([part.value for part in session])
        except BAD_RECORD as error:
            yield placed(session[0].place, error)
        else:
            run.place = session[0].place
            yield run


def _kind_and_body(line: Json) -> tuple[str, Json]:
    if "payload" in line:
        return line["type"], line["payload"]
    if "record_type" in line:
        return "state", line
    return "session_meta" if is_early_marker(line) else "response_item", line


def _sessions(parts: list[TraceFragment]) -> list[list[TraceFragment]]:
    sessions: list[list[TraceFragment]] = []
    for part in parts:
        if not sessions or _starts_session(part.value, sessions[-1][0].value, sessions[-1][-1].value):
            sessions.append([])
        sessions[-1].append(part)
    return sessions


def _starts_session(line: Json, opening: Json, previous: Json) -> bool:
    """A fork opens with a copy of its parent's lines, header and all. A session may also update its own header."""
    kind, header = _kind_and_body(line)
    if kind != "session_meta":
        return False
    name = header.get("id")
    is_copy = name == _kind_and_body(previous)[1].get("forked_from_id")
    is_update = name == _kind_and_body(opening)[1].get("id") and line != opening
    return not (is_copy or is_update)


def _read_session(lines: list[Json]) -> LoggedRun:
    entries = [_kind_and_body(line) for line in lines]
    if not any(kind in _LINE_TYPES for kind, _ in entries):
        raise InputError(
            "these events have a `type` and a `payload`, but are no session of Codex and in no other known format. "
            "Convert them to a `messages` list."
        )
    header = entries[0][1] if entries[0][0] == "session_meta" else {}
    counts, stated_tokens = _token_counts(entries)
    messages = _turns(_pieces(lines, counts))
    base = header.get("base_instructions")
    for text in map(as_text, (header.get("instructions"), mapping(base).get("text", base))):
        if text and not any(text.strip() in message.text for message in messages if message.role == "system"):
            messages.insert(0, Message("system", text))
    failed = _failed_calls(entries)
    for message in messages:
        message.failed = message.failed or message.call_id in failed
        message.agent = name_in(header.get("agent_nickname")) if message.role == "assistant" else None
    facts = {
        "id": header.get("id"),
        "session": first(header, "session_id", "id"),
        "agent_version": header.get("cli_version"),
        "started_at": moment(nanoseconds(header.get("timestamp") or lines[0].get("timestamp"))),
    }
    return LoggedRun("codex", messages, facts, lines, stated_tokens=stated_tokens)


def _pieces(lines: list[Json], counts: dict[int, Tokens]) -> list[Message]:
    pieces: list[Message] = []
    model = None
    uncounted: Message | None = None
    for position, line in enumerate(lines):
        kind, body = _kind_and_body(line)
        if kind == "turn_context":
            model = name_in(body.get("model")) or model
        elif kind == "compacted" or (kind == "event_msg" and body.get("type") == "error"):
            pieces.append(Message("system", as_text(body.get("message"))))
        elif kind == "response_item":
            for piece in _read_item(body):
                piece.time = nanoseconds(line.get("timestamp"))
                pieces.append(piece)
                if piece.role == "assistant":
                    piece.model = model
                    uncounted = piece
        elif position in counts:
            # A count may come after the results of the reply that it is for.
            if not uncounted:
                pieces.append(uncounted := Message("assistant", model=model))
            uncounted.tokens = counts[position]
            uncounted = None
    return pieces


def _turns(pieces: list[Message]) -> list[Message]:
    messages: list[Message] = []
    for role, group in groupby(pieces, key=lambda piece: piece.role):
        neighbours = list(group)
        if role == "assistant":
            counts = [piece.tokens for piece in neighbours if piece.tokens]
            neighbours = [as_one_turn(neighbours)]
            neighbours[0].tokens = Tokens.total(counts) if counts else None
        messages += neighbours
    return messages


def _read_item(item: Json) -> list[Message]:
    if item.get("type") in _NO_TURN:
        return []
    if not is_message(item):  # Such as a message from another agent.
        return [Message("system", block_text(item.get("content") or item))]
    if item.get("role") == "user" and isinstance(item.get("content"), list):
        return read_messages(_split_by_speaker(item), lenient=True)[0]
    output = mapping(item.get("output"))
    messages = read_messages([item | {"output": output["content"]} if "content" in output else item], lenient=True)[0]
    for result in (message for message in messages if message.role == "tool"):
        result.failed = result.failed or output.get("success") is False or _exited_badly(result.text)
    return messages


def _split_by_speaker(item: Json) -> list[Json]:
    """A message in the user's name, as what the user said and what Codex added. New versions mark each part."""
    origins = mapping(item.get("internal_chat_message_metadata_passthrough")).get("content_item_kinds") or []

    def speaker(numbered: tuple[int, Any]) -> str:
        position, part = numbered
        origin = str(origins[position]) if position < len(origins) else "unknown"
        is_injected = as_text(mapping(part).get("text")).lstrip().startswith(_INJECTED)
        return "user" if origin.startswith(("user.", "unknown")) and not is_injected else "system"

    groups = groupby(enumerate(item["content"]), key=speaker)
    return [{"role": role, "content": [part for _, part in numbered]} for role, numbered in groups]


def _exited_badly(result: str) -> bool:
    """Whether the header that Codex puts on a command's output has an exit code other than 0."""
    header, has_output, _ = result.partition("\nOutput:")
    written = _EXIT_CODE.search(header) if has_output else None
    code = written[1] if written else mapping(mapping(decoded(result)).get("metadata")).get("exit_code")
    return code not in (None, 0, "0")


def _failed_calls(entries: list[tuple[str, Json]]) -> set[str]:
    events = (mapping(body.get("item")) or body for kind, body in entries if kind == "event_msg")
    failed = (each for each in events if each.get("status") in ("failed", "declined") or each.get("success") is False)
    return {call_id for each in failed if (call_id := name_in(first(each, "call_id", "id")))}


def _token_counts(entries: list[tuple[str, Json]]) -> tuple[dict[int, Tokens], Tokens | None]:
    """The tokens of each model call by the position of their line, and the session's total if it covers just those.

    A count is written again with each update of the rate limits. Only one that moves the total is a new call.
    """
    counts: dict[int, Tokens] = {}
    total = None
    is_whole = True
    for position, (kind, body) in enumerate(entries):
        info = mapping(body.get("info")) if kind == "event_msg" and body.get("type") == "token_count" else {}
        new_total = read_usage(info.get("total_token_usage"))
        last = read_usage(info.get("last_token_usage"))
        if last and new_total and new_total != total:
            # The total of a fork starts at its parent's, and that of a resumed session may start again.
            is_whole = is_whole and (new_total == last) == (total is None)
            counts[position] = last
            total = new_total
    return counts, total if is_whole else None


def read_usage(usage: Any) -> Tokens | None:
    usage = mapping(usage)
    return read_tokens(usage | {"cached_tokens": usage.get("cached_input_tokens")}, includes_cache=True)


CODEX = Format(("codex",), _recognises, _read)
