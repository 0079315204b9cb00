"""Choosing the labels that may be used to measure a judge."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kappaloop.annotation.consensus import Consensus, consensus, one_each
from kappaloop.core.arrays import Integers
from kappaloop.core.judge import Judge
from kappaloop.core.label import Abstention, Answer, Label
from kappaloop.core.lessons import is_for_training
from kappaloop.core.notes import counted
from kappaloop.core.sample import Sample
from kappaloop.store.store import Store, TraceEntry


@dataclass(frozen=True)
class LabelPool:
    """A judge's consensus per trace id, and notes on labels that need a second look.

    `unanswered` counts the traces that have only skips and "cannot tell".
    `taught` counts those that the judge learnt from, which are not in `consensus`.
    """

    judge: Judge
    sample: Sample | None
    consensus: dict[str, Consensus]
    unanswered: int
    notes: tuple[str, ...]
    labels: dict[str, list[Label]]
    taught: int = 0

    def strata(self, entries: Iterable[TraceEntry]) -> Integers | None:
        """Each trace's stratum, or -1 if it is not in the sample's population. None without a sample."""
        if self.sample is None:
            return None
        known = {(member.trace_id, member.trace_hash): member.stratum for member in self.sample.members}
        return np.array([known.get((entry.id, entry.hash), -1) for entry in entries], dtype=np.intp)


def pools_of(
    store: Store, judges: Sequence[Judge], *, uniform: bool = False, with_taught: bool = False
) -> list[LabelPool]:
    """`uniform` ignores the recorded samples. `with_taught` keeps the labels that a judge's lessons rest on."""
    entries = store.trace_entries()
    answers = store.answers()
    samples = [] if uniform else store.samples()
    return [
        pool_labels(
            judge, entries, answers, samples, taught=() if with_taught else taught_traces(store, [judge], entries)
        )
        for judge in judges
    ]


def taught_traces(store: Store, judges: Iterable[Judge], entries: Sequence[TraceEntry]) -> set[str]:
    """The ids whose labels any of these judges has seen. Lessons from another store may have seen the training half."""
    taught = set[str]()
    for key in {judge.lessons.id for judge in judges if judge.lessons}:
        known = store.teachings().get(key)
        seen = set(known.seen if known else filter(is_for_training, (entry.unit for entry in entries)))
        seen |= {entry.unit for entry in entries if entry.hash in seen}
        taught |= {entry.id for entry in entries if entry.unit in seen}
    return taught


def pool_labels(
    judge: Judge,
    entries: Sequence[TraceEntry],
    answers: Sequence[Answer],
    samples: Sequence[Sample],
    *,
    taught: Collection[str] = (),
) -> LabelPool:
    """Use the newest of `samples` that has a label for the judge. If none has, use every label.

    Labels from outside that sample were chosen by another rule, so its weights would be wrong for them.
    """
    current = {(entry.id, entry.hash) for entry in entries}
    rubric = judge.rubric
    valid = []
    counts = Counter[str]()
    for answer in (answer for answer in answers if answer.judge == judge.name and not answer.of_pair):
        if (answer.trace_id, answer.trace_hash) not in current:
            counts["Labels left out because their trace was replaced"] += isinstance(answer, Label)
        elif answer.queued:
            counts["Labels left out because they are from the queue, which is no random sample"] += isinstance(
                answer, Label
            )
        elif isinstance(answer, Label) and answer.level is not None and answer.scale != rubric.scale:
            counts["Labels left out because they are on another scale"] += 1
        else:
            valid.append(answer)
    given = [answer for answer in valid if isinstance(answer, Label)]
    labelled = {label.sample for label in given}
    sample = next((sample for sample in reversed(samples) if sample.number in labelled), None)
    if sample:
        valid = [answer for answer in valid if answer.sample == sample.number]
        outside = {(each.trace_id, each.annotator) for each in given} - {
            (each.trace_id, each.annotator) for each in valid
        }
        counts[f"Labels left out because they are not from sample {sample.number}"] = len(outside)
    else:
        # A person who met a trace in two samples still has one vote: the later.
        valid = [replace(each, sample=None) for each in sorted(valid, key=lambda each: each.sample or 0)]

    kept = one_each(valid)
    labels = defaultdict(list)
    for answer in kept:
        if isinstance(answer, Label):
            counts["Labels given under another wording of the rubric"] += answer.rubric_version != rubric.version
            labels[answer.trace_id].append(answer)
    agreed = {trace_id: consensus(own, rubric) for trace_id, own in labels.items()}
    unanswered = len({answer.trace_id for answer in kept if isinstance(answer, Abstention)} - agreed.keys())
    counts["Traces left out because annotators skipped them or could not tell"] = unanswered
    counts["Traces on which annotators disagree about pass or fail"] = sum(each.disputed for each in agreed.values())
    unseen = {trace_id: each for trace_id, each in agreed.items() if trace_id not in taught}
    counts["Labelled traces left out because this version learnt from them"] = spent = len(agreed) - len(unseen)
    return LabelPool(judge, sample, unseen, unanswered, counted(counts), dict(labels), spent)
