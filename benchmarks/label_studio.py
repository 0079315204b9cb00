"""Time `labels push` and `labels pull` against the bare SDK calls that move the same tasks.

    python benchmarks/label_studio.py WORK_FOLDER [--tasks 2000] [--pairs 3] [--port 8089]

Both sides use one server, which this starts and stops, and take turns. Every task is annotated by script
between its push and its pull, outside the timing. No model is asked: the sample is uniform.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any

from label_studio_sdk import LabelStudio

from kappaloop import load_traces
from kappaloop.annotation.studio.form import answer_control
from kappaloop.display.progress import status_line
from kappaloop.judges.definitions import BUILTIN_JUDGES
from kappaloop.store.store import open_store
from kappaloop.workflows.label.pull import pull
from kappaloop.workflows.label.push import push
from kappaloop.workflows.label.sample import draw_round
from kappaloop.workflows.label.studio import start_studio, stop_studio, studio_address
from kappaloop.workflows.workspace import Workspace

EXAMPLES = Path(__file__).parents[1] / "datasets" / "example-runs.jsonl"


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def sampled_project(work: Path, size: int) -> Workspace:
    project = Workspace.at(work, store=f"{time.time_ns()}.db")
    examples = enumerate(islice(cycle(load_traces(EXAMPLES)), size))
    with open_store(project.store_path, create=True) as store:
        store.put_traces(replace(trace, id=f"t{n}", task=f"{trace.task} ({n})") for n, trace in examples)
        store.put_judges(project.judges(BUILTIN_JUDGES, ["openai/never-asked"]))
    draw_round(project, size=size, uniform=True)
    return project


def annotate(sdk: LabelStudio, project: int, tasks: list[dict[str, Any]]) -> None:
    """Import the tasks again with their annotations, which is far quicker than a request for each."""
    sdk.tasks.delete_all_tasks(project)
    choice = {"to_name": "show_steps", "type": "choices", "value": {"choices": ["1"]}}
    results = ([{"from_name": answer_control(j), **choice} for j in task["data"]["asks"].split()] for task in tasks)
    request = [{**task, "annotations": [{"result": result}]} for task, result in zip(tasks, results, strict=True)]
    sdk.projects.import_tasks(project, request=request)


def one_pair(work: Path, size: int) -> tuple[float, float, float, float]:
    project = sampled_project(work, size)
    address = studio_address(project)
    sdk = LabelStudio(base_url=address.url, api_key=address.token, timeout=600)
    our_push, pushed = timed(lambda: push(project))
    tasks = [{"data": task["data"]} for task in sdk.projects.exports.as_json(pushed.project)]
    made = sdk.projects.get(pushed.project)
    settings = {key: getattr(made, key) for key in ("label_config", "maximum_annotations", "overlap_cohort_percentage")}

    def bare() -> int:
        number = sdk.projects.create(title="Bare SDK", **settings).id
        sdk.projects.import_tasks(number, request=tasks)
        return number

    bare_push, number = timed(bare)
    for each in (pushed.project, number):
        annotate(sdk, each, tasks)
    bare_pull, exported = timed(lambda: sdk.projects.exports.as_json(number))
    our_pull, pulled = timed(lambda: pull(project))
    assert pushed.pushed == len(exported) == size
    assert pulled.imported == sum(len(task["data"]["asks"].split()) for task in tasks)
    return our_push, our_pull, bare_push, bare_pull


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--tasks", type=int, default=2000)
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--port", type=int, default=8089)
    given = parser.parse_args()
    with status_line() as on_status:
        start_studio(Workspace.at(given.work), port=given.port, on_status=on_status)
    ratios = []
    try:
        for _ in range(given.pairs):
            our_push, our_pull, bare_push, bare_pull = one_pair(given.work, given.tasks)
            ratios.append((our_push + our_pull) / (bare_push + bare_pull))
            ours, theirs = f"{our_push:.1f} + {our_pull:.1f} s", f"{bare_push:.1f} + {bare_pull:.1f} s"
            print(f"push + pull: kappaloop {ours}, bare SDK {theirs}, ratio {ratios[-1]:.2f}", flush=True)
    finally:
        stop_studio(Workspace.at(given.work))
    print(f"median ratio: {median(ratios):.2f}")


if __name__ == "__main__":
    main()
