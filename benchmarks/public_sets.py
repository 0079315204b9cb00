"""Run each built-in judge on a public labelled set, through to a calibration report.

    python benchmarks/public_sets.py DATA_FOLDER WORK_FOLDER [--model provider/name]

DATA_FOLDER holds <set>/traces.jsonl.gz and <set>/labels.csv. Verdicts are kept in WORK_FOLDER, so a stopped
run resumes. The result is a Markdown table on standard output.
"""

import argparse
import random
from pathlib import Path
from typing import NamedTuple

from kappaloop import load_traces
from kappaloop.core.judge import LOCAL_PREFIX
from kappaloop.display.progress import sweep_progress
from kappaloop.display.terminal import open_console
from kappaloop.display.text import figure, interval
from kappaloop.files.table import read_table
from kappaloop.workflows.calibrate.assessment import Assessment
from kappaloop.workflows.calibrate.run import calibrate
from kappaloop.workflows.calibrate.views import print_calibration
from kappaloop.workflows.label.intake import import_labels
from kappaloop.workflows.start.demo import TINY_MODEL
from kappaloop.workflows.sweep.judging import CallOptions
from kappaloop.workflows.sweep.questions import Questions
from kappaloop.workflows.sweep.run import sweep
from kappaloop.workflows.workspace import Workspace


class PublicSet(NamedTuple):
    name: str
    judge: str
    size: int


SETS = [
    PublicSet("roscoe", "reasoning_coherence", 120),
    PublicSet("planbench", "plan_quality", 120),
    PublicSet("agentrx", "plan_adherence", 44),
    PublicSet("tau_bench", "argument_correctness", 40),
]
ON_A_CPU = {"score_only": True, "max_trace_chars": 6000}
HEADER = ["Set", "Judge", "Pass / fail", "Kappa", "Untuned", "TPR / TNR", "Swap shift", "Flips", "Trust"]


def run(public: PublicSet, data: Path, work: Path, model: str, api_base: str | None) -> Assessment:
    labels = data / public.name / "labels.csv"
    labelled = set(read_table(labels, ["trace_id"]).texts("trace_id"))
    traces = [trace for trace in load_traces(data / public.name / "traces.jsonl.gz") if trace.id in labelled]
    workspace = Workspace.at(work / public.name)
    judges = workspace.judges([public.judge], [model], ON_A_CPU if model.startswith(LOCAL_PREFIX) else {})
    subset = random.Random(0).sample(traces, public.size)
    with sweep_progress() as on_progress:
        # One at a time, so that a trace's prefix is still cached for its next question.
        call_options = CallOptions(api_base=api_base, concurrency=1, on_progress=on_progress)
        sweep(workspace, subset, Questions.of_judges(judges, swap=True), call_options)
    import_labels(workspace, labels, skip_unknown=True)
    report = calibrate(workspace, models=[model])
    print_calibration(open_console(stderr=True), report)
    return report.assessments[0]


def row(public: PublicSet, assessment: Assessment) -> list[str]:
    evidence, bias = assessment.evidence, assessment.evidence.position_bias
    return [
        public.name,
        public.judge,
        f"{evidence.human_passes} / {evidence.human_fails}",
        interval(evidence.kappa),
        figure(evidence.kappa_at_pass_level.value),
        f"{figure(evidence.tpr.value)} / {figure(evidence.tnr.value)}",
        figure(bias.shift.value if bias else None),
        figure(bias.flip_rate if bias else None, ".0%"),
        assessment.decision.trust,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", default=TINY_MODEL)
    parser.add_argument("--api-base")
    given = parser.parse_args()
    rows = [row(public, run(public, given.data, given.work, given.model, given.api_base)) for public in SETS]
    for cells in [HEADER, ["---"] * len(HEADER), *rows]:
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
