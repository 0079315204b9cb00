"""The one run that the turns of a session add up to."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from kappaloop.core.digest import digest
from kappaloop.core.trace import Step, ToolCall, Trace
from kappaloop.traces.plans.finding import find_plans
from kappaloop.traces.sessions.dialogue import Dialogue
from kappaloop.traces.sessions.exchanges import Turn
from kappaloop.traces.sessions.ordering import in_order

_Value = TypeVar("_Value")


def join_turns(name: str, traces: Sequence[Trace]) -> Trace:
    """Join the traces of one session, given in the order of the input, into a run with the id `name`.

    The run has the tools and spans of all the turns, and their plans and references in order. Its `group` and `model`
    are the first that are given, and `success` is the last. It has an `agent_version` only if the turns agree on one.
    """
    if len(traces) == 1:
        return replace(traces[0], id=name, turn_ids=traces[0].turn_ids or (traces[0].id,))
    turns = in_order(list(map(Turn.of, traces)))
    traces = [_with_own_span_ids(turn.trace, f"turn-{number}") for number, turn in enumerate(turns, start=1)]
    dialogue = Dialogue(Turn.of(traces[0]))
    for trace in traces[1:]:
        dialogue.add(Turn.of(trace))
    task, steps = dialogue.task_and_steps
    # A replayed message can bring its time and tokens with it.
    replayed = _span_ids(step for trace in traces for step in trace.steps) - _span_ids(steps)
    spans = tuple(span for trace in traces for span in trace.spans if span.started_at or span.id not in replayed)
    declared = _distinct(trace.plan.text for trace in traces if trace.plan and trace.plan.step is None)
    plan, revisions = find_plans("\n\n".join(declared), task, steps, spans)
    versions = _distinct(trace.agent_version for trace in traces)
    record_hashes = [trace.record_hash for trace in traces]
    return Trace(
        id=name,
        task=task,
        instructions=dialogue.instructions,
        tools=tuple({tool.name: tool for trace in traces for tool in trace.tools}.values()),
        steps=steps,
        plan=plan,
        revisions=revisions,
        reference=_reference(traces),
        expected=traces[-1].expected,
        success=next((trace.success for trace in reversed(traces) if trace.success is not None), None),
        group=next((trace.group for trace in traces if trace.group), None),
        agent_version=versions[0] if len(versions) == 1 else None,
        model=next((trace.model for trace in traces if trace.model), None),
        started_at=min((trace.started_at for trace in traces if trace.started_at), default=None),
        metadata=_metadata(traces),
        session=traces[0].session,
        spans=spans,
        turn_ids=tuple(_distinct(each for trace in traces for each in trace.turn_ids or [trace.id])),
        record_hash=digest(record_hashes) if all(record_hashes) else None,
    )


def _with_own_span_ids(trace: Trace, prefix: str) -> Trace:
    """Many formats number the spans of each trace from 1."""
    if not trace.spans:
        return trace

    def own(span_id: str | None) -> str | None:
        return span_id and f"{prefix}/{span_id}"

    def own_step(step: Step) -> Step:
        calls = tuple(replace(call, span_id=own(call.span_id)) for call in step.calls)
        return replace(step, span_id=own(step.span_id), calls=calls)

    spans = tuple(replace(span, id=f"{prefix}/{span.id}", parent=own(span.parent)) for span in trace.spans)
    return replace(trace, spans=spans, steps=tuple(map(own_step, trace.steps)))


def _span_ids(steps: Iterable[Step]) -> set[str | None]:
    return {span_id for step in steps for span_id in (step.span_id, *(call.span_id for call in step.calls))}


def _reference(traces: Sequence[Trace]) -> tuple[ToolCall, ...] | None:
    """One that all the turns share is the conversation's. Otherwise each is its turn's part of it."""
    given = [trace.reference for trace in traces if trace.reference is not None]
    if all(each == given[0] for each in given):
        return given[0] if given else None
    return tuple(call for each in given for call in each)


def _metadata(traces: Sequence[Trace]) -> dict[str, Any]:
    """The latest value of each key. A number that varies, such as a cost, is its turn's and not the conversation's."""
    entries = [entry for trace in traces for entry in trace.metadata.items()]
    latest = dict(entries)
    varying = {key for key, value in entries if type(value) in (int, float) and value != latest[key]}
    return {key: value for key, value in latest.items() if key not in varying}


def _distinct(values: Iterable[_Value | None]) -> list[_Value]:
    return [value for value in dict.fromkeys(values) if value is not None]
