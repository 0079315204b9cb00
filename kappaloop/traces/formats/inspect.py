"""Inspect AI logs. Each sample and epoch is a trace: its messages give the steps, and its events the spans."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

from kappaloop.core.errors import InputError
from kappaloop.core.span import SpanKind
from kappaloop.traces.formats.base import Format
from kappaloop.traces.messages.lists import read_messages
from kappaloop.traces.messages.message import Call, Message
from kappaloop.traces.messages.parts import result_text
from kappaloop.traces.messages.tools import tools_in
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.spans.record import SpanRecord, plain_metadata
from kappaloop.traces.spans.tree import SpanTree
from kappaloop.traces.times import nanoseconds
from kappaloop.traces.tokens import read_tokens
from kappaloop.traces.values import Json, as_text, first, mapping, mappings, name_in

_KINDS: dict[str, SpanKind] = {"scorer": "evaluator", "scorers": "evaluator", "agent": "agent", "handoff": "handoff"}
_OUTCOMES = {"C": True, "I": False, "N": False, "true": True, "false": False}
_ROOT = "sample"


def _recognises(record: Json) -> bool:
    return "task" in mapping(record.get("eval")) and not record.keys().isdisjoint({"version", "samples", "sample"})


def _read(log: Json) -> list[LoggedRun] | list[Json]:
    """Read one sample as a run, or split a whole log into a record for each sample.

    The split is there so that a bad sample can be named and skipped.
    """
    if "sample" in log:
        spec, sample = log["eval"], log["sample"]
        task = f"{spec['task']}/{sample['id']}"
        name = f"{task}/{sample.get('epoch', 1)}/{first(spec, 'eval_id', 'task_id', 'run_id') or ''}".rstrip("/")
        return [_run(spec, sample, {"id": name, "group": task, "model": spec.get("model")})]
    if not log.get("samples"):
        raise InputError("this Inspect log has no samples. Run the task with log_samples on.")
    return [{"eval": log["eval"], "sample": sample} for sample in log["samples"]]


def _is_lone_sample(record: Json) -> bool:
    """Whether this is a sample without its log, as a scorer has it. Only Inspect's events have a `working_start`."""
    return "messages" in record and any("working_start" in event for event in mappings(record.get("events")))


def _run(spec: Json, sample: Json, facts: Json) -> LoggedRun:
    transcript = mapping(sample.get("transcript"))
    attachments = mapping(sample.get("attachments") or transcript.get("content"))
    failure = mapping(sample.get("error"))
    root = SpanRecord(id=_ROOT, status="error" if failure else None, error=as_text(failure.get("message")) or None)
    tree = SpanTree([root, *_spans(mappings(sample.get("events") or transcript.get("events")), _ROOT)])
    own = tree.own(tree.in_time)
    if not any(span.kind == "model" for span in own):
        root.tokens = read_tokens(mapping(sample.get("model_usage")).get(str(spec.get("model"))))
    listed = _resolved(sample["messages"], attachments)
    # Message by message, since Inspect's ids link them to events.
    read = [(raw.get("id"), each) for n, raw in enumerate(listed, 1) for each in read_messages([raw], start=n)[0]]
    _link(read, own)
    messages = _with_other_calls([message for _, message in read], own, attachments)
    offered = {str(tool.get("name")): tool for span in own for tool in mappings(span.source.get("tools"))}
    scores = [as_text(mapping(score).get("value")) for score in mapping(sample.get("scores")).values()]
    target = sample.get("target")
    facts = facts | {
        "success": _OUTCOMES.get(scores[0]) if len(scores) == 1 else None,
        "expected": next(iter(target), None) if isinstance(target, list) and len(target) < 2 else target,
        "metadata": plain_metadata(sample.get("metadata")),
    }
    tools = tools_in(_resolved(list(map(_without_nulls, offered.values())), attachments))
    spans = [span.kept() for span in tree.in_time]
    return LoggedRun("inspect", messages, facts, [sample, {"eval": spec}], tools, spans, has_all_spans=True)


