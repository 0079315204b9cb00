"""Choosing the labels that may be used to measure a judge."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from kappaloop.annotation.consensus import Consensus, consensus, one_each
from kappaloop.annotation.shown_extras import still_valid
from kappaloop.calibration.design import Design, group_keys
from kappaloop.calibration.version_labels import count_labels
from kappaloop.core.arrays import Integers
from kappaloop.core.judge import Judge
from kappaloop.core.label import PLATFORM_ORIGIN, Answer, Label
from kappaloop.core.notes import counted
from kappaloop.core.question import Question
from kappaloop.core.rubric import Rubric
from kappaloop.core.sample import Sample
from kappaloop.core.sample_loss import loss_notes
from kappaloop.core.version_labels import FEWEST_TO_CONFIRM, VersionLabels
from kappaloop.judges.defining import JudgeDefinition
from kappaloop.store.store import Store, TraceEntry
from kappaloop.workflows.held_out import GONE, Ledger
from kappaloop.workflows.workspace import Workspace

# A version's share of passes is taken from so many of its runs at most, so that loading a judge stays quick.
_MOST_RUNS_READ = 2000
OTHER_QUESTION = "Labels left out because they answer another question"
_OTHER_EXTRAS = "Labels left out because the expected answer or metadata has changed since"
_HELD_OUT = "Labelled traces that are held out"
# The labels that may certify a version; those that may be read to improve it; or both.
Part = Literal["certifying", "development", "all"]


@dataclass(frozen=True)
class VersionSample:
    """A sample of one agent version: some of its `runs`, and people's pass or fail on the labelled ones, by id."""

    sample: Sample
    runs: Sequence[TraceEntry]
    passed: Mapping[str, bool]

    def counted(self, decisions: Mapping[str, bool]) -> VersionLabels | None:
        """Set its labels against a judge's decisions, by trace id. None if the judge has decided no labelled run."""
        judged = [run for run in self.runs if run.id in decisions]
        labelled = [run for run in judged if run.id in self.passed]
        if not labelled:
            return None
        return count_labels(
            self.sample.agent_version,
            np.array([decisions[run.id] for run in judged]),
            np.array([decisions[run.id] for run in labelled]),
            np.array([self.passed[run.id] for run in labelled]),
            Design.of(len(labelled), groups=group_keys([run.group for run in labelled])),
            is_fresh=True,
        )


@dataclass(frozen=True)
class LabelPool:
    """The labels that may be used to measure one judge, and notes on those that need a second look.

    `consensus` has the annotators' combined answer by trace id. `unanswered` counts the traces that have only skips and
    "cannot tell". `taught` counts those that the judge was or may have been fitted to, which are in `labels` alone.
    `version_samples` are for their versions' pass rates, and enter `consensus` only if one of them is the `sample`.
    All these labels are blind. `with_corrections` also has those given after a look at a verdict, if any were.
    To measure a judge on a pool that `certifies` is a test, which enters the ledger.
    """

    judge: Judge
    sample: Sample | None
    consensus: dict[str, Consensus]
    unanswered: int
    notes: tuple[str, ...]
    labels: dict[str, list[Label]]
    taught: int = 0
    version_samples: Sequence[VersionSample] = ()
    with_corrections: "LabelPool | None" = None
    certifies: bool = False

    def strata(self, entries: Iterable[TraceEntry]) -> Integers | None:
        """Look up each trace's stratum, which is the part of the population that the sample drew it from.

        A trace outside the sample's population gets -1. Without a sample, the result is None.
        """
        if self.sample is None:
            return None
        members = (member for member in self.sample.members if self.judge.name not in member.withdrawn)
        known = {(member.trace_id, member.trace_hash): member.stratum for member in members}
        return np.array([known.get((entry.id, entry.hash), -1) for entry in entries], dtype=np.intp)


