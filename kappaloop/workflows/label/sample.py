"""Draw a sample of traces for people to label, and extend it round by round."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kappaloop.annotation.sampling import draw_order, stratify
from kappaloop.core.errors import InputError
from kappaloop.core.judge import Judge
from kappaloop.core.rubric import Rubric
from kappaloop.core.sample import Member, Sample
from kappaloop.core.verdict import VerdictKey
from kappaloop.store.store import Store, open_store
from kappaloop.workflows.swept import swept_judges
from kappaloop.workflows.workspace import Workspace

DEFAULT_SHARE = 0.2
DEFAULT_TWICE = 0.25


@dataclass(frozen=True)
class SampleRound:
    """A sample as it stands after a round of drawing. `added` counts the traces that the round drew."""

    sample: Sample
    added: int
    notes: list[str]

    @property
    def questions(self) -> dict[str, int]:
        """For each judge, the number of drawn traces that its question applies to."""
        counts = Counter(judge for item in self.sample.items for judge in item.member.asks)
        return {judge: counts[judge] for judge in self.sample.rubrics}

    def as_json(self) -> dict[str, Any]:
        sample = self.sample
        sizes = Counter(member.stratum for member in sample.members)
        drawn = Counter(item.member.stratum for item in sample.items)
        return {
            "sample": sample.number,
            "round": len(sample.rounds),
            "added": self.added,
            "size": sample.size,
            "population": len(sample.members),
            "seed": sample.seed,
            "uniform": sample.uniform,
            "twice": sample.twice,
            "strata": [{"size": size, "drawn": drawn[stratum]} for stratum, size in sorted(sizes.items())],
            "questions": self.questions,
            "trace_ids": [item.member.trace_id for item in sample.items],
            "notes": self.notes,
        }


def draw_round(
    workspace: Workspace,
    *,
    size: int | None = None,
    new: bool = False,
    uniform: bool | None = None,
    twice: float | None = None,
    seed: int | None = None,
    names: Sequence[str] = (),
) -> SampleRound:
    """Add `size` traces to the newest sample. With `new`, or with no sample yet, start a sample first."""
    with open_store(workspace.store_path) as store:
        judges = swept_judges(store, names)
        samples = drawn_samples(store)
        if new or not samples:
            twice_share = DEFAULT_TWICE if twice is None else twice
            sample = _new_sample(
                store, judges, number=len(store.samples()) + 1, uniform=bool(uniform), twice=twice_share, seed=seed or 0
            )
        else:
            sample = samples[-1]
            _refuse_changes(sample, uniform=uniform, twice=twice, seed=seed)
            if names and {judge.name for judge in judges} != set(sample.rubrics):
                raise InputError(f"Sample {sample.number} has other judges. Leave out --judge, or pass --new.")
        left = len(sample.members) - sample.size
        if left == 0:
            raise InputError(f"Sample {sample.number} already holds all its traces. Sweep more, then pass --new.")
        added = min(size or math.ceil(round(DEFAULT_SHARE * len(sample.members), 6)), left)
        sample = replace(sample, rounds=(*sample.rounds, sample.size + added))
        store.put_sample(sample)
        notes = [f"Only {left} traces were left to draw."] if size and size > left else []
        return SampleRound(sample, added, notes + outdated_notes(workspace, sample))


def drawn_samples(store: Store) -> list[Sample]:
    """Return the samples that were drawn at random, which leaves out the queues."""
    return [sample for sample in store.samples() if not sample.is_queue]


def newest_sample(store: Store, *, queue: bool = False) -> Sample:
    if samples := [sample for sample in store.samples() if sample.is_queue == queue]:
        return samples[-1]
    if queue:
        raise InputError("The queue is empty. `kappaloop queue` fills it.")
    raise InputError("No sample has been drawn. Run `kappaloop sample` first.")


def outdated_notes(workspace: Workspace, sample: Sample) -> list[str]:
    """Return a note for each judge whose rubric has changed since the sample was drawn. Annotators see the old one."""
    today = {name: workspace.catalogue.rubric(name) for name in sample.rubrics if name in workspace.catalogue.names}
    return [
        f"The rubric of {name} has changed, but sample {sample.number} keeps asking the old one. "
        "To ask the new one, sweep and then run `kappaloop sample --new`."
        for name, rubric in today.items()
        if rubric.version != sample.rubrics[name].version
    ]


def _new_sample(
    store: Store, judges: Sequence[Judge], *, number: int, uniform: bool, twice: float, seed: int
) -> Sample:
    """Start a sample, by fixing the traces that it can draw from and the order in which rounds will draw them.

    Unless it is `uniform`, traces are put in groups (strata) by their judges' scores and by whether they have a plan.
    """
    last_swept = {judge.name: judge for judge in store.current_judges()}
    rubrics: dict[str, Rubric] = {judge.name: last_swept[judge.name].rubric for judge in judges}
    procedures = {
        name: text
        for name, rubric in rubrics.items()
        if "procedure" in rubric.requires and (text := last_swept[name].settings.procedure)
    }
    members = []
    has_plan = []
    for trace in store.traces():
        asks = tuple(
            name for name, rubric in rubrics.items() if not rubric.why_not_applicable(trace, procedures.get(name))
        )
        if asks:
            members.append(Member(trace_id=trace.id, trace_hash=trace.hash, stratum=0, asks=asks))
            has_plan.append(any("plan" in rubrics[name].requires for name in asks))
    if not members:
        raise InputError("No swept judge applies to any trace, so there is nothing to label. Sweep other traces.")
    strata = np.zeros(len(members), dtype=np.intp)
    if not uniform:
        scores = [_mean_scores(store, [judge for judge in judges if judge.name == name], members) for name in rubrics]
        strata = stratify(np.array(scores).T, np.array(has_plan))
    question_counts = np.array([len(member.asks) for member in members])
    # The number is part of the seed, so that a new sample does not repeat the last one.
    order = draw_order(strata, question_counts, rng=np.random.default_rng([seed, number]))
    in_draw_order = tuple(replace(members[index], stratum=int(strata[index])) for index in order)
    return Sample(
        number=number,
        seed=seed,
        uniform=uniform,
        twice=twice,
        rubrics=rubrics,
        members=in_draw_order,
        procedures=procedures,
    )


def _mean_scores(store: Store, judge_per_model: Sequence[Judge], members: Sequence[Member]) -> list[float]:
    """Return each trace's score, averaged over the models of one judge. It is NaN where no model gave one."""
    stored = store.verdicts(judge_per_model)
    means = []
    for member in members:
        verdicts = (
            stored.get(VerdictKey(judge.fingerprint, member.trace_hash, "original", 0)) for judge in judge_per_model
        )
        scores = [verdict.score for verdict in verdicts if verdict and verdict.score is not None]
        means.append(sum(scores) / len(scores) if scores else math.nan)
    return means


def _refuse_changes(sample: Sample, **options: object) -> None:
    """Refuse an option whose value differs from the one that the sample was drawn with."""
    for name, value in options.items():
        if value is not None and value != getattr(sample, name):
            raise InputError(
                f"--{name} was fixed when sample {sample.number} was drawn. Leave it out to add a round, or pass --new."
            )
