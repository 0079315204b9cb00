"""A judge as a project uses it, and the one rule for whether it may be used."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from kappaloop.core.errors import InputError, UntrustedJudgeError
from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import Evidence, Trust
from kappaloop.core.judge import Judge
from kappaloop.core.measurement import Measured
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Verdict
from kappaloop.judges.definitions import judge_order
from kappaloop.workflows.saved_judge.calibration_id import calibration_id, is_id_of
from kappaloop.workflows.saved_judge.file import CALIBRATION_FOLDER, Calibration, read_calibration
from kappaloop.workflows.saved_judge.rule import DecisionRule

if TYPE_CHECKING:  # Loading a calibration file needs neither the store nor the statistics.
    from kappaloop.metrics.columns import Column
    from kappaloop.monitoring.judge_drift import Watch
    from kappaloop.monitoring.series import TimeSpan
    from kappaloop.store.store import Store, TraceEntry

Standing = Trust | Literal["edited", "changed", "uncalibrated"]

METRIC_PREFIX = "judge."
_END_OF_TIME = 2**62


@dataclass(frozen=True)
class SavedJudge:
    """A loaded calibration file, or a swept judge that has no such file yet.

    `is_edited` says that the file was changed by hand. `has_changed` says that the monitor found the model answering
    differently than it did in calibration; `with_findings_in` sets it.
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

    def with_findings_in(self, store: "Store | None") -> Self:
        """Return this judge, marked as changed if the monitor has recorded such a change in the store."""
        from kappaloop.monitoring.judge_drift import Watch

        watch = self.watch_in(store.monitor_records.all(Watch)) if store else None
        return replace(self, has_changed=bool(watch and watch.has_changed))

    @property
    def standing(self) -> Standing:
        """How far the judge can be believed. Only "trusted" may be used without an override."""
        if self.calibration is None:
            return "uncalibrated"
        if self.has_changed:
            return "changed"
        return "edited" if self.is_edited else self.calibration.decision.trust

    @property
    def why_not_trusted(self) -> str | None:
        """The reason why the judge is not trusted and what to do about it, or None if it is trusted."""
        if self.calibration is None:
            return f"{self.name} is not calibrated. Sweep and label, then run `kappaloop calibrate`."
        if self.is_edited:
            return (
                f"{self.path} was edited after calibration, so its evidence no longer applies. "
                "Restore it, or run `kappaloop calibrate` again."
            )
        decision = self.calibration.decision
        if decision.trust != "trusted":
            return f"{self.path} is not trusted ({decision.trust}). {decision.reason} {decision.next_step}"
        if self.has_changed:
            return (
                f"{self.path} is not trusted: the monitor found that its model has changed. "
                "Name a fixed version of the model, sweep and calibrate again."
            )
        return None

    def require_trust(self, *, override: str) -> None:
        """Refuse a judge that is not trusted. `override` tells the user how to use it anyway."""
        if problem := self.why_not_trusted:
            raise UntrustedJudgeError(f"{problem} To use it anyway, {override}.")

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
        verdicts = store.find_verdicts(key for run in runs for key in self.rule.keys(run.hash).values())

        def trace_if_needed(run: "Measured | TraceEntry") -> Trace | None:
            if not self.rule.needs_traces:
                return None
            trace = (traces or {}).get(run.hash) or store.trace(run.id)
            return trace if trace and trace.hash == run.hash else None

        return [self.rule.decide(run.hash, verdicts, trace_if_needed(run)) for run in runs]

    def score_from_0_to_1(self, verdict: Verdict) -> float:
        lowest, *_, highest = (0, 1) if self.rule.panel else self.judge.rubric.scale
        return ((verdict.score or 0) - lowest) / (highest - lowest)

    def corrected_pass_rate(self, decisions: "Column") -> Estimate:
        """Estimate the share of runs that people would pass, allowing for the judge's mistakes in calibration."""
        from kappaloop.workflows.saved_judge.rates import corrected_rate

        if self.evidence is None:
            return Estimate(undefined="not calibrated")
        passed, _, groups = decisions.arrays
        return corrected_rate(self.evidence, passed > 0, groups, errors=decisions.errors)


def saved_judges(root: Path, store: "Store | None") -> tuple[dict[str, SavedJudge], list[str]]:
    """Load a project's judges by their metric's name, with notes on calibration files that are broken or edited.

    A judge with no calibration file is taken from the store, in the version that was swept last.
    """
    swept = [SavedJudge(DecisionRule((judge,))) for judge in (store.current_judges() if store else ())]
    judges = {saved.metric: saved for saved in swept}
    notes = []
    for path in sorted((root / CALIBRATION_FOLDER).glob("*.json")):
        try:
            saved = SavedJudge.load(path)
        except InputError as error:
            notes.append(str(error))
            continue
        if saved.name == path.stem:  # A file of any other name is a copy that was kept aside.
            judges[saved.metric] = saved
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
