"""Google's Agent Development Kit: sessions, their events alone, eval sets and the results of evals."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from pydantic.alias_generators import to_snake

from kappaloop.core.errors import InputError
from kappaloop.core.span import Span
from kappaloop.traces.formats.base import Format, TraceFragment
from kappaloop.traces.messages.chat import read_chat_message
from kappaloop.traces.messages.message import Message
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.times import moment, nanoseconds
from kappaloop.traces.values import Json, as_text, decoded, first, mapping, mappings, name_in

_CASE_LISTS = ("eval_cases", "evalCases", "eval_case_results", "evalCaseResults")
_PART_SETTINGS = frozenset({"thought", "thought_signature", "part_metadata", "video_metadata", "media_resolution"})
_OUTCOMES = {"1": True, "PASSED": True, "2": False, "FAILED": False}
_snake_name = lru_cache(maxsize=256)(to_snake)


def _snake(value: Any) -> Json:
    """An object's own fields in snake_case, without the empty ones. The server writes camelCase."""
    return {_snake_name(key): item for key, item in mapping(decoded(value)).items() if item is not None}


def _is_event(record: Json) -> bool:
    return "author" in record and ("invocation_id" in record or "invocationId" in record)


def _recognises(record: Json) -> bool:
    if isinstance(events := record.get("events"), list):
        return "app_name" in record or "appName" in record or any(map(_is_event, mappings(events[:1])))
    return _is_event(record) or any(
        first(case, "eval_id", "evalId") for case in mappings(first(record, *_CASE_LISTS))[:1]
    )


def _read(record: Json) -> list[LoggedRun] | list[TraceFragment]:
    if _is_event(record):
        return [TraceFragment(_join_events, name_in(first(record, "session_id", "sessionId")), record)]
    if "events" in record:
        session = first(record, "id", "session_id", "sessionId")
        return [_run(record["events"], record | {"id": _session_name(record), "session": session}, [record])]
    owner = first(_snake(record), "eval_set_result_id", "eval_set_id")
    return [_read_case(case, owner) for case in mappings(first(record, *_CASE_LISTS))]


def _session_name(record: Json) -> str | None:
    """A session's id is the application's choice, and only unique for one user of one app."""
    session = _snake(record)
    name = name_in(first(session, "id", "session_id"))
    return name and "/".join(filter(None, [name_in(session.get("app_name")), name_in(session.get("user_id")), name]))


def _join_events(_: str, parts: list[TraceFragment]) -> Iterator[LoggedRun]:
    """What a runner yields lacks the user's turns. Nothing then ties one invocation to the next."""
    is_session = any(part.value["author"] == "user" for part in parts)
    runs: dict[str, list[TraceFragment]] = {}
    for part in parts:
        runs.setdefault("" if is_session else str(first(part.value, "invocation_id", "invocationId")), []).append(part)
    for invocation, own in runs.items():
        events = [part.value for part in own]
        session = name_in(first(events[0], "session_id", "sessionId"))
        if session and all(event.get("timestamp") for event in events):  # Rows of a database come in any order.
            events.sort(key=lambda event: nanoseconds(event["timestamp"]) or 0)
        run = _run(events, {"id": invocation or session, "session": session}, events)
        run.place = own[0].place
        yield run


def _read_case(record: Json, owner: Any) -> LoggedRun:
    case = _snake(record)
    results = list(map(_snake, mappings(case.get("eval_metric_result_per_invocation"))))
    wanted = _snake(results[-1].get("expected_invocation")).get("final_response") if results else None
    invocations = case.get("conversation") or [result.get("actual_invocation") for result in results]
    events = _snake(case.get("session_details")).get("events")
    facts = {
        "id": "/".join(str(name) for name in (owner, case.get("eval_id"), case.get("session_id")) if name),
        "group": case.get("eval_id"),
        "session": case.get("session_id"),
        "expected": "\n".join(filter(None, (part.get("text") for part in mappings(mapping(wanted).get("parts"))))),
        "success": _OUTCOMES.get(str(case.get("final_eval_status"))),
    }
    return _run(events or [event for each in invocations for event in _events_of(_snake(each))], facts, [record])


