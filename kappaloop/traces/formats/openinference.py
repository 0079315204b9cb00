"""The OpenInference conventions, which Phoenix uses."""

from kappaloop.core.span import SpanKind
from kappaloop.traces.messages.message import Message
from kappaloop.traces.messages.payloads import HIDDEN
from kappaloop.traces.messages.tools import tools_in
from kappaloop.traces.spans.record import SpanRecord
from kappaloop.traces.spans.tool_calls import executed_call
from kappaloop.traces.tokens import read_tokens
from kappaloop.traces.values import Json, as_text, decoded, first, indexed, mapping, name_in, under

_KINDS: dict[str, SpanKind] = {
    "LLM": "model",
    "TOOL": "tool",
    "AGENT": "agent",
    "GUARDRAIL": "guardrail",
    "EVALUATOR": "evaluator",
    **dict.fromkeys(("CHAIN", "RETRIEVER", "RERANKER", "EMBEDDING", "PROMPT"), "other"),
}
_HANDOFF = "handoff to "


def openinference_kind(attributes: Json) -> str | None:
    kind = str(first(attributes, "openinference.span.kind", "span_kind")).upper()
    return kind if kind in _KINDS else None


def read_openinference(attributes: Json, span: SpanRecord) -> None:
    kind = openinference_kind(attributes) or ""
    given = attributes.get("input.value")
    returned = attributes.get("output.value")
    span.kind = _KINDS[kind]
    if kind == "TOOL" and span.name.startswith(_HANDOFF):
        span.kind = "handoff"
        span.to_agent = span.name.removeprefix(_HANDOFF)
    elif kind == "TOOL":
        _read_tool(attributes, span)
    elif kind in ("LLM", "AGENT", "CHAIN"):
        if kind == "AGENT":
            span.agent = name_in(first(attributes, "agent.name", "gen_ai.agent.name", "graph.node.id"))
            is_plan = attributes.get("gen_ai.operation.name") == "plan"
            span.agent = span.agent or (None if is_plan else span.name or None)
        span.tokens = read_tokens(under(attributes, "llm.token_count."))
        span.model = name_in(attributes.get("llm.model_name"))
        span.tools = tools_in([tool.get("tool.json_schema") for tool in indexed(attributes, "llm.tools")])
        request = [_message(entry, "user") for entry in indexed(attributes, "llm.input_messages")]
        reply = [_message(entry, "assistant") for entry in indexed(attributes, "llm.output_messages")]
        span.take_payloads(request or None, reply or None)
        span.take_payloads(given, returned)
        span.response_id = name_in(mapping(decoded(returned)).get("id")) if kind == "LLM" else None


def _read_tool(attributes: Json, span: SpanRecord) -> None:
    given = first(attributes, "input.value", "tool_call.function.arguments")
    if (wrapper := mapping(decoded(given))).keys() >= {"calling", "tool_string"}:  # CrewAI
        given = as_text(wrapper["calling"]).partition(" arguments=")[2]
        span.outputs = [Message("assistant", as_text(wrapper["tool_string"]).strip())]
    call_id = first(attributes, "tool.id", "tool_call.id", "gen_ai.tool.call.id")
    span.call = executed_call(attributes.get("tool.name") or span.name, given, attributes.get("output.value"), call_id)


def _message(entry: Json, default_role: str) -> Json:
    message = under(entry, "message.")
    calls = [_call(under(each, "tool_call.")) for each in indexed(message, "tool_calls")]
    if name := message.get("function_call_name"):
        calls.append({"name": name, "arguments": message.get("function_call_arguments_json")})
    parts = [
        {"type": part.get("type") or "text", "text": part.get("text")}
        for part in (under(each, "message_content.") for each in indexed(message, "contents"))
        if part.get("type") != "tool_use" and part.get("text") != HIDDEN
    ]
    call_id = message.get("tool_call_id")
    return {
        "role": "tool" if call_id and not calls else message.get("role") or default_role,
        "content": message.get("content") or parts or None,
        "tool_calls": calls,
        "tool_call_id": call_id,
    }


def _call(call: Json) -> Json:
    arguments = call.get("function.arguments")
    return {
        "id": call.get("id"),
        "name": call.get("function.name"),
        "arguments": None if arguments == HIDDEN else arguments,
    }
