"""Measure the built-in judges' prompts against an earlier release's, on the test half of public labelled sets.

    python benchmarks/prompts.py DATA_FOLDER OLD_CHECKOUT WORK_FOLDER

DATA_FOLDER holds <set>/traces.jsonl.gz and <set>/labels.csv. The old rubrics and templates come from OLD_CHECKOUT, and
run on today's code, so both sides are shortened alike, and the change does not measure shortening. The interval of
the paired change resamples tasks.

No model is called. The script writes the requests to WORK_FOLDER/<name>.txt, shuffled and with no label or id. Have a
model answer each file into <name>.answers.jsonl, and run the script again. It then prints a Markdown table.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kappaloop import load_traces
from kappaloop.calibration.agreement import cohen_kappa, kappa_of_tables
from kappaloop.calibration.design import Design
from kappaloop.core.digest import digest
from kappaloop.core.trace import Trace
from kappaloop.display.text import interval
from kappaloop.files.table import read_table
from kappaloop.judges.definitions import BUILTIN_JUDGES, Catalogue
from kappaloop.traces.export import native_record


class PublicSet(NamedTuple):
    name: str
    judge: str
    most_runs: int | None = None
    arms: tuple[str, ...] = ("old", "new")


class Run(NamedTuple):
    trace: Trace
    task: str
    passed: bool


SETS = [
    PublicSet("planbench", "plan_quality", 60),
    # The only set to which all four judges apply, so that a fused prompt holds four questions.
    PublicSet("trail_gaia", "plan_adherence", arms=("old", "new", "fused", "swapped")),
    PublicSet("agentrx", "plan_adherence"),
    PublicSet("roscoe", "reasoning_coherence", 120),
    PublicSet("tau_bench", "argument_correctness"),
]
COMPARED_WITH = {"new": "old", "fused": "new", "swapped": "new"}
MAX_TRACE_CHARS = 40_000
FILE_BYTES = 450_000
RESAMPLES = 10_000
HEADER = ["Set", "Judge", "Pass / fail", "Prompt", "Kappa", "Paired change", "Verdicts changed"]
INSTRUCTION = (
    "This file holds {count} requests that have nothing to do with each other. Answer each on its own, as it asks.\n"
    'Write one line for each to {answers}: {{"request": <its number>, "reply": <the JSON object that it asks for>}}\n'
)


def held_out(traces: Iterable[Trace]) -> list[Trace]:
    """The traces of the test half's tasks. The other half is for working on the prompts."""
    by_group = defaultdict(list)
    for trace in traces:
        by_group[trace.group or trace.id].append(trace)
    groups = sorted(by_group)
    random.Random(0).shuffle(groups)
    half = len(groups) // 2
    # A set without groups can still hold one task twice.
    seen = {trace.group or trace.task for group in groups[:half] for trace in by_group[group]}
    return [trace for group in groups[half:] for trace in by_group[group] if (trace.group or trace.task) not in seen]


def held_out_runs(public: PublicSet, data: Path) -> list[Run]:
    table = read_table(data / public.name / "labels.csv", ["trace_id", "judge", "score"])
    rows = zip(table.texts("trace_id"), table.texts("judge"), table.texts("score"), strict=True)
    scores = {trace_id: score for trace_id, judge, score in rows if judge == public.judge}
    runs = []
    for trace in held_out(each for each in load_traces(data / public.name / "traces.jsonl.gz") if each.id in scores):
        score = scores[trace.id]
        passed = int(score) >= pass_level(public) if score.isdigit() else score == "pass"
        runs.append(Run(trace, trace.group or trace.task, passed))
    return runs[: public.most_runs]


def pass_level(public: PublicSet) -> int:
    return Catalogue(Path(__file__).parent).rubric(public.judge).pass_level


