"""The release gate: judge and measure some runs, and hold them against bars or a baseline."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypedDict

from kappaloop.core.errors import InputError, suggest
from kappaloop.core.evidence import Use
from kappaloop.core.measurement import Measured
from kappaloop.core.progress import OnStatus, OnWarning
from kappaloop.display.progress import status_line, sweep_progress
from kappaloop.files.spool import batches
from kappaloop.metrics.measuring import Measurer
from kappaloop.store.store import Store, open_store_if_any
from kappaloop.traces.references import ReferenceSource
from kappaloop.workflows.gate.conditions import Condition, ConditionChecker, cut_short, unless_confirmed
from kappaloop.workflows.gate.judging import estimate_judging, judge_runs
from kappaloop.workflows.gate.next_steps import labelling_commands, reading_flags, version_to_label
from kappaloop.workflows.gate.reasons import with_reasons
from kappaloop.workflows.gate.result import Gate, GateResult
from kappaloop.workflows.gate.sides import Side, Sides, read_sides, refuse_shared_traces, version_names
from kappaloop.workflows.measure.run import RUNS_AT_ONCE, Scoring, use_in
from kappaloop.workflows.measure.timeline import measure_swept
from kappaloop.workflows.measure.verdicts import metrics_of
from kappaloop.workflows.reading import stream_traces
from kappaloop.workflows.saved_judge.file import CALIBRATION_FOLDER, calibration_files
from kappaloop.workflows.saved_judge.rule import DecisionRule
from kappaloop.workflows.saved_judge.saved import SavedJudge
from kappaloop.workflows.sweep.costs import DryRun
from kappaloop.workflows.sweep.judging import CallOptions
from kappaloop.workflows.sweep.questions import Questions
from kappaloop.workflows.workspace import Workspace


class Reading(TypedDict):
    """The options of `Workspace.loader` that a user gave."""

    format: str | None
    skip_bad: bool
    references: ReferenceSource | None
    join_sessions: bool | None


@dataclass(frozen=True, kw_only=True)
class GateInput:
    """Where the runs under test and any baseline runs are, and how to read them."""

    runs: Sequence[Any]
    baseline_runs: Sequence[Any]
    reading: Reading
    warn: OnWarning


class Checker:
    """Checks runs against a gate. The constructor refuses a senseless gate, before any trace is read or paid for."""

    def __init__(self, workspace: Workspace, gate: Gate, measurer: Measurer, given: GateInput) -> None:
        self._workspace = workspace
        self._gate = gate
        self._measurer = measurer
        self._given = given
        has_baseline = bool(gate.baseline or given.baseline_runs)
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
            if has_baseline:
                raise InputError("There is nothing to check against the baseline. Name a metric: --max-drop NAME=X.")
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

    @property
    def models(self) -> list[str]:
        """The models that the check may call."""
        return Questions.of_rules(self._rules).models

    def check(self, call_options: CallOptions) -> GateResult:
        """Read, judge and measure the runs, and test each condition. It shows its own progress."""
        with self._reading() as (sides, skipped):
            stored_baseline = self._stored_baseline(sides) if self._gate.baseline and not sides.old.offered else []
            with sweep_progress() as on_progress:
                spent = judge_runs(self._workspace, self._rules, sides, replace(call_options, on_progress=on_progress))
            self._consult_store()  # Again, since a fresh label counts only once its run has a verdict.
            for trace in sides.traces():
                self._measurer.context.notice(trace)
            with open_store_if_any(self._workspace.store_path) as store, status_line() as on_status:
                runs = list(self._measured(sides.new, store, on_status))
                baseline_runs = list(self._measured(sides.old, store, on_status))
                baseline_runs += self._scoring.apply(stored_baseline, store)
                conditions = list(self._conditions(runs, baseline_runs))
                if self._gate.require_confirmed:
                    conditions = list(map(unless_confirmed, conditions))
                if spent.stopped:
                    conditions = list(map(cut_short, conditions))
                if store:
                    traces = sides.new.traces
                    conditions = [
                        with_reasons(each, self._scoring, traces, self._workspace, store) for each in conditions
                    ]
        checked = GateResult(
            self._gate,
            conditions,
            len(runs),
            spent.usage.model_calls,
            list(self._notes(conditions, sides, skipped, spent.stopped)),
            skipped,
            cost=spent.usage.cost,
            stopped=spent.stopped,
        )
        return replace(checked, commands=self._commands_to_settle(checked, sides))

    def estimate(self, call_options: CallOptions) -> tuple[DryRun, int]:
        """Estimate the check's cost, and count the records skipped. It calls no model, and writes nothing."""
        with self._reading() as (sides, skipped), sweep_progress() as on_progress:
            call_options = replace(call_options, on_progress=on_progress)
            return estimate_judging(self._workspace, self._rules, sides, call_options), skipped

    @property
    def _rules(self) -> list[DecisionRule]:
        return [judge.rule for judge in self._judges.values()]

    @contextmanager
    def _reading(self) -> Iterator[tuple[Sides, int]]:
        """Read all the input, before anything is spent. The number counts the records that could not be read."""
        given = self._given
        loader = self._workspace.loader(**given.reading, reused_ids=True)
        baseline_loader = self._workspace.loader(**given.reading, reused_ids=True)
        traces = stream_traces(loader, given.runs, warn=given.warn)
        baseline = stream_traces(baseline_loader, given.baseline_runs, warn=given.warn) if given.baseline_runs else ()
        with read_sides(self._gate, traces, baseline) as sides:
            refuse_shared_traces(sides, loader.pulls, baseline_loader.pulls)
            yield sides, loader.skipped + baseline_loader.skipped

    def _measured(self, side: Side, store: Store | None, on_status: OnStatus) -> Iterator[Measured]:
        for number, batch in enumerate(batches(side.traces, RUNS_AT_ONCE)):
            on_status(f"Measuring: {number * RUNS_AT_ONCE:,} of {side.kept:,} runs")
            by_hash = {trace.hash: trace for trace in batch}
            yield from self._trimmed(self._scoring.apply(map(self._measurer.measure, batch), store, by_hash))

    def _trimmed(self, runs: Iterable[Measured]) -> Iterator[Measured]:
        """Keep only what the conditions read. With all its metrics, a run takes several times the memory."""
        of_judges = (name for judge in self._judges.values() for name in metrics_of(judge))
        needed = {*self._at_least, *self._gate.at_most, *self._margins, *self._scoring.scorecard.parts, *of_judges}
        for run in runs:
            yield replace(
                run,
                values={name: value for name, value in run.values.items() if name in needed},
                missing={name: reason for name, reason in run.missing.items() if name in needed},
                facets={"agent_version": run.agent_version} if run.agent_version else {},
                tool_names=[],
                keyed=None,
            )

    def _commands_to_settle(self, checked: GateResult, sides: Sides) -> Sequence[str]:
        if checked.result != "inconclusive" or not (wanted := version_to_label(checked.conditions)):
            return ()
        version, size = wanted
        inputs = self._given.baseline_runs if version in sides.versions_in_baseline_files else self._given.runs
        return labelling_commands(version, size, inputs, self._gate.calibrations, reading_flags(**self._given.reading))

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

    def _stored_baseline(self, sides: Sides) -> list[Measured]:
        """Read the baseline's runs from the store, for when the files hold none."""
        baseline = self._gate.baseline
        versions = set(sides.versions_in_files)
        runs: list[Measured] = []
        with open_store_if_any(self._workspace.store_path) as store:
            if store:
                measure_swept(self._workspace, store)
                for run in store.measurements.within(under=self._measurer.definitions):
                    versions.add(run.agent_version)
                    if run.agent_version == baseline:
                        runs += self._trimmed([run])
        if not runs:
            known_versions = version_names(versions)
            fix = suggest(baseline or "", known_versions) if known_versions else "Use --baseline-file."
            raise InputError(f"No run in the files or the store has the agent version {baseline!r}. {fix}")
        return runs

    def _notes(self, conditions: Sequence[Condition], sides: Sides, skipped: int, stopped: str | None) -> Iterator[str]:
        if stopped:
            yield (
                f"Stopped: {stopped}. Runs with no verdict yet are shown as not applicable. "
                "The verdicts so far are stored, so run it again to go on."
            )
        yield from sides.notes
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
        versions = version_names(sides.new.versions)
        if len(versions) > 1:
            yield f"These agent versions are checked as one: {', '.join(versions[:30])}. --agent-version picks one."
