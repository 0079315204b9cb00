"""A judge as a project uses it, and the one rule for whether it may be used."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from kappaloop.core.errors import InputError, UntrustedJudgeError
from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import Evidence, Use
from kappaloop.core.extras import KeyedRun
from kappaloop.core.judge import Judge
from kappaloop.core.measurement import Measured
from kappaloop.core.standing import UNCALIBRATED, Standing
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Verdict
from kappaloop.core.verdict_notes import lacks_its_effort
from kappaloop.core.version_labels import VersionLabels
from kappaloop.judges.definitions import judge_order
from kappaloop.workflows.saved_judge.calibration_id import calibration_id, is_id_of
from kappaloop.workflows.saved_judge.file import CALIBRATION_FOLDER, Calibration, read_calibration
from kappaloop.workflows.saved_judge.rule import DecisionRule, for_rates

if TYPE_CHECKING:  # Loading a calibration file needs neither the store nor the statistics.
    from kappaloop.metrics.columns import Column
    from kappaloop.monitoring.judge_drift import Watch
    from kappaloop.monitoring.series import TimeSpan
    from kappaloop.store.store import Store, TraceEntry
    from kappaloop.workflows.workspace import Workspace

METRIC_PREFIX = "judge."
_END_OF_TIME = 2**62


@dataclass(frozen=True)
class SavedJudge:
    """A loaded calibration file, or a swept judge that has no such file yet.

    `is_edited` says that the file was changed by hand. `has_changed` says that the monitor found the model answering
    differently than it did in calibration; `as_known_to` sets it.
    """

    rule: DecisionRule
    calibration: Calibration | None = None
    path: Path | None = None
    is_edited: bool = False
    has_changed: bool = False

    @classmethod
    def load(cls, path: Path) -> Self:
        calibration, is_edited = read_calibration(path)
        return cls(calibration.rule, calibration, path, is_edited)

    def as_known_to(self, workspace: "Workspace", store: "Store | None") -> Self:
        """Add what the store knows and the file may not: the monitor's finding, and labels on new agent versions."""
        from kappaloop.monitoring.judge_drift import Watch

        if store is None or self.calibration is None:
            return self
        watch = self.watch_in(store.monitor_records.all(Watch))
        calibration = self.calibration.with_fresh(self._fresh_labels(workspace, store))
        return replace(self, calibration=calibration, has_changed=bool(watch and watch.has_changed))

    def _fresh_labels(self, workspace: "Workspace", store: "Store") -> list[VersionLabels]:
        from kappaloop.workflows.label_pool import pools_of

        if not store.has_version_samples():
            return []
        (pool,) = pools_of(workspace, store, [self.judge])
        counts = []
        for sample in pool.version_samples:
            verdicts = zip(sample.runs, self.stored_verdicts(sample.runs, store), strict=True)
            decisions = {
                run.id: self.rule.leans_to_pass(verdict)
                for run, verdict in verdicts
                if verdict and for_rates(verdict).status == "scored"
            }
            counts.append(sample.counted(decisions))
        return list(filter(None, counts))

    @property
    def standing(self) -> Standing:
        if self.calibration is None:
            return UNCALIBRATED
        return Standing.of(
            self.calibration.decision, self.calibration.evidence, is_edited=self.is_edited, has_changed=self.has_changed
        )

    def why_not(self, use: Use) -> str | None:
        """Why the judge lacks this use and what to do about it, or None if it has the use."""
        return self.standing.why_not(use, str(self.path or self.name))

    def require(self, use: Use, *, override: str) -> None:
        """Refuse a judge that lacks this use. `override` tells the user how to use it anyway."""
        if problem := self.why_not(use):
            raise UntrustedJudgeError(f"{problem} To use it anyway, {override}.")

    def why_outdated(self, workspace: "Workspace") -> str | None:
        """Say so if the judge lacks its effort, or the project's files describe another of its name."""
        differs = (
            f"{self.path} holds another version of {self.name} than judges/, prompts/ and the config now describe. "
            "The calibrated one is used. To use the other, sweep and calibrate it."
        )
        is_defined = {workspace.defines(member) for member in self.rule.members} != {False}
        return " ".join(filter(None, [self.effort_warning, None if is_defined else differs])) or None

    @property
    def effort_warning(self) -> str | None:
        if not (self.calibration and lacks_its_effort(self.calibration.notes)):
            return None
        return (
            f"{self.path or self.name} names a reasoning_effort, but was measured with that dropped, and so still runs "
            "without it. To have the model think, sweep and calibrate again."
        )

    @property
    def name(self) -> str:
        return self.rule.name

    @property
    def metric(self) -> str:
        """The name of its pass rate among the metrics, such as judge.plan_quality."""
        return METRIC_PREFIX + self.name

    @property
    def judge(self) -> Judge:
        """The judge, or a panel's first member. All members ask the same question."""
        return self.rule.members[0]

    @property
    def fingerprint(self) -> str:
        return self.rule.fingerprint

    @property
    def evidence(self) -> Evidence | None:
        return self.calibration.evidence if self.calibration else None

    @property
    def escalates(self) -> bool:
        """Whether it leaves the runs that it is unsure of to people."""
        return bool(self.rule.panel and self.rule.panel.stages[-1].margin)

    @cached_property
    def calibration_id(self) -> str:
        return calibration_id(self.evidence) if self.evidence else ""

    def watch_in(self, watches: "Mapping[str, Watch]") -> "Watch | None":
        """Find the monitor's record of this judge. A record from an earlier calibration does not count."""
        watch = watches.get(self.fingerprint)
        return watch if watch and self.evidence and is_id_of(watch.basis, self.evidence) else None

    def stored_verdicts(
        self, runs: "Sequence[Measured | TraceEntry]", store: "Store | None", traces: Mapping[str, Trace] | None = None
    ) -> list[Verdict | None]:
        """Decide each run from the stored verdicts alone, giving None where they are not enough.

        `traces` supplies, by hash, any traces that the store lacks.
        """
        if store is None:
            return [None] * len(runs)

        def trace_of(run: "Measured | TraceEntry") -> Trace | None:
            trace = (traces or {}).get(run.hash) or store.trace(run.id)
            return trace if trace and trace.hash == run.hash else None

        def keyed(run: "Measured | TraceEntry") -> Trace | KeyedRun | None:
            if not any(judge.rubric.has_extras for judge in self.rule.members):
                return KeyedRun(run.hash)
            return (run.keyed if isinstance(run, Measured) else None) or trace_of(run)

        known = list(map(keyed, runs))
        verdicts = store.find_verdicts(key for each in known if each for key in self.rule.keys(each).values())
        return [
            self.rule.decide(each, verdicts, trace_of(run) if self.rule.needs_traces else None) if each else None
            for run, each in zip(runs, known, strict=True)
        ]

    def score_from_0_to_1(self, verdict: Verdict) -> float:
        lowest, *_, highest = (0, 1) if self.rule.panel else self.judge.rubric.scale
        return ((verdict.score or 0) - lowest) / (highest - lowest)

    def corrected_pass_rate(self, decisions: "Column") -> Estimate:
        """Estimate the share of runs that people would pass, allowing for the judge's mistakes in calibration."""
        from kappaloop.workflows.saved_judge.rates import corrected_rate

        if self.calibration is None:
            return Estimate(undefined="not calibrated")
        passed, _, groups = decisions.arrays
        return corrected_rate(self.calibration, passed > 0, groups, decisions.versions, errors=decisions.errors)


