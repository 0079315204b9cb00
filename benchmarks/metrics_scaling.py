"""How the time of `kappaloop metrics` grows with the number of runs, and with the length of one.

Each figure is a ratio of medians, from rounds that take turns. Usage: python benchmarks/metrics_scaling.py
"""

import json
import random
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from rounds import print_ratio

from kappaloop import iter_traces
from kappaloop.workflows.measure.run import measurer_of
from kappaloop.workflows.measure.summary import report_on_traces
from kappaloop.workflows.workspace import Workspace

ROUNDS = 5
START = datetime(2026, 1, 1, tzinfo=UTC)
CONFIG = "prices: {agent: {input: 1, output: 2}}\nmetrics: {policy: policy.yaml, write_tools: [tool_0], step_budget: 9}"
POLICY = "tools: {'tool_*': {arguments: {id: {max: 1000}}}}"
SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}


def run(number, steps, rng):
    """A run with a plan, a reference, schemas, repeats, errors, times and tokens, so that most metrics have work."""
    messages, reference, spans = [{"role": "user", "content": f"Task {number}"}], [], []
    for step in range(steps):
        call = {"name": f"tool_{rng.randrange(8)}", "arguments": {"id": rng.randrange(steps), "page": step % 3}}
        reference.append(call if step % 10 else {**call, "arguments": {"id": -1, "page": step % 3}})
        function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
        words = "Plan: " + " ".join(f"word{rng.randrange(50)}" for _ in range(20))
        messages += [
            {"role": "assistant", "content": words, "tool_calls": [{"id": f"c{step}", "function": function}]},
            {"role": "tool", "tool_call_id": f"c{step}", "content": "Error: busy" if step % 7 == 0 else "fine"},
        ]
        times = [(START + timedelta(seconds=number + step + end)).isoformat() for end in (0, rng.random())]
        span = {"id": str(step), "kind": "model", "model": "agent", "tokens": {"input": 900, "output": 40}}
        spans.append(span | {"started_at": times[0], "ended_at": times[1]})
    tools = [{"type": "function", "function": {"name": f"tool_{n}", "parameters": SCHEMA}} for n in range(8)]
    facts = {"id": f"run-{number}", "group": f"task-{number // 4}", "success": number % 3 > 0}
    return {**facts, "messages": messages, "tools": tools, "reference": reference, "kappaloop": {"spans": spans}}


def seconds(folder, path):
    """Reading, measuring, storing and summarising, with an empty store."""
    workspace = Workspace.at(folder, store=str(folder / f"{time.monotonic_ns()}.db"))
    started = time.perf_counter()
    report_on_traces(workspace, measurer_of(workspace), iter_traces(path), save=True)
    return time.perf_counter() - started


def main():
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "kappaloop.yaml").write_text(CONFIG)
        (folder / "policy.yaml").write_text(POLICY)
        for title, sizes in {
            "1,000 to 10,000 runs of 8 steps": [(1000, 8), (10_000, 8)],
            "500 to 5,000 steps, in 10 runs": [(10, 500), (10, 5000)],
        }.items():
            paths = [folder / f"{runs}-{steps}.jsonl" for runs, steps in sizes]
            for path, (runs, steps) in zip(paths, sizes, strict=True):
                path.write_text("".join(json.dumps(run(number, steps, rng)) + "\n" for number in range(runs)))
            seconds(folder, paths[0])  # Imports and caches.
            rounds = [[seconds(folder, path) for path in paths] for _ in range(ROUNDS)]
            print_ratio(title, rounds)


if __name__ == "__main__":
    main()
