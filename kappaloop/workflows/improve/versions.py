"""The swept versions of a judge, and two of them side by side on the same labels."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from kappaloop.core.errors import InputError, suggest
from kappaloop.core.estimate import Estimate
from kappaloop.core.judge import Judge
from kappaloop.judges.tutor import prompt_diff
from kappaloop.store.store import open_store
from kappaloop.workflows.calibrate.assessment import Assessment
from kappaloop.workflows.calibrate.kappa_change import kappa_change
from kappaloop.workflows.calibrate.options import AuditOptions
from kappaloop.workflows.calibrate.run import assess_judges
from kappaloop.workflows.swept import one_name
from kappaloop.workflows.workspace import Workspace


@dataclass(frozen=True)
class Versions:
    """A judge's versions, in the order in which they were last swept, and a comparison of two of them.

    `pair` is the baseline and the candidate. `change` is the candidate's kappa minus the baseline's.
    """

    versions: list[tuple[Judge, Assessment]]
    pair: tuple[Judge, Judge] | None
    change: Estimate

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
                }
                for judge, each in self.versions
            ],
            "baseline": self.pair and self.pair[0].fingerprint,
            "candidate": self.pair and self.pair[1].fingerprint,
            "kappa_difference": asdict(self.change),
            "diff": self.diff,
        }


def compare_versions(workspace: Workspace, name: str | None, baseline: str | None, candidate: str | None) -> Versions:
    """Measure every swept version of a judge, and compare two of them: by default, the last two.

    `baseline` and `candidate` name a version by the start of its fingerprint, or by its model.
    """
    with open_store(workspace.store_path) as store:
        name = one_name(workspace, store, name)
        judges = [judge for judge in store.judges() if judge.name == name]
        assessments = assess_judges(workspace, store, judges, AuditOptions.in_project(workspace))
        assessed = dict(zip(judges, assessments, strict=True))
    new = _named(judges, candidate, "--candidate") if candidate else None
    old = _named([each for each in judges if each != new], baseline, "--baseline") if baseline else None
    if len(judges) < 2:
        return Versions(list(assessed.items()), None, Estimate(undefined="only one version has been swept"))
    new = new or [each for each in judges if each != old][-1]
    old = old or [each for each in judges if each != new][-1]
    return Versions(list(assessed.items()), (old, new), kappa_change(assessed[old], assessed[new]))


def _named(judges: Sequence[Judge], given: str, flag: str) -> Judge:
    """Find the one version whose fingerprint starts with `given`, or else the latest version on that model."""
    by_fingerprint = [judge for judge in judges if judge.fingerprint.startswith(given.lower())]
    if len(by_fingerprint) == 1:
        return by_fingerprint[0]
    if by_model := [judge for judge in judges if judge.variant == given]:
        return by_model[-1]
    known = dict.fromkeys(name for judge in judges for name in (judge.fingerprint[:8], judge.variant))
    raise InputError(f"{flag}: no other version is {given!r}. {suggest(given, known)}")
