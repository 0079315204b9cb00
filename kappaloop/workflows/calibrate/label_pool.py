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
    """The labels that may be used to measure one judge, and notes on those that need a second look.

    `consensus` has the annotators' combined answer by trace id. `unanswered` counts the traces that have only skips and
    "cannot tell". `taught` counts those that the judge learnt from, which are not in `consensus`.
    """

    judge: Judge
    sample: Sample | None
    consensus: dict[str, Consensus]
    unanswered: int
    notes: tuple[str, ...]
    labels: dict[str, list[Label]]
    taught: int = 0

    def strata(self, entries: Iterable[TraceEntry]) -> Integers | None:
        """Look up each trace's stratum, which is the part of the population that the sample drew it from.

        A trace outside the sample's population gets -1. Without a sample, the result is None.
        """
        if self.sample is None:
            return None
        known = {(member.trace_id, member.trace_hash): member.stratum for member in self.sample.members}
        return np.array([known.get((entry.id, entry.hash), -1) for entry in entries], dtype=np.intp)


def pools_of(
    store: Store, judges: Sequence[Judge], *, uniform: bool = False, with_taught: bool = False
) -> list[LabelPool]:
    """Gather from the store the labels that may be used to measure each judge.

    `uniform` ignores the recorded samples. `with_taught` keeps the labels that a judge's lessons were made from.
    """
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
    """Find the ids of the traces whose labels any of these judges has learnt from, and of the rest of their groups.

    Lessons that this store has no record of came from another store, and may have used the whole training half.
    """
    taught = set[str]()
    for lessons_id in {judge.lessons.id for judge in judges if judge.lessons}:
        teaching = store.teachings().get(lessons_id)
        units_and_hashes = set(
            teaching.seen if teaching else filter(is_for_training, (entry.unit for entry in entries))
        )
        units_and_hashes |= {entry.unit for entry in entries if entry.hash in units_and_hashes}
        taught |= {entry.id for entry in entries if entry.unit in units_and_hashes}
    return taught


def pool_labels(
    judge: Judge,
    entries: Sequence[TraceEntry],
    answers: Sequence[Answer],
    samples: Sequence[Sample],
    *,
    taught: Collection[str] = (),
) -> LabelPool:
    """Select the labels that may measure the judge, and count those left out for each reason.

    They come from the newest of `samples` that has a label for the judge, or if none has, from all the labels. Labels
    from outside that sample were chosen by another rule, so its weights would be wrong for them.
    """
    current_traces = {(entry.id, entry.hash) for entry in entries}
    rubric = judge.rubric
    valid = []
    counts = Counter[str]()
    for answer in answers:
        if answer.judge != judge.name or answer.of_pair:
            continue
        is_label = isinstance(answer, Label)  # A skip is left out too, but is not counted as a label.
        if (answer.trace_id, answer.trace_hash) not in current_traces:
            counts["Labels left out because their trace was replaced"] += is_label
        elif answer.queued:
            counts["Labels left out because they are from the queue, which is no random sample"] += is_label
        elif isinstance(answer, Label) and answer.level is not None and answer.scale != rubric.scale:
            counts["Labels left out because they are on another scale"] += 1
        else:
            valid.append(answer)
    valid_labels = [answer for answer in valid if isinstance(answer, Label)]
    labelled_samples = {label.sample for label in valid_labels}
    sample = next((sample for sample in reversed(samples) if sample.number in labelled_samples), None)
    if sample:
        valid = [answer for answer in valid if answer.sample == sample.number]
        all_votes = {(label.trace_id, label.annotator) for label in valid_labels}
        votes_in_sample = {(answer.trace_id, answer.annotator) for answer in valid}
        counts[f"Labels left out because they are not from sample {sample.number}"] = len(all_votes - votes_in_sample)
    else:
        # A person who met a trace in two samples still has one vote: the later.
        valid = [replace(each, sample=None) for each in sorted(valid, key=lambda each: each.sample or 0)]

    kept = one_each(valid)
    labels = defaultdict(list)
    for answer in kept:
        if isinstance(answer, Label):
            counts["Labels given under another wording of the rubric"] += answer.rubric_version != rubric.version
            labels[answer.trace_id].append(answer)
    agreed = {trace_id: consensus(trace_labels, rubric) for trace_id, trace_labels in labels.items()}
    unanswered = len({answer.trace_id for answer in kept if isinstance(answer, Abstention)} - agreed.keys())
    counts["Traces left out because annotators skipped them or could not tell"] = unanswered
    counts["Traces on which annotators disagree about pass or fail"] = sum(each.disputed for each in agreed.values())
    untaught = {trace_id: each for trace_id, each in agreed.items() if trace_id not in taught}
    taught_count = len(agreed) - len(untaught)
    counts["Labelled traces left out because this version learnt from them"] = taught_count
    return LabelPool(judge, sample, untaught, unanswered, counted(counts), dict(labels), taught_count)