class Arm:
    """One way of asking about one set, as a project of its own in `folder`."""

    def __init__(self, public: PublicSet, name: str, runs: Sequence[Run], folder: Path, old: Path) -> None:
        self.public = public
        self.name = name
        self.folder = folder
        for subfolder in ("judges", "prompts"):
            (folder / subfolder).mkdir(parents=True)
        write_lines(folder / "runs.jsonl", (native_record(run.trace) for run in runs))
        if name == "old":
            shutil.copy(old / f"kappaloop/judges/builtin/{public.judge}.yaml", folder / "judges")
            shutil.copy(old / f"kappaloop/prompts/templates/{public.judge}.j2", folder / "prompts")
        self._sweep("--requests", "requests.jsonl")
        self.texts = {each["custom_id"]: text_of(each["body"]) for each in read_lines(folder / "requests.jsonl")}

    def decisions(self, replies: Mapping[str, Any]) -> dict[str, bool]:
        """Store the replies, given by the text of their request, and return each scored run's pass or fail."""
        write_lines(self.folder / "replies.jsonl", (batch_line(key, replies[text]) for key, text in self.texts.items()))
        self._sweep("--replies", "replies.jsonl", "--out", "verdicts.jsonl")
        wanted = (self.public.judge, "swapped" if self.name == "swapped" else "original", "scored")
        return {
            each["trace_id"]: each["score"] >= pass_level(self.public)
            for each in read_lines(self.folder / "verdicts.jsonl")
            if (each["judge"], each["order"], each["status"]) == wanted
        }

    def _sweep(self, *flags: str) -> None:
        judges = BUILTIN_JUDGES if self.name == "fused" else [self.public.judge]
        command = [sys.executable, "-m", "kappaloop", "sweep", "runs.jsonl", "--model", "openai/recorded", *flags]
        command += [f"--max-trace-chars={MAX_TRACE_CHARS}", *(f"--judge={judge}" for judge in judges)]
        command += {"fused": ["--fused"], "swapped": ["--swap"]}.get(self.name, [])
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        # A reply that cannot be read fails the command too. The table counts those.
        if not (self.folder / flags[-1]).exists():
            sys.exit(f"The sweep of {self.public.name}, {self.name}, failed:\n{done.stdout}{done.stderr}")


def text_of(body: Mapping[str, Any]) -> str:
    return "\n\n".join(message["content"] for message in body["messages"])


def batch_line(custom_id: str, reply: Any) -> dict[str, Any]:
    choice = {"message": {"content": json.dumps(reply, ensure_ascii=False)}, "finish_reason": "stop"}
    return {"custom_id": custom_id, "response": {"status_code": 200, "body": {"choices": [choice]}}}


def in_files(texts: Iterable[str]) -> list[list[str]]:
    """Shuffle the requests, and cut them into as few files as will hold them."""
    files: list[list[str]] = []
    room = 0
    for text in sorted(set(texts), key=digest):
        if len(text.encode()) > room:
            files.append([])
            room = FILE_BYTES
        files[-1].append(text)
        room -= len(text.encode())
    return files


def replies_to(texts: Sequence[str], path: Path) -> dict[str, Any]:
    """Write a file of requests, and return the replies that lie beside it, by the text of their request."""
    answers = path.with_suffix(".answers.jsonl")
    content = INSTRUCTION.format(count=len(texts), answers=answers.name)
    content += "".join(f"\n===== REQUEST {number} =====\n{text}\n" for number, text in enumerate(texts, start=1))
    given = {}
    if not answers.exists():
        path.write_bytes(content.encode())
    elif path.read_bytes() == content.encode():
        given = {line["request"]: line["reply"] for line in read_lines(answers)}
    else:
        sys.exit(f"The prompts have changed since {path} was answered. Move {answers} away, and have it answered anew.")
    replies = {text: given[number] for number, text in enumerate(texts, start=1) if number in given}
    if len(replies) < len(texts):
        print(f"{path}: {len(texts) - len(replies)} of {len(texts)} requests to answer", file=sys.stderr)
    return replies


