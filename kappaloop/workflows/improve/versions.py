"""The swept versions of a judge, and two of them side by side on the same labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from kappaloop.core.errors import InputError, suggest
from kappaloop.core.estimate import Estimate
from kappaloop.core.judge import Judge
from kappaloop.judges.tutor import prompt_diff
from kappaloop.store.store import open_store
from kappaloop.workflows.calibrate.assessment import Assessment
from kappaloop.workflows.calibrate.kappa_change import kappa_change
from kappaloop.workflows.calibrate.options import AuditOptions
from kappaloop.workflows.calibrate.run import assess_judges
from kappaloop.workflows.held_out import Ledger
from kappaloop.workflows.label_pool import Part
from kappaloop.workflows.swept import one_name
from kappaloop.workflows.workspace import Workspace

_ONLY_ONE = Estimate(undefined="only one version has been swept")


class Moves(NamedTuple):
    """The ids of the labelled runs that a version gets right and another got wrong, and the reverse."""

    fixed: list[str]
    broke: list[str]


@dataclass(frozen=True, kw_only=True)
class Versions:
    """A judge's versions, in the order in which they were last swept, and a comparison of two of them.

    `pair` is the baseline and the candidate. `change` is the candidate's kappa minus the baseline's. `moves` holds each
    other version against the baseline. `part` says which labels the kappas are on.
    """

    versions: list[tuple[Judge, Assessment]]
    part: Part
    pair: tuple[Judge, Judge] | None = None
    change: Estimate = _ONLY_ONE
    moves: Mapping[Judge, Moves] = field(default_factory=dict)

    @property
    def diff(self) -> str:
        return prompt_diff(*self.pair) if self.pair else ""

    def as_json(self) -> dict[str, Any]:
        return {
            "versions": [
                {
                    "version": judge.fingerprint,
                    "model": judge.variant,
                    "n": each.evidence.n,
                    "kappa": asdict(each.evidence.kappa),
                    **self.moves.get(judge, Moves([], []))._asdict(),
                }
                for judge, each in self.versions
            ],
            "labels": self.part,
            "baseline": self.pair and self.pair[0].fingerprint,
            "candidate": self.pair and self.pair[1].fingerprint,
            "kappa_difference": asdict(self.change),
            "diff": self.diff,
        }


def compare_versions(
    workspace: Workspace, name: str | None, baseline: str | None, candidate: str | None, *, reveal: bool = False
) -> Versions:
    """Measure every swept version of a judge, and compare two of them: by default, the last two.

    `baseline` and `candidate` name a version by the start of its fingerprint, or by its model. Hand edits are compared
    on the development half, and runs are named only from that half, unless you `reveal` the rest.
    """
    with open_store(workspace.store_path) as store:
        name = one_name(workspace, store, name)
        judges = [judge for judge in store.judges() if judge.name == name]
        new = _named(judges, candidate, "--candidate") if candidate else None
        old = _named([each for each in judges if each != new], baseline, "--baseline") if baseline else None
        options = AuditOptions.in_project(workspace)
        part: Part = "development" if _has_hand_edits(judges) else "certifying"
        if part == "certifying":
            assessments = assess_judges(workspace, store, judges, options)
            if len(judges) < 2:
                return Versions(versions=[(judges[0], assessments[0])], part=part)
        if reveal or part == "development":
            part = "all" if reveal else part
            assessments = assess_judges(workspace, store, judges, options, part=part)
        assessed = dict(zip(judges, assessments, strict=True))
        new = new or [each for each in judges if each != old][-1]
        old = old or [each for each in judges if each != new][-1]
        ledger = Ledger(store, store.trace_entries())
        shown = {trace_id for each in assessments for trace_id in each.judged.labels}
        if not reveal:
            shown &= set[str]().union(*map(ledger.development, judges))
        ledger.note_shown(name, shown, is_reveal=reveal)
        if part == "development" and all(each.judged.labels.keys() <= shown for each in assessments):
            part = "all"  # An earlier reveal has left no label held out.
    return Versions(
        versions=list(assessed.items()),
        part=part,
        pair=(old, new),
        change=kappa_change(assessed[old], assessed[new]),
        moves={judge: _moves(assessed[old], each, shown) for judge, each in assessed.items() if judge != old},
    )


def _has_hand_edits(judges: Sequence[Judge]) -> bool:
    """Whether the prompts differ in more than the lessons that `improve` gave them."""
    return len({judge.wording for judge in judges}) > len({judge.lessons and judge.lessons.id for judge in judges})


def _moves(old: Assessment, new: Assessment, among: Collection[str]) -> Moves:
    before, after = _is_right(old), _is_right(new)
    moved = sorted(each for each in before.keys() & after.keys() if each in among and before[each] != after[each])
    return Moves([each for each in moved if after[each]], [each for each in moved if before[each]])


def _is_right(assessment: Assessment) -> dict[str, bool]:
    """Whether the version agrees with people on each labelled run, by id."""
    observations, threshold = assessment.judged.observations, assessment.evidence.threshold
    if threshold is None:
        return {}
    agrees = (observations.scores >= threshold) == (observations.human == 1)
    return {assessment.judged.verdicts[item].trace_id: bool(agrees[item]) for item in observations.labelled}


def _named(judges: Sequence[Judge], given: str, flag: str) -> Judge:
    """Find the one version whose fingerprint starts with `given`, or else the latest version on that model."""
    by_fingerprint = [judge for judge in judges if judge.fingerprint.startswith(given.lower())]
    if len(by_fingerprint) == 1:
        return by_fingerprint[0]
    if by_model := [judge for judge in judges if judge.variant == given]:
        return by_model[-1]
    known = dict.fromkeys(name for judge in judges for name in (judge.fingerprint[:8], judge.variant))
    raise InputError(f"{flag}: no other version is {given!r}. {suggest(given, known)}")
