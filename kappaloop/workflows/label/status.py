"""Report how far labelling has come, and how well annotators agree with each other."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

import numpy as np

from kappaloop.annotation.conduct import Conduct, conduct_of_each
from kappaloop.annotation.consensus import one_each
from kappaloop.calibration.agreement import cohen_kappa
from kappaloop.calibration.annotators import krippendorff_alpha
from kappaloop.calibration.design import Design, group_keys
from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import Trust, Use
from kappaloop.core.sample import Sample
from kappaloop.core.standing import Standing
from kappaloop.core.version_labels import is_confirmed
from kappaloop.store.store import TraceEntry, open_store
from kappaloop.workflows.calibrate.assessment import Assessment, Choice, assess, choose
from kappaloop.workflows.calibrate.from_store import scores_in_store
from kappaloop.workflows.calibrate.pairs import Comparison
from kappaloop.workflows.calibrate.publishing import beside_its_file
from kappaloop.workflows.label.disputes import OpenDisputes, open_disputes
from kappaloop.workflows.label_pool import LabelPool, VersionSample, pools_of
from kappaloop.workflows.swept import swept_judges
from kappaloop.workflows.workspace import Workspace


@dataclass(frozen=True)
class PairAgreement:
    """How well two annotators agree on pass or fail (Cohen's kappa), over the traces that both labelled."""

    annotators: tuple[str, str]
    kappa: Estimate


@dataclass(frozen=True, kw_only=True)
class VersionStatus:
    """How far the labelling of one agent version's sample has come."""

    agent_version: str
    sample: int
    drawn: int
    labelled: int
    confirmed: bool


@dataclass(frozen=True, kw_only=True)
class JudgeStatus:
    """How far one judge's labelling has come, and whether the labels are enough to trust the judge.

    The counts are of traces, in the `sample` that calibration uses. `drawn` is None if it uses no sample.
    `unanswered` traces have only skips and "cannot tell". `alpha` is the agreement among all annotators
    (Krippendorff's alpha), where there are more than two. `more_traces` is how many to draw to get `more_labels`,
    and `draw_more` the command for it. `versions` has the progress of each sample of one agent version.
    Only the newest sample can grow. A `newer_sample` has been drawn for the judge, but has no label for it yet.
    The `standing` `is_as_saved` if the calibration file holds more than this store can measure.
    """

    name: str
    sample: int | None
    drawn: int | None
    labelled: int
    labelled_twice: int
    unanswered: int
    disputed: int
    adjudicated: int
    pairs: list[PairAgreement]
    alpha: Estimate | None
    model: str | None
    trust: Trust
    standing: Standing
    is_as_saved: bool
    more_labels: int | None
    more_traces: int | None
    draw_more: str | None
    newer_sample: int | None
    versions: list[VersionStatus]
    notes: list[str]

    @property
    def uses(self) -> list[Use]:
        return self.standing.uses

    @property
    def next_step(self) -> str:
        return self.standing.next_step

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | self.standing.as_json()


@dataclass(frozen=True)
class LabelStatus:
    """`disputes` are those of the samples that are in use, and `comparisons` those of each judge's best model."""

    judges: list[JudgeStatus]
    annotators: list[Conduct]
    disputes: list[OpenDisputes]
    comparisons: list[Comparison]

    def as_json(self) -> dict[str, Any]:
        return {
            "judges": [each.as_json() for each in self.judges],
            "annotators": list(map(asdict, self.annotators)),
            "disputes": list(map(asdict, self.disputes)),
            "comparisons": [each.as_json() for each in self.comparisons],
        }


def label_status(workspace: Workspace) -> LabelStatus:
    """Report on each judge and annotator, from the store alone. No calibration file is written.

    A judge's trust is that of its best model.
    """
    with open_store(workspace.store_path) as store:
        judges = swept_judges(workspace, store)
        entries = store.trace_entries()
        answers = store.answers()
        samples = [sample for sample in store.samples() if not sample.is_queue]
        pools = pools_of(workspace, store, judges)
        rule = workspace.threshold_rule()
        assessments = assess(scores_in_store(store, pools), kappa_bar=workspace.config.kappa_bar, seed=0, rule=rule)
        newest = next((sample for sample in reversed(samples) if not sample.agent_version), None)
        statuses = []
        comparisons = []
        for name in dict.fromkeys(judge.name for judge in judges):
            per_model = [assessment for assessment in assessments if assessment.judged.name == name]
            choice = beside_its_file(workspace, store, choose(name, per_model))
            pool = next(pool for pool in pools if pool.judge == choice.lead.judged.judge)
            sample = pool.sample
            if not sample and samples and not pool.consensus:
                sample = samples[-1]  # Before its first label, a judge waits on the newest sample.
            statuses.append(_judge_status(choice, pool, sample, entries, newest))
            comparisons += choice.lead.comparisons
    in_use = {each.sample for status in statuses for each in status.versions} | {each.sample for each in statuses}
    disputes = open_disputes([sample for sample in samples if sample.number in in_use], answers, entries)
    return LabelStatus(statuses, conduct_of_each(one_each(answers)), disputes, comparisons)


def _judge_status(
    choice: Choice, pool: LabelPool, sample: Sample | None, entries: Sequence[TraceEntry], newest: Sample | None
) -> JudgeStatus:
    name = choice.name
    best = choice.lead
    consensuses = pool.consensus.values()
    more_labels = best.decision.more_labels
    drawn = sum(name in item.member.asks for item in sample.items) if sample else None
    more_traces = None
    if sample and drawn is not None and more_labels is not None:
        drawn_but_unlabelled = max(0, drawn - len(consensuses) - pool.unanswered - pool.taught)
        more_traces = _traces_for(max(0, more_labels - drawn_but_unlabelled), name, sample)
    newer_sample = None
    if sample and newest and not sample.agent_version and sample.number < newest.number:
        more_traces = None if more_traces else more_traces
        newer_sample = newest.number if name in newest.rubrics else None
    pairs, alpha = _agreement(name, pool, entries)
    return JudgeStatus(
        name=name,
        sample=sample.number if sample else None,
        drawn=drawn,
        labelled=len(consensuses) + pool.taught,
        labelled_twice=sum(len(each.votes) > 1 for each in consensuses),
        unanswered=pool.unanswered,
        disputed=sum(each.disputed for each in consensuses),
        adjudicated=sum(each.adjudicated for each in consensuses),
        pairs=pairs,
        alpha=alpha,
        model=best.model,
        trust=best.decision.trust,
        standing=choice.in_file or best.standing,
        is_as_saved=choice.in_file is not None,
        more_labels=more_labels,
        more_traces=more_traces,
        draw_more=sample.command(more_traces) if sample and more_traces else None,
        newer_sample=newer_sample,
        versions=[_version_status(name, each, best) for each in pool.version_samples if name in each.sample.rubrics],
        notes=[*filter(None, [choice.file_warning]), *pool.notes],
    )


def _version_status(name: str, version_sample: VersionSample, best: Assessment) -> VersionStatus:
    sample = version_sample.sample
    drawn = [item.member.trace_id for item in sample.items if name in item.member.asks]
    return VersionStatus(
        agent_version=sample.agent_version or "",
        sample=sample.number,
        drawn=len(drawn),
        labelled=sum(trace_id in version_sample.passed or trace_id in best.judged.labels for trace_id in drawn),
        confirmed=is_confirmed(sample.agent_version, best.version_labels),
    )


def _traces_for(labels: int, name: str, sample: Sample) -> int | None:
    """Return how many more traces to draw to get this many labels for the judge, or None if too few are left."""
    if labels == 0:
        return 0
    undrawn = sample.members[sample.size :]
    positions = [position for position, member in enumerate(undrawn, start=1) if name in member.asks]
    return positions[labels - 1] if labels <= len(positions) else None


def _agreement(
    name: str, pool: LabelPool, entries: Sequence[TraceEntry]
) -> tuple[list[PairAgreement], Estimate | None]:
    """Measure the agreement of each pair of annotators, and of all of them together if there are more than two."""
    if pool.sample:
        asked = {(member.trace_id, member.trace_hash) for member in pool.sample.members if name in member.asks}
        entries = [entry for entry in entries if (entry.id, entry.hash) in asked]
    is_labelled = np.array([entry.id in pool.consensus for entry in entries], dtype=bool)
    groups = group_keys([entry.group for entry in entries])
    population = Design.of(len(entries), strata=pool.strata(entries), groups=groups)
    design = population.sampled(is_labelled).pooled()
    votes = [pool.consensus[entry.id].votes for entry in entries if entry.id in pool.consensus]

    labelled_by_both: dict[tuple[str, str], list[int]] = {}
    for index, given in enumerate(votes):
        for pair in combinations(given, 2):
            labelled_by_both.setdefault(pair, []).append(index)
    rng = np.random.default_rng(0)
    pairs = []
    for pair, items in sorted(labelled_by_both.items()):
        first, second = ([votes[item][annotator] for item in items] for annotator in pair)
        kappa = cohen_kappa(first, second, scale=(0, 1), design=design[np.array(items)], rng=rng)
        pairs.append(PairAgreement(pair, kappa))
    # More than one pair means more than two annotators.
    alpha = krippendorff_alpha([list(given.values()) for given in votes], design, rng=rng) if len(pairs) > 1 else None
    return pairs, alpha
