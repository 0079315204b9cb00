"""Records of what went in and what came out, and nothing between. Each is a run of one step."""

from typing import Any

from kappaloop.core.errors import InputError
from kappaloop.traces.expected import EXPECTED_KEYS, OUTPUT_KEYS, expected_in
from kappaloop.traces.formats.base import WRAPPERS, WRAPPERS_IF_FILLED, Format
from kappaloop.traces.formats.message_list import read_run
from kappaloop.traces.messages.lists import is_message
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.values import Json, as_text, decoded, first, mapping

INPUT_KEYS = ("input", "inputs", "user_input", "prompt", "question", "query", "instruction", "request", "task")
ANSWER_KEYS = (*EXPECTED_KEYS, "ground_truth", "reference_answer", "reference", "target", "answer")
# Records under these keys are read for themselves.
_WRAPPERS = (*WRAPPERS, *WRAPPERS_IF_FILLED)
_SPAN_KEYS = frozenset({"span_id", "spanId", "span_kind", "span_type", "parent_id", "parentId", "parent_run_id"})
_WORK_KEYS = frozenset(
    {"tool_calls", "toolCalls", "tool_call", "function_call", "function_calls", "functionCall", "calls", "tool_use"}
    | {"tool_uses", "tools_called", "toolsCalled", "tools_used", "tool_results", "tool_name", "toolName", "tool"}
    | {"steps", "intermediate_steps", "intermediateSteps", "actions", "events", "spans", "history", "chat_history"}
    | {"trajectory", "predicted_trajectory", "messages", "choices", "candidates", "generations"}
)


def _recognises(record: Json) -> bool:
    if any(isinstance(decoded(record.get(key)), dict | list) for key in _WRAPPERS) or not _SPAN_KEYS.isdisjoint(record):
        return False
    return first(record, *INPUT_KEYS) is not None and not record.keys().isdisjoint(OUTPUT_KEYS)


def _read(record: Json) -> list[LoggedRun]:
    asked = first(record, *INPUT_KEYS)
    answer_key = next(key for key in OUTPUT_KEYS if key in record)
    answer = record[answer_key]
    for key, value in record.items():
        is_read = key == "tools" or ((value is asked or value is answer) and _as_messages(value))
        if not is_read and not key.startswith(("expected", "reference")) and (path := _path_to_work(key, value)):
            raise InputError(
                f"this has an input and an output, but `{path}` holds calls or turns in no known format. "
                "If that is a list of messages, name it under `traces: fields: messages:` in the config. "
                "Otherwise convert the record with a format of your own, or remove that key."
            )
    listed = _as_messages(asked) or [{"role": "user", "content": _request(record, asked)}]
    listed = listed + (_as_messages(answer) or [{"role": "assistant", "content": _text(answer, OUTPUT_KEYS)}])
    if isinstance(record.get("system_prompt"), str):
        listed.insert(0, {"role": "system", "content": record["system_prompt"]})
    run = read_run(record | {"messages": listed}, is_as_logged=False)
    run.format = "input_output"
    run.sources = [record]
    # In such records a `reference` is mostly the expected answer, and no list of calls.
    calls = record.get("reference") if isinstance(record.get("reference"), list) else None
    others = record | {answer_key: None} | ({} if calls is None else {"reference": None})
    run.facts = record | {"reference": calls, "expected": expected_in(others, ANSWER_KEYS)}
    return [run]


def _as_messages(value: Any) -> list[Any]:
    listed = value if isinstance(value, list) else [value]
    return listed if all(map(is_message, listed)) else []


def _request(record: Json, asked: Any) -> str:
    """Alpaca's records split the request into an instruction and its input."""
    pieces = [as_text(record.get("instruction")), _text(asked, INPUT_KEYS)]
    return "\n\n".join(dict.fromkeys(filter(None, pieces)))


def _text(value: Any, names: tuple[str, ...]) -> str:
    is_wrapped = len(mapping(value)) == 1 and not value.keys().isdisjoint(names)
    return as_text(first(value, *names) if is_wrapped else value)


def _path_to_work(key: str, value: Any) -> str | None:
    """The path to calls or turns within a value, if it has any."""
    value = decoded(value)
    items = value if isinstance(value, list) else [value]
    # The choices of a multiple-choice question are text, and a count of steps is a number.
    if key in _WORK_KEYS and value and not isinstance(value, int | float):
        return key if key not in ("choices", "candidates") or isinstance(items[0], dict) else None
    for item in filter(mapping, items):
        is_call = "name" in item and not item.keys().isdisjoint({"arguments", "args"})
        if is_call or (is_message(item) and not item.keys().isdisjoint({"content", "parts", "value", "call_id"})):
            return key
        if path := next(filter(None, (_path_to_work(*entry) for entry in item.items())), None):
            return f"{key}.{path}"
    return None


INPUT_OUTPUT = Format(("input_output",), _recognises, _read)
