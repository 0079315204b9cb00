"""Improving a judge's prompt on half of the labels, and adopting the result only if the other half supports it."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from kappaloop.calibration.contest import Contest, Gain
from kappaloop.core.arrays import Flags, Floats
from kappaloop.core.errors import InputError
from kappaloop.core.judge import Judge
from kappaloop.core.verdict import Usage
from kappaloop.files.text import check_writable, write_text
from kappaloop.judges.budget import OverBudgetError
from kappaloop.judges.job import Job
from kappaloop.judges.tutor import prompt_diff
from kappaloop.store.store import Store
from kappaloop.workflows.calibrate.from_store import scores_in_store
from kappaloop.workflows.held_out import Ledger
from kappaloop.workflows.improve.proposals import Proposer
from kappaloop.workflows.label_pool import pools_of
from kappaloop.workflows.sweep.judging import CallOptions, Judging
from kappaloop.workflows.workspace import Workspace

_FILE_HEAD = "# Written by `kappaloop improve`. Delete this file to go back. If you edit it, keep the id.\n"


@dataclass(frozen=True)
class Proposal:
    """A proposed version of a judge. `kind` says what is new in it: guidance, examples or both."""

    kind: str
    judge: Judge
    training_kappa: float | None


@dataclass(kw_only=True)
class Improvement:
    """The result of `kappaloop improve`.

    `chosen` is the one proposal that was tested on the held-out labels. If it was adopted, `file` is where its lessons
    were written.
    """

    judge: Judge
    training_labels: int
    held_out_labels: int
    reason: str = ""
    training_kappa: float | None = None
    proposals: list[Proposal] = field(default_factory=list)
    chosen: Proposal | None = None
    gain: Gain | None = None
    file: Path | None = None
    stopped: bool = False
    usage: Usage = field(default_factory=Usage)
    notes: list[str] = field(default_factory=list)

    def diff(self, proposal: Proposal) -> str:
        return prompt_diff(self.judge, proposal.judge)

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.judge.name,
            "model": self.judge.model,
            "adopted": self.file is not None,
            "reason": self.reason,
            "training_labels": self.training_labels,
            "held_out_labels": self.held_out_labels,
            "training_kappa": self.training_kappa,
            "stopped": self.stopped,
            "notes": self.notes,
            "proposals": [
                {
                    "kind": proposal.kind,
                    "version": proposal.judge.fingerprint,
                    "training_kappa": proposal.training_kappa,
                    "diff": self.diff(proposal),
                }
                for proposal in self.proposals
            ],
            "tested": self.chosen and self.chosen.kind,
            "held_out": self.gain and asdict(self.gain),
            "file": self.file and str(self.file),
            **asdict(self.usage),
        }


def improve(
    workspace: Workspace,
    store: Store,
    judge: Judge,
    call_options: CallOptions,
    *,
    examples: int = 0,
    teacher: str | None = None,
) -> Improvement:
    """Propose better prompts for the judge, and adopt the best if the held-out labels show a gain.

    `teacher` is the model that writes guidance. Every verdict is stored, so a run that was stopped can resume.
    """
    if judge.fused:
        raise InputError("A fused judge cannot be improved on its own. Sweep it without --fused first.")
    check_writable(workspace.catalogue.lessons_path(judge.name))
    judging = Judging(workspace, call_options, [judge], teacher or judge.model)
    attempt = ImprovementRun(workspace, store, judge, judging)
    result = attempt.result
    try:
        attempt.run(examples, teacher or judge.model)
    except OverBudgetError as error:
        result.stopped = True
        result.reason = f"It stopped because {error}. Run it again to go on from here."
    result.usage += judging.usage
    return result


class ImprovementRun:
    """One attempt to improve a judge. It fills in `result` as it goes, so a stopped run still has a report."""

    def __init__(self, workspace: Workspace, store: Store, judge: Judge, judging: Judging) -> None:
        self._workspace = workspace
        self._store = store
        self._judge = judge
        self._judging = judging
        (self._judged,) = scores_in_store(store, pools_of(workspace, store, [judge], part="all"))
        observations = self._judged.observations
        entries = {each.id: each for each in store.trace_entries()}
        self._units = [entries[verdict.trace_id].unit for verdict in self._judged.verdicts]
        labelled = np.isin(np.arange(len(self._units)), observations.eligible) & ~np.isnan(observations.human)
        self._ledger = Ledger(store, list(entries.values()))
        self._ids = np.array([verdict.trace_id for verdict in self._judged.verdicts], dtype=object)
        development = self._ledger.development(judge)
        self._training = labelled & np.array([each in development for each in self._ids], dtype=bool)
        self._held_out = labelled & ~self._training
        self.result = Improvement(
            judge=judge, training_labels=int(self._training.sum()), held_out_labels=int(self._held_out.sum())
        )

    def run(self, examples: int, teacher: str) -> None:
        result = self.result
        judge = self._judge
        observations = self._judged.observations
        contest = Contest(observations, self._training, self._held_out)
        if lack := contest.shortfall():
            result.reason = f"{lack} The judge stays as it is."
            result.stopped = True
            return
        spent = self._ledger.spent(judge)
        self._ledger.enter(judge, (each for each in self._ids[self._training | self._held_out] if each not in spent))
        self._ledger.note_shown(judge.name, set(self._ids[self._training]))
        taught = self._taught_before()
        for item in np.flatnonzero(self._training).tolist():
            taught |= {self._units[item], self._judged.verdicts[item].trace_hash}
        proposer = Proposer(
            store=self._store,
            judge=judge,
            judged=self._judged,
            training=self._training,
            threshold=contest.threshold(observations.scores),
            seen=tuple(sorted(taught)),
            redact=self._workspace.redactions(self._store.current_judges()),
        )
        versions = proposer.proposals(self._judging.runner, examples=examples, model=teacher)
        result.usage = proposer.usage
        result.notes = proposer.notes
        # A version has been told the answers to its own examples, so their groups do not count towards its kappa.
        unshown = self._training & ~np.isin(self._units, [self._units[item] for item in proposer.shown])
        contest = replace(contest, training=unshown)
        result.training_kappa = contest.training_kappa(observations.scores)
        for kind, version in versions.items():
            result.proposals.append(Proposal(kind, version, contest.training_kappa(self._scores(version, unshown))))
        kappa_to_beat = max(result.training_kappa or 0, 0)
        better = [proposal for proposal in result.proposals if (proposal.training_kappa or 0) > kappa_to_beat]
        if better:
            self._test_and_adopt(max(better, key=lambda proposal: proposal.training_kappa or 0), contest)
        elif versions:
            result.reason = "No proposal does better on the training labels."
        else:
            result.reason = "Nothing could be proposed."

    def _taught_before(self) -> set[str]:
        earlier = self._judge.lessons and self._store.teachings().get(self._judge.lessons.id)
        return set(earlier.seen) if earlier else set()

    def _test_and_adopt(self, chosen: Proposal, contest: Contest) -> None:
        """Test the proposal on the held-out labels, and write its lessons to the project if they show a gain."""
        result = self.result
        version = chosen.judge
        lessons = chosen.judge.lessons
        assert lessons is not None
        scores = self._scores(version, contest.training | self._held_out)
        teaching = self._store.teachings()[lessons.id]
        self._store.put_teaching(replace(teaching, tested=tuple(sorted({*teaching.tested, version.fingerprint}))))
        # The first place in the ledger is the first prompt's. Stores from before the ledger list only taught versions.
        taught = sum(len(each.tested) for each in self._store.teachings().values() if each.judge == version.name)
        tries = max(taught, self._ledger.enter(version, self._ids[self._held_out]) - 1)
        result.chosen = chosen
        result.gain = contest.gain(scores, tries=tries, rng=np.random.default_rng(0))
        if tries > 1:
            result.notes.append(
                f"{tries} versions have now been tested on these held-out labels. "
                "The test gets stricter with each, so that none passes by luck."
            )
        result.reason = result.gain.reason
        if result.gain.is_supported:
            result.file = self._workspace.catalogue.lessons_path(version.name)
            content = yaml.safe_dump(lessons.model_dump(mode="json"), sort_keys=False, allow_unicode=True, width=120)
            write_text(result.file, _FILE_HEAD + content)
            models = {each.model for each in self._store.current_judges() if each.name == version.name}
            if others := ", ".join(sorted(models - {version.model})):
                result.notes.append(f"The lessons also change the prompt of {others}, with which they were not tested.")

    def _scores(self, version: Judge, wanted: Flags) -> Floats:
        """Score the wanted items with this version. The other items, and errors, get NaN."""
        jobs = {}
        for item in np.flatnonzero(wanted).tolist():
            if trace := self._store.trace(self._judged.verdicts[item].trace_id):
                jobs[item] = Job(version, trace)
        verdicts = self._judging.obtain(list(jobs.values()))
        scores = np.full(len(wanted), np.nan)
        scores[list(jobs)] = np.array([each.score for each in verdicts], dtype=float)
        return scores
