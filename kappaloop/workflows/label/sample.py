"""Draw a sample of traces for people to label, and extend it round by round."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kappaloop.annotation.sampling import draw_order, stratify
from kappaloop.core.errors import InputError, suggest
from kappaloop.core.extras import judged_hash
from kappaloop.core.judge import Judge
from kappaloop.core.label import Label
from kappaloop.core.notes import counted
from kappaloop.core.rubric import Rubric
from kappaloop.core.sample import Member, Sample
from kappaloop.core.sample_loss import loss_notes
from kappaloop.core.verdict import Verdict
from kappaloop.core.version_labels import FEWEST_TO_CONFIRM, NAME_THE_VERSION, USUAL_TO_CONFIRM
from kappaloop.store.locks import alone
from kappaloop.store.store import Store, open_store
from kappaloop.workflows.held_out import Ledger
from kappaloop.workflows.saved_judge.saved import saved_judges
from kappaloop.workflows.swept import JudgedTraces, swept_judges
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
            "agent_version": sample.agent_version,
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
    agent_version: str | None = None,
) -> SampleRound:
    """Add `size` traces to the newest sample. With `new`, or with no sample yet, start a sample first.

    With `agent_version`, the sample is a uniform one of that version's runs, and is kept apart from the others.
    """
    agent_version = agent_version or None
    with open_store(workspace.store_path) as store, alone(store.engine, "samples"):
        judges = swept_judges(workspace, store, names)
        all_samples = store.samples()
        samples = [each for each in all_samples if not each.is_queue and each.agent_version == agent_version]
        notes: list[str] = []
        if new or not samples:
            blank = Sample(
                number=len(all_samples) + 1,
                seed=seed or 0,
                uniform=bool(uniform or agent_version),
                twice=DEFAULT_TWICE if twice is None else twice,
                rubrics={},
                members=(),
                agent_version=agent_version,
            )
            sample, notes = _frozen(blank, store, _as_calibrated(workspace, judges, names) if agent_version else judges)
        else:
            sample = samples[-1]
            _refuse_changes(sample, uniform=uniform, twice=twice, seed=seed)
            if names and {judge.name for judge in judges} != set(sample.rubrics):
                raise InputError(f"Sample {sample.number} has other judges. Leave out --judge, or pass --new.")
        left = len(sample.members) - sample.size
        if left == 0:
            raise InputError(f"Sample {sample.number} already holds all its traces. Sweep more, then pass --new.")
        usual = USUAL_TO_CONFIRM if agent_version else math.ceil(round(DEFAULT_SHARE * len(sample.members), 6))
        added = min(size or usual, left)
        turn = 1 + max((each.turn for each in all_samples), default=0)
        sample = replace(sample, rounds=(*sample.rounds, sample.size + added), turn=turn)
        store.put_sample(sample)
        drawn = SampleRound(sample, added, notes)
        if size and size > left:
            notes.append(f"Only {left} traces were left to draw.")
        if not agent_version:
            notes += _labels_at_risk(store, drawn, judges)
        return replace(drawn, notes=[*notes, *_advice(drawn, judges), *outdated_notes(workspace, sample)])


def _advice(drawn: SampleRound, judges: Sequence[Judge]) -> Iterator[str]:
    """What is worth knowing before people spend time on the sample."""
    sample = drawn.sample
    too_few = [name for name, count in drawn.questions.items() if count < FEWEST_TO_CONFIRM]
    if sample.agent_version and too_few:
        yield f"Confirming a version takes {FEWEST_TO_CONFIRM} labels. Draw more for {', '.join(too_few)}."
    informed = [name for name, rubric in sample.rubrics.items() if "expected" in rubric.sees]
    if 0 < len(informed) < len(sample.rubrics) and len(sample.rounds) == 1:
        yield (
            f"The expected answer is shown for {', '.join(informed)}, after the other questions. To keep it off their "
            "page altogether, draw a sample for each with --new --judge NAME."
        )
    has_several_models = len({(judge.name, judge.model) for judge in judges}) > len({judge.name for judge in judges})
    if has_several_models and not sample.uniform and len(sample.rounds) == 1:
        yield "For a vote of your models to decide when sure, draw with --new --uniform before people label."


def _labels_at_risk(store: Store, drawn: SampleRound, judges: Sequence[Judge]) -> Iterator[str]:
    """Say which stored labels this sample will displace, and which of its own cannot test today's judges."""
    sample = drawn.sample
    answers = store.answers() if len(sample.rounds) == 1 else []
    outside = {
        each.trace_id
        for each in answers
        if isinstance(each, Label) and each.judge in sample.rubrics and not each.sample and not each.of_pair
    }
    if len(outside) > sample.size:
        yield (
            f"Once labelled, this sample takes the place of the labels that you imported on {len(outside):,} runs. "
            "If those were a uniform random sample, draw with --new --uniform, and `calibrate --uniform` uses both."
        )
    ledger = Ledger(store, store.trace_entries())
    added = {member.trace_id for member in sample.members[sample.size - drawn.added : sample.size]}
    for judge in {judge.name: judge for judge in judges}.values():
        if spent := added & ledger.spent(judge).keys():
            yield (
                f"{len(spent):,} of these runs cannot test this version of {judge.name}, as labels in their groups "
                "have been shown. For runs that can, sweep new ones and then pass --new."
            )


