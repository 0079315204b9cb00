"""The judges whose verdicts are read, and what each says of a run."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

from kappaloop.core.errors import InputError, suggest
from kappaloop.core.judge import Judge
from kappaloop.core.redaction import Redactor
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Verdict
from kappaloop.display.text import interval
from kappaloop.files.cells import identifier
from kappaloop.judges.definitions import judge_order
from kappaloop.store.store import Store, TraceEntry
from kappaloop.workflows.saved_judge.rule import DecisionRule, for_rates
from kappaloop.workflows.saved_judge.saved import SavedJudge, saved_judges
from kappaloop.workflows.swept import current_judges
from kappaloop.workflows.workspace import Workspace

Outcome = Literal["pass", "fail", "unsure", "not_applicable", "error"]
GRAVEST_FIRST: tuple[Outcome, ...] = ("fail", "error", "unsure", "pass", "not_applicable")


@dataclass(frozen=True)
class Opinion:
    """One judge's verdict on a run. `people_passed` is set only where the labels were consulted."""

    judge: SavedJudge
    verdict: Verdict
    people_passed: bool | None = None

    @property
    def outcome(self) -> Outcome:
        if self.verdict.status != "scored":
            return self.verdict.status
        if self.verdict.passed is None:
            return "unsure"
        return "pass" if self.verdict.passed else "fail"

    @property
    def is_disagreement(self) -> bool:
        return {self.verdict.passed, self.people_passed} == {True, False}

    def steps_cited_in(self, trace: Trace) -> tuple[int, ...]:
        """A judge that sees no steps numbers those of the plan, so it points to the step that holds the plan."""
        sees = self.judge.judge.rubric.sees
        if "steps" in sees or not self.verdict.cited_steps:
            return self.verdict.cited_steps
        return (trace.plan.step,) if "plan" in sees and trace.plan and trace.plan.step else ()

    def redacted(self, redactor: Redactor) -> Self:
        """A reason can quote text that was not yet hidden when the run was judged."""
        verdict = self.verdict
        hidden = replace(
            verdict,
            reason=redactor.text(verdict.reason),
            calls=tuple(replace(each, reason=redactor.text(each.reason)) for each in verdict.calls),
            steps=tuple(replace(each, reason=redactor.text(each.reason), agent=None) for each in verdict.steps),
            decisive_agent=None,
        )
        return replace(self, verdict=hidden)

    def as_json(self) -> dict[str, Any]:
        verdict = self.verdict
        return {
            "judge": self.judge.name,
            "model": self.judge.rule.variant,
            "version": self.judge.fingerprint,
            "outcome": self.outcome,
            "status": verdict.status,
            "score": verdict.score,
            "passed": verdict.passed,
            "reason": verdict.reason,
            "cited_steps": verdict.cited_steps,
            "wrong_calls": [each.call for each in verdict.calls if not each.correct],
            "wrong_steps": [each.step for each in verdict.steps if not each.correct],
            "decisive_step": verdict.decisive_step,
            "notes": verdict.notes,
            **({} if self.people_passed is None else {"people_passed": self.people_passed}),
        }


