"""The labels that a reader may see, and the record that they were seen."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from kappaloop.annotation.consensus import one_each
from kappaloop.core.judge import Judge
from kappaloop.core.label import Label
from kappaloop.store.store import Store
from kappaloop.workflows.browse.judges import Bench
from kappaloop.workflows.held_out import AFTER_A_REVEAL, Ledger
from kappaloop.workflows.label_pool import pools_of
from kappaloop.workflows.saved_judge.rule import DecisionRule
from kappaloop.workflows.saved_judge.saved import SavedJudge
from kappaloop.workflows.workspace import Workspace

_NOT_ON_RECORD = (
    "The store is read-only, so this showing of labels is not on record. "
    "Before you edit a judge, run the same command on the store itself."
)
_AFTER_A_SHOWING = "This showing is on record: a later edit of the judge is certified on labels that were never shown."


class LabelShelf:
    """Gives out the development half of the labels, or with `reveal` all, and enters in the ledger what it gave.

    `held_back` counts the labels that were asked for and not given.
    """

    def __init__(self, workspace: Workspace, store: Store, bench: Bench, *, reveal: bool) -> None:
        self._workspace = workspace
        self._store = store
        self._bench = bench
        self._reveal = reveal
        answers = [answer for answer in store.answers() if not answer.of_pair]
        entries = list(store.stream_entries(ids={answer.trace_id for answer in answers}))
        self._entries = {entry.id: entry for entry in entries}
        self._ledger = Ledger(store, entries)
        self._labels = defaultdict[str, dict[str, list[Label]]](dict)
        for answer in one_each(answers):
            entry = self._entries.get(answer.trace_id)
            if isinstance(answer, Label) and entry and entry.hash == answer.trace_hash:
                self._labels[answer.judge].setdefault(answer.trace_id, []).append(answer)
        self._readable = {name: self._readable_runs(name) for name in self._labels}
        self._shown = set[str]()
        self.held_back = 0

    def on_run(self, trace_id: str) -> list[Label]:
        given = []
        for name, by_run in sorted(self._labels.items()):
            if trace_id not in by_run:
                continue
            if trace_id in self._readable[name]:
                self._record(name)
                given += by_run[trace_id]
            else:
                self.held_back += len(by_run[trace_id])
        return given

    def decisions(self, judges: Collection[Judge]) -> dict[str, dict[str, bool]]:
        """People's pass or fail, by judge's fingerprint and run, from the labels that can measure that judge."""
        for name in self._labels.keys() & {judge.name for judge in judges}:
            self._record(name)
            readable = self._readable[name]
            self.held_back += sum(len(labels) for run, labels in self._labels[name].items() if run not in readable)
        decisions = {}
        for blind in pools_of(self._workspace, self._store, list(judges), uniform=True, part="all"):
            pool = blind.with_corrections or blind
            passed = {run: each for sample in pool.version_samples for run, each in sample.passed.items()}
            passed |= {run: each.passed for run, each in pool.consensus.items()}
            readable = self._readable.get(pool.judge.name, set())
            decisions[pool.judge.fingerprint] = {run: each for run, each in passed.items() if run in readable}
        return decisions

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.held_back:
            notes.append(
                f"Held-out labels that are held back: {self.held_back:,}. "
                "--reveal shows them, and a new version of the judge then needs fresh labels."
            )
        if self._shown and self._store.is_read_only:
            notes.append(_NOT_ON_RECORD)
        elif self._shown:
            notes.append(AFTER_A_REVEAL if self._reveal else _AFTER_A_SHOWING)
        return notes

    def _readable_runs(self, name: str) -> set[str]:
        labelled = set(self._labels[name])
        if self._reveal:
            return labelled
        versions = self._bench.versions_of(name)
        # To show the labels of a judge that was never swept would cost its first version half of them.
        return labelled.intersection(*map(self._ledger.development, versions)) if versions else set()

    def _record(self, name: str) -> None:
        """Today's versions are entered first, as they were written before this showing and so keep their labels."""
        if name in self._shown or not self._readable[name]:
            return
        self._shown.add(name)
        for judge in self._bench.versions_of(name):
            unspent = self._labels[name].keys() - self._ledger.spent(judge).keys()
            runs = [self._entries[run] for run in unspent]
            verdicts = zip(runs, SavedJudge(DecisionRule((judge,))).stored_verdicts(runs, self._store), strict=True)
            self._ledger.enter(judge, [run.id for run, verdict in verdicts if verdict and verdict.status == "scored"])
        self._ledger.note_shown(name, self._readable[name], is_reveal=self._reveal)


def label_as_json(label: Label) -> dict[str, Any]:
    names = ("judge", "annotator", "level", "passed", "wrong_calls", "wrong_steps", "decisive_step", "comment")
    return {name: getattr(label, name) for name in (*names, "adjudicated", "is_correction")}