def sample_to_label(store: Store, *, number: int | None = None, queue: bool = False) -> Sample:
    """Return the sample with this number, or else the queue, or else the sample that was drawn from last."""
    if number and queue:
        raise InputError("--sample and --queue are two things to label. Give one of them.")
    samples = [sample for sample in store.samples() if sample.is_queue == queue]
    if not samples and queue:
        raise InputError("The queue is empty. `kappaloop queue` fills it.")
    if not samples:
        raise InputError("No sample has been drawn. Run `kappaloop sample` first.")
    if named := [sample for sample in samples if number in (None, sample.number)]:
        return max(named, key=lambda sample: (sample.turn, sample.number))
    raise InputError(f"--sample: there is no sample {number}. There are: {', '.join(str(s.number) for s in samples)}.")


def outdated_notes(workspace: Workspace, sample: Sample) -> list[str]:
    """Note what has changed since the sample was drawn: forgotten runs, and rubrics. Annotators see the old ones."""
    today = {name: workspace.catalogue.rubric(name) for name in sample.rubrics if name in workspace.catalogue.names}
    return loss_notes(sample) + [
        f"The rubric of {name} has changed, but sample {sample.number} keeps asking the old one. "
        "To ask the new one, sweep and then run `kappaloop sample --new`."
        for name, rubric in today.items()
        if rubric.version != sample.rubrics[name].version
    ]


def _as_calibrated(workspace: Workspace, swept: Sequence[Judge], names: Sequence[str]) -> list[Judge]:
    """The judges whose rates a version's labels are for: the calibrated ones, if there are any."""
    saved = {each.name: each for each in saved_judges(workspace, None)[0].values()}
    wanted = [judge for judge in swept if judge.name in saved or names] or swept
    return [each for judge in wanted for each in (saved[judge.name].rule.members if judge.name in saved else [judge])]


