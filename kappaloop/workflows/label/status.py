"""How far labelling has come, and how well annotators agree."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from kappaloop.annotation.conduct import Conduct, conduct_of_each
from kappaloop.annotation.consensus import one_each
from kappaloop.calibration.agreement import cohen_kappa
from kappaloop.calibration.annotators import krippendorff_alpha
from kappaloop.calibration.design import Design, group_keys
from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import Trust
from kappaloop.core.sample import Sample
from kappaloop.store.store import TraceEntry, open_store
from kappaloop.workflows.calibrate.assessment import Assessment, assess, choose
from kappaloop.workflows.calibrate.from_store import scores_in_store
from kappaloop.workflows.calibrate.label_pool import LabelPool, pools_of
from kappaloop.workflows.label.sample import drawn_samples
from kappaloop.workflows.swept import swept_judges
from kappaloop.workflows.workspace import Workspace


@dataclass(frozen=True)
class PairAgreement:
    """Cohen's kappa on pass or fail, over the traces that both labelled."""

    annotators: tuple[str, str]
    kappa: Estimate


@dataclass(frozen=True, kw_only=True)
class JudgeStatus:
    """Counts of traces, in the `sample` that calibration uses. `drawn` is None if it uses no sample.

    `unanswered` traces have only skips and "cannot tell". `more_traces` is how many to draw for `more_labels`.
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
    next_step: str
    more_labels: int | None
    more_traces: int | None


@dataclass(frozen=True)
class LabelStatus:
    judges: list[JudgeStatus]
    annotators: list[Conduct]


def label_status(workspace: Workspace) -> LabelStatus:
    """Read the store alone. Trust is that of each judge's best model, and no calibration file is written."""
    with open_store(workspace.store_path) as store:
        judges = swept_judges(store)
        entries = store.trace_entries()
        answers = store.answers()
        samples = drawn_samples(store)
        pools = pools_of(store, judges)
        all_judged = scores_in_store(store, pools)
    assessments = assess(all_judged, kappa_bar=workspace.config.kappa_bar, seed=0, rule=workspace.threshold_rule())
    statuses = []
    for name, pool in {pool.judge.name: pool for pool in pools}.items():
        rivals = [each for each in assessments if each.judged.name == name]
        # Before its first label, a judge waits on the newest sample.
        sample = pool.sample or (samples[-1] if samples and not pool.consensus else None)
        statuses.append(_judge_status(name, pool, sample, entries, choose(name, rivals).best or rivals[0]))
    return LabelStatus(statuses, conduct_of_each(one_each(answer for answer in answers if not answer.of_pair)))


def _judge_status(
    name: str, pool: LabelPool, sample: Sample | None, entries: Sequence[TraceEntry], best: Assessment
) -> JudgeStatus:
    agreed = pool.consensus.values()
    more = best.decision.more_labels
    drawn = sum(name in item.member.asks for item in sample.items) if sample else None
    more_traces = None
    if sample and drawn is not None and more is not None:
        waiting = max(0, drawn - len(agreed) - pool.unanswered - pool.taught)
        more_traces = _traces_for(max(0, more - waiting), name, sample)
    pairs, alpha = _agreement(name, pool, entries)
    return JudgeStatus(
        name=name,
        sample=sample.number if sample else None,
        drawn=drawn,
        labelled=len(agreed) + pool.taught,
        labelled_twice=sum(len(each.votes) > 1 for each in agreed),
        unanswered=pool.unanswered,
        disputed=sum(each.disputed for each in agreed),
        adjudicated=sum(each.adjudicated for each in agreed),
        pairs=pairs,
        alpha=alpha,
        model=best.model,
        trust=best.decision.trust,
        next_step=best.decision.next_step,
        more_labels=more,
        more_traces=more_traces,
    )


def _traces_for(labels: int, name: str, sample: Sample) -> int | None:
    """The size of the round that would ask this many more questions. None if the population has too few."""
    positions = [n for n, member in enumerate(sample.members[sample.size :], start=1) if name in member.asks]
    return [0, *positions][labels] if labels <= len(positions) else None


def _agreement(
    name: str, pool: LabelPool, entries: Sequence[TraceEntry]
) -> tuple[list[PairAgreement], Estimate | None]:
    if pool.sample:
        asked = {(member.trace_id, member.trace_hash) for member in pool.sample.members if name in member.asks}
        entries = [entry for entry in entries if (entry.id, entry.hash) in asked]
    is_labelled = np.array([entry.id in pool.consensus for entry in entries], dtype=bool)
    population = Design.of(len(entries), strata=pool.strata(entries), groups=group_keys([e.group for e in entries]))
    design = population.sampled(is_labelled).pooled()
    votes = [pool.consensus[entry.id].votes for entry in entries if entry.id in pool.consensus]

    shared: dict[tuple[str, str], list[int]] = {}
    for index, given in enumerate(votes):
        for pair in combinations(given, 2):
            shared.setdefault(pair, []).append(index)
    rng = np.random.default_rng(0)
    pairs = []
    for pair, items in sorted(shared.items()):
        first, second = ([votes[item][annotator] for item in items] for annotator in pair)
        pairs.append(
            PairAgreement(pair, cohen_kappa(first, second, scale=(0, 1), design=design[np.array(items)], rng=rng))
        )
    # More than one pair means more than two annotators.
    alpha = krippendorff_alpha([list(given.values()) for given in votes], design, rng=rng) if len(pairs) > 1 else None
    return pairs, alpha
