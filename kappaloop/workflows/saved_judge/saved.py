"""Stored verdicts as metrics of a run. Each name stands for one version of one judge, so none are pooled."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError
from kappaloop.core.evidence import Evidence
from kappaloop.core.judge import Judge
from kappaloop.core.measurement import IN_ERROR, NOT_SWEPT, Definition, Measured, Value
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Verdict
from kappaloop.judges.definitions import judge_order
from kappaloop.monitoring.judge_drift import Watch
from kappaloop.monitoring.series import TimeSpan
from kappaloop.store.store import Store, TraceEntry
from kappaloop.workflows.saved_judge.file import Calibration, read_calibration
from kappaloop.workflows.saved_judge.rule import DecisionRule, for_rates, lack_of

PREFIX, LAYER = "judge.", "Judges"
NOT_APPLICABLE = "the judge does not apply"
_NEVER = 2**62
# The built-in topic_adherence has a level for each outcome: taken up or declined, rightly or wrongly.
_TOPICS, _TAKEN_UP, _WRONGLY_DECLINED, _WRONGLY_TAKEN_UP = (1, 2, 3, 4), 4, 2, 1


@dataclass(frozen=True)
class SavedJudge:
    """`standing` is the calibration's trust, or "edited", or with no calibration file "uncalibrated"."""

    rule: DecisionRule
    standing: str = "uncalibrated"
    calibration: Calibration | None = None

    @classmethod
    def from_file(cls, path: Path) -> Self:
        calibration, edited = read_calibration(path)
        return cls(calibration.rule, "edited" if edited else calibration.decision.trust, calibration)

    @property
    def evidence(self) -> Evidence | None:
        return self.calibration.evidence if self.calibration else None

    @property
    def judge(self) -> Judge:
        """For a panel, the first member. All put the same question."""
        return self.rule.members[0]

    @property
    def fingerprint(self) -> str:
        return self.rule.fingerprint

    @property
    def basis(self) -> str:
        """Changes with each new calibration."""
        return digest(repr(self.evidence))

    def watch_in(self, watches: Mapping[str, Watch]) -> Watch | None:
        """The monitor's checks since this calibration."""
        watch = watches.get(self.fingerprint)
        return watch if watch and watch.basis == self.basis else None

    def has_changed(self, watches: Mapping[str, Watch]) -> bool:
        return bool((watch := self.watch_in(watches)) and watch.has_changed)

    @property
    def escalates(self) -> bool:
        return bool(self.rule.panel and self.rule.panel.stages[-1].margin)

    @property
    def name(self) -> str:
        return PREFIX + self.judge.name

    @property
    def definitions(self) -> dict[str, Definition]:
        version = digest([self.fingerprint, self.evidence and self.evidence.threshold])[:8]
        found = {
            self.name: Definition(LAYER, "flag", "higher", version),
            f"{self.name}.score": Definition(LAYER, "share", "higher", self.fingerprint[:8]),
        }
        if self.escalates:
            found[f"{self.name}.unsure"] = Definition(LAYER, "flag", "lower", version)
        if self.judge.name == "hallucination":
            found["hallucinations_per_1000"] = Definition(LAYER, "per_1000", "lower", version, summary_only=True)
        if self._sorts_topics:
            share = Definition(LAYER, "share", "higher", version, summary_only=True)
            found |= {"topic_precision": share, "topic_recall": share}
        return found

    @property
    def _sorts_topics(self) -> bool:
        judge = self.judge
        is_builtin = judge.rubric.scale == _TOPICS and "procedure" in judge.rubric.requires
        return judge.name == "topic_adherence" and is_builtin and not (judge.settings.score_only or self.rule.panel)

    def stored(
        self, runs: Sequence[Measured | TraceEntry], store: Store | None, traces: Mapping[str, Trace] | None = None
    ) -> list[Verdict | None]:
        """For each run, its verdict with `passed` set, or None. `traces` has, by hash, any that the store lacks."""
        if store is None:
            return [None] * len(runs)
        verdicts = store.find_verdicts(key for run in runs for key in self.rule.keys(run.hash).values())

        def trace_of(run: Measured | TraceEntry) -> Trace | None:
            trace = (traces or {}).get(run.hash) or store.trace(run.id)
            return trace if trace and trace.hash == run.hash else None

        return [self.rule.decide(r.hash, verdicts, trace_of(r) if self.rule.needs_traces else None) for r in runs]

    def scaled(self, verdict: Verdict) -> float:
        """A scored verdict's score, from 0 to 1."""
        lowest, *_, highest = (0, 1) if self.rule.panel else self.judge.rubric.scale
        return ((verdict.score or 0) - lowest) / (highest - lowest)

    def values(self, verdict: Verdict) -> Iterator[tuple[str, Value]]:
        yield self.name, Value(passed := self.rule.leans_to_pass(verdict))
        if self.escalates:
            yield f"{self.name}.unsure", Value(verdict.passed is None)
        yield f"{self.name}.score", Value(self.scaled(verdict))
        if self.judge.name == "hallucination":
            yield "hallucinations_per_1000", Value(1000 * (not passed))
        if self._sorts_topics:
            is_right = verdict.score == _TAKEN_UP
            yield "topic_precision", Value(is_right, is_right or verdict.score == _WRONGLY_TAKEN_UP)
            yield "topic_recall", Value(is_right, is_right or verdict.score == _WRONGLY_DECLINED)


def judge_metrics(root: Path, store: Store | None) -> tuple[dict[str, SavedJudge], list[str]]:
    """The judges in calibration/, and one swept version of each other. Also notes on files that cannot be used."""
    found = {
        PREFIX + each.name: SavedJudge(DecisionRule((each,))) for each in (store.current_judges() if store else ())
    }
    notes = []
    for path in sorted(root.glob("calibration/*.json")):
        try:
            calibrated = SavedJudge.from_file(path)
        except InputError as error:
            notes.append(str(error))
            continue
        if calibrated.judge.name == path.stem:  # Any other is a copy kept aside.
            found[calibrated.name] = calibrated
            if calibrated.standing == "edited":
                notes.append(f"calibration/{path.name} was edited, so its figures are not those that were calibrated.")
    return dict(sorted(found.items(), key=lambda item: judge_order(item[1].judge.name))), notes


def suspect_times(judges: Iterable[SavedJudge], watches: Mapping[str, Watch]) -> list[TimeSpan]:
    """Of the runs that a changed judge scored. One that had changed at its last check is taken to have stayed so."""
    return [
        span
        for judge in judges
        if (watch := watches.get(judge.fingerprint))
        for span in [*watch.suspect, *[(watch.checked_at or 0, _NEVER)] * judge.has_changed(watches)]
    ]


def add_verdicts(
    runs: Sequence[Measured], judges: Mapping[str, SavedJudge], store: Store | None, traces: Mapping[str, Trace]
) -> None:
    for metric in judges.values():
        names = metric.definitions
        for run, verdict in zip(runs, metric.stored(runs, store, traces), strict=True):
            verdict = verdict and for_rates(verdict)
            if verdict and verdict.status == "scored":
                run.values.update(metric.values(verdict))
            else:
                reason = NOT_SWEPT if not verdict else NOT_APPLICABLE
                if verdict and verdict.status == "error":
                    reason = lack_of(verdict) or IN_ERROR
                run.missing |= dict.fromkeys(names, reason)
