"""Joining a swept judge's stored verdicts with its labels."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from kappaloop.calibration.design import Design, group_keys
from kappaloop.calibration.evidence import Grades, Marking, Observations
from kappaloop.calibration.steps import MarkedRun
from kappaloop.core.arrays import Floats
from kappaloop.core.extras import judged_hash
from kappaloop.core.notes import NO_VALUE, counted
from kappaloop.core.price import Price
from kappaloop.core.verdict import Order, Tally, Verdict, VerdictKey
from kappaloop.core.verdict_notes import kind_of_note
from kappaloop.store.store import Store, TraceEntry
from kappaloop.workflows.calibrate.assessment import JudgeScores
from kappaloop.workflows.calibrate.pairs import JudgedPairs
from kappaloop.workflows.calibrate.trace_facts import TraceFacts, facts_of, same_model
from kappaloop.workflows.held_out import Ledger
from kappaloop.workflows.label_pool import LabelPool


def scores_in_store(
    store: Store, pools: Sequence[LabelPool], slices: Sequence[str] = (), *, prices: Mapping[str, Price] | None = None
) -> list[JudgeScores]:
    """Gather all that the store knows of each pool's judge, ready to be measured.

    `slices` are the metadata keys to split kappa by. For a model in `prices`, cost is worked out afresh from the stored
    tokens. A judge whose pool certifies it is entered in the ledger.
    """
    entries = store.trace_entries()
    ledger = Ledger(store, entries)
    facts = facts_of(store.traces(), slices)
    pairs = store.current_pairs()
    answers = store.answers() if pairs else []
    all_judged = []
    for pool in pools:
        judge = pool.judge
        stored = store.verdicts([pool.judge])
        judged = _scores_and_labels(pool, entries, facts, stored, (prices or {}).get(judge.model))
        judged_facts = [facts[verdict.trace_id] for verdict in judged.verdicts]
        slice_keys = judged_facts[0].slices if judged_facts else ()
        versions = [each.agent_version or NO_VALUE for each in judged_facts]
        agent_models = [each.model for each in judged_facts]
        tested = [judged.verdicts[item].trace_id for item in judged.observations.labelled]
        is_own = None
        if any(agent_models):
            is_own = _floats(same_model(model, judge.model) if model else None for model in agent_models)
        all_judged.append(
            replace(
                judged,
                slices={key: [each.slices[key] for each in judged_facts] for key in slice_keys},
                versions=versions if set(versions) - {NO_VALUE} else (),
                is_own=is_own,
                attempt=ledger.enter(judge, tested) if pool.certifies else 1,
                pairs=JudgedPairs.of(judge, pairs, stored, answers, facts),
                probes=store.probes(judge),
            )
        )
    return all_judged


def _scores_and_labels(
    pool: LabelPool,
    entries: Sequence[TraceEntry],
    facts: Mapping[str, TraceFacts],
    stored: Mapping[VerdictKey, Verdict],
    price: Price | None,
) -> JudgeScores:
    judge = pool.judge

    hashes = {entry.id: judged_hash(judge.rubric, facts[entry.id].keyed) for entry in entries}

    def verdict_on(entry: TraceEntry, order: Order = "original", repeat: int = 0) -> Verdict | None:
        return stored.get(VerdictKey(judge.fingerprint, hashes[entry.id], order, repeat))

    def scores(order: Order, repeat: int) -> Floats:
        asked = (verdict_on(entry, order, repeat) for entry in judged)
        return _floats(verdict.score if verdict else None for verdict in asked)

    # Measure the first asking in the original order, because that is what the saved judge will do in use.
    judged = {entry: verdict for entry in entries if (verdict := verdict_on(entry))}
    answers = pool.consensus
    strata = pool.strata(judged)
    human = [answers.get(entry.id) for entry in judged]
    verdicts = list(judged.values())
    rubric = judge.rubric
    grades = None
    if len(rubric.scale) > 2 and any(answer and answer.level is not None for answer in human):
        grades = Grades(
            human=_floats(answer.level if answer else None for answer in human),
            judge=_floats(None if each.score is None else rubric.nearest_level(each.score) for each in verdicts),
            scale=rubric.scale,
        )
    marked = [
        MarkedRun(answer.marks, verdict.marks) if answer and answer.marks is not None else None
        for answer, verdict in zip(human, verdicts, strict=True)
    ]
    observations = Observations(
        scores=scores("original", 0),
        swapped=scores("swapped", 0),
        repeated=scores("original", 1),
        human=_floats(answer.passed if answer else None for answer in human),
        at_pass_level=np.array([judge.passes_rubric(each) for each in verdicts], dtype=bool),
        pass_level=judge.rubric_threshold,
        grades=grades,
        marking=Marking(rubric.judged, marked) if rubric.judged.is_marked else None,
        strata=strata,
        votes=[list(answer.votes.values()) if answer else [] for answer in human],
        population=Design.of(len(judged), groups=group_keys([entry.group for entry in judged])),
    )
    corrected = pool.with_corrections
    costs = _floats(price.cost(each.usage) if price else each.usage.cost for each in verdicts)
    statuses = {entry.id: each.status for entry, each in judged.items()}
    labelled = {*answers, *(trace_id for sample in pool.version_samples for trace_id in sample.passed)}
    labelled_by_status = Counter[str | None](statuses.get(trace_id) for trace_id in labelled)
    notes_on_unscored = _notes_on_unscored(labelled_by_status)
    latecomers = int((~np.isnan(observations.scores)).sum()) - len(observations.eligible)
    return JudgeScores(
        sample=pool.sample.number if pool.sample else None,
        sample_version=pool.sample.agent_version if pool.sample else None,
        version_samples=pool.version_samples,
        name=judge.name,
        judge=judge,
        observations=observations,
        verdicts=[replace(verdict, trace_id=entry.id) for entry, verdict in judged.items()],
        labels=pool.labels,
        corrected_labels=corrected.labels if corrected else None,
        corrected=replace(
            observations,
            human=_floats(each.passed if (each := corrected.consensus.get(entry.id)) else None for entry in judged),
            strata=corrected.strata(judged),
            grades=None,
            votes=None,
            marking=None,
        )
        if corrected
        else None,
        tally=Tally.of(verdicts),
        cost_per_1000=float(1000 * costs.mean()) if len(costs) and not np.isnan(costs).any() else None,
        notes=(
            *pool.notes,
            *counted({"Traces outside the sample, and so not in kappa or the overall pass rate": latecomers}),
            *notes_on_unscored,
            *counted({"Labelled traces left out because this judge has not swept them": labelled_by_status[None]}),
            *_verdict_notes(verdicts),
        ),
        notes_on_unscored=notes_on_unscored,
    )


def _notes_on_unscored(labelled_by_status: Mapping[str | None, int]) -> tuple[str, ...]:
    not_applicable = labelled_by_status["not_applicable"]
    errors = labelled_by_status["error"]
    counts = {
        "Labelled traces left out because the judge does not apply": not_applicable,
        "Labelled traces left out because the verdict is an error (sweep again to retry)": errors,
    }
    return counted(counts)


def _verdict_notes(verdicts: Sequence[Verdict]) -> tuple[str, ...]:
    notes = [note for verdict in verdicts if verdict.status == "scored" for note in verdict.notes]
    counts = {
        "Traces shortened for the judge": sum(kind_of_note(note) == "shortened" for note in notes),
        **Counter(f"Verdicts for which {note}" for note in notes if kind_of_note(note) == "dropped_setting"),
    }
    return counted(counts)


def _floats(values: Iterable[float | None]) -> Floats:
    """Make an array in which None becomes NaN."""
    return np.array(list(values), dtype=float)
