"""The run that a trace's spans add up to."""

from collections.abc import Iterable
from itertools import pairwise, takewhile

from kappaloop.traces.messages.message import Message
from kappaloop.traces.run import Run
from kappaloop.traces.spans.record import SpanRecord
from kappaloop.traces.spans.replay import Replay
from kappaloop.traces.spans.tree import SpanTree
from kappaloop.traces.values import Json


def assemble(format: str, records: Iterable[SpanRecord], facts: Json, *, owns_history: bool = False) -> Run:
    """`facts` beat those of the spans, and an outer span's beat an inner one's."""
    tree = SpanTree(records)
    actions, replay = tree.actions(), Replay(owns_history=owns_history)
    model_calls = [span for span in actions if span.kind == "model"]
    _recover_replies(model_calls)
    frames = [span for span in tree.own(tree.from_the_top) if span.kind in ("agent", "other")]
    closing = [] if any(span.outputs for span in model_calls) else _use_final_state(frames, model_calls, replay)
    for span in actions:
        if span.call:
            replay.tool_call(span, span.call)
        else:
            replay.model_call(span)
    tools = {tool.name: tool for span in tree.own(tree.in_time) for tool in span.tools}
    known: Json = {}
    for given in (facts, *(span.facts for span in tree.from_the_top)):
        known = {key: value for key, value in given.items() if value not in (None, "", {})} | known
    known.setdefault("model", next((span.model for span in model_calls if span.model), None))
    return Run(
        format,
        [*_missing_opening(frames, replay.messages), *replay.messages, *closing],
        known,
        [span.source for span in tree.from_the_top] or [known],
        tuple(tools.values()),
        [span.kept() for span in tree.in_time],
        has_all_spans=True,
    )


def _recover_replies(model_calls: list[SpanRecord]) -> None:
    """A streamed reply often goes unrecorded, but the next request repeats it."""
    for span, following in pairwise(model_calls):
        size = len(span.inputs)
        if size and not span.outputs and len(following.inputs) > size and span.status != "error":
            reply = following.inputs[size]
            if reply.role == "assistant" and following.inputs[size - 1] == span.inputs[-1]:
                span.outputs = [reply]


def _use_final_state(frames: list[SpanRecord], model_calls: list[SpanRecord], replay: Replay) -> list[Message]:
    """With no reply captured, the output of an enclosing span stands in. Returns what goes after the tool calls."""
    answered = [span for span in frames if span.outputs]
    if not answered:
        return []
    state = max(answered, key=lambda span: len(span.outputs)).outputs
    if any(message.calls for message in state):
        for span in model_calls:
            span.inputs = []
        replay.model_call(SpanRecord(id="", inputs=state))
        return []
    return [message for message in answered[0].outputs if message.role == "assistant"][-1:]


def _missing_opening(frames: list[SpanRecord], messages: list[Message]) -> list[Message]:
    """The instructions and the task from an enclosing span, where no model call has them."""
    opening: list[Message] = []
    # A final state that repeats the prompt is more exact than the arguments of the function that was traced.
    candidates = [_opening(span.outputs) for span in frames] + [_opening(span.inputs) for span in frames]
    for role in ("system", "user"):
        if not any(message.role == role and message.text for message in _opening(messages)):
            opening += next(filter(None, ([m for m in each if m.role == role] for each in candidates)), [])
    return opening


def _opening(messages: list[Message]) -> list[Message]:
    return list(takewhile(lambda message: message.role in ("system", "user"), messages))
