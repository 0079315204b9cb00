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
from kappaloop.calibration.agreement import kappa_of_tables
from kappaloop.core.arrays import Floats
from kappaloop.core.digest import digest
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


class Figures:
    """Each figure is an array: its value on the runs, then on each draw of a bootstrap over tasks."""

    def __init__(self, runs: Sequence[Trace], labels: Marked) -> None:
        self._labels = labels
        tasks, task_of_run = np.unique([run.group or run.id for run in runs], return_inverse=True)
        drawn = np.random.default_rng(0).multinomial(len(tasks), np.full(len(tasks), 1 / len(tasks)), RESAMPLES)
        self._weights = np.vstack([np.ones(len(tasks)), drawn])[:, task_of_run]

    def step_kappa(self, marked: Marked) -> Floats:
        """Wrong against the rest, on the steps that the judge answered for."""
        tables = np.zeros((len(self._labels), 2, 2))
        for table, (trace_id, label) in zip(tables, self._labels.items(), strict=True):
            marks = marked.get(trace_id, Marks())
            for step in set(marks.answered) & set(label.answered):
                table[int(step in label.wrong), int(step in marks.wrong)] += 1
        summed = np.einsum("dr,rhj->dhj", self._weights, tables)
        return kappa_of_tables(summed / summed.sum(axis=(1, 2), keepdims=True), 1 - np.eye(2))

    def first_error(self, marked: Marked) -> Floats:
        return self._accuracy({trace_id: marks.first_wrong for trace_id, marks in marked.items()})

    def decisive_step(self, marked: Marked) -> Floats:
        return self._accuracy({trace_id: marks.decisive for trace_id, marks in marked.items()})

    def commonest(self) -> str:
        step, count = Counter(label.decisive for label in self._labels.values()).most_common(1)[0]
        return f"{count / len(self._labels):.2f}, always {f'step {step}' if step else 'no error'}"

    def _accuracy(self, named: Mapping[str, int | None]) -> Floats:
        """Naming no step is an answer, and giving no reply is a miss."""
        hits = [key in named and named[key] == label.decisive for key, label in self._labels.items()]
        return np.asarray(self._weights @ np.array(hits, dtype=float) / self._weights.sum(axis=1))


def with_interval(figure: Floats, sign: str = "") -> str:
    low, high = np.nanquantile(figure[1:], [0.025, 0.975])
    return f"{figure[0]:{sign}.2f} [{low:{sign}.2f}, {high:{sign}.2f}]"


def compared(figure: Callable[[Marked], Floats], own: Marked, others: Mapping[str, Marked]) -> list[str]:
    name, best = max(((name, figure(each)) for name, each in others.items()), key=lambda pair: pair[1][0])
    return [with_interval(figure(own)), f"{best[0]:.2f}, {name}", with_interval(figure(own) - best, "+")]


def rows_of(folder: Path, runs: Sequence[Trace], own: Marked) -> list[list[str]]:
    figures = Figures(runs, labelled(folder, runs))
    unscored = sum(run.id not in own for run in runs)
    about = f"{folder.name}: {len(runs)} runs of {len({run.group for run in runs})} tasks"
    about += f", {unscored} unscored" if unscored else ""
    if folder.name == DECISIVE_ONLY:
        return [[about, "Decisive step", with_interval(figures.decisive_step(own)), "", "", figures.commonest()]]
    others = recorded(folder)
    return [
        [about, "Step kappa", *compared(figures.step_kappa, own, others), "0"],
        ["", "First error", *compared(figures.first_error, own, others), figures.commonest()],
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
