"""Stored verdicts as metrics of a run. Each name stands for one version of one judge, so none are pooled."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError
from kappaloop.core.evidence import Evidence
from kappaloop.core.judge import Judge
from kappaloop.core.measurement import Definition, Measured, Value
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Verdict, VerdictKey
from kappaloop.judges.definitions import judge_order
from kappaloop.judges.job import Job
from kappaloop.store.store import Store
from kappaloop.workflows.calibration_file import Calibration, read_calibration

PREFIX, LAYER = "judge.", "Judges"
IN_ERROR, NOT_APPLICABLE = "the verdict is an error", "the judge does not apply"
NOT_SWEPT = "this version of the judge has not swept the run"
# The built-in topic_adherence has a level for each outcome: taken up or declined, rightly or wrongly.
_TOPICS, _TAKEN_UP, _WRONGLY_DECLINED, _WRONGLY_TAKEN_UP = (1, 2, 3, 4), 4, 2, 1


@dataclass(frozen=True)
class JudgeMetric:
    """`standing` is the calibration's trust, or "edited", or with no calibration file "uncalibrated"."""

    judge: Judge
    standing: str = "uncalibrated"
    calibration: Calibration | None = None

    @classmethod
    def from_file(cls, path: Path) -> Self:
        calibration, edited = read_calibration(path)
        if calibration.evidence.threshold is None:
            raise InputError(f"{path} has no threshold. Run `kappaloop calibrate` again.")
        return cls(calibration.members[0], "edited" if edited else calibration.decision.trust, calibration)

    @property
    def evidence(self) -> Evidence | None:
        return self.calibration.evidence if self.calibration else None

    @property
    def fingerprint(self) -> str:
        return self.judge.fingerprint

    @property
    def name(self) -> str:
        return PREFIX + self.judge.name

    @property
    def definitions(self) -> dict[str, Definition]:
        version = digest([self.judge.fingerprint, self.evidence and self.evidence.threshold])[:8]
        found = {
            self.name: Definition(LAYER, "flag", "higher", version),
            f"{self.name}.score": Definition(LAYER, "share", "higher", self.judge.fingerprint[:8]),
        }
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
        return judge.name == "topic_adherence" and is_builtin and not judge.settings.score_only

    def jobs(self, traces: Iterable[Trace]) -> list[Job]:
        return [Job(self.judge, trace) for trace in traces]

    def stored(self, hashes: Sequence[str], store: Store | None) -> list[Verdict | None]:
        return self.decide(hashes, store.find_verdicts(map(self._key, hashes)) if store else {})

    def decide(self, hashes: Sequence[str], verdicts: Mapping[VerdictKey, Verdict]) -> list[Verdict | None]:
        """For each trace, its verdict with `passed` set, or None if it has none."""
        found = (verdicts.get(self._key(each)) for each in hashes)
        return [
            replace(each, passed=self._passes(each)) if each and each.status == "scored" else each for each in found
        ]

    def _key(self, trace_hash: str) -> VerdictKey:
        return VerdictKey(self.judge.fingerprint, trace_hash, "original", 0)

    def _passes(self, verdict: Verdict) -> bool:
        if self.evidence and self.evidence.threshold is not None and verdict.score is not None:
            return verdict.score >= self.evidence.threshold
        return self.judge.passes_rubric(verdict)

    def scaled(self, verdict: Verdict) -> float:
        """A scored verdict's score, from 0 to 1."""
        lowest, *_, highest = self.judge.rubric.scale
        return ((verdict.score or 0) - lowest) / (highest - lowest)

    def values(self, verdict: Verdict) -> Iterator[tuple[str, Value]]:
        yield self.name, Value(passed := bool(verdict.passed))
        yield f"{self.name}.score", Value(self.scaled(verdict))
        if self.judge.name == "hallucination":
            yield "hallucinations_per_1000", Value(1000 * (not passed))
        if self._sorts_topics:
            is_right = verdict.score == _TAKEN_UP
            yield "topic_precision", Value(is_right, is_right or verdict.score == _WRONGLY_TAKEN_UP)
            yield "topic_recall", Value(is_right, is_right or verdict.score == _WRONGLY_DECLINED)


def judge_metrics(root: Path, store: Store | None) -> tuple[dict[str, JudgeMetric], list[str]]:
    """The judges in calibration/, and one swept version of each other. Also notes on files that cannot be used."""
    found = {each.name: each for each in map(JudgeMetric, store.current_judges() if store else ())}
    notes = []
    for path in sorted(root.glob("calibration/*.json")):
        try:
            calibrated = JudgeMetric.from_file(path)
        except InputError as error:
            notes.append(str(error))
            continue
        if calibrated.judge.name == path.stem:  # Any other is a copy kept aside.
            found[calibrated.name] = calibrated
    return dict(sorted(found.items(), key=lambda item: judge_order(item[1].judge.name))), notes


def add_verdicts(runs: Sequence[Measured], judges: Mapping[str, JudgeMetric], store: Store | None) -> None:
    for metric in judges.values():
        names = metric.definitions
        for run, verdict in zip(runs, metric.stored([run.hash for run in runs], store), strict=True):
            if verdict and verdict.status == "scored":
                run.values.update(metric.values(verdict))
            else:
                reason = NOT_SWEPT if not verdict else IN_ERROR if verdict.status == "error" else NOT_APPLICABLE
                run.missing |= dict.fromkeys(names, reason)
