"""The run that a trace's spans add up to."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise, takewhile

from kappaloop.traces.messages.message import Message
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.spans.plan_spans import remove_repeated_plans
from kappaloop.traces.spans.record import SpanRecord
from kappaloop.traces.spans.replay import Replay
from kappaloop.traces.spans.smolagents import unwrap_requests, with_observations
from kappaloop.traces.spans.tree import SpanTree
from kappaloop.traces.spans.unasked import expect_requests
from kappaloop.traces.values import Json

# Google's ADK adds a tool span after parallel calls, which only gathers their results.
_NO_CALLS = ("(merged tools)", "(merged)", "execute_tool (merged)")


def assemble(format: str, records: Iterable[SpanRecord], facts: Json, *, owns_history: bool = False) -> LoggedRun:
    """Build one run from the spans of a trace.

    Where facts differ, those in `facts` win over the spans', and an outer span's win over an inner one's.
    """
    tree = SpanTree(map(_without_false_call, records))
    actions = tree.actions()
    replay = Replay(owns_history=owns_history)
    model_calls = [span for span in actions if not span.call]
    _recover_replies(model_calls)
    observed = unwrap_requests(model_calls, tree.inside("other", through=("model",)))
    expect_requests(actions, tree.inside("tool", through=("other",)))
    remove_repeated_plans(model_calls)
    _recover_first_request(model_calls)
    frames = [span for span in tree.own(tree.from_the_top) if span.kind in ("agent", "other")]
    closing = []
    if not any(span.outputs for span in model_calls) and _holds_calls(state := _final_state(frames)):
        for span in model_calls:
            span.inputs = []
        replay.model_call(SpanRecord(id="", inputs=state))
    elif not model_calls or not (model_calls[-1].outputs or model_calls[-1].error):
        closing = _final_answer(frames, model_calls)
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
    messages = list(with_observations(replay.messages, observed)) if observed else replay.messages
    return LoggedRun(
        format,
        [*_missing_opening(frames, messages), *messages, *closing],
        known,
        _sources(tree) or [known],
        tuple(tools.values()),
        [span.kept() for span in tree.in_time],
        has_all_spans=True,
    )


def _without_false_call(span: SpanRecord) -> SpanRecord:
    return replace(span, kind="other", call=None) if span.call and span.call.name in _NO_CALLS else span


def _sources(tree: SpanTree) -> list[Json]:
    """What was logged of each span, outer spans first, in an order that owes nothing to the file's."""
    spans = tree.from_the_top
    if not all(span.start or span.order for span in spans):
        spans = sorted(spans, key=lambda span: (span.id in tree.parents, span.id))
    return [span.source for span in spans]


def _recover_replies(model_calls: list[SpanRecord]) -> None:
    """Fill in each missing reply from the request after it.

    A streamed reply often goes unrecorded, but the next request repeats it.
    """
    for span, following in pairwise(model_calls):
        size = len(span.inputs)
        if size and not span.outputs and len(following.inputs) > size and span.status != "error":
            reply = following.inputs[size]
            if reply.role == "assistant" and following.inputs[size - 1] == span.inputs[-1]:
                span.outputs = [reply]


def _recover_first_request(model_calls: list[SpanRecord]) -> None:
    """Fill in a missing first request from the second, which would otherwise bring the first reply in again."""
    if len(model_calls) > 1 and not (span := model_calls[0]).inputs and span.outputs and span.outputs[0].text:
        later = model_calls[1].inputs
        repeats = (n for n, said in enumerate(later) if said.role == "assistant" and said.text == span.outputs[0].text)
        span.inputs = later[: max(repeats, default=0)]


def _final_state(frames: list[SpanRecord]) -> list[Message]:
    """The longest output of an enclosing span, which stands in for the conversation where no reply was captured."""
    return max((span.outputs for span in frames), key=len, default=[])


def _holds_calls(messages: list[Message]) -> bool:
    return any(message.calls for message in messages)


def _final_answer(frames: list[SpanRecord], model_calls: list[SpanRecord]) -> list[Message]:
    """What the outermost span returned, unless a model call has said it already."""
    outputs = next((span.outputs for span in frames if span.outputs), [])
    said = {message.text for span in model_calls for message in span.outputs}
    answers = [message for message in outputs if message.role == "assistant"]
    return [message for message in answers[-1:] if not message.calls and message.text not in said]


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
