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
from kappaloop.core.lessons import is_for_training
from kappaloop.core.verdict import Usage
from kappaloop.files.text import check_writable, write_text
from kappaloop.judges.budget import OverBudgetError
from kappaloop.judges.job import Job
from kappaloop.judges.tutor import prompt_diff
from kappaloop.store.store import Store
from kappaloop.workflows.calibrate.from_store import scores_in_store
from kappaloop.workflows.calibrate.label_pool import pools_of, taught_traces
from kappaloop.workflows.improve.proposals import Proposer
from kappaloop.workflows.sweep.judging import CallOptions, Judging
from kappaloop.workflows.workspace import Workspace

_FILE_HEAD = "# Written by `kappaloop improve`. Delete this file to go back. If you edit it, keep the id.\n"


@dataclass(frozen=True)
class Proposal:
    kind: str
    judge: Judge
    training_kappa: float | None


@dataclass(kw_only=True)
class Improvement:
    """`chosen` is the one proposal that met the held-out labels, and `file` is where it went if it was adopted."""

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
        names = ("reason", "training_labels", "held_out_labels", "training_kappa", "stopped", "notes")
        return {
            **{"name": self.judge.name, "model": self.judge.model, "adopted": self.file is not None},
            **{name: getattr(self, name) for name in names},
            "proposals": [
                {
                    "kind": p.kind,
                    "version": p.judge.fingerprint,
                    "training_kappa": p.training_kappa,
                    "diff": self.diff(p),
                }
                for p in self.proposals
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
    """`teacher` is the model that writes guidance. Every verdict is stored, so a stopped run resumes."""
    if judge.fused:
        raise InputError("A fused judge cannot be improved on its own. Sweep it without --fused first.")
    check_writable(workspace.catalogue.lessons_path(judge.name))
    judging = Judging(workspace, call_options)
    work = ImprovementRun(workspace, store, judge, judging)
    try:
        work.run(examples, teacher or judge.model)
    except OverBudgetError as error:
        work.found.stopped = True
        work.found.reason = f"It stopped because {error}. Run it again to go on from here."
    work.found.usage += judging.usage
    return work.found


class ImprovementRun:
    def __init__(self, workspace: Workspace, store: Store, judge: Judge, judging: Judging) -> None:
        self._workspace = workspace
        self._store = store
        self._judge = judge
        self._judging = judging
        (self._judged,) = scores_in_store(store, pools_of(store, [judge], with_taught=True))
        observations = self._judged.observations
        entries = {each.id: each for each in store.trace_entries()}
        self._units = [entries[verdict.trace_id].unit for verdict in self._judged.verdicts]
        labelled = np.isin(np.arange(len(self._units)), observations.eligible) & ~np.isnan(observations.human)
        spent = taught_traces(store, [judge], list(entries.values()))
        is_spent = np.array([verdict.trace_id in spent for verdict in self._judged.verdicts], dtype=bool)
        self._training = labelled & (is_spent | np.array(list(map(is_for_training, self._units)), dtype=bool))
        self._held_out = labelled & ~self._training
        self.found = Improvement(
            judge=judge, training_labels=int(self._training.sum()), held_out_labels=int(self._held_out.sum())
        )

    def run(self, examples: int, teacher: str) -> None:
        found = self.found
        judge = self._judge
        observations = self._judged.observations
        contest = Contest(observations, self._training, self._held_out)
        if lack := contest.shortfall():
            found.reason = f"{lack} The judge stays as it is."
            found.stopped = True
            return
        items = np.flatnonzero(self._training).tolist()
        verdicts = self._judged.verdicts
        taught = tuple(
            sorted(self._taught_before().union(*((self._units[at], verdicts[at].trace_hash) for at in items)))
        )
        redact = self._workspace.redactions(self._store.current_judges())
        proposer = Proposer(
            self._store, judge, self._judged, self._training, contest.threshold(observations.scores), taught, redact
        )
        versions = proposer.proposals(self._judging.runner, examples=examples, model=teacher)
        found.usage = proposer.usage
        found.notes = proposer.notes
        # A version knows the answers for its own examples.
        unshown = self._training & ~np.isin(self._units, [self._units[item] for item in proposer.shown])
        contest = replace(contest, training=unshown)
        found.training_kappa = contest.training_kappa(observations.scores)
        for kind, version in versions.items():
            found.proposals.append(Proposal(kind, version, contest.training_kappa(self._scores(version, unshown))))
        better = [p for p in found.proposals if (p.training_kappa or 0) > max(found.training_kappa or 0, 0)]
        if better:
            self._test(max(better, key=lambda each: each.training_kappa or 0), contest)
        else:
            found.reason = (
                "No proposal does better on the training labels." if versions else "Nothing could be proposed."
            )

    def _taught_before(self) -> set[str]:
        earlier = self._judge.lessons and self._store.teachings().get(self._judge.lessons.id)
        return set(earlier.seen) if earlier else set()

    def _test(self, chosen: Proposal, contest: Contest) -> None:
        found = self.found
        version = chosen.judge
        lessons = chosen.judge.lessons
        assert lessons is not None
        scores = self._scores(version, contest.training | self._held_out)
        teaching = self._store.teachings()[lessons.id]
        self._store.put_teaching(replace(teaching, tested=tuple(sorted({*teaching.tested, version.fingerprint}))))
        tries = sum(len(each.tested) for each in self._store.teachings().values() if each.judge == version.name)
        found.chosen = chosen
        found.gain = contest.gain(scores, tries=tries, rng=np.random.default_rng(0))
        if tries > 1:
            found.notes.append(
                f"{tries} versions have now met these held-out labels, so the test is that much stricter."
            )
        found.reason = found.gain.reason
        if found.gain.is_supported:
            found.file = self._workspace.catalogue.lessons_path(version.name)
            content = yaml.safe_dump(lessons.model_dump(mode="json"), sort_keys=False, allow_unicode=True, width=120)
            write_text(found.file, _FILE_HEAD + content)
            models = {each.model for each in self._store.current_judges() if each.name == version.name}
            if others := ", ".join(sorted(models - {version.model})):
                found.notes.append(f"The lessons also change the prompt of {others}, with which they were not tested.")

    def _scores(self, version: Judge, wanted: Flags) -> Floats:
        """NaN for the items that were not asked about, and for errors."""
        traces = {at: self._store.trace(self._judged.verdicts[at].trace_id) for at in np.flatnonzero(wanted).tolist()}
        jobs = {item: Job(version, trace) for item, trace in traces.items() if trace}
        verdicts = self._judging.obtain(list(jobs.values()))
        scores = np.full(len(wanted), np.nan)
        scores[list(jobs)] = np.array([each.score for each in verdicts], dtype=float)
        return scores
