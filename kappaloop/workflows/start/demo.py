"""Run the whole job on the example runs: obtain verdicts, import the labels, and calibrate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from kappaloop.core.errors import InputError
from kappaloop.core.judge import LOCAL_PREFIX
from kappaloop.core.trace import Trace
from kappaloop.examples.example_set import ExampleRun, example_runs, write_examples
from kappaloop.examples.recording import ABOUT_THE_RECORDING, RECORDED_MODEL, RECORDED_REPLIES, RECORDED_RUNS
from kappaloop.judges.definitions import BUILTIN_JUDGES
from kappaloop.traces.loading import load_traces
from kappaloop.workflows.calibrate.assessment import CalibrationReport
from kappaloop.workflows.calibrate.run import calibrate
from kappaloop.workflows.label.intake import import_labels
from kappaloop.workflows.sweep.judging import CallOptions
from kappaloop.workflows.sweep.questions import Questions
from kappaloop.workflows.sweep.result import SweepResult
from kappaloop.workflows.sweep.run import sweep, take_replies
from kappaloop.workflows.workspace import Workspace

TINY_MODEL = f"{LOCAL_PREFIX}HuggingFaceTB/SmolLM2-135M-Instruct"
# On a CPU each call takes about a second. So many labels are enough to show a judge to be bad.
_LIVE_RUNS = 30
_LIVE_JUDGES = ("plan_quality", "reasoning_coherence")
_RUNS_FILE = "example-runs.jsonl"
_LABELS_FILE = "example-labels.csv"
_BY_CONSTRUCTION = (
    "The labels are known by construction, not given by people. Planted faults are plainer than real ones, so trust "
    "that is earned here says nothing about your own traces."
)


@dataclass(frozen=True)
class DemoResult:
    """`sweep` is that of the live models, and `recorded` that of the recording. Either may not have been used."""

    sweep: SweepResult | None
    recorded: SweepResult | None
    report: CalibrationReport
    workspace: Workspace

    @property
    def is_complete(self) -> bool:
        return all(each.is_complete for each in (self.sweep, self.recorded) if each)


@dataclass(frozen=True)
class Demo:
    """A planned demo. `models` judge the `live_runs`. The recording, if used, covers all the `runs`."""

    folder: Path
    runs: Sequence[ExampleRun]
    live_runs: Sequence[ExampleRun]
    models: Sequence[str]
    score_only: bool
    uses_recording: bool

    @classmethod
    def plan(cls, folder: Path, models: Sequence[str], *, score_only: bool = False, limit: int | None = None) -> Self:
        """Plan a demo of the given models on every example run, or else of the recording.

        The tiny model goes beside the recording, if the `local` extra is there to run it.
        """
        if folder.exists() and any(folder.iterdir()) and not (folder / _RUNS_FILE).exists():
            raise InputError(f"{folder} holds other files, which the demo could overwrite. Choose another --folder.")
        if models:
            runs = example_runs()[:limit]
            # A model on a CPU would take hours to write out its reasons, so it gives only scores.
            on_cpu = any(model.startswith(LOCAL_PREFIX) for model in models)
            return cls(folder, runs, runs, models, score_only or on_cpu, uses_recording=False)
        runs = example_runs()[:RECORDED_RUNS]
        if not find_spec("mistralrs"):
            return cls(folder, runs, [], [], score_only=False, uses_recording=True)
        planned = [run for run in runs if "plan_quality" in run.labels][: limit or _LIVE_RUNS]
        return cls(folder, runs, planned, [TINY_MODEL], score_only=True, uses_recording=True)

    @property
    def runs_file(self) -> Path:
        return self.folder / _RUNS_FILE

    @property
    def report_file(self) -> Path:
        return self.folder / "report.html"

    def run(self, call_options: CallOptions) -> DemoResult:
        write_examples(self.runs, traces=self.runs_file, labels=self.folder / _LABELS_FILE)
        workspace = Workspace.at(self.folder)
        traces = load_traces(self.runs_file)
        swept = self._sweep_live(workspace, traces, call_options) if self.models else None
        recorded = None
        if self.uses_recording:
            questions = Questions.of_judges(workspace.judges(BUILTIN_JUDGES, [RECORDED_MODEL], {}))
            recorded = take_replies(
                workspace, traces, questions, CallOptions(), [RECORDED_REPLIES], replace_traces=True
            )
        import_labels(workspace, self.folder / _LABELS_FILE)
        models = [RECORDED_MODEL, *self.models] if recorded else self.models
        report = calibrate(workspace, names=BUILTIN_JUDGES, models=models, publish="replace")
        notes = [ABOUT_THE_RECORDING, _BY_CONSTRUCTION] if recorded else [_BY_CONSTRUCTION]
        return DemoResult(swept, recorded, replace(report, notes=notes), workspace)

    def _sweep_live(self, workspace: Workspace, traces: Sequence[Trace], call_options: CallOptions) -> SweepResult:
        live_ids = {run.record["id"] for run in self.live_runs}
        names = _LIVE_JUDGES if self.uses_recording else BUILTIN_JUDGES
        judges = workspace.judges(names, self.models, {"score_only": self.score_only})
        return sweep(
            workspace,
            [trace for trace in traces if trace.id in live_ids],
            Questions.of_judges(judges, swap=not self.uses_recording),
            call_options,
            replace_traces=True,  # A later release may word an example differently.
        )