def _frozen(sample: Sample, store: Store, judges: Sequence[Judge]) -> tuple[Sample, list[str]]:
    """Fix the traces that a new sample can draw from and the order of drawing, and note any that are left out.

    A question is asked only of the traces that its judge was asked about, since a label is of no use without a verdict.
    Unless the sample is uniform, traces are put in strata by their judges' scores and by whether they have a plan.
    """
    position = {judge: at for at, judge in enumerate(store.judges())}
    latest = {judge.name: judge for judge in sorted(judges, key=lambda judge: position.get(judge, -1))}
    rubrics: dict[str, Rubric] = {judge.name: latest[judge.name].rubric for judge in judges}
    procedures = {
        name: text
        for name, rubric in rubrics.items()
        if "procedure" in rubric.requires and (text := latest[name].settings.procedure)
    }
    verdicts = {name: _verdicts_by_trace(store, {each for each in judges if each.name == name}) for name in rubrics}
    members = []
    scores = []
    versions = set[str]()
    counts = Counter[str]()
    for trace in JudgedTraces(store):
        versions.add(trace.agent_version or "")
        if sample.agent_version not in (None, trace.agent_version):
            continue
        applies = [name for name in rubrics if not rubrics[name].why_not_applicable(trace, procedures.get(name))]
        own = {name: verdicts[name].get(judged_hash(rubrics[name], trace), []) for name in rubrics}
        asks = tuple(name for name in applies if own[name])
        for name in applies:
            if name not in asks:
                counts[f"Traces that {name} has not scored, and that are not asked its question"] += 1
            elif all(verdict.score is None for verdict in own[name]):
                counts[f"Traces on which {name} has an error, whose labels count once a sweep has scored them"] += 1
        if asks:
            members.append(Member(trace_id=trace.id, trace_hash=trace.hash, stratum=0, asks=asks))
            scores.append([_mean_score(own[name]) for name in rubrics])
    if not members:
        raise InputError(_why_empty(sample.agent_version, sorted(versions - {""})))
    strata = np.zeros(len(members), dtype=np.intp)
    if not sample.uniform:
        has_plan = [any("plan" in rubrics[name].requires for name in member.asks) for member in members]
        strata = stratify(np.array(scores), np.array(has_plan))
    question_counts = np.array([len(member.asks) for member in members])
    # The number is part of the seed, so that a new sample does not repeat the last one.
    order = draw_order(strata, question_counts, rng=np.random.default_rng([sample.seed, sample.number]))
    in_draw_order = tuple(replace(members[index], stratum=int(strata[index])) for index in order)
    return replace(sample, rubrics=rubrics, members=in_draw_order, procedures=procedures), list(counted(counts))


def _why_empty(agent_version: str | None, versions: Sequence[str]) -> str:
    if agent_version is None:
        return "No swept judge applies to any trace, so there is nothing to label. Sweep other traces."
    sweep = "`kappaloop sweep RUNS --calibration calibration`"
    if not versions:
        return f"The swept runs name no agent version. {NAME_THE_VERSION} Then run {sweep}."
    problem = f"No swept run has the agent version {agent_version!r}."
    if agent_version in versions:
        problem = f"No calibrated judge has scored a run of the agent version {agent_version!r}."
    else:
        problem += f" {suggest(agent_version, versions)}"
    return f"{problem} Sweep its runs first: {sweep}."


def _verdicts_by_trace(store: Store, judge_per_model: Iterable[Judge]) -> dict[str, list[Verdict]]:
    """Each model's first verdict on each trace to which the judge applies, by the hash in its key."""
    verdicts = defaultdict(list)
    for verdict in store.verdicts(judge_per_model).values():
        if (verdict.order, verdict.repeat) == ("original", 0) and verdict.status != "not_applicable":
            verdicts[verdict.key.trace_hash].append(verdict)
    return dict(verdicts)


def _mean_score(verdicts: Iterable[Verdict]) -> float:
    scores = [verdict.score for verdict in verdicts if verdict.score is not None]
    return math.fsum(scores) / len(scores) if scores else math.nan


def _refuse_changes(sample: Sample, **options: object) -> None:
    """Refuse an option whose value differs from the one that the sample was drawn with."""
    for name, value in options.items():
        if value is not None and value != getattr(sample, name):
            raise InputError(
                f"--{name} was fixed when sample {sample.number} was drawn. Leave it out to add a round, or pass --new."
            )