def pools_of(
    workspace: Workspace, store: Store, judges: Sequence[Judge], *, uniform: bool = False, part: Part = "certifying"
) -> list[LabelPool]:
    """Gather from the store one `part` of each judge's labels. `uniform` ignores the recorded samples of all runs."""
    entries = store.trace_entries()
    answers = store.answers()
    samples = store.samples()
    ledger = Ledger(store, entries)
    rubrics: list[Rubric | Question] = [
        *(judge.rubric for judge in store.judges()),
        *(rubric for sample in samples for rubric in sample.rubrics.values()),
        *store.ledger.all(Question).values(),
    ]

    def pool_of(judge: Judge) -> LabelPool:
        today = workspace.catalogue.definition_of(judge.name)
        spent = ledger.spent(judge) if part == "certifying" else {}
        if part == "development":
            spent = dict.fromkeys({entry.id for entry in entries} - ledger.development(judge), _HELD_OUT)
        pool_from = partial(
            pool_labels,
            judge,
            entries,
            samples=[sample for sample in samples if sample.agent_version or not uniform],
            spent=spent,
            other_questions=_other_questions(judge, rubrics, today),
            earlier_versions=today.earlier_versions if today else {},
        )
        given = [answer for answer in answers if answer.judge == judge.name]
        own = still_valid(given, {judge.name: judge.rubric}, store.trace)
        blind = [answer for answer in own if not answer.saw_verdict]
        with_corrections = pool_from(own) if len(blind) < len(own) else None
        pool = pool_from(blind)
        notes = (*pool.notes, *counted({_OTHER_EXTRAS: len(given) - len(own), GONE: ledger.count_gone(judge)}))
        return replace(pool, notes=notes, with_corrections=with_corrections, certifies=part == "certifying")

    return list(map(pool_of, judges))


def _other_questions(
    judge: Judge, rubrics: Sequence[Rubric | Question], today: JudgeDefinition | None
) -> dict[str, str]:
    """Find the rubrics that ask something else than the judge does, and give each one's question by its version."""

    def words(question: str) -> str:
        return " ".join(re.findall(r"\w+", question.casefold()))

    same = {words(judge.rubric.question)}
    if today:
        rubrics = [*rubrics, today.rubric]
        wordings = set(map(words, [today.question, *today.reworded_from]))
        same |= wordings if same & wordings else set()
    return {rubric.version: rubric.question for rubric in rubrics if words(rubric.question) not in same}


def pool_labels(
    judge: Judge,
    entries: Sequence[TraceEntry],
    answers: Sequence[Answer],
    samples: Sequence[Sample],
    *,
    spent: Mapping[str, str],
    other_questions: Mapping[str, str],
    earlier_versions: Mapping[str, int],
) -> LabelPool:
    """Select the labels that may measure the judge, and count those left out for each reason.

    They come from one of `samples`, or if none has a label, from all the labels. Labels from outside that sample were
    chosen by another rule, so its weights would be wrong for them. `spent` says, by id, why a trace is left out.
    """
    rubric = judge.rubric
    counts = Counter[str]()
    valid = _valid_answers(judge, entries, answers, other_questions, counts)
    valid, on_other_levels = _carried_over(valid, rubric, earlier_versions)
    of_versions = {sample.number for sample in samples if sample.agent_version}
    sample = _calibration_sample([answer for answer in valid if isinstance(answer, Label)], samples)
    general = [answer for answer in valid if answer.sample not in of_versions]
    if sample:
        chosen = [answer for answer in valid if answer.sample == sample.number]
        all_votes = {(label.trace_id, label.annotator) for label in general if isinstance(label, Label)}
        votes_in_sample = {(answer.trace_id, answer.annotator) for answer in chosen}
        counts[f"Labels left out because they are not from sample {sample.number}"] = len(all_votes - votes_in_sample)
        uncovered = "Runs that these figures do not cover, as they were read anew (run `kappaloop sample --new`)"
        counts[uncovered] = sum(judge.name in member.withdrawn for member in sample.members)
    else:
        # A person who met a trace in two samples still has one vote: the later.
        chosen = [replace(each, sample=None) for each in sorted(general, key=lambda each: each.sample or 0)]

    labels = _labels_by_trace(chosen)
    for label in (label for trace_labels in labels.values() for label in trace_labels):
        if label.rubric_version in on_other_levels:
            counts["Labels that count as pass or fail, since the rubric's levels meant something else"] += 1
        elif label.rubric_version != rubric.version:
            counts["Labels given under another wording of the rubric"] += 1
    agreed = {trace_id: consensus(trace_labels, rubric) for trace_id, trace_labels in labels.items()}
    unanswered = len({answer.trace_id for answer in chosen} - agreed.keys())
    counts["Traces left out because annotators skipped them or could not tell"] = unanswered
    counts["Traces on which annotators disagree about pass or fail"] = sum(each.disputed for each in agreed.values())
    untaught = {trace_id: each for trace_id, each in agreed.items() if trace_id not in spent}
    taught_count = len(agreed) - len(untaught)
    counts.update(spent[trace_id] for trace_id in agreed if trace_id in spent)
    # A run that both samples drew counts once.
    used = {*spent, *(() if sample and sample.agent_version else agreed)}
    version_samples = _version_samples(judge, entries, valid, samples, used)
    notes = (*counted(counts), *loss_notes(sample))
    return LabelPool(judge, sample, untaught, unanswered, notes, labels, taught_count, version_samples)


