"""Time the viewer's pages on a store and on one ten times its size, and a run of 1,000 steps.

    python benchmarks/viewer.py [--runs 10000]

The runs and their verdicts are made up. The two stores take turns, and each time is the least of seven rounds, in
processor time. It needs Chromium on the PATH.
"""

import argparse
import shutil
import tempfile
import threading
import time
import tracemalloc
from pathlib import Path

from playwright.sync_api import sync_playwright

from kappaloop.core.trace import Step, ToolCall, Trace
from kappaloop.display.serving import Server
from kappaloop.files.spool import batches
from kappaloop.judges.job import Job
from kappaloop.store.store import open_store
from kappaloop.workflows.view.server import site_server
from kappaloop.workflows.workspace import Workspace

ROUNDS = 7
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


def seconds_for(server: Server, address: str) -> float:
    began = time.process_time()
    assert server.app.test_client().get(address).status_code == 200
    return time.process_time() - began


def bytes_for(server: Server, address: str) -> int:
    """The most that Python holds for a page."""
    tracemalloc.start()
    server.app.test_client().get(address)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def seconds_in_chromium(server: Server, address: str) -> float:
    """The time that the browser's main thread spends to read, lay out and paint a page."""
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(server.url + PAGES["A run"])
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.goto(server.url + address)
        page.locator(".step").last.scroll_into_view_if_needed()
        metrics = {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}
    server.shutdown()
    return float(metrics["TaskDuration"])


def site_with(count: int, folder: Path) -> Server:
    print(f"Storing {count:,} runs", flush=True)
    folder.mkdir()
    fill(Workspace.at(folder), count)
    return site_server(lambda: Workspace.at(folder), port=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=10_000, help="The size of the smaller store.")
    count = parser.parse_args().runs
    with (
        tempfile.TemporaryDirectory() as folder,
        site_with(count, Path(folder, "small")) as small,
        site_with(10 * count, Path(folder, "large")) as large,
    ):
        for name, address in PAGES.items():
            rounds = [(seconds_for(small, address), seconds_for(large, address)) for _ in range(ROUNDS)]
            seconds, seconds_on_large = map(min, zip(*rounds, strict=True))
            memory, memory_on_large = bytes_for(small, address), bytes_for(large, address)
            print(
                f"{name}: {1000 * seconds:.0f} ms and {memory / 1e6:.1f} MB. On the larger store, "
                f"{seconds_on_large / seconds:.2f} times the time and {memory_on_large / memory:.2f} the memory.",
                flush=True,
            )
        print(f"Chromium draws the long run in {seconds_in_chromium(large, PAGES['A run of 1,000 steps']):.2f} s.")


if __name__ == "__main__":
    main()