def _spans(events: list[Json], parent: str) -> Iterator[SpanRecord]:
    begun: dict[str, SpanRecord] = {}
    steps = [parent]  # Older logs mark nesting by steps that begin and end.
    for number, event in enumerate(events, start=1):
        kind = event.get("event")
        time = nanoseconds(event.get("timestamp"))
        name = f"{parent}.{number}"
        if kind == "span_end" or (kind == "step" and event.get("action") == "end"):
            ended = name_in(event.get("id")) or (steps.pop() if len(steps) > 1 else "")
            begun.get(ended, SpanRecord(id="")).end = time
        elif kind in ("span_begin", "step"):
            span = SpanRecord(id=name_in(event.get("id")) or name, name=as_text(event.get("name")), start=time)
            span.parent = name_in(event.get("parent_id")) or steps[-1]
            span.kind = _KINDS.get(str(event.get("type")), "other")
            span.agent = span.name or None if span.kind == "agent" else None
            span.to_agent = span.name or None if span.kind == "handoff" else None
            if kind == "step":
                steps.append(span.id)
            yield begun.setdefault(span.id, span)
        elif kind in ("model", "tool"):
            error = event.get("error")
            yield SpanRecord(
                id=name,
                kind="model" if kind == "model" else "tool",
                name=as_text(event.get("function")),
                parent=name_in(event.get("span_id")) or steps[-1],
                start=time,
                end=nanoseconds(event.get("completed")),
                status="error" if error else None,
                error=as_text(mapping(error).get("message", error)) or None,
                model=name_in(event.get("model")),
                tokens=read_tokens(mapping(event.get("output")).get("usage")),
                source=event,
            )
            yield from _spans(mappings(event.get("events")), name)


def _link(messages: list[tuple[Any, Message]], spans: list[SpanRecord]) -> None:
    replies = {}
    executions = defaultdict[str, deque[str]](deque)
    for span in spans:
        for choice in mappings(mapping(span.source.get("output")).get("choices")):
            replies[str(mapping(choice.get("message")).get("id"))] = span
        if span.kind == "tool":
            executions[str(span.source.get("id"))].append(span.id)
    for message_id, message in messages:
        if message_id and (reply := replies.get(str(message_id))):
            message.span_id = reply.id
            message.agent = reply.agent
        for call in message.calls:
            call.span_id = executions[call.id].popleft() if executions[call.id] else None


def _with_other_calls(messages: list[Message], spans: list[SpanRecord], attachments: Json) -> list[Message]:
    """The messages, with a turn added for each tool call that only the events record, such as a subagent's.

    Each goes before the first reply that started after it.
    """
    linked = {call.span_id for message in messages for call in message.calls}
    position = {span.id: number for number, span in enumerate(spans)}
    waiting = deque(span for span in spans if span.kind == "tool" and span.id not in linked)

    def before(end: int) -> Iterator[Message]:
        while waiting and position[waiting[0].id] < end:
            span = waiting.popleft()
            arguments, result = _resolved([span.source.get("arguments"), span.source.get("result")], attachments)
            call = Call(span.name, arguments, span_id=span.id, result=span.error or result_text(result))
            call.failed = span.status == "error"
            call.is_settled = True
            yield Message("assistant", calls=[call], agent=span.agent)

    placed = [each for message in messages for each in (*before(position.get(message.span_id or "", 0)), message)]
    return [*placed, *before(len(spans))]


def _without_nulls(value: Any) -> Any:
    """Inspect's objects have a null for each unused key of a schema, which its log files leave out."""
    if isinstance(value, list):
        return list(map(_without_nulls, value))
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return value


def _resolved(value: Any, attachments: Json) -> Any:
    if isinstance(value, list):
        return [_resolved(item, attachments) for item in value]
    if isinstance(value, dict):
        return {key: _resolved(item, attachments) for key, item in value.items()}
    is_link = isinstance(value, str) and value.startswith(("attachment://", "tc://"))
    return attachments.get(value.partition("://")[2], value) if is_link else value


INSPECT = Format(("inspect",), _recognises, _read)
INSPECT_SAMPLE = Format(("inspect",), _is_lone_sample, lambda sample: [_run({}, sample, sample)])
