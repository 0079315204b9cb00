"""Claude Code transcripts, and the Claude Agent SDK's message stream: one line for each content block."""

from kappaloop.core.span import Tokens
from kappaloop.traces.formats.base import Format, TraceFragment
from kappaloop.traces.messages.lists import is_message, read_messages
from kappaloop.traces.messages.message import Message, as_one_turn
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.tokens import read_tokens
from kappaloop.traces.values import Json, first, mapping, name_in

_OWN_KEYS = frozenset({"sessionId", "leafUuid"})
_STREAM_TYPES = ("user", "assistant", "system", "result", "stream_event", "rate_limit_event")


def _recognises(line: Json) -> bool:
    if "type" not in line or is_message(line):
        return False
    is_streamed = "session_id" in line and line["type"] in _STREAM_TYPES
    return is_streamed or line["type"] == "file-history-snapshot" or not _OWN_KEYS.isdisjoint(line)


def _read(line: Json) -> list[TraceFragment]:
    session = name_in(first(line, "sessionId", "session_id"))
    if not is_message(line.get("message")):
        return [TraceFragment(_join, session, (line, None))]
    # Qwen Code writes the same lines, with the usage beside the message.
    beside = {key: line.get(key) for key in ("timestamp", "usageMetadata")}
    messages, _ = read_messages([line["message"] | beside], lenient=True)
    is_subagent = line.get("isSidechain") or line.get("parent_tool_use_id")
    for message in messages:
        message.agent = (name_in(line.get("agentId")) or "subagent") if is_subagent else None
        if message.role == "user" and (is_subagent or line.get("isMeta") or line.get("isCompactSummary")):
            message.role = "system"
    return [TraceFragment(_join, session, (line, messages))]


def _join(session: str, parts: list[TraceFragment]) -> list[LoggedRun]:
    spoken = _distinct([part for part in parts if part.value[1] is not None])
    if not (entries := [part.value for part in spoken]):
        return []
    others = [part.value[0] for part in _distinct([part for part in parts if part.value[1] is None])]
    if all(line.get("timestamp") for line, _ in entries):
        entries.sort(key=lambda entry: str(entry[0]["timestamp"]))
    conversation: list[Message] = []
    blocks: dict[str, list[Message]] = {}
    for line, messages in entries:
        # A command such as /model is answered by the program, and the agent is told to ignore both.
        if messages and messages[0].text.startswith(("<local-command-stdout>", "<local-command-stderr>")):
            if conversation and "<command-name>" in conversation[-1].text:
                conversation.pop()
            continue
        reply_id = name_in(mapping(line["message"]).get("id"))
        for message in messages:
            pieces = blocks.setdefault(reply_id, []) if reply_id and message.role == "assistant" else []
            if not pieces:
                conversation.append(message)
            pieces.append(message)
    for pieces in blocks.values():
        as_one_turn(pieces)
    lines = [line for line, _ in entries] + others
    run = LoggedRun("claude_code", conversation, {"id": session, "session": session}, lines, place=spoken[0].place)
    # The stream ends each request with its total, which leaves out the subagents.
    totals = [tokens for line in others if line["type"] == "result" and (tokens := read_tokens(line.get("usage")))]
    if totals and not any(message.agent for message in conversation):
        run.stated_tokens = Tokens.total(totals)
    return [run]


def _distinct(parts: list[TraceFragment]) -> list[TraceFragment]:
    return list({part.value[0].get("uuid") or number: part for number, part in enumerate(parts)}.values())


CLAUDE_CODE = Format(("claude_code", "anthropic"), _recognises, _read)
