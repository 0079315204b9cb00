"""The ai.* attributes of Vercel's AI SDK."""

from kappaloop.traces.messages.tools import tools_in
from kappaloop.traces.spans.record import SpanRecord
from kappaloop.traces.spans.tool_calls import executed_call
from kappaloop.traces.tokens import read_tokens
from kappaloop.traces.values import Json, decoded, first, name_in, under


def is_vercel(attributes: Json) -> bool:
    return not attributes.keys().isdisjoint({"ai.operationId", "ai.toolCall.name"})


def read_vercel(attributes: Json, span: SpanRecord) -> None:
    given = under(attributes, "ai.")
    operation = str(given.get("operationId"))
    if "toolCall.name" in given:
        arguments = first(given, "toolCall.args", "toolCall.input")
        result = first(given, "toolCall.result", "toolCall.output")
        span.kind = "tool"
        span.call = executed_call(given["toolCall.name"], arguments, result, given.get("toolCall.id"))
    elif "embed" not in operation:
        span.kind = "model" if operation.endswith((".doGenerate", ".doStream")) else "agent"
        span.agent = name_in(given.get("telemetry.functionId"))
        span.model = name_in(first(given, "response.model", "model.id"))
        span.tools = tools_in(given.get("prompt.tools"))
        span.tokens = read_tokens(under(given, "usage."))
        reply = {
            "content": first(given, "response.text", "response.object"),
            "reasoning": given.get("response.reasoning"),
            "tool_calls": decoded(given.get("response.toolCalls")),
        }
        span.take_payloads(first(given, "prompt.messages", "prompt"), reply if any(reply.values()) else None)
