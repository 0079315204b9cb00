"""A trace as a native record. Reading that back gives the same trace."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from pydantic import BaseModel

from kappaloop.core.errors import InputError
from kappaloop.core.span import Span
from kappaloop.core.trace import Step, ToolCall, Trace
from kappaloop.files.documents import validate
from kappaloop.traces.messages.message import read_call
from kappaloop.traces.times import zoned
from kappaloop.traces.values import Json

# What a chat log has no place for goes under one key, which no other tool's log uses.
OWN_KEY = "kappaloop"


class _Extras(BaseModel):
    version: int = 1
    spans: tuple[Span, ...] = ()


def read_spans(record: Json) -> tuple[Span, ...]:
    extras = validate(_Extras, record[OWN_KEY], where=OWN_KEY)
    if extras.version > 1:
        raise InputError("a newer kappaloop wrote this trace. Upgrade to read it.")
    return tuple(replace(s, started_at=zoned(s.started_at), ended_at=zoned(s.ended_at)) for s in extras.spans)


def native_record(trace: Trace) -> Json:
    messages: list[Json] = [{"role": "system", "content": trace.instructions}] if trace.instructions else []
    # Without a task before it, a later turn of the user would be read as the task.
    if trace.task or any(step.role == "user" for step in trace.steps):
        messages.append({"role": "user", "content": trace.task})
    numbers = count(1)
    tools = [{"name": t.name, "description": t.description or None, "parameters": t.parameters} for t in trace.tools]
    return _given(
        id=trace.id,
        messages=messages + [message for step in trace.steps for message in _messages(step, numbers)],
        tools=[{"type": "function", "function": _given(**tool)} for tool in tools] or None,
        # A plan that the agent wrote is found again in its step.
        plan=trace.plan.text if trace.plan and trace.plan.step is None else None,
        reference=None if trace.reference is None else [_function(call) for call in trace.reference],
        expected=trace.expected,
        success=trace.success,
        group=trace.group,
        session=trace.session,
        agent_version=trace.agent_version,
        model=trace.model,
        started_at=trace.started_at and trace.started_at.isoformat(),
        metadata=dict(trace.metadata) or None,
        **{OWN_KEY: _Extras(spans=trace.spans).model_dump(mode="json", exclude_none=True) if trace.spans else None},
    )


def _messages(step: Step, numbers: Iterator[int]) -> Iterator[Json]:
    calls = {f"call_{next(numbers)}": call for call in step.calls}
    listed = [_given(id=name, type="function", function=_function(c), span_id=c.span_id) for name, c in calls.items()]
    yield _given(
        role=step.role,
        name=step.agent,
        content=step.text,
        reasoning_content=step.reasoning or None,
        tool_calls=listed or None,
        # With no id, a result that answered no call would be given to one that has no result.
        tool_call_id="none" if step.role == "tool" else None,
        span_id=step.span_id,
        answer_start=step.answer_start,
    )
    for name, call in calls.items():
        if call.result is not None:
            yield _given(role="tool", tool_call_id=name, content=call.result, is_error=call.failed or None)


def _function(call: ToolCall) -> Json:
    """A call's name and arguments, in the form of an OpenAI function call.

    Broken arguments stay the text that was sent, unless that would read back as something else.
    """
    function = _given(name=call.name, arguments=call.arguments)
    if call.arguments is None or (isinstance(call.arguments, str) and read_call(function).arguments == call.arguments):
        return function
    return function | {"arguments": json.dumps(call.arguments, ensure_ascii=False)}


def _given(**values: object) -> Json:
    return {key: value for key, value in values.items() if value is not None}
