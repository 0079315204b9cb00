"""The four trajectory match modes beside the agentevals package, on tau-bench's airline runs.

Needs `pip install agentevals`. Usage: python benchmarks/match_modes.py PUBLIC_DATA_FOLDER
"""

import gzip
import json
import sys
from pathlib import Path

from agentevals.trajectory.match import create_trajectory_match_evaluator

from kappaloop import load_traces, measure


def as_turns(calls):
    functions = ({"name": call["name"], "arguments": json.dumps(call["arguments"])} for call in calls)
    return [{"role": "assistant", "content": "", "tool_calls": [{"function": each}]} for each in functions]


def main():
    path = Path(sys.argv[1]) / "tau_bench" / "traces.jsonl.gz"
    with gzip.open(path) as lines:
        records = list(map(json.loads, lines))
    whole = [record["messages"] for record in records]
    calls_only = [[message for message in messages if message.get("tool_calls")] for messages in whole]
    print("| Match on | Mode | Runs that match | Agree, given the calls | Agree, given every message |")
    print("|---|---|---|---|---|")
    for match, theirs in (("arguments", "exact"), ("name", "ignore")):
        ours = measure(load_traces(path), match=match).traces
        for mode in ("strict", "unordered", "subset", "superset"):
            evaluate = create_trajectory_match_evaluator(trajectory_match_mode=mode, tool_args_match_mode=theirs)
            agreed = [
                sum(
                    evaluate(outputs=run, reference_outputs=as_turns(record["reference"]))["score"] == matched
                    for run, record, matched in zip(runs, records, ours[f"match_{mode}"], strict=True)
                )
                for runs in (calls_only, whole)
            ]
            print(f"| {match} | {mode} | {ours[f'match_{mode}'].sum()} | {agreed[0]} | {agreed[1]} |")


if __name__ == "__main__":
    main()
