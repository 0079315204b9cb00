"""A swept judge's verdicts, joined with its labels."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from kappaloop.calibration.design import Design, group_keys
from kappaloop.calibration.evidence import Grades, Observations
from kappaloop.core.arrays import Floats
from kappaloop.core.notes import NO_VALUE, counted
from kappaloop.core.price import Price
from kappaloop.core.verdict import Order, Tally, Verdict, VerdictKey
from kappaloop.store.store import Store, TraceEntry
from kappaloop.workflows.calibrate.assessment import JudgeScores
from kappaloop.workflows.calibrate.label_pool import LabelPool
from kappaloop.workflows.calibrate.pairs import JudgedPairs
from kappaloop.workflows.calibrate.trace_facts import facts_of, same_model


def scores_in_store(
    store: Store, pools: Sequence[LabelPool], slices: Sequence[str] = (), *, prices: Mapping[str, Price] | None = None
) -> list[JudgeScores]:
    """All that the store knows of each pool's judge. `slices` are metadata keys. `prices` reprice the stored tokens."""
    entries = store.trace_entries()
    facts = facts_of(store.traces(), slices)
    pairs = store.current_pairs()
    answers = store.answers() if pairs else []
    all_judged = []
    for pool in pools:
        judge = pool.judge
        stored = store.verdicts([pool.judge])
        judged = _judged(pool, entries, stored, (prices or {}).get(judge.model))
        own = [facts[verdict.trace_id] for verdict in judged.verdicts]
        versions = [each.agent_version or NO_VALUE for each in own]
        models = [each.model for each in own]
        all_judged.append(
            replace(
                judged,
                slices={key: [each.slices[key] for each in own] for key in (own[0].slices if own else ())},
                versions=versions if set(versions) - {NO_VALUE} else (),
                is_own=_floats(same_model(model, judge.model) if model else None for model in models)
                if any(models)
                else None,
                pairs=JudgedPairs.of(judge, pairs, stored, answers, facts),
                probes=store.probes(judge),
            )
        )
    return all_judged


def _judged(
    pool: LabelPool, entries: Sequence[TraceEntry], stored: Mapping[VerdictKey, Verdict], price: Price | None
) -> JudgeScores:
    judge = pool.judge

    def verdict(entry: TraceEntry, order: Order = "original", repeat: int = 0) -> Verdict | None:
        return stored.get(VerdictKey(judge.fingerprint, entry.hash, order, repeat))

    def scores(order: Order, repeat: int) -> Floats:
        return _floats(found.score if found else None for found in (verdict(entry, order, repeat) for entry in judged))

    # The original order and the first asking: what the imported judge will do.
    judged = {entry: found for entry in entries if (found := verdict(entry))}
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
    observations = Observations(
        scores=scores("original", 0),
        swapped=scores("swapped", 0),
        repeated=scores("original", 1),
        human=_floats(answer.passed if answer else None for answer in human),
        at_pass_level=np.array([judge.passes_rubric(each) for each in verdicts], dtype=bool),
        pass_level=judge.rubric_threshold,
        grades=grades,
        strata=strata,
        votes=[list(answer.votes.values()) if answer else [] for answer in human],
        population=Design.of(len(judged), groups=group_keys([entry.group for entry in judged])),
    )
    costs = _floats(price.cost(each.usage) if price else each.usage.cost for each in verdicts)
    statuses = {entry.id: each.status for entry, each in judged.items()}
    latecomers = int((~np.isnan(observations.scores)).sum()) - len(observations.eligible)
    return JudgeScores(
        sample=pool.sample.number if pool.sample else None,
        name=judge.name,
        judge=judge,
        observations=observations,
        verdicts=[replace(found, trace_id=entry.id) for entry, found in judged.items()],
        labels=pool.labels,
        tally=Tally.of(verdicts),
        cost_per_1000=float(1000 * costs.mean()) if len(costs) and not np.isnan(costs).any() else None,
        notes=(
            *pool.notes,
            *counted({"Traces that came after the sample, and so are not in kappa or the pass rate": latecomers}),
            *_verdict_notes(verdicts, Counter(statuses.get(trace_id) for trace_id in answers)),
        ),
    )


def _verdict_notes(verdicts: Sequence[Verdict], labelled: Mapping[str | None, int]) -> tuple[str, ...]:
    notes = [note for verdict in verdicts if verdict.status == "scored" for note in verdict.notes]
    counts = {
        "Labelled traces left out because the judge does not apply": labelled["not_applicable"],
        "Labelled traces left out because the verdict is an error (sweep again to retry)": labelled["error"],
        "Labelled traces left out because this judge has not swept them": labelled[None],
        "Traces shortened for the judge": sum(note.startswith("shortened") for note in notes),
        **Counter(f"Verdicts for which {note}" for note in notes if "was dropped" in note),
    }
    return counted(counts)


def _floats(values: Iterable[float | None]) -> Floats:
    return np.array(list(values), dtype=float)
