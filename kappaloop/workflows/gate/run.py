"""The release gate: judge and measure some runs, and hold them against bars or a baseline."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from kappaloop.core.errors import InputError, suggest
from kappaloop.core.measurement import Measured
from kappaloop.core.progress import OnWarning
from kappaloop.core.trace import Trace
from kappaloop.metrics.measuring import Measurer
from kappaloop.monitoring.gate import Result, Standards
from kappaloop.store.store import open_store_if_any
from kappaloop.traces.loader import Loader
from kappaloop.workflows.gate.conditions import Condition, ConditionChecker
from kappaloop.workflows.measure.run import Scoring
from kappaloop.workflows.measure.timeline import measure_swept
from kappaloop.workflows.reading import stream_traces
from kappaloop.workflows.saved_judge.file import calibration_files
from kappaloop.workflows.saved_judge.rule import gather
from kappaloop.workflows.saved_judge.saved import SavedJudge
from kappaloop.workflows.sweep.judging import CallOptions, Judging
from kappaloop.workflows.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Gate:
    """`max_drop` has each metric's margin against the baseline; the empty name stands for every judge."""

    calibrations: Sequence[Path] = ()
    min_pass_rate: float | None = None
    at_least: Mapping[str, float] = field(default_factory=dict)
    at_most: Mapping[str, float] = field(default_factory=dict)
    max_drop: Mapping[str, float] = field(default_factory=dict)
    baseline: str | None = None
    agent_version: str | None = None
    judges: bool = True
    raw: bool = False
    allow_untrusted: bool = False
    on_inconclusive: Literal["pass", "fail"] | None = None
    standards: Standards = field(default_factory=Standards)


@dataclass(frozen=True)
class GateResult:
    gate: Gate
    conditions: list[Condition]
    runs: int
    model_calls: int
    notes: list[str]
    skipped_records: int

    @property
    def result(self) -> Result:
        results = {each.result for each in self.conditions}
        return "fail" if "fail" in results else "inconclusive" if "inconclusive" in results else "pass"

    def outcome_of(self, condition: Condition) -> Result:
        """After --on-inconclusive, which cannot pass what most runs have no value for."""
        if condition.result != "inconclusive" or (self.gate.on_inconclusive == "pass" and condition.is_thin):
            return condition.result
        return self.gate.on_inconclusive or "inconclusive"

    @property
    def exit_code(self) -> int:
        outcomes = set(map(self.outcome_of, self.conditions))
        return 1 if "fail" in outcomes else 3 if "inconclusive" in outcomes else 0

    def as_json(self) -> dict[str, Any]:
        rates = [each.level for each in self.conditions if each.is_pass_rate]
        lowest = min(rates, key=lambda rate: -1 if rate.value is None else rate.value, default=None)
        return {
            "result": self.result,
            "exit_code": self.exit_code,
            "pass_rate": lowest and asdict(lowest),
            "corrected": not self.gate.raw,
            "traces": self.runs,
            "model_calls": self.model_calls,
            "checks": [each.as_json() for each in self.conditions],
            "notes": self.notes,
            "skipped_records": self.skipped_records,
        }


def run_gate(
    workspace: Workspace,
    gate: Gate,
    measurer: Measurer,
    call_options: CallOptions,
    *,
    inputs: Sequence[Any],
    baseline_inputs: Sequence[Any],
    new_loader: Callable[[], Loader],
    warn: OnWarning,
) -> GateResult:
    """Read the runs under test and any baseline runs, judge and measure them, and hold them against the gate."""
    checker = Checker(workspace, gate, measurer, has_baseline=bool(gate.baseline or baseline_inputs))
    loader = new_loader()
    traces = list(stream_traces(loader, inputs, held=True, warn=warn))
    if not baseline_inputs:
        return checker.check(traces, [], call_options, skipped=loader.skipped)
    baseline_loader = new_loader()
    baseline_traces = list(stream_traces(baseline_loader, baseline_inputs, held=True, warn=warn))
    return checker.check(traces, baseline_traces, call_options, skipped=loader.skipped + baseline_loader.skipped)


