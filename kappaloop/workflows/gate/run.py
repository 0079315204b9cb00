"""The release gate: judge and measure some runs, and hold them against bars or a baseline."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from kappaloop.core.errors import InputError, suggest
from kappaloop.core.evidence import Use
from kappaloop.core.measurement import Measured
from kappaloop.core.progress import OnWarning
from kappaloop.core.trace import Trace
from kappaloop.metrics.measuring import Measurer
from kappaloop.store.store import open_store_if_any
from kappaloop.traces.loader import Loader
from kappaloop.workflows.gate.conditions import Condition, ConditionChecker, unless_confirmed
from kappaloop.workflows.gate.next_steps import labelling_commands, version_to_label
from kappaloop.workflows.gate.result import Gate, GateResult
from kappaloop.workflows.measure.run import Scoring, use_in
from kappaloop.workflows.measure.timeline import measure_swept
from kappaloop.workflows.measure.verdicts import metrics_of
from kappaloop.workflows.reading import stream_traces
from kappaloop.workflows.saved_judge.file import CALIBRATION_FOLDER, calibration_files
from kappaloop.workflows.saved_judge.rule import gather
from kappaloop.workflows.saved_judge.saved import SavedJudge
from kappaloop.workflows.sweep.judging import CallOptions, Judging
from kappaloop.workflows.workspace import Workspace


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
    baseline_loader = new_loader()
    baseline_traces: list[Trace] = []
    if baseline_inputs:
        baseline_traces += stream_traces(baseline_loader, baseline_inputs, held=True, warn=warn)
    checked = checker.check(traces, baseline_traces, call_options, skipped=loader.skipped + baseline_loader.skipped)
    if checked.result != "inconclusive" or not (wanted := version_to_label(checked.conditions)):
        return checked
    version, size = wanted
    is_baselines = any(trace.agent_version == version for trace in baseline_traces)
    commands = labelling_commands(version, size, baseline_inputs if is_baselines else inputs, gate.calibrations)
    return replace(checked, commands=commands)


class Checker:
    """Checks runs against a gate. The constructor refuses a senseless gate, before any trace is read or paid for."""

    def __init__(self, workspace: Workspace, gate: Gate, measurer: Measurer, *, has_baseline: bool) -> None:
        self._workspace = workspace
        self._gate = gate
        self._measurer = measurer
        if gate.max_drop and not has_baseline:
            raise InputError("--max-drop compares with a baseline. Add --baseline VERSION or --baseline-file FILE.")
        self._gated_judges = self._load_gated_judges(has_baseline)
        self._scoring = Scoring.of(workspace, None, measurer.definitions, self._gated_judges)
        self._consult_store()
        # A scorecard's floors must hold in every run, unless the gate sets its own bar for them.
        self._at_least = {"floors_met": 1.0} if "floors_met" in self._scoring.definitions else {}
        self._at_least.update(gate.at_least)
        self._margins = self._baseline_margins(has_baseline)
        if not (self._gated_judges or self._at_least or gate.at_most or self._margins):
            raise InputError(
                "There is nothing to check. Give --min-pass-rate, --min NAME=X, --max NAME=X or --baseline."
            )
        self._judges: dict[str, SavedJudge] = {}
        of_pass_rates = {judge.metric: gate.min_pass_rate for judge in self._gated_judges}
        # At the end of the scale, a bar is one that every single run must meet.
        for flag, bars, end_of_scale in (
            ("--min-pass-rate", of_pass_rates, 1),
            ("--min", self._at_least, 1),
            ("--max", gate.at_most, 0),
            ("--max-drop", self._margins, math.nan),
        ):
            for metric, bar in bars.items():
                self._scoring.check_bar(metric, bar, where=flag)
                self._add_judges_behind(metric, in_every_run=bar == end_of_scale)
        checks_a_rate = self._judges.keys() & {*of_pass_rates, *self._at_least, *gate.at_most, *self._margins}
        if gate.require_confirmed and (gate.raw or not checks_a_rate):
            fix = "Leave out --raw." if gate.raw else "Add --min-pass-rate, or a baseline with the judges."
            raise InputError(f"--require-confirmed is about a judge's pass rate, as people would give it. {fix}")

    def check(
        self, traces: Sequence[Trace], baseline_traces: Sequence[Trace], call_options: CallOptions, *, skipped: int = 0
    ) -> GateResult:
        """Judge and measure the runs, and test each condition. `skipped` counts the records that could not be read."""
        new, old = self._new_and_baseline(traces, baseline_traces)
        stored_baseline = self._stored_baseline(traces) if self._gate.baseline and not old else []
        judging = Judging(
            self._workspace, call_options, [each for judge in self._judges.values() for each in judge.rule.members]
        )
        gather([judge.rule for judge in self._judges.values()], [*new, *old], judging.obtain)
        self._consult_store()  # Again, since a fresh label counts only once its run has a verdict.
        for trace in (*new, *old):
            self._measurer.context.notice(trace)
        with open_store_if_any(self._workspace.store_path) as store:
            by_hash = {trace.hash: trace for trace in (*new, *old)}
            runs = list(self._scoring.apply(map(self._measurer.measure, new), store, by_hash))
            baseline_runs = list(self._scoring.apply(map(self._measurer.measure, old), store, by_hash))
            baseline_runs += self._scoring.apply(stored_baseline, store)
        conditions = list(self._conditions(runs, baseline_runs))
        if self._gate.require_confirmed:
            conditions = list(map(unless_confirmed, conditions))
        notes = list(self._notes(conditions, new, skipped))
        return GateResult(self._gate, conditions, len(runs), judging.usage.model_calls, notes, skipped)

    def _consult_store(self) -> None:
        with open_store_if_any(self._workspace.store_path) as store:
            judges = {name: judge.as_known_to(self._workspace, store) for name, judge in self._scoring.judges.items()}
        self._scoring = replace(self._scoring, judges=judges)

    def _conditions(self, runs: Sequence[Measured], baseline_runs: Sequence[Measured]) -> Iterator[Condition]:
        gate = self._gate
        checker = ConditionChecker(self._scoring, runs, gate.standards, raw=gate.raw)
        if gate.min_pass_rate is not None:
            for judge in self._gated_judges:
                yield checker.against_bar(judge.metric, gate.min_pass_rate, at_least=True)
        for metric, bar in self._at_least.items():
            yield checker.against_bar(metric, bar, at_least=True)
        for metric, bar in gate.at_most.items():
            yield checker.against_bar(metric, bar, at_least=False)
        for metric, margin in self._margins.items():
            yield checker.against_baseline(metric, baseline_runs, margin)

    def _load_gated_judges(self, has_baseline: bool) -> list[SavedJudge]:
        """Load the judges whose pass rates are gated: those that --calibration names, or else the project's."""
        gate = self._gate
        folder = self._workspace.root / CALIBRATION_FOLDER
        wants_judges = gate.min_pass_rate is not None or "" in gate.max_drop
        if not gate.judges and (wants_judges or gate.calibrations):
            raise InputError("--no-judges cannot go with --calibration, --min-pass-rate or a --max-drop for judges.")
        # A baseline gates the judges too, unless --max-drop names other metrics and the project has no judge.
        if gate.judges and has_baseline and (not gate.max_drop or any(folder.glob("*.json"))):
            wants_judges = True
        if gate.calibrations and not (wants_judges or has_baseline):
            raise InputError("--calibration needs a bar. Add --min-pass-rate, or a --baseline.")
        paths = gate.calibrations
        if wants_judges and not paths:
            if not folder.is_dir():
                raise InputError("There is no calibrated judge to gate on. Name its file with --calibration.")
            paths = [folder]
        judges = list(map(SavedJudge.load, calibration_files(paths)))
        if len({judge.metric for judge in judges}) < len(judges):
            raise InputError("Two calibration files are for judges of one name. Give --calibration only one of them.")
        return judges

    def _baseline_margins(self, has_baseline: bool) -> dict[str, float | None]:
        """Return each metric that is compared with the baseline, and its margin. None means the default margin."""
        if not has_baseline:
            return {}
        max_drop = self._gate.max_drop
        of_judges = {judge.metric: max_drop.get("") for judge in self._gated_judges}
        return of_judges | {metric: margin for metric, margin in max_drop.items() if metric}

    def _add_judges_behind(self, metric: str, *, in_every_run: bool) -> None:
        """Add the judges that a metric rests on to those that will be asked, and refuse any that is not good for it."""
        scorecard = self._scoring.scorecard
        parts = scorecard.parts if metric in scorecard.definitions else {}
        for judge in self._scoring.judges_behind(metric):
            needs: list[Use] = [] if parts else ["decide" if in_every_run else "compare"]
            own_parts = [part for name, part in parts.items() if name in metrics_of(judge)]
            needs += [use_in(part) for part in own_parts if not part.allow_untrusted]
            for use in [] if self._gate.allow_untrusted else needs:
                judge.require(use, override="pass --allow-untrusted")
            self._judges[judge.metric] = judge

    def _new_and_baseline(
        self, traces: Sequence[Trace], baseline_traces: Sequence[Trace]
    ) -> tuple[list[Trace], list[Trace]]:
        """Pick the traces under test and the baseline's, by file and by agent version."""
        baseline = self._gate.baseline
        wanted = self._gate.agent_version
        old = list(baseline_traces)
        if baseline:
            old = [trace for trace in baseline_traces or traces if trace.agent_version == baseline]
        candidates = traces
        if baseline and not baseline_traces:
            candidates = [trace for trace in traces if trace.agent_version != baseline]
        versions = _agent_versions(candidates)
        new = [trace for trace in candidates if wanted in (None, trace.agent_version)]
        if not new:
            which = f" with the agent version {wanted!r}" if wanted else ""
            fix = suggest(wanted or "", versions) if versions else "Add the runs of the new version."
            raise InputError(f"No run is left to check{which}. {fix}")
        if baseline and not wanted and len(versions) > 1:
            raise InputError(f"The runs have the versions {', '.join(versions[:30])}. Name one with --agent-version.")
        return new, old

    def _stored_baseline(self, traces: Sequence[Trace]) -> list[Measured]:
        """Read the baseline's runs from the store, for when the files hold none."""
        baseline = self._gate.baseline
        versions = {trace.agent_version for trace in traces}
        runs = []
        with open_store_if_any(self._workspace.store_path) as store:
            if store:
                measure_swept(self._workspace, store)
                for run in store.measurements.within(under=self._measurer.definitions):
                    versions.add(run.agent_version)
                    if run.agent_version == baseline:
                        runs.append(run)
        if not runs:
            known_versions = sorted(filter(None, versions))
            fix = suggest(baseline or "", known_versions) if known_versions else "Use --baseline-file."
            raise InputError(f"No run in the files or the store has the agent version {baseline!r}. {fix}")
        return runs

    def _notes(self, conditions: Sequence[Condition], traces: Sequence[Trace], skipped: int) -> Iterator[str]:
        if skipped:
            yield f"Records that could not be read, and are in no figure: {skipped:,}."
        yield from self._measurer.context.notes
        if self._gate.raw and any(condition.is_pass_rate for condition in conditions):
            yield "Pass rates are raw: the judges' own view, not corrected for their errors."
        confirmations = [condition.confirmation for condition in conditions if condition.confirmation]
        yield from dict.fromkeys(f"Not confirmed by people. {each.why_not}" for each in confirmations if each.why_not)
        others = (condition.metric for condition in conditions if not condition.is_pass_rate)
        for metric in dict.fromkeys(filter(self._scoring.judges_behind, others)):
            yield f"{metric} takes the judges' verdicts as they are, with no correction for their errors."
        for judge in self._judges.values():
            if "compare" not in judge.standing.uses:
                yield f"{judge.name} is not trusted ({judge.standing.status})."
            if outdated := judge.why_outdated(self._workspace):
                yield outdated
        versions = _agent_versions(traces)
        if len(versions) > 1:
            yield f"These agent versions are checked as one: {', '.join(versions[:30])}. --agent-version picks one."


def _agent_versions(traces: Sequence[Trace]) -> list[str]:
    return sorted({trace.agent_version for trace in traces if trace.agent_version})