def _valid_answers(
    judge: Judge,
    entries: Sequence[TraceEntry],
    answers: Sequence[Answer],
    other_questions: Mapping[str, str],
    counts: Counter[str],
) -> list[Answer]:
    """The answers to the judge's question on today's traces. Each label that is left out is added to `counts`."""
    current_traces = {(entry.id, entry.hash) for entry in entries}
    current_ids = {entry.id for entry in entries}
    valid = []
    for answer in answers:
        if answer.judge != judge.name or answer.of_pair:
            continue
        is_label = isinstance(answer, Label)  # A skip is left out too, but is not counted as a label.
        if (answer.trace_id, answer.trace_hash) not in current_traces:
            why = "was replaced" if answer.trace_id in current_ids else "has not been swept"
            counts[f"Labels left out because their trace {why}"] += is_label
        elif answer.queued and answer.origin.startswith(PLATFORM_ORIGIN):
            counts["Labels left out because they were imported from a platform as no random sample"] += is_label
        elif answer.queued:
            counts["Labels left out because they are from the queue, which is no random sample"] += is_label
        elif isinstance(answer, Label) and answer.level is not None and answer.scale != judge.rubric.scale:
            counts["Labels left out because they are on another scale"] += 1
        elif isinstance(answer, Label) and answer.rubric_version in other_questions:
            question = json.dumps(other_questions[answer.rubric_version], ensure_ascii=False)
            fix = f"if it was only reworded, add `reworded_from: {question}` to judges/{judge.name}.yaml"
            counts[f"{OTHER_QUESTION} ({fix})"] += 1
        else:
            valid.append(answer)
    return valid


def _carried_over(
    answers: Sequence[Answer], rubric: Rubric, earlier_versions: Mapping[str, int]
) -> tuple[list[Answer], set[str]]:
    """Turn into pass or fail the labels that were given on other levels than the rubric's, and name their versions.

    A level that kept its meaning is turned too: a weighted kappa on only some levels' labels would be biased.
    """
    given = {answer.rubric_version for answer in answers if isinstance(answer, Label)}
    others = {version for version in given if earlier_versions.get(version) != earlier_versions.get(rubric.version)}
    return [
        each.as_pass_or_fail(rubric.pass_level) if isinstance(each, Label) and each.rubric_version in others else each
        for each in answers
    ], others


def _labels_by_trace(answers: Iterable[Answer]) -> dict[str, list[Label]]:
    labels = defaultdict(list)
    for answer in one_each(answers):
        if isinstance(answer, Label):
            labels[answer.trace_id].append(answer)
    return dict(labels)


def _calibration_sample(labels: Sequence[Label], samples: Sequence[Sample]) -> Sample | None:
    """Choose the sample that a judge is measured on, or None for all the labels. It is the newest that has a label.

    A sample that only repeats earlier labels does not displace a larger one. Nor does a sample of one agent version,
    unless the other labels are too few for any decision.
    """
    traces = defaultdict[int | None, set[str]](set)
    for label in labels:
        traces[label.sample].add(label.trace_id)
    with_own_labels = {label.sample for label in labels if not label.is_repeat}
    recorded = {sample.number for sample in samples}
    chosen = None
    size = len({label.trace_id for label in labels if label.sample not in recorded})
    for sample in (each for each in samples if not each.agent_version):
        if sample.number in with_own_labels or 0 < len(traces[sample.number]) >= size:
            chosen = sample
            size = len(traces[sample.number])
    for sample in (each for each in samples if each.agent_version):
        if size < min(FEWEST_TO_CONFIRM, len(traces[sample.number])):
            chosen = sample
            size = len(traces[sample.number])
    return chosen


def _version_samples(
    judge: Judge,
    entries: Sequence[TraceEntry],
    answers: Sequence[Answer],
    samples: Sequence[Sample],
    spent: Collection[str],
) -> list[VersionSample]:
    """Each agent version's sample with the most labels. The labels on the `spent` traces are left out."""
    current = {(entry.id, entry.hash): entry for entry in entries}
    by_version: dict[str, VersionSample] = {}
    for sample in samples:
        if not sample.agent_version:
            continue
        labels = _labels_by_trace(answer for answer in answers if answer.sample == sample.number)
        passed = {name: consensus(each, judge.rubric).passed for name, each in labels.items() if name not in spent}
        members = sample.members[: max(sample.size, _MOST_RUNS_READ)]
        runs = list(filter(None, (current.get((member.trace_id, member.trace_hash)) for member in members)))
        earlier = by_version.get(sample.agent_version)
        if earlier is None or len(passed) >= len(earlier.passed):
            by_version[sample.agent_version] = VersionSample(sample, runs, passed)
    return list(by_version.values())