def paired_change(runs: Sequence[Run], before: Mapping[str, bool], after: Mapping[str, bool]) -> str:
    """The change in kappa, with a 95% percentile interval from a bootstrap over tasks."""
    tasks = {task: index for index, task in enumerate(dict.fromkeys(run.task for run in runs))}
    tables = np.zeros((2, len(tasks), 2, 2))
    for side, decided in enumerate((before, after)):
        for run in runs:
            tables[side, tasks[run.task], int(run.passed), int(decided[run.trace.id])] += 1 / len(runs)
    drawn = np.random.default_rng(0).multinomial(len(tasks), np.full(len(tasks), 1 / len(tasks)), RESAMPLES)
    # The first row is the sample itself.
    summed = np.einsum("dt,sthj->sdhj", np.vstack([np.ones(len(tasks)), drawn]), tables)
    first, second = (kappa_of_tables(side / side.sum(axis=(1, 2), keepdims=True), 1 - np.eye(2)) for side in summed)
    changes = second - first
    low, high = np.nanquantile(changes[1:], [0.025, 0.975])
    return f"{changes[0]:+.2f} [{low:+.2f}, {high:+.2f}]"


def rows_of(public: PublicSet, runs: Sequence[Run], decisions: Mapping[str, Mapping[str, bool]]) -> list[list[str]]:
    """A row for each arm, on the runs that every arm scored."""
    scored = [run for run in runs if all(run.trace.id in decided for decided in decisions.values())]
    passes = sum(run.passed for run in scored)
    left_out = f", and {len(runs) - len(scored)} unscored" if len(scored) < len(runs) else ""
    about = [public.name, f"`{public.judge}`", f"{passes} / {len(scored) - passes}{left_out}"]
    rows: list[list[str]] = []
    for arm, decided in decisions.items():
        kappa = cohen_kappa(
            [run.passed for run in scored],
            [decided[run.trace.id] for run in scored],
            scale=(0, 1),
            design=Design.of(len(scored), groups=[run.task for run in scored]),
            rng=np.random.default_rng(0),
        )
        comparison = ["", ""]
        if base := COMPARED_WITH.get(arm):
            changed = sum(decided[run.trace.id] != decisions[base][run.trace.id] for run in scored)
            comparison = [f"{paired_change(scored, decisions[base], decided)} on {base}", f"{changed} of {len(scored)}"]
        rows.append([*([""] * len(about) if rows else about), arm, interval(kappa), *comparison])
    return rows


def measure(public: PublicSet, data: Path, old: Path, work: Path, scratch: Path) -> list[list[str]]:
    """The rows of one set, or none while any of its requests has no answer."""
    runs = held_out_runs(public, data)
    arms = [Arm(public, name, runs, scratch / public.name / name, old) for name in public.arms]
    asked = set[str]()
    replies: dict[str, Any] = {}
    for arm in arms:
        # A sweep with --swap also writes the plain requests, which are answered only once.
        for number, texts in enumerate(in_files(set(arm.texts.values()) - asked), start=1):
            # The name must not tell the model which prompt is the new one.
            replies |= replies_to(texts, work / f"{digest([public.name, arm.name])[:6]}-{number}.txt")
        asked.update(arm.texts.values())
    if len(replies) < len(asked):
        return []
    return rows_of(public, runs, {arm.name: arm.decisions(replies) for arm in arms})


def read_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def write_lines(path: Path, records: Iterable[Any]) -> None:
    path.write_text("".join(f"{json.dumps(each)}\n" for each in records))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for folder in ("data", "old", "work"):
        parser.add_argument(folder, type=Path)
    parser.add_argument("--set", action="append", choices=[public.name for public in SETS], help="Default: all.")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    chosen = [public for public in SETS if not given.set or public.name in given.set]
    with tempfile.TemporaryDirectory() as scratch:
        measured = [measure(public, given.data, given.old, given.work, Path(scratch)) for public in chosen]
    if any(measured):
        for cells in [HEADER, ["---"] * len(HEADER), *(row for rows in measured for row in rows)]:
            print(f"| {' | '.join(cells)} |")
    if not all(measured):
        sys.exit("Have those files answered, and run this again.")


if __name__ == "__main__":
    main()
