"""The example set: seeded runs with planted faults, whose labels are known by construction."""

import json
import random
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from kappaloop.examples.chat_log import PLANNING_TOOL, ChatLog, PlanForm
from kappaloop.examples.scenario import Scenario, scenarios
from kappaloop.examples.script import Script
from kappaloop.files.table import write_csv
from kappaloop.files.text import write_text

ANNOTATOR = "by-construction"
_RUN_COUNT = 240
_FAULT_RATES = {1: 0.35, 2: 0.15}
_FIRST_START = datetime(2026, 1, 1)
_BETWEEN_STARTS = timedelta(minutes=30)
_PLAN_FORMS: dict[PlanForm, int] = {"field": 45, "text": 30, "tool": 15, "none": 10}


@dataclass(frozen=True)
class ExampleRun:
    """A native trace record, and its label for each judge that applies."""

    record: dict[str, Any]
    labels: dict[str, int | str]
    wrong_calls: Sequence[int] = ()

    def as_line(self) -> str:
        return json.dumps(self.record, separators=(",", ":")) + "\n"


def example_runs(version: int = 1) -> list[ExampleRun]:
    """Version 2 of the agent does the same tasks, with fewer faults."""
    jobs = islice(cycle(scenarios()), _RUN_COUNT)
    return [_run(scenario, number, version) for number, scenario in enumerate(jobs, start=1)]


def write_examples(runs: Sequence[ExampleRun], *, traces: Path, labels: Path) -> None:
    write_text(traces, "".join(run.as_line() for run in runs))
    rows = [["trace_id", "judge", "annotator", "score", "wrong_calls"]]
    for run in runs:
        for judge, score in run.labels.items():
            wrong_calls = " ".join(map(str, run.wrong_calls)) if score == "fail" else ""
            rows.append([run.record["id"], judge, ANNOTATOR, str(score), wrong_calls])
    write_csv(labels, rows)


def write_tutorial_files(folder: Path) -> None:
    """Write the second version's runs, and both versions' labels for the tutorial's judge under the tutorial's ids."""
    write_text(folder / "example-runs-v2.jsonl", "".join(run.as_line() for run in example_runs(2)))
    rows = [["trace_id", "judge", "annotator", "score"]]
    for version in _FAULT_RATES:
        for run in example_runs(version):
            score = "pass" if run.labels["reasoning_coherence"] == 5 else "fail"
            rows.append([f"v{version}-{run.record['id']}", "grounded", ANNOTATOR, score])
    write_csv(folder / "tutorial-labels.csv", rows)


def _run(scenario: Scenario, number: int, version: int) -> ExampleRun:
    rng = random.Random(number)
    log = ChatLog(scenario, rng)
    if version > 1:
        rng.seed(number + version * _RUN_COUNT)  # The task is drawn by now, and only what follows differs.
    record: dict[str, Any] = {
        "id": f"{scenario.domain}-{number:03}",
        "started_at": f"{(_FIRST_START + (number - 1) * _BETWEEN_STARTS).isoformat()}Z",
        "messages": log.messages,
        "metadata": {"domain": scenario.domain},
    }
    if rng.random() < 0.03:
        log.postpone()
        return ExampleRun(record, {"reasoning_coherence": 5})

    script = Script.draw(scenario, rng, _FAULT_RATES[version])
    (plan_form,) = rng.choices(list(_PLAN_FORMS), list(_PLAN_FORMS.values()))
    log.play(script, plan_form)
    if rng.random() < 0.8:
        record["tools"] = [action.schema for action in scenario.actions]
        if plan_form == "tool":
            record["tools"].append(PLANNING_TOOL)
    if plan_form == "field":
        record["plan"] = [action.purpose for action in script.planned]
    labels: dict[str, int | str] = {}
    if plan_form != "none":
        labels = {"plan_quality": script.plan_level, "plan_adherence": script.adherence_level}
    labels["reasoning_coherence"] = script.coherence_level
    labels["argument_correctness"] = "fail" if log.wrong_calls else "pass"
    return ExampleRun(record, labels, log.wrong_calls)
