"""Measure `step_correctness` beside recorded judges, on the test half of public sets with labels on their steps.

    python benchmarks/steps.py DATA_FOLDER WORK_FOLDER

Each set in DATA_FOLDER has traces.jsonl.gz, step_labels.csv and first_error.csv, and may have recorded.csv.

No model is called. The script writes the requests to WORK_FOLDER/steps-<number>.txt, shuffled and with no label or id.
Have a model answer each file into steps-<number>.answers.jsonl, and run the script again. It then writes the answers,
unedited, to WORK_FOLDER/replies.jsonl, sweeps with them, and prints a Markdown table.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from prompts import RESAMPLES, batch_line, held_out, read_lines, replies_to, text_of, write_lines

from kappaloop import load_traces
from kappaloop.calibration.agreement import weighted_kappa_value
from kappaloop.calibration.design import Design
from kappaloop.calibration.steps import (
    MarkedRun,
    StepFigure,
    answered_steps,
    decisive_step_accuracy,
    first_error_accuracy,
    step_kappa,
)
from kappaloop.core.arrays import Floats
from kappaloop.core.digest import digest
from kappaloop.core.evidence import Baseline
from kappaloop.core.trace import Trace
from kappaloop.core.units import STEPS, Marks
from kappaloop.files.table import read_table
from kappaloop.judges.batch import question_id, split_id
from kappaloop.judges.definitions import Catalogue
from kappaloop.traces.export import native_record

JUDGE = "step_correctness"
MODEL = "openai/recorded"
SETS = ("apb_hotpotqa", "trail_gaia", "whowhen")
# The labels of this set give only the decisive step, which need not be the first wrong one.
DECISIVE_ONLY = "whowhen"
FILES = 8
HEADER = ["Set", "Figure", f"`{JUDGE}`", "Best recorded judge", "Difference", "Trivial baseline"]

# What a judge or the annotators marked, by trace id. A run with no usable reply is left out.
Marked = Mapping[str, Marks]
# The published accuracies count a missing reply as a miss, where calibration leaves it out. No run has a step 0.
NO_REPLY = Marks(wrong=(0,), decisive=0)


def sweep(folder: Path, *flags: str) -> None:
    command = [sys.executable, "-m", "kappaloop", "sweep", "runs.jsonl", "--model", MODEL, "--judge", JUDGE, *flags]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    # A reply that cannot be read fails the command too. The table counts those.
    if not (folder / flags[-1]).exists():
        sys.exit(f"The sweep failed:\n{done.stdout}{done.stderr}")


def dealt(texts: Mapping[str, str], runs: Sequence[Trace]) -> list[list[str]]:
    """Files of like size. Runs of one task go to different files, since one run can give away another's answer."""
    judge = Catalogue(Path(__file__).parent).judge(JUDGE, MODEL, defaults={}, overrides={})
    task_of = {question_id(judge, run.id, "original", 0): run.group for run in runs}
    files: list[list[str]] = [[] for _ in range(FILES)]
    tasks = [Counter[str | None]() for _ in files]
    for key, text in sorted(texts.items(), key=lambda item: (-len(item[1]), item[1])):
        task = task_of[split_id(key)[0]]
        chosen = min(range(FILES), key=lambda each: (tasks[each][task], sum(map(len, files[each]))))
        files[chosen].append(text)
        tasks[chosen][task] += 1
    return [sorted(file, key=digest) for file in files]


def judged(runs: Sequence[Trace], work: Path, scratch: Path) -> Marked:
    write_lines(scratch / "runs.jsonl", map(native_record, runs))
    sweep(scratch, "--requests", "requests.jsonl")
    texts = {each["custom_id"]: text_of(each["body"]) for each in read_lines(scratch / "requests.jsonl")}
    replies: dict[str, Any] = {}
    for number, file in enumerate(dealt(texts, runs), start=1):
        replies |= replies_to(file, work / f"steps-{number}.txt")
    if replies.keys() < set(texts.values()):
        sys.exit("Have those files answered, and run this again.")
    write_lines(work / "replies.jsonl", (batch_line(key, replies[text]) for key, text in texts.items()))
    sweep(scratch, "--replies", str(work.resolve() / "replies.jsonl"), "--out", "verdicts.jsonl")
    return {
        verdict["trace_id"]: Marks(
            answered=tuple(each["step"] for each in verdict["steps"]),
            wrong=tuple(each["step"] for each in verdict["steps"] if not each["correct"]),
            decisive=verdict["decisive_step"],
        )
        for verdict in read_lines(scratch / "verdicts.jsonl")
        if verdict["status"] == "scored"
    }


def rows_in(path: Path, *columns: str) -> list[tuple[str, ...]]:
    table = read_table(path, list(columns))
    return list(zip(*map(table.texts, columns), strict=True))