@dataclass(frozen=True)
class Bench:
    """A project's judges: each calibration file's, and each current swept version that no file holds.

    `redact` has every pattern in force, and `notes` say what is wrong with the files.
    """

    judges: Sequence[SavedJudge]
    redact: Sequence[str]
    notes: Sequence[str]

    @classmethod
    def of(cls, workspace: Workspace, store: Store) -> Self:
        saved, notes = saved_judges(workspace, store)
        calibrated = [judge for judge in saved.values() if judge.calibration]
        in_files = {judge.fingerprint for judge in calibrated}
        swept = (judge for judge in current_judges(workspace, store) if judge.fingerprint not in in_files)
        judges = [*calibrated, *(SavedJudge(DecisionRule((judge,))) for judge in swept)]
        judges.sort(key=lambda judge: judge_order(judge.name))
        members = [member for judge in judges for member in judge.rule.members]
        notes += filter(None, (judge.why_outdated(workspace) for judge in calibrated))
        return cls(judges, workspace.redactions([*store.current_judges(), *members]), notes)

    def deciding(self, names: Sequence[str] = (), model: str | None = None) -> list[SavedJudge]:
        """The judges that say whether a run failed. A calibrated one speaks for its name, unless `model` is another."""
        judges = self.named(names)
        if model:
            models = sorted({judge.rule.variant for judge in judges})
            judges = [judge for judge in judges if judge.rule.variant == model]
            if not judges:
                raise InputError(f"The store holds no verdicts from {model!r}. {suggest(model, models)}")
        return deciding_among(judges)

    def named(self, names: Sequence[str]) -> list[SavedJudge]:
        known = list(dict.fromkeys(judge.name for judge in self.judges))
        wanted = [identifier(name) for name in names]
        if unknown := [name for name in wanted if name not in known]:
            raise InputError(f"The store holds no verdicts from {unknown[0]!r}. {suggest(unknown[0], known)}")
        return [judge for judge in self.judges if not wanted or judge.name in wanted]

    def versions_of(self, name: str) -> list[Judge]:
        members = (member for judge in self.judges if judge.name == name for member in judge.rule.members)
        return list({member.fingerprint: member for member in members}.values())


def deciding_among(judges: Sequence[SavedJudge]) -> list[SavedJudge]:
    calibrated = {judge.name for judge in judges if judge.calibration}
    return [judge for judge in judges if judge.calibration or judge.name not in calibrated]


def opinions_on(entries: Sequence[TraceEntry], judges: Iterable[SavedJudge], store: Store) -> list[list[Opinion]]:
    """For each run, the stored verdicts of these judges. A panel that lacks a member is in error, as in a pass rate."""
    opinions: list[list[Opinion]] = [[] for _ in entries]
    for judge in judges:
        for on_run, verdict in zip(opinions, judge.stored_verdicts(entries, store), strict=True):
            if verdict:
                on_run.append(Opinion(judge, for_rates(verdict)))
    return opinions


def gravest(opinions: Iterable[Opinion]) -> Outcome | None:
    return min((opinion.outcome for opinion in opinions), key=GRAVEST_FIRST.index, default=None)


def fails_when(judge: SavedJudge) -> str:
    """The rule by which this judge fails a run, in words that follow "fails a run"."""
    rule = judge.rule
    if rule.panel:
        return "by the decision of its calibrated panel"
    if rule.threshold is not None:
        return f"below the calibrated threshold, {rule.threshold:.3g}"
    if judge.judge.rubric.judged.is_marked:
        return f"by its rubric, if any {judge.judge.rubric.unit} is wrong"
    return f"below its rubric's pass level, {judge.judge.rubric.pass_level}"


def belief_in(judge: SavedJudge) -> str:
    """By what rule the judge fails a run, and how far its word on one run can be believed."""
    standing = judge.standing
    kappa = f", kappa {interval(judge.evidence.kappa)}" if judge.evidence else ""
    promise = standing.promises.get("decide") or standing.promises.get("decide_when_sure")
    worth = promise or f"Its verdict on a single run is a lead, and no proof. {standing.next_step}"
    rule = f"{judge.name} ({judge.rule.variant}) fails a run {fails_when(judge)}"
    return f"{rule}. Standing: {standing.word}{kappa}. {worth}"


def judge_as_json(judge: SavedJudge) -> dict[str, Any]:
    by_rubric = judge.rule.threshold is None
    return {
        "judge": judge.name,
        "model": judge.rule.variant,
        "version": judge.fingerprint,
        "decided_by": "panel" if judge.rule.panel else "rubric" if by_rubric else "threshold",
        "threshold": judge.rule.threshold,
        "kappa": judge.evidence and asdict(judge.evidence.kappa),
        **judge.standing.as_json(),
    }
