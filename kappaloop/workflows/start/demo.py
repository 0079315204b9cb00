"""Run the whole job on the example runs: sweep them, import their labels, and calibrate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from kappaloop.core.errors import InputError
from kappaloop.core.judge import LOCAL_PREFIX
from kappaloop.examples.example_set import ExampleRun, example_runs, write_examples
from kappaloop.judges.definitions import BUILTIN_JUDGES
from kappaloop.traces.loading import load_traces
from kappaloop.workflows.calibrate.assessment import CalibrationReport
from kappaloop.workflows.calibrate.run import calibrate
from kappaloop.workflows.label.intake import import_labels
from kappaloop.workflows.sweep.judging import CallOptions
from kappaloop.workflows.sweep.questions import Questions
from kappaloop.workflows.sweep.result import SweepResult
from kappaloop.workflows.sweep.run import sweep
from kappaloop.workflows.workspace import Workspace

TINY_MODEL = f"{LOCAL_PREFIX}HuggingFaceTB/SmolLM2-135M-Instruct"
_SHORT_RUNS = 36
_LONGEST_SHORT_RUN = 2000
_RUNS_FILE = "example-runs.jsonl"
_LABELS_FILE = "example-labels.csv"
_BY_CONSTRUCTION = "The labels are known by construction, not given by people, and cover every run."


@dataclass(frozen=True)
class DemoResult:
    sweep: SweepResult
    report: CalibrationReport
    workspace: Workspace


@dataclass(frozen=True)
class Demo:
    """A planned demo: the folder that it writes to, the example runs to judge, and the models to judge them with."""

    folder: Path
    runs: Sequence[ExampleRun]
    models: Sequence[str]
    score_only: bool

    @classmethod
    def plan(cls, folder: Path, models: Sequence[str], *, score_only: bool = False, limit: int | None = None) -> Self:
        """Plan a demo of the given models on every example run, or else of the tiny model on a few short runs."""
        if folder.exists() and any(folder.iterdir()) and not (folder / _RUNS_FILE).exists():
            raise InputError(f"{folder} holds other files, which the demo could overwrite. Choose another --folder.")
        runs = example_runs()
        if not models:
            runs = [run for run in runs if len(run.as_line()) <= _LONGEST_SHORT_RUN][:_SHORT_RUNS]
        models = models or [TINY_MODEL]
        # A model on a CPU would take hours to write out its reasons, so it gives only scores.
        on_cpu = any(model.startswith(LOCAL_PREFIX) for model in models)
        return cls(folder, runs[:limit], models, score_only or on_cpu)

    @property
    def uses_tiny_model(self) -> bool:
        return list(self.models) == [TINY_MODEL]

    @property
    def report_file(self) -> Path:
        return self.folder / "report.html"

    def run(self, call_options: CallOptions) -> DemoResult:
        write_examples(self.runs, traces=self.folder / _RUNS_FILE, labels=self.folder / _LABELS_FILE)
        workspace = Workspace.at(self.folder)
        judges = workspace.judges(BUILTIN_JUDGES, self.models, {"score_only": self.score_only})
        swept = sweep(
            workspace,
            load_traces(self.folder / _RUNS_FILE),
            Questions.of_judges(judges, swap=True),
            call_options,
            replace_traces=True,  # A later release may word an example differently.
        )
        import_labels(workspace, self.folder / _LABELS_FILE)
        report = calibrate(workspace, names=BUILTIN_JUDGES, models=self.models, publish="replace")
        return DemoResult(swept, replace(report, notes=[_BY_CONSTRUCTION]), workspace)
