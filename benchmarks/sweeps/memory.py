"""The peak memory of `check`, `probe` and `compare` on many long traces, against the loopback endpoint.

Each command has a process of its own, as a user runs it. Usage: python benchmarks/sweeps/memory.py
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from endpoint import serving
from measure import OFFLINE, megabytes_of
from workload import MODEL, chat_log

TRACE_BYTES = 17_000
LABELLED = 20
JUDGE = f"--model openai/{MODEL} --judge plan_quality"
CHECK = "check runs.jsonl --baseline v1 --allow-untrusted --concurrency 64"
COMMANDS = {
    "probe": f"probe runs.jsonl {JUDGE} --limit 2",
    "compare": f"compare runs.jsonl {JUDGE} --limit 2",
    "estimate": f"{CHECK} --dry-run",
    "check": CHECK,
    "again": CHECK,
}


def write_long_runs(path: Path, count: int) -> None:
    """Two versions' runs of the same tasks, padded in their tool results."""
    with path.open("w", encoding="utf-8") as file:
        for number in range(count):
            record = chat_log(number) | {"group": f"task-{number // 2}", "agent_version": f"v{number % 2 + 1}"}
            results = [message for message in record["messages"] if message["role"] == "tool"]
            room = (TRACE_BYTES - len(json.dumps(record))) // len(results)
            for index, message in enumerate(results):
                message["content"] += (f" Row {number}-{index} is in order." * room)[:room]
            print(json.dumps(record), file=file)


def kappaloop(command: str) -> tuple[dict[str, object], float]:
    """Run a command, and return its JSON document and its peak memory in megabytes."""
    process = subprocess.Popen([sys.executable, "-m", "kappaloop", *command.split(), "--json"], stdout=subprocess.PIPE)
    document = json.load(process.stdout)
    return document, megabytes_of(os.wait4(process.pid, 0)[2])


def calibrate() -> None:
    """Leave a calibration file for the gate. Its labels are arbitrary, as the endpoint measures no model."""
    write_long_runs(Path("known.jsonl"), LABELLED)
    rows = (f"run-{number},plan_quality,arbitrary,{number % 5 + 1}\n" for number in range(LABELLED))
    Path("labels.csv").write_text(f"trace_id,judge,annotator,score\n{''.join(rows)}", encoding="utf-8")
    for command in (f"sweep known.jsonl {JUDGE}", "labels import labels.csv", "calibrate"):
        kappaloop(f"{command} --store known.db")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--traces", type=int, default=20_000)
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    options = parser.parse_args()
    with serving() as endpoint, tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ.update(OFFLINE, OPENAI_BASE_URL=endpoint.url)
        calibrate()
        write_long_runs(Path("runs.jsonl"), options.traces)
        print("| Command | Model calls | Seconds | Peak memory |\n|---|---|---|---|")
        for command in map(COMMANDS.get, options.only):
            start = time.perf_counter()
            document, megabytes = kappaloop(command)
            seconds = time.perf_counter() - start
            print(f"| `{command}` | {document['model_calls']:,} | {seconds:.0f} | {megabytes:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
