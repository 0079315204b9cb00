"""The Agent Trajectory Interchange Format, version 1."""

from collections.abc import Iterator

from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.span import Span
from kappaloop.traces.formats.base import Format
from kappaloop.traces.messages.chat import read_chat_message
from kappaloop.traces.messages.message import Message, joined
from kappaloop.traces.messages.parts import result_text
from kappaloop.traces.messages.tools import read_tools
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.tokens import read_tokens
from kappaloop.traces.values import Json, first, mapping, mappings, name_in


def _read(document: Json) -> list[LoggedRun]:
    if not document["schema_version"].startswith("ATIF-v1"):
        raise InputError(f"{excerpt(document['schema_version'])} is not a version that can be read. Export ATIF-v1.")
    agent = mapping(document.get("agent"))
    session = name_in(document.get("session_id"))
    # The documents of one run can share their session.
    name = name_in(document.get("trajectory_id")) or (session and f"{session}-{digest(document)[:8]}")
    facts = {"id": name, "session": session, "agent_version": agent.get("version"), "model": agent.get("model_name")}
    run = LoggedRun("atif", list(_messages(document)), facts, [document], read_tools(agent.get("tool_definitions")))
    # The final metrics can include files that are not here, so the steps' own counts come first.
    totals = {key.removeprefix("total_"): value for key, value in mapping(document.get("final_metrics")).items()}
    run.stated_tokens = read_tokens(totals)
    if run.stated_tokens and not any(message.tokens for message in run.messages):
        run.spans = [Span(id="usage", tokens=run.stated_tokens)]
    return [run]


def _messages(document: Json, *, is_subagent: bool = False) -> Iterator[Message]:
    agent = mapping(document.get("agent"))
    has_acted = False
    embedded = {
        first(each, "trajectory_id", "session_id"): each for each in mappings(document.get("subagent_trajectories"))
    }
    for number, step in enumerate(document["steps"], start=1):
        has_acted = has_acted or step.get("source") == "agent"
        # A copy of the opening is kept, since it holds the task.
        if step.get("is_copied_context") and has_acted:
            continue
        try:
            message = _message(step, agent, is_subagent)
        except InputError as error:
            raise InputError(f"step {number}: {error}") from None
        results = mappings(mapping(step.get("observation")).get("results"))
        yield message
        yield from _place_results(message, [result for result in results if result.get("content") is not None])
        for link in (link for result in results for link in mappings(result.get("subagent_trajectory_ref"))):
            if inner := embedded.pop(first(link, "trajectory_id", "session_id"), None):
                yield from _messages(inner, is_subagent=True)
    for inner in embedded.values():
        yield from _messages(inner, is_subagent=True)


def _message(step: Json, agent: Json, is_subagent: bool) -> Message:
    is_own = step["source"] == "agent"
    chat = {
        "role": "system" if is_subagent and not is_own else step["source"],
        "content": step.get("message"),
        "name": agent.get("name") if is_own or is_subagent else None,
        "usage": step.get("metrics"),
        "model": step.get("model_name") or agent.get("model_name"),
    }
    return read_chat_message(step | chat)[0]


def _place_results(message: Message, results: list[Json]) -> Iterator[Message]:
    """Put each result on its call, and yield those that have none."""
    calls = {call.id: call for call in message.calls}
    for call in message.calls:
        call.is_settled = True
    for position, result in enumerate(results):
        text = result_text(result["content"])
        owner = calls.get(str(result.get("source_call_id")))
        if message.calls and (not result.get("source_call_id") or len(calls) < len(message.calls)):
            # One result for several calls is the state after the last of them.
            owner = message.calls[position if len(results) == len(message.calls) else -1]
        if owner:
            owner.result = joined(owner.result or "", text)
        else:
            yield Message("tool", text)


ATIF = Format(("atif",), lambda record: str(record.get("schema_version")).startswith("ATIF-"), _read)
