"""The OpenTelemetry GenAI conventions: messages as JSON attributes, as indexed attributes, or as events."""

from typing import Any

from kappaloop.core.span import SpanKind
from kappaloop.traces.formats.otel_envelopes import SpanEvent
from kappaloop.traces.messages.message import Call
from kappaloop.traces.messages.parts import is_part
from kappaloop.traces.messages.payloads import read_payload
from kappaloop.traces.messages.tools import tools_in
from kappaloop.traces.spans.record import SpanRecord
from kappaloop.traces.spans.tool_calls import executed_call
from kappaloop.traces.tokens import read_tokens
from kappaloop.traces.values import Json, decoded, first, indexed, mapping, mappings, name_in, under

_KINDS: dict[str, SpanKind] = {
    **dict.fromkeys(("chat", "text_completion", "completion", "generate_content", "call_llm", "llm"), "model"),
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
    **dict.fromkeys(("invoke_agent", "agent"), "agent"),
    **dict.fromkeys(("handoff", "agent_handoff"), "handoff"),
}
_NO_TOKENS = ("embeddings", "embedding", "rerank", "retrieval")
_EVENT_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_DETAIL_EVENTS = ("gen_ai.client.inference.operation.details", "gen_ai.content.prompt", "gen_ai.content.completion")
# After the conventions' names come those of any-agent, Pydantic AI, Google's ADK and OpenLLMetry.
_ARGUMENTS = ("gen_ai.tool.call.arguments", "gen_ai.tool.args", "tool_arguments", "gcp.vertex.agent.tool_call_args")
_RESULTS = ("gen_ai.tool.call.result", "gen_ai.output", "tool_response", "gcp.vertex.agent.tool_response")
_ENTITY_INPUT = "traceloop.entity.input"
_ENTITY_OUTPUT = "traceloop.entity.output"


def read_gen_ai(attributes: Json, events: list[SpanEvent], span: SpanRecord) -> None:
    """Fill what is still empty in `span` from its GenAI attributes and events."""
    listed = [
        SpanEvent(str(each.get("event.name")), None, each) for each in mappings(decoded(attributes.get("events")))
    ]
    events = [*events, *listed]
    attributes = {k: v for event in events if event.name in _DETAIL_EVENTS for k, v in event.body.items()} | attributes
    operation = str(first(attributes, "gen_ai.operation.name", "llm.request.type", "traceloop.span.kind"))
    request = _request(attributes, events)
    reply = _reply(attributes, events)
    usage = under(attributes, "llm.usage.") | under(attributes, "gen_ai.usage.")
    span.model = span.model or name_in(first(attributes, "gen_ai.response.model", "gen_ai.request.model"))
    if span.kind == "other" and not span.inputs and operation not in _NO_TOKENS:
        signs = (request or reply, span.model and usage)
        # An operation that is named but unknown could as well be a workflow, so it takes more to call it a model's.
        is_model_call = all(signs) if "gen_ai.operation.name" in attributes else any(signs)
        guess: SpanKind = "tool" if "gen_ai.tool.name" in attributes else "model" if is_model_call else "other"
        span.kind = "handoff" if "gen_ai.handoff.to_agent" in attributes else _KINDS.get(operation, guess)
    # The other conventions have no such kind, and call a plan an agent's span or a chain.
    if operation == "plan" and span.kind != "tool":
        span.kind = "plan"
    span.agent = span.agent or name_in(first(attributes, "gen_ai.handoff.from_agent", "gen_ai.agent.name"))
    span.to_agent = span.to_agent or name_in(attributes.get("gen_ai.handoff.to_agent"))
    if span.kind == "tool":
        span.call = span.call or _call(attributes, events, span.name)
        # Another convention may know only the tool's name, or only the span's title.
        if "gen_ai.tool.name" in attributes:
            span.take_call(_call(attributes, events, span.name), rename=span.call.name == span.name)
        return
    if operation not in _NO_TOKENS:
        span.tokens = span.tokens or read_tokens(usage, includes_cache=True)
        span.response_id = span.response_id or name_in(attributes.get("gen_ai.response.id"))
        span.take_payloads(request or attributes.get(_ENTITY_INPUT), reply or attributes.get(_ENTITY_OUTPUT))
    if not any(message.role == "system" for message in span.inputs):
        span.inputs[:0] = read_payload(attributes.get("gen_ai.system_instructions"), "system").messages
    functions = [f | {"parameters": decoded(f.get("parameters"))} for f in indexed(attributes, "llm.request.functions")]
    span.tools = span.tools or tools_in(attributes.get("gen_ai.tool.definitions") or functions)


