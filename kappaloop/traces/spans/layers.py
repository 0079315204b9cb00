"""Model calls that were traced inside another model span, which may hold what they lack."""

import re

from kappaloop.traces.spans.record import SpanRecord

_TRANSCRIPT = re.compile(r"(system|developer|user|human): ", re.IGNORECASE)


def hand_down(outer: SpanRecord, inner: list[SpanRecord]) -> None:
    """Give the calls inside a model span what only that span recorded, since the steps come from them."""
    inner[0].inputs = inner[0].inputs or outer.inputs
    last = inner[-1]
    if len(inner) == 1 and outer.outputs and _is_poorer(last, outer):
        last.inputs = outer.inputs or last.inputs
        last.outputs = outer.outputs
    else:
        last.outputs = last.outputs or outer.outputs


def _is_poorer(inner: SpanRecord, outer: SpanRecord) -> bool:
    """Whether the inner span lost the reply's calls, or has the request's messages only as one text."""
    if len(inner.inputs) == 1 and _TRANSCRIPT.match(inner.inputs[0].text):
        return True
    # With more turns in its request, the inner span is the next call, and no copy of the outer one.
    return _has_calls(outer) and not _has_calls(inner) and _turns(inner) <= _turns(outer)


def _has_calls(span: SpanRecord) -> bool:
    return any(message.calls for message in span.outputs)


def _turns(span: SpanRecord) -> int:
    return sum(message.role == "assistant" for message in span.inputs)
