"""Small trace records and files for tests."""

import json
from pathlib import Path

from tests.support.native import read_trace

REPOSITORY = Path(__file__).parents[2]


def user(text):
    return {"role": "user", "content": text}


def agent(text=None, *calls):
    """An assistant message. Each call is (id, name, arguments)."""
    tool_calls = [
        {"id": i, "type": "function", "function": {"name": n, "arguments": json.dumps(a)}} for i, n, a in calls
    ]
    return {"role": "assistant", "content": text, **({"tool_calls": tool_calls} if calls else {})}


def result(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def record(trace_id="t1", *, task=None, arguments=({"id": 7},), output="open", **extras):
    """A planned run with one call for each of `arguments`."""
    messages = [user(task or f"Handle claim {trace_id}.")]
    for number, given in enumerate(arguments):
        messages += [agent(None, (f"c{number}", "get_claim", given)), result(f"c{number}", output)]
    tool = {"name": "get_claim", "description": "Read a claim.", "parameters": {"type": "object"}}
    return {
        "id": trace_id,
        "messages": [*messages, agent("The claim is handled.")],
        "tools": [{"type": "function", "function": tool}],
        "plan": ["Read the claim", "Answer"],
        **extras,
    }


def trace(*args, **options):
    return read_trace(record(*args, **options), place="test")


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def write_records(records, name="runs.jsonl"):
    return write(name, "".join(json.dumps(each) + "\n" for each in records))


def read_lines(name):
    return [json.loads(line) for line in Path(name).read_text(encoding="utf-8").splitlines()]