def _request(attributes: Json, events: list[SpanEvent]) -> Any:
    said = [_event_message(event.body, _EVENT_ROLES[event.name]) for event in events if event.name in _EVENT_ROLES]
    return (
        attributes.get("gen_ai.input.messages")
        or _indexed_messages(attributes, "gen_ai.prompt", "user")
        # OpenLLMetry sends the offered tools as a user's message.
        or [message for message in said if mapping(message["content"]).keys() != {"tools"}]
        or decoded(first(attributes, "gen_ai.prompt", "gcp.vertex.agent.llm_request"))
    )


def _reply(attributes: Json, events: list[SpanEvent]) -> Any:
    # Only the first of several choices goes on into the run.
    if given := decoded(attributes.get("gen_ai.output.messages")):
        # A message that ends in calls is part of one turn with its neighbours, and no alternative to them.
        endings = [str(each.get("finish_reason") or "") for each in mappings(given)]
        is_choices = len(endings) > 1 and all(ending and "tool_call" not in ending for ending in endings)
        return given[:1] if is_choices else given
    choices = [_choice(event.body) for event in events if event.name == "gen_ai.choice"]
    return (
        _indexed_messages(attributes, "gen_ai.completion", "assistant")
        or choices[:1]
        or decoded(first(attributes, "gen_ai.completion", "gen_ai.output", "gcp.vertex.agent.llm_response"))
    )


def _indexed_messages(attributes: Json, prefix: str, role: str) -> list[Json]:
    if isinstance(attributes.get(prefix), str):
        return []
    messages = []
    for entry in indexed(attributes, prefix):
        calls = [
            {key: first(call, key, f"function.{key}") for key in ("id", "name", "arguments")}
            for call in indexed(entry, "tool_calls")
        ]
        if entry.get("function_call.name"):
            calls.append({"name": entry["function_call.name"], "arguments": entry.get("function_call.arguments")})
        messages.append(_event_message({"content": entry.get("user")} | entry | {"tool_calls": calls}, role))
    return messages


def _choice(body: Json) -> Json:
    message = decoded(body.get("message"))
    # The calls can be beside the message.
    inner = message if isinstance(message, dict) else {"content": body.get("content", message)}
    return _event_message(body | inner, "assistant")


def _event_message(body: Json, role: str) -> Json:
    """A chat message from an event's body or from indexed attributes.

    Attributes hold only text, so a list of parts arrives as its JSON.
    """
    content = body.get("content")
    parts = decoded(content)
    is_parts = isinstance(parts, list) and parts and all(map(is_part, parts))
    return {
        "role": body.get("role") or role,
        "content": parts if is_parts else content,
        "tool_calls": decoded(body.get("tool_calls")),
        "tool_call_id": first(body, "tool_call_id", "id"),
        "reasoning": body.get("reasoning"),
    }


def _call(attributes: Json, events: list[SpanEvent], span_name: str) -> Call:
    named = first(attributes, "gen_ai.tool.name", "traceloop.entity.name")
    # Strands writes a tool's input and output as events.
    bodies = {event.name: event.body for event in events}
    return executed_call(
        named or span_name.removeprefix("execute_tool ").removesuffix(".tool"),
        first(attributes | mapping(bodies.get("gen_ai.tool.message")), *_ARGUMENTS, _ENTITY_INPUT, "content"),
        first(attributes | mapping(bodies.get("gen_ai.choice")), *_RESULTS, _ENTITY_OUTPUT, "message"),
        attributes.get("gen_ai.tool.call.id"),
    )