class Checker:
    """Building it refuses a gate that makes no sense, before any trace is read or paid for."""

    def __init__(self, workspace: Workspace, gate: Gate, measurer: Measurer, *, has_baseline: bool) -> None:
        self._workspace = workspace
        self._gate = gate
        self._measurer = measurer
        if gate.max_drop and not has_baseline:
            raise InputError("--max-drop compares with a baseline. Add --baseline VERSION or --baseline-file FILE.")
        folder = workspace.root / "calibration"
        wants_judges = gate.min_pass_rate is not None or "" in gate.max_drop
        if not gate.judges and (wants_judges or gate.calibrations):
            raise InputError("--no-judges cannot go with --calibration, --min-pass-rate or a --max-drop for judges.")
        wants_judges |= gate.judges and has_baseline and (not gate.max_drop or any(folder.glob("*.json")))
        if gate.calibrations and not (wants_judges or has_baseline):
            raise InputError("--calibration needs a bar. Add --min-pass-rate, or a --baseline.")
        if wants_judges and not (gate.calibrations or folder.is_dir()):
            raise InputError("There is no calibrated judge to gate on. Name its file with --calibration.")
        self._gated = [self._load(path) for path in calibration_files(gate.calibrations or [folder] * wants_judges)]
        if len({each.metric for each in self._gated}) < len(self._gated):
            raise InputError("Two calibration files are for judges of one name. Give --calibration only one of them.")
        self._scoring = scoring = Scoring.of(workspace, None, measurer.definitions, self._gated)
        self._at_least = {**({"floors_met": 1.0} if "floors_met" in scoring.definitions else {}), **gate.at_least}
        self._margins: dict[str, float | None] = {
            each.metric: gate.max_drop.get("") for each in self._gated if has_baseline
        }
        self._margins |= {name: margin for name, margin in gate.max_drop.items() if name}
        if not (self._gated or self._at_least or gate.at_most or self._margins):
            raise InputError(
                "There is nothing to check. Give --min-pass-rate, --min NAME=X, --max NAME=X or --baseline."
            )
        self._judges = {each.metric: each for each in self._gated}
        for flag, bars in (("--min", self._at_least), ("--max", gate.at_most), ("--max-drop", self._margins)):
            for name, bar in bars.items():
                scoring.check_bar(name, bar, where=flag)
                for judge in scoring.judges_behind(name):
                    if judge.metric not in self._judges and name not in scoring.scorecard.definitions:
                        self._load(folder / f"{judge.name}.json")
                    self._judges[judge.metric] = judge

    def check(
        self, traces: Sequence[Trace], baseline_traces: Sequence[Trace], call_options: CallOptions, *, skipped: int = 0
    ) -> GateResult:
        """`skipped` counts the records that could not be read."""
        gate = self._gate
        new, old = self._sides(traces, baseline_traces)
        stored = self._stored_baseline(traces) if gate.baseline and not old else []
        judging = Judging(self._workspace, call_options)
        gather([judge.rule for judge in self._judges.values()], [*new, *old], judging.obtain)
        for trace in (*new, *old):
            self._measurer.context.notice(trace)
        with open_store_if_any(self._workspace.store_path) as store:
            by_hash = {trace.hash: trace for trace in (*new, *old)}
            runs, before = (
                list(self._scoring.apply(map(self._measurer.measure, s), store, by_hash)) for s in (new, old)
            )
            before += self._scoring.apply(stored, store)
        checker = ConditionChecker(self._scoring, runs, gate.standards, raw=gate.raw)
        rates = [(each.metric, gate.min_pass_rate) for each in self._gated if gate.min_pass_rate is not None]
        conditions = [
            *(checker.against_bar(name, bar, at_least=True) for name, bar in (*rates, *self._at_least.items())),
            *(checker.against_bar(name, bar, at_least=False) for name, bar in gate.at_most.items()),
            *(checker.against_baseline(name, before, margin) for name, margin in self._margins.items()),
        ]
        return GateResult(
            gate, conditions, len(runs), judging.usage.model_calls, list(self._notes(new, skipped)), skipped
        )

    def _load(self, path: Path) -> SavedJudge:
        judge = SavedJudge.load(path)
        with open_store_if_any(self._workspace.store_path) as store:
            judge = judge.with_findings_in(store)
        if not self._gate.allow_untrusted:
            judge.require_trust(override="pass --allow-untrusted")
        return judge

    def _sides(self, traces: Sequence[Trace], baseline_traces: Sequence[Trace]) -> tuple[list[Trace], list[Trace]]:
        baseline = self._gate.baseline
        wanted = self._gate.agent_version
        old = (
            [t for t in baseline_traces or traces if t.agent_version == baseline] if baseline else list(baseline_traces)
        )
        others = [trace for trace in traces if baseline_traces or not baseline or trace.agent_version != baseline]
        versions = sorted({trace.agent_version for trace in others if trace.agent_version})
        if not (new := [trace for trace in others if wanted in (None, trace.agent_version)]):
            fix = suggest(wanted or "", versions) if versions else "Add the runs of the new version."
            raise InputError(f"No run is left to check{f' with the agent version {wanted!r}' * bool(wanted)}. {fix}")
        if baseline and not wanted and len(versions) > 1:
            raise InputError(f"The runs have the versions {', '.join(versions[:30])}. Name one with --agent-version.")
        return new, old

    def _stored_baseline(self, traces: Sequence[Trace]) -> list[Measured]:
        known = {trace.agent_version for trace in traces}
        runs = []
        with open_store_if_any(self._workspace.store_path) as store:
            if store:
                measure_swept(self._workspace, store)
                for run in store.measurements.within(under=self._measurer.definitions):
                    known.add(version := run.facets.get("agent_version"))
                    runs += [run] * (version == self._gate.baseline)
        if not runs:
            fix = (
                suggest(self._gate.baseline or "", sorted(filter(None, known)))
                if any(known)
                else "Use --baseline-file."
            )
            raise InputError(f"No run in the files or the store has the agent version {self._gate.baseline!r}. {fix}")
        return runs

    def _notes(self, traces: Sequence[Trace], skipped: int) -> Iterator[str]:
        if skipped:
            yield f"Records that could not be read, and are in no figure: {skipped:,}."
        yield from self._measurer.context.notes
        if self._judges and self._gate.raw:
            yield "Pass rates are raw: the judges' own view, not corrected for their errors."
        elif self._judges:
            yield "Pass rates are corrected, which assumes that each judge errs as often as it did in calibration."
        for judge in self._judges.values():
            if judge.standing != "trusted":
                yield f"{judge.name} is not trusted ({judge.standing})."
        if len(versions := sorted({trace.agent_version for trace in traces if trace.agent_version})) > 1:
            yield f"These agent versions are checked as one: {', '.join(versions[:30])}. --agent-version picks one."
