"""A span as a reader finds it: what is kept of it, and the content that it carries."""

import re
from dataclasses import dataclass, field
from typing import Any

from pydantic.alias_generators import to_snake

from kappaloop.core.span import Span, SpanKind, SpanStatus, Tokens
from kappaloop.core.trace import Tool
from kappaloop.traces.messages.message import Call, Message
from kappaloop.traces.messages.payloads import read_payload
from kappaloop.traces.times import moment
from kappaloop.traces.values import Json, decoded, mapping

_SECRET_NAME = re.compile(
    r"(?<![a-z])(key|token|auth|jwt|pwd|dsn)(?![a-z])|apikey|secret|passw|authoriz|credential|cookie"
)
_SECRET_VALUE = re.compile(r"^(sk-|Bearer |eyJ)|://[^/\s]*@")


@dataclass(slots=True, kw_only=True)
class SpanRecord:
    """A span as a reader finds it, with the messages, tools or call that it carries.

    Times are nanoseconds. `order` ranks siblings that start together, and `facts` are about the whole trace.
    """

    id: str
    kind: SpanKind = "other"
    name: str = ""
    parent: str | None = None
    start: int | None = None
    end: int | None = None
    order: str = ""
    status: SpanStatus | None = None
    error: str | None = None
    agent: str | None = None
    to_agent: str | None = None
    model: str | None = None
    tokens: Tokens | None = None
    response_id: str | None = None
    inputs: list[Message] = field(default_factory=list)
    outputs: list[Message] = field(default_factory=list)
    tools: tuple[Tool, ...] = ()
    call: Call | None = None
    facts: Json = field(default_factory=dict)
    source: Json = field(default_factory=dict)

    def take_payloads(self, request: Any, reply: Any) -> None:
        """Fill what is still empty from a raw request and reply."""
        if request is not None and not (self.inputs and self.tools):
            asked = read_payload(request, "user")
            self.inputs = self.inputs or asked.messages
            self.tools = self.tools or asked.tools
        if reply is not None and not (self.outputs and self.tokens):
            answered = read_payload(reply, "assistant")
            self.outputs = self.outputs or answered.messages
            if self.kind in ("model", "plan"):
                self.tokens = self.tokens or answered.tokens
                self.model = self.model or answered.model

    def take_call(self, other: Call, *, rename: bool = False) -> None:
        """Fill what the call still lacks from another record of it. With `rename`, the other's name is the truer."""
        call = self.call = self.call or other
        call.name = other.name if rename else call.name
        call.id = call.id or other.id
        call.arguments = other.arguments if call.arguments is None else call.arguments
        call.result = other.result if call.result is None else call.result
        call.failed = call.failed or other.failed

    def kept(self) -> Span:
        return Span(
            id=self.id,
            kind=self.kind,
            name=self.name,
            parent=self.parent,
            started_at=moment(self.start),
            ended_at=moment(self.end),
            status=self.status,
            error=self.error,
            agent=self.agent,
            to_agent=self.to_agent,
            model=self.model,
            tokens=self.tokens,
        )


def plain_metadata(value: Any) -> Json:
    """The entries of a span's metadata that one could slice by.

    Tracing tools add their own settings and secret keys, which are left out.
    """
    return {
        key: item
        for key, item in sorted(mapping(decoded(value)).items())
        if isinstance(item, str | int | float)
        and not (key.isupper() or _SECRET_NAME.search(to_snake(key)) or _SECRET_VALUE.search(str(item)[:200]))
    }