def labelled(folder: Path, runs: Sequence[Trace]) -> Marked:
    """A step that the annotators did not mark wrong counts as right. `decisive` is the step in first_error.csv."""
    rows = rows_in(folder / "step_labels.csv", "trace_id", "step", "score")
    wrong = {(trace_id, int(step)) for trace_id, step, score in rows if score == "-1"}
    first = {trace_id: int(step) for trace_id, step in rows_in(folder / "first_error.csv", "trace_id", "step") if step}
    return {
        run.id: Marks(own, tuple(step for step in own if (run.id, step) in wrong), first.get(run.id))
        for run in runs
        for own in [STEPS.markable(run)]
    }


def recorded(folder: Path) -> dict[str, Marked]:
    scores = defaultdict[str, defaultdict[str, dict[int, str]]](lambda: defaultdict(dict))
    for judge, trace_id, step, score in rows_in(folder / "recorded.csv", "judge", "trace_id", "step", "score"):
        if score:
            scores[judge][trace_id][int(step)] = score
    return {
        judge: {key: Marks(tuple(run), tuple(n for n in run if run[n] == "-1")) for key, run in by_run.items()}
        for judge, by_run in scores.items()
    }


def kappa_under(runs: Sequence[MarkedRun], weights: Floats) -> Floats:
    steps = answered_steps(runs)
    return np.array(
        [weighted_kappa_value(steps.people, steps.judge, row[steps.run_of]) for row in weights], dtype=float
    )


def first_errors_under(runs: Sequence[MarkedRun], weights: Floats) -> Floats:
    hits = np.array([run.people.first_wrong == run.judge.first_wrong for run in runs])
    return np.asarray(weights @ hits / weights.sum(axis=1))


class Figures:
    """Calibration's figures on one set. Only the difference between two judges is a bootstrap over tasks."""

    def __init__(self, runs: Sequence[Trace], labels: Marked) -> None:
        self._labels = labels
        tasks, task_of_run = np.unique([run.group or run.id for run in runs], return_inverse=True)
        self._design = Design.of(len(runs), groups=task_of_run)
        drawn = np.random.default_rng(0).multinomial(len(tasks), np.full(len(tasks), 1 / len(tasks)), RESAMPLES)
        # The first row is the set as it is.
        self._weights = np.vstack([np.ones(len(tasks)), drawn])[:, task_of_run]

    def of(self, figure: Callable[..., StepFigure], marked: Marked) -> StepFigure:
        return figure(self._beside_labels(marked), self._design, rng=np.random.default_rng(0))

    def compared(
        self,
        figure: Callable[..., StepFigure],
        under_weights: Callable[[Sequence[MarkedRun], Floats], Floats],
        own: Marked,
        others: Mapping[str, Marked],
    ) -> list[str]:
        values = {name: self.of(figure, each).estimate.value or 0.0 for name, each in others.items()}
        best = max(values, key=values.__getitem__)
        ours, theirs = (under_weights(self._beside_labels(each), self._weights) for each in (own, others[best]))
        low, high = np.nanquantile((ours - theirs)[1:], [0.025, 0.975])
        difference = f"{ours[0] - theirs[0]:+.2f} [{low:+.2f}, {high:+.2f}]"
        estimate, baseline = self.of(figure, own)
        return [str(estimate), f"{values[best]:.2f}, {best}", difference, better_of(baseline)]

    def _beside_labels(self, marked: Marked) -> list[MarkedRun]:
        return [MarkedRun(label, marked.get(trace_id, NO_REPLY)) for trace_id, label in self._labels.items()]


def better_of(baseline: Baseline | None) -> str:
    if baseline is None:
        return ""
    if baseline.never_flag >= baseline.always_commonest:
        return f"{baseline.never_flag:.2f}, always no error"
    return f"{baseline.always_commonest:.2f}, always step {baseline.commonest_step}"


def rows_of(folder: Path, runs: Sequence[Trace], own: Marked) -> list[list[str]]:
    figures = Figures(runs, labelled(folder, runs))
    unscored = sum(run.id not in own for run in runs)
    about = f"{folder.name}: {len(runs)} runs of {len({run.group for run in runs})} tasks"
    about += f", {unscored} unscored" if unscored else ""
    if folder.name == DECISIVE_ONLY:
        estimate, baseline = figures.of(decisive_step_accuracy, own)
        return [[about, "Decisive step", str(estimate), "", "", better_of(baseline)]]
    others = recorded(folder)
    return [
        [about, "Step kappa", *figures.compared(step_kappa, kappa_under, own, others)],
        ["", "First error", *figures.compared(first_error_accuracy, first_errors_under, own, others)],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for folder in ("data", "work"):
        parser.add_argument(folder, type=Path)
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    runs = {name: held_out(load_traces(given.data / name / "traces.jsonl.gz")) for name in SETS}
    with tempfile.TemporaryDirectory() as scratch:
        own = judged([run for each in runs.values() for run in each], given.work, Path(scratch))
    rows = [row for name in SETS for row in rows_of(given.data / name, runs[name], own)]
    for cells in [HEADER, ["---"] * len(HEADER), *rows]:
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
