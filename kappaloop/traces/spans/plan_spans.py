"""Spans of OpenTelemetry's `plan` operation, whose text must become a step exactly once."""

import re
from itertools import pairwise

from kappaloop.traces.spans.record import SpanRecord

_WORD = re.compile(r"[^\W\d]+")


def hand_down_plan(plan: SpanRecord, inner: list[SpanRecord]) -> None:
    """Add a plan span's text to the last model call inside it, unless those calls have said it.

    Most of its words are enough, as the span may have the plan parsed, or laid out anew.
    """
    inner[0].inputs = inner[0].inputs or plan.inputs
    words = _words(plan)
    if not inner[-1].outputs and not words:
        inner[-1].outputs = plan.outputs
    elif 2 * len(words.intersection(word for span in inner for word in _words(span))) < len(words):
        inner[-1].outputs = [*inner[-1].outputs, *plan.outputs]


def remove_repeated_plans(model_calls: list[SpanRecord]) -> None:
    """Keep the text of a plan span with no model call inside it from being read again in a reply beside it."""
    for before, after in pairwise(model_calls):
        plan, other = (before, after) if before.kind == "plan" else (after, before)
        if plan.kind != "plan" or other.kind == "plan" or not (text := plan.outputs[0].text):
            continue
        for message in other.outputs:
            message.text = "" if message.text == text else message.text


def _words(span: SpanRecord) -> set[str]:
    return {word for message in span.outputs for word in _WORD.findall(message.text)}
