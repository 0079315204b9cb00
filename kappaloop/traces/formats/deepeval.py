"""DeepEval's test cases that list their tool calls. One without calls is a plain record of input and output."""

from collections.abc import Iterator

from kappaloop.traces.formats.base import Format
from kappaloop.traces.formats.message_list import read_run
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.values import Json, as_text, decoded, first

_CALL_KEYS = frozenset(
    {"name", "type", "description", "reasoning", "output", "input_parameters", "inputParameters", "turn"}
)


def _calls(case: Json) -> list[Json]:
    """None of them, if any has a key of another format, where its arguments or its result may be."""
    listed = decoded(first(case, "tools_called", "toolsCalled"))
    return listed if isinstance(listed, list) and all(map(_is_call, listed)) else []


def _is_call(value: object) -> bool:
    return isinstance(value, dict) and "name" in value and _CALL_KEYS.issuperset(k for k in value if value[k])


def _recognises(record: Json) -> bool:
    return isinstance(record.get("input"), str) and bool(_calls(record))


def _read(case: Json) -> list[LoggedRun]:
    run = read_run(case | {"messages": list(_messages(case))}, is_as_logged=False)
    run.format = "deepeval"
    run.sources = [case]
    run.facts = case | {"expected": first(case, "expected_output", "expectedOutput")}
    return [run]


def _messages(case: Json) -> Iterator[Json]:
    yield {"role": "user", "content": case["input"]}
    for number, call in enumerate(_calls(case), start=1):
        function = {"name": call["name"], "arguments": first(call, "input_parameters", "inputParameters")}
        asked = {"id": str(number), "type": "function", "function": function}
        yield {"role": "assistant", "content": call.get("reasoning"), "tool_calls": [asked]}
        if call.get("output") is not None:
            yield {"role": "tool", "tool_call_id": str(number), "content": as_text(call["output"])}
    if answer := as_text(first(case, "actual_output", "actualOutput")):
        yield {"role": "assistant", "content": answer}


DEEPEVAL = Format(("deepeval",), _recognises, _read)
