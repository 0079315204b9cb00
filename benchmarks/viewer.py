"""Time the viewer's pages on a store and on one ten times its size, and a run of 1,000 steps.

    python benchmarks/viewer.py [--runs 10000]

The runs and their verdicts are made up. Each figure is the least of five tries, in processor time.
"""

import argparse
import tempfile
import time
import tracemalloc
from pathlib import Path

from flask import Flask

from kappaloop.core.trace import Step, ToolCall, Trace
from kappaloop.files.spool import batches
from kappaloop.judges.job import Job
from kappaloop.store.store import open_store
from kappaloop.workflows.view.server import site_server
from kappaloop.workflows.workspace import Workspace

PAGES = {
    "The list": "/",
    "Failed runs, from the middle": "/?show=failed&after=run-5",
    "A run": "/run?id=run-5-5",
    "A run of 1,000 steps": "/run?id=with-many-steps",
}


def made_up(name: str, steps: int) -> Trace:
    call = ToolCall(name="get_claim", arguments={"id": name}, result="The claim is open. " * 10)
    step = Step(role="assistant", text="Reading the claim.", calls=(call,))
    return Trace(id=name, task=f"Handle {name}.", steps=(step,) * steps)


def fill(workspace: Workspace, count: int) -> None:
    (judge,) = workspace.judges(["reasoning_coherence"], ["openai/judge"])
    runs = (made_up(f"run-{number % 10}-{number}", 3) for number in range(count))
    with open_store(workspace.store_path, create=True) as store:
        store.put_judges([judge])
        store.put_traces([made_up("with-many-steps", 1000)])
        for batch in batches(runs, 2000):
            store.put_traces(batch)
            jobs = enumerate(Job(judge, trace) for trace in batch)
            store.put_verdicts(job.verdict("scored", score=1 + number % 5, reason="Made up.") for number, job in jobs)


def cost_of(app: Flask, address: str) -> tuple[float, int]:
    """The seconds that a page takes, and the most bytes that Python holds for it."""
    client = app.test_client()
    times = []
    for _ in range(5):
        began = time.process_time()
        assert client.get(address).status_code == 200
        times.append(time.process_time() - began)
    tracemalloc.start()
    client.get(address)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return min(times), peak


def costs_with(count: int) -> list[tuple[float, int]]:
    print(f"Storing {count:,} runs", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        fill(Workspace.at(Path(folder)), count)
        with site_server(lambda: Workspace.at(Path(folder)), port=0) as server:
            return [cost_of(server.app, address) for address in PAGES.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=10_000, help="The size of the smaller store.")
    count = parser.parse_args().runs
    for name, small, large in zip(PAGES, costs_with(count), costs_with(10 * count), strict=True):
        print(
            f"{name}: {1000 * small[0]:.0f} ms and {small[1] / 1e6:.1f} MB. "
            f"On the larger store, {large[0] / small[0]:.2f} times the time and {large[1] / small[1]:.2f} the memory."
        )


if __name__ == "__main__":
    main()
