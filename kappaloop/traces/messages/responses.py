"""The items of OpenAI's Responses API, other than plain messages."""

from kappaloop.traces.messages.message import Call, Message, read_call
from kappaloop.traces.messages.parts import reasoning_text, result_text
from kappaloop.traces.values import Json, as_text, first, mapping

_NO_TURN = frozenset(
    {"item_reference", "mcp_list_tools", "mcp_approval_request", "mcp_approval_response", "compaction"}
)
_HOSTED_ARGUMENTS = ("action", "actions", "operation", "code", "queries", "revised_prompt", "arguments")


def is_item(raw: Json) -> bool:
    kind = str(raw.get("type"))
    is_call_or_result = kind.endswith(("_call", "_call_output")) or kind == "tool_search_output"
    return "role" not in raw and (is_call_or_result or kind == "reasoning" or kind in _NO_TURN)


def read_item(raw: Json) -> list[Message]:
    kind = raw["type"]
    if kind in _NO_TURN:
        return []
    if kind == "reasoning":
        return [Message("assistant", reasoning=reasoning_text(raw))]
    if kind.endswith("_output"):
        output = first(raw, "output", "tools")
        text = "[image not shown]" if mapping(output).get("type") == "computer_screenshot" else result_text(output)
        return [Message("tool", text, call_id=str(first(raw, "call_id", "id") or ""), failed=_failed(raw))]
    call = read_call({"arguments": first(raw, "input", "args"), **raw}) if raw.get("name") else _hosted_call(raw)
    if "call_id" not in raw and kind not in {"function_call", "tool_call"}:
        # A hosted tool has no output item.
        result = first(raw, "error", "output", "outputs", "results")
        call.failed = _failed(raw)
        call.is_settled = True
        call.result = as_text(result) if result is not None or call.failed else None
    return [Message("assistant", calls=[call])]


def _hosted_call(raw: Json) -> Call:
    arguments = {key: raw[key] for key in _HOSTED_ARGUMENTS if raw.get(key) is not None}
    return Call(raw["type"].removesuffix("_call"), arguments, str(first(raw, "call_id", "id") or ""))


def _failed(raw: Json) -> bool:
    return bool(raw.get("error")) or raw.get("status") == "failed"
