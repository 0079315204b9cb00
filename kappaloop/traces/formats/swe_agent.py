"""SWE-agent's trajectories. Without function calling, an action is a call, and the next message is its result."""

from collections.abc import Iterator
from typing import Any

from kappaloop.core.span import Span
from kappaloop.traces.fields import look_up
from kappaloop.traces.formats.base import Format
from kappaloop.traces.formats.message_list import NAMES, run_of
from kappaloop.traces.messages.lists import read_messages
from kappaloop.traces.messages.message import Call, Message
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.tokens import read_tokens
from kappaloop.traces.values import Json, as_text, decoded, first, mapping, mappings, name_in

# The program writes these as the agent's action when it ends a run.
_FORCED_EXITS = ("exit_cost", "exit_context", "exit_error", "exit_format", "exit_api")


def _recognises(record: Json) -> bool:
    if "messages" in record:
        return _is_history(record["messages"])
    attempts = mappings(record.get("attempts"))
    return any(_is_history(each.get("history")) or _steps(each) for each in (record, *attempts[:1]))


def _is_history(listed: Any) -> bool:
    listed = decoded(listed) if isinstance(listed, str) else listed
    if not (isinstance(listed, list) and listed and isinstance(listed[0], dict) and "agent" in listed[0]):
        return False
    return any("role" in entry and "action" in entry and "thought" in entry for entry in mappings(listed))


def _steps(record: Json) -> list[Json]:
    steps = mappings(record.get("trajectory"))
    is_own = all(
        {"action", "observation", "thought"} <= step.keys() and isinstance(step["action"], str) for step in steps
    )
    # Other agents log thoughts and actions too, but their action is no command line.
    return steps if is_own and ("info" in record or "environment" in record) else []


def _read(record: Json) -> list[LoggedRun]:
    # With retries, the attempt that was chosen is repeated at the top. Until then, each is a run.
    is_unchosen = record.keys().isdisjoint({"messages", "history", "trajectory"})
    return [_read_attempt(each) for each in (mappings(record["attempts"]) if is_unchosen else [record])]


def _read_attempt(record: Json) -> LoggedRun:
    steps = _steps(record)
    history = decoded(first(record, "messages", "history")) or list(_history_from(steps))
    messages = list(_messages(history))
    # Early versions end the history before the last observation.
    if steps and messages and messages[-1].calls and messages[-1].calls[-1].id.startswith("action-"):
        messages.append(Message("tool", as_text(steps[-1]["observation"]), call_id=messages[-1].calls[-1].id))
    run = run_of(record, messages, "swe_agent")
    info = mapping(record.get("info"))
    run.facts = {
        "group": name_in(record.get("instance_id") or look_up([record], "replay_config.problem_statement.id")),
        "model": look_up([record], "replay_config.agent.model.name"),
        "agent_version": info.get("swe_agent_version"),
    } | record
    stats = mapping(info.get("model_stats"))
    run.stated_tokens = read_tokens({"input": stats.get("tokens_sent"), "output": stats.get("tokens_received")})
    if run.stated_tokens and not run.spans and not any(message.tokens for message in messages):
        run.spans = [Span(id="usage", tokens=run.stated_tokens)]
    return run


def _history_from(steps: list[Json]) -> Iterator[Json]:
    """A history for a file that has only the steps. Newer ones keep the prompt with each step."""
    for entry in mappings(first(steps[0], "query", "messages")):
        if entry.get("role") == "assistant" and not entry.get("is_demo"):
            break
        yield entry
    for step in steps:
        yield {"role": "assistant", "content": step["thought"], "action": step["action"]}
        yield {"role": "user", "content": step["observation"]}


def _messages(history: list[Any]) -> Iterator[Message]:
    entries = [(number, entry) for number, entry in enumerate(history, start=1) if not mapping(entry).get("is_demo")]
    has_subagents = len({name_in(mapping(entry).get("agent")) for _, entry in entries} - {None}) > 1
    waiting: list[Call] = []
    has_acted = False
    for number, entry in entries:
        for message in read_messages([entry], start=number)[0]:
            if message.role == "assistant":
                has_acted = True
                message.agent = name_in(entry.get("agent")) if has_subagents else message.agent
                _add_action(message, entry, f"action-{number}")
            elif message.role == "user" and waiting:
                message.role = "tool"
                message.call_id = waiting[0].id
            elif message.role == "user" and has_acted:
                message.role = "system"  # No user takes part in a run.
            waiting = message.calls
            yield message


def _add_action(message: Message, entry: Json, call_id: str) -> None:
    action = as_text(entry.get("action")).strip()
    if action in _FORCED_EXITS:
        message.role = "system"
    elif action and not message.calls:
        words = (line.split()[0] for line in action.splitlines() if line.strip())
        name = next((word for word in words if not word.startswith("#")), "bash")
        message.calls = [Call(name, {"command": action}, call_id)]
        message.text = as_text(entry.get("thought", message.text)).strip()


SWE_AGENT = Format(("swe_agent", *NAMES), _recognises, _read)
