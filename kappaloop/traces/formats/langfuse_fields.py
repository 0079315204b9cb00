"""The fields of a Langfuse observation, as its API gives them or as its SDK writes them in a span's attributes."""

from kappaloop.core.span import SpanKind, Tokens
from kappaloop.traces.spans.record import SpanRecord
from kappaloop.traces.spans.tool_calls import executed_call
from kappaloop.traces.tokens import count, read_tokens
from kappaloop.traces.values import Json, as_text, decoded, first, mapping, name_in, under

KINDS: dict[str, SpanKind] = {
    "GENERATION": "model",
    "TOOL": "tool",
    "AGENT": "agent",
    "GUARDRAIL": "guardrail",
    "EVALUATOR": "evaluator",
    **dict.fromkeys(("SPAN", "EVENT", "CHAIN", "RETRIEVER", "EMBEDDING"), "other"),
}


def read_langfuse_attributes(attributes: Json, span: SpanRecord) -> None:
    """Fill `span` from the OpenTelemetry attributes in which Langfuse's SDK writes an observation's fields."""
    raw = under(attributes, "langfuse.observation.")
    is_plan = attributes.get("gen_ai.operation.name") == "plan"
    span.kind = "plan" if is_plan else KINDS.get(str(raw["type"]).upper(), "other")
    read_fields(raw | {"model": raw.get("model.name")}, span)


def read_fields(raw: Json, span: SpanRecord) -> None:
    if raw.get("level") == "ERROR":
        span.status = "error"
        span.error = as_text(raw.get("status_message")) or None
    if span.kind == "tool":
        span.call = executed_call(span.name, raw.get("input"), raw.get("output"))
    elif span.kind in ("model", "plan"):
        span.model = name_in(first(raw, "model", "provided_model_name"))
        if (mapping(raw.get("usage")).get("unit") or raw.get("unit")) in (None, "TOKENS"):
            span.tokens = _tokens(mapping(decoded(raw.get("usage_details")))) or read_tokens(raw.get("usage"))
        span.take_payloads(raw.get("input"), raw.get("output"))
    elif span.kind == "agent" or not span.parent or raw.get("is_root_observation"):
        span.agent = span.name or None if span.kind == "agent" else None
        span.take_payloads(raw.get("input"), raw.get("output"))


def _tokens(details: Json) -> Tokens | None:
    """Read Langfuse's usage details as counts of tokens.

    Each kind of token has a key of its own and is added in, unless the total shows that the plain counts already
    include them.
    """

    def total(*words: str) -> int | None:
        found = [n for key in details if any(word in key for word in words) and (n := count(details, key)) is not None]
        return sum(found) if found else None

    given = count(details, "input")
    output = count(details, "output")
    if given is None and output is None:
        return read_tokens(details)
    if count(details, "total") != (given or 0) + (output or 0):
        given = total("input")
        output = total("output")
    cache = {"cached": total("cache_read", "cached"), "cache_written": total("cache_creation", "cache_write")}
    return Tokens(input=given, output=output, **cache) if given or output else None
