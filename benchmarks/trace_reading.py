"""Time the reading of traces: native records against json.loads, and spans and hostile text against a tenth as much.

    python benchmarks/trace_reading.py [--traces 100000] [--like datasets/example-runs.jsonl] [--pairs 3]

Each reading runs in a fresh process and is timed after its imports. Times are medians, and memory is the peak of
the whole process. The result is a Markdown table on standard output.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

from kappaloop import iter_traces
from kappaloop.traces.records import read_records
from kappaloop.traces.sources import find_sources

EXAMPLES = Path(__file__).parents[1] / "datasets" / "example-runs.jsonl"
TURNS = 2500
HOSTILE_BYTES = 180_000
# Each is repeated to fill an agent's message. They open a plan or a call again and again, and most never close it.
HOSTILE_TEXTS = (
    "<plan>",
    "Plan:\n",
    "my plan ",
    "Plan:\n1. a\nb\n",
    "I will:\n- a\nb\n",
    "<tool_call>",
    "<tool_call>{}</tool_call>",
    "Action: a\nAction Input: b\nObservation: c\n",
)
# The largest resident size comes in bytes on macOS, and in kilobytes elsewhere.
UNITS_PER_MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10

Reading = tuple[Callable[[Path], int], Path]


def with_json(path: Path) -> int:
    with path.open(encoding="utf-8") as lines:
        return sum(1 for _ in map(json.loads, lines))


def with_kappaloop(path: Path) -> int:
    with warnings.catch_warnings(action="ignore"):
        return sum(1 for _ in iter_traces(path))


def timed(read: Callable[[Path], int], path: Path) -> tuple[float, float]:
    start = time.perf_counter()
    assert read(path)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / UNITS_PER_MEGABYTE


def spans(turns: int, turns_per_trace: int) -> Iterator[dict[str, Any]]:
    """A model call and a tool call for each turn. A request holds the task and the turn before it."""
    for turn in range(turns):
        call = {"type": "tool_call", "id": f"c{turn}", "name": "get", "arguments": {"n": turn}}
        asked = [{"role": "user", "content": "Read every claim."}]
        if turn % turns_per_trace:
            before = call | {"id": f"c{turn - 1}", "arguments": {"n": turn - 1}}
            asked += [{"role": "assistant", "parts": [before]}, {"role": "tool", "id": before["id"], "content": "open"}]
        model = {"operation.name": "chat", "usage.input_tokens": 90, "input.messages": json.dumps(asked)}
        model["output.messages"] = json.dumps([{"role": "assistant", "parts": [call]}])
        tool = {
            "operation.name": "execute_tool",
            "tool.name": "get",
            "tool.call.id": call["id"],
            "tool.call.result": "open",
        }
        for number, attributes in enumerate((model, tool), start=2 * turn + 1):
            yield {
                "trace_id": f"t{turn // turns_per_trace}",
                "span_id": f"s{number}",
                "start_time": 1_800_000_000 + number,
                "attributes": {f"gen_ai.{key}": value for key, value in attributes.items()},
            }


def hostile_runs(text: str, size: int) -> Iterator[dict[str, Any]]:
    said = [("user", "Go."), ("assistant", text * (size // len(text))), ("assistant", "Done. </plan>")]
    return ({"id": number, "messages": [{"role": r, "content": c} for r, c in said]} for number in range(20))


def write(path: Path, records: Iterable[Any]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(record)}\n" for record in records)
    return path


def compare(case: str, measured: Reading, baseline: Reading, pairs: int) -> None:
    results = []
    for number in range(1, pairs + 1):
        print(f"{case}: pair {number} of {pairs}", file=sys.stderr)
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            (ours, peak), (theirs, _) = (pool.submit(timed, *each).result() for each in (measured, baseline))
        results.append((ours, theirs, ours / theirs, peak))
    ours, theirs, ratio, peak = map(median, zip(*results, strict=True))
    print(f"| {case} | {ours:.2f} s | {theirs:.2f} s | {ratio:.1f} | {peak:.0f} MB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--traces", type=int, default=100_000)
    parser.add_argument("--like", type=Path, default=EXAMPLES, help="native records to repeat")
    parser.add_argument("--pairs", type=int, default=3)
    given = parser.parse_args()
    models = [record for _, record in read_records(find_sources(given.like)[0])]
    print("| Case | Time | Baseline | Ratio | Memory |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder, repeated = Path(name), enumerate(islice(cycle(models), given.traces))
        native = write(folder / "native", (record | {"id": f"run-{number}"} for number, record in repeated))
        case = f"{given.traces:,} traces of {native.stat().st_size / given.traces / 1000:.1f} kB, against json.loads"
        compare(case, (with_kappaloop, native), (with_json, native), given.pairs)
        for shape, size in (("in one trace", 10 * TURNS), ("in traces of 10", 5)):
            many, few = (write(folder / str(turns), spans(turns, size)) for turns in (10 * TURNS, TURNS))
            case = f"{20 * TURNS:,} spans {shape}, against a tenth"
            compare(case, (with_kappaloop, many), (with_kappaloop, few), given.pairs)
        for text in HOSTILE_TEXTS:
            long, short = (write(folder / str(n), hostile_runs(text, n)) for n in (HOSTILE_BYTES, HOSTILE_BYTES // 10))
            case = f"20 messages of {HOSTILE_BYTES // 1000} kB of `{json.dumps(text)[1:-1]}`, against a tenth"
            compare(case, (with_kappaloop, long), (with_kappaloop, short), given.pairs)


if __name__ == "__main__":
    main()