def _events_of(invocation: Json) -> Iterator[Json]:
    """The events of one turn of an eval case. Older cases keep calls, results and remarks in three lists."""
    between = _snake(invocation.get("intermediate_data"))
    events = mappings(between.get("invocation_events"))
    yield {"author": "user", "content": invocation.get("user_content")}
    yield from events
    for author, parts in between.get("intermediate_responses", []):
        yield {"author": author, "content": {"parts": parts}}
    for kind, key in (("function_call", "tool_uses"), ("function_response", "tool_responses")):
        yield {"content": {"parts": [{kind: each} for each in between.get(key, [])]}}
    yield {"author": events[-1].get("author") if events else None, "content": invocation.get("final_response")}


def _run(listed: list[Any], facts: Json, sources: list[Json]) -> LoggedRun:
    events = _without_chunks(list(map(_snake, listed)))
    if not events:
        raise InputError("the session has no events. A list of sessions leaves them out, so fetch each by its id.")
    messages: list[Message] = []
    handoffs: list[Span] = []
    for number, event in enumerate(events, start=1):
        try:
            messages += _read_event(event)
        except InputError as error:
            raise InputError(f"event {number}: {error}") from None
        if to := name_in(_snake(event.get("actions")).get("transfer_to_agent")):
            agent = name_in(event.get("author"))
            handoffs.append(Span(id=f"handoff-{len(handoffs) + 1}", kind="handoff", agent=agent, to_agent=to))
    facts = {"started_at": moment(nanoseconds(events[0].get("timestamp")))} | facts
    return LoggedRun("adk", messages, facts, sources, spans=handoffs)


def _without_chunks(events: list[Json]) -> list[Json]:
    """Drop the partial events of a streamed reply, which a whole one repeats. Those of a reply cut off are joined."""
    whole: list[Json] = []
    chunks: dict[str, list[Json]] = {}
    for event in events:
        if event.get("partial"):
            chunks.setdefault(str(event.get("author")), []).append(event)
        else:
            chunks.pop(str(event.get("author")), None)
            whole.append(event)
    for own in chunks.values():
        parts = [part for event in own for part in mappings(_snake(event.get("content")).get("parts"))]
        text = "".join(part.get("text") or "" for part in parts if not part.get("thought"))
        whole.append(own[-1] | {"content": {"parts": [{"text": text}]}})
    return whole


def _read_event(event: Json) -> list[Message]:
    content = _snake(event.get("content"))
    parts = [_as_common_part(part) for part in content.get("parts", []) if _snake(part).keys() - _PART_SETTINGS]
    role = "user" if event.get("author") == "user" or "input_transcription" in event else "assistant"
    spoken = _snake(first(event, "input_transcription", "output_transcription")).get("text")
    chat = {
        "role": role,
        "name": event.get("author") if role == "assistant" else None,
        "parts": parts or spoken or as_text(event.get("output")),
        "usage": event.get("usage_metadata"),
        "model": event.get("model_version"),
    }
    # An event with only results, or only a change of state, is no turn of its author.
    messages = [m for m in read_chat_message(chat) if m.text or m.reasoning or m.calls or m.tokens or m.role == "tool"]
    for message in messages:
        message.time = nanoseconds(event.get("timestamp"))
    if error := [as_text(event[key]) for key in ("error_code", "error_message") if event.get(key)]:
        messages.append(Message("system", ": ".join(error)))
    return messages


def _as_common_part(given: Json) -> Json:
    """Code that the model runs is a call like any other."""
    part = _snake(given)
    if "executable_code" in part:
        return {"function_call": {"name": "code_execution", "args": _snake(part["executable_code"])}}
    if "code_execution_result" in part:
        result = _snake(part["code_execution_result"])
        failed = result.get("outcome") in ("OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED")
        return {"function_response": {"name": "code_execution", "response": result.get("output"), "is_error": failed}}
    return part


ADK = Format(("adk",), _recognises, _read)
