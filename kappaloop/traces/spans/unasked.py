"""Tool spans that a reply should have asked for."""

import re
from collections.abc import Container
from functools import cache

from kappaloop.traces.spans.record import SpanRecord

_CODE = re.compile(r"<code>|<execute|```(py|tool_code|js|javascript|ts|typescript|bash|sh)|\"code\"\s*:")
_WRITTEN_CALL = re.compile(r"(?i:action|tool)[\w *]{0,12}:|<\w|[{\[]\s*[\"']|\w[(\[]")


def expect_requests(actions: list[SpanRecord], inside_tools: Container[str]) -> None:
    """Mark as unasked each tool span's call that the reply before it would show, had the model asked for it.

    Where a reply does show the call, that one goes into the trace, without the mark.
    """
    model_calls = [span for span in actions if not span.call]
    if not any(map(_has_reply, model_calls)):
        return
    may_run = cache(_may_run)
    latest = model_calls[0]
    latest_of: dict[str | None, SpanRecord] = {}
    for span in actions:
        if not span.call:
            latest = latest_of[span.agent] = span
        elif span.id not in inside_tools and _has_reply(before := latest_of.get(span.agent, latest)):
            span.call.is_unasked = not any(may_run(m.text, span.call.name) for m in before.outputs if m.text)


def _has_reply(span: SpanRecord) -> bool:
    return any(message.text or message.calls for message in span.outputs)


def _may_run(reply: str, tool: str) -> bool:
    """Whether a reply's text is code, which can run any tool, or writes out a call to this one."""
    return bool(_CODE.search(reply) or (tool in reply and _WRITTEN_CALL.search(reply)))