def saved_judges(workspace: "Workspace", store: "Store | None") -> tuple[dict[str, SavedJudge], list[str]]:
    """Load a project's judges by their metric's name, with notes on calibration files that are broken or edited.

    A judge with no calibration file is taken from the store, in its current version.
    """
    from kappaloop.workflows.swept import current_judges

    swept = [SavedJudge(DecisionRule((judge,))) for judge in (current_judges(workspace, store) if store else ())]
    judges = {saved.metric: saved for saved in swept}
    notes = []
    for path in sorted((workspace.root / CALIBRATION_FOLDER).glob("*.json")):
        try:
            saved = SavedJudge.load(path)
        except InputError as error:
            notes.append(str(error))
            continue
        if saved.name == path.stem:  # A file of any other name is a copy that was kept aside.
            judges[saved.metric] = saved.as_known_to(workspace, store)
            if saved.is_edited:
                notes.append(f"calibration/{path.name} was edited, so its figures are not those that were calibrated.")
    return dict(sorted(judges.items(), key=lambda item: judge_order(item[1].name))), notes


def suspect_times(judges: Iterable[SavedJudge], watches: "Mapping[str, Watch]") -> "list[TimeSpan]":
    """List the periods whose runs were scored while one of these judges had changed.

    A judge that had changed at its last check is assumed not to have changed back.
    """
    periods = []
    for judge in judges:
        if watch := watches.get(judge.fingerprint):
            periods += watch.suspect
            if watch.has_changed and judge.watch_in(watches):
                periods.append((watch.checked_at or 0, _END_OF_TIME))
    return periods
