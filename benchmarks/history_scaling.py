"""Whether a week's history and the monitor slow down as the store grows from 100,000 values to a million.

A value is one metric or verdict of one run. Runs and scores are seeded, and both stores get 200 runs a day. Each
figure is a ratio of medians, from rounds that take turns. Usage: python benchmarks/history_scaling.py
"""

import random
import tempfile
import time
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from rich.console import Console
from rounds import print_ratio

from kappaloop import history, load_traces
from kappaloop.core.period import Period, milliseconds
from kappaloop.core.verdict import Verdict
from kappaloop.monitoring.rules import Monitoring
from kappaloop.store.store import open_store
from kappaloop.workflows.measure.timeline import measure_swept, open_timeline
from kappaloop.workflows.monitor.run import monitor
from kappaloop.workflows.sweep.judging import CallOptions
from kappaloop.workflows.workspace import Workspace

ROUNDS, RUNS_A_DAY, NOW = 5, 200, datetime(2026, 6, 1, tzinfo=UTC)
RULES = Monitoring.model_validate(
    {
        "rules": [
            {"name": "plans", "type": "drift", "metric": "judge.plan_quality"},
            {"name": "errors", "type": "drift", "metric": "error_rate"},
            {"name": "loops", "type": "threshold", "metric": "loop_rate", "max": 0.2},
            {"name": "logs", "type": "count", "min": 1},
        ],
        "objectives": [{"name": "success", "indicator": "success", "target": 1, "share": 0.7}],
    }
)


def run(days_ago, number, rng):
    call = {"id": "c", "function": {"name": "get_claim", "arguments": "{}"}}
    return {
        "id": f"run-{days_ago}-{number}",
        "started_at": (NOW - timedelta(days=days_ago - number / RUNS_A_DAY)).isoformat(),
        "success": rng.random() < 0.8,
        "plan": ["Read the claim"],
        "messages": [
            {"role": "user", "content": f"Handle claim {days_ago}-{number}."},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": "Error: busy" if rng.random() < 0.1 else "open"},
        ],
    }


def fill(folder, wanted):
    """Day by day back from now, as a daily sweep would have left it."""
    workspace, rng, values = Workspace.at(folder), random.Random(0), 0
    judge = workspace.catalogue.judge("plan_quality", "openai/judge", defaults={}, overrides={})
    fixed = {"judge": judge.name, "model": judge.model, "fingerprint": judge.fingerprint, "status": "scored"}
    with open_store(workspace.store_path, create=True) as store, Console(stderr=True).status("") as status:
        store.put_judges([judge])
        for days in count(1):
            status.update(f"Storing {values:,} of {wanted:,} values")
            store.put_traces(traces := load_traces([run(days, number, rng) for number in range(RUNS_A_DAY)]))
            store.put_verdicts(
                Verdict(trace_id=t.id, trace_hash=t.hash, score=rng.choice([2, 4, 5]), **fixed) for t in traces
            )
            measure_swept(workspace, store)
            day = Period(NOW - timedelta(days=days), NOW - timedelta(days=days - 1))
            if (values := values + sum(len(each.values) + 1 for each in store.measurements.within(day))) >= wanted:
                print(f"{values:,} values: {days * RUNS_A_DAY:,} runs over {days} days", flush=True)
                return


def week(folder, turn):
    found = history("judge.plan_quality", "error_rate", last="7d", until=NOW, folder=folder)
    assert list(found.summary["runs"]) == [7 * RUNS_A_DAY] * 2


def monitor_a_day(folder, turn):
    """Each turn is a day later, so that it has a new window to read."""
    with open_timeline(Workspace.at(folder)) as timeline:
        found = monitor(timeline, RULES, CallOptions(), now=milliseconds(NOW - timedelta(days=ROUNDS - turn)))
    assert all(course.last.is_breach is not None for course in found.courses)


def seconds(work, folder, turn):
    started = time.perf_counter()
    work(folder, turn)
    return time.perf_counter() - started


def main():
    with tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many:
        folders = {Path(few): 100_000, Path(many): 1_000_000}
        for folder, values in folders.items():
            fill(folder, values)
        for title, work in {"A week's history": week, "The monitor": monitor_a_day}.items():
            _, *rounds = ([seconds(work, folder, turn) for folder in folders] for turn in range(ROUNDS + 1))
            print_ratio(title, rounds)


if __name__ == "__main__":
    main()
