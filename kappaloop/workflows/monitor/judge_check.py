"""Asking a calibrated judge its old questions again, and comparing what it sees now with what it saw then."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from kappaloop.core.errors import InputError, ModelAccessError, suggest
from kappaloop.core.measurement import Measured
from kappaloop.core.period import ALL_TIME, DAY, Period, moment_at
from kappaloop.core.verdict import Verdict
from kappaloop.files.cells import identifier
from kappaloop.monitoring.judge_drift import (
    LEAST_ANCHORS,
    USUAL_ANCHORS,
    Anchor,
    DriftFinding,
    JudgeAnswer,
    Shape,
    Watch,
    compare_answers,
    compare_traffic,
    fresh_sample_size,
)
from kappaloop.store.store import Store
from kappaloop.workflows.calibrate.label_pool import pools_of
from kappaloop.workflows.measure.run import Scoring
from kappaloop.workflows.measure.timeline import Timeline
from kappaloop.workflows.measure.verdicts import NOT_APPLICABLE
from kappaloop.workflows.saved_judge.rule import for_rates
from kappaloop.workflows.saved_judge.saved import METRIC_PREFIX, SavedJudge
from kappaloop.workflows.sweep.judging import CallOptions, Judging
from kappaloop.workflows.workspace import Workspace

_SHAPES_KEPT = 1000


@dataclass(frozen=True)
class JudgeCheck:
    judge: SavedJudge
    model: DriftFinding
    traffic: DriftFinding

    @property
    def drifted(self) -> bool | None:
        return bool(self.model.changed or self.traffic.changed) or self.model.changed

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.judge.name,
            "drifted": self.drifted,
            "model": self.model._asdict(),
            "traffic": self.traffic._asdict(),
            "fresh_sample": _fresh_sample(self.judge) if self.drifted else None,
        }


def check_judge(timeline: Timeline, name: str, period: Period, call_options: CallOptions) -> JudgeCheck:
    """With no period, the traffic is that of the week up to the latest run. It leaves the monitor's records alone."""
    judge = calibrated(timeline.scoring, name, where="--judge")
    store = timeline.store
    watch = watch_of(judge, store, {}, USUAL_ANCHORS)
    if period == ALL_TIME and (latest := store.measurements.latest_start()) is not None:
        period = Period(since=moment_at(latest - 7 * DAY))
    model = ask_again(timeline.workspace, store, judge, watch, call_options)
    return JudgeCheck(judge, model, check_traffic(judge, watch, timeline.runs(period)))


def calibrated(scoring: Scoring, name: str, *, where: object) -> SavedJudge:
    known = {each.name: each for each in scoring.judges.values() if each.evidence}
    if (found := known.get(identifier(name.removeprefix(METRIC_PREFIX)))) is None:
        fix = suggest(name, known) if known else "Run `kappaloop calibrate` first."
        raise InputError(f"{where}: calibration/ has no usable file for the judge {name!r}. {fix}")
    return found


def watch_of(judge: SavedJudge, store: Store, watches: dict[str, Watch], size: int) -> Watch:
    """The monitor's record of this judge. Its labelled traces are chosen once, and again after a new calibration."""
    watch = judge.watch_in(watches)
    if watch and watch.size == size and len(watch.anchors) >= LEAST_ANCHORS:
        watch.basis = judge.calibration_id  # It may be an id of the earlier kind.
        return watch
    earlier = watches.get(judge.fingerprint)
    anchors, shapes = _fixed_set(judge, store, size)
    watches[judge.fingerprint] = Watch(
        key=judge.fingerprint,
        basis=judge.calibration_id,
        size=size,
        anchors=anchors,
        shapes=shapes,
        suspect=earlier.suspect if earlier else [],
    )
    return watches[judge.fingerprint]


def ask_again(
    workspace: Workspace, store: Store, judge: SavedJudge, watch: Watch, call_options: CallOptions
) -> DriftFinding:
    """Nothing is read from the stored verdicts, and nothing is added to them."""
    traces = {anchor: store.trace(anchor.trace_id) for anchor in watch.anchors}
    kept = {anchor: trace for anchor, trace in traces.items() if trace and trace.hash == anchor.trace_hash}
    if len(kept) < LEAST_ANCHORS:
        return DriftFinding(
            None,
            f"Checking {judge.name} takes {LEAST_ANCHORS} labelled traces with its verdicts, and this store has "
            f"{len(kept)}. Use the store that it was calibrated on, or a copy.",
        )
    try:
        verdicts = judge.rule.run(list(kept.values()), Judging(workspace, call_options).ask_afresh)
    except ModelAccessError as error:
        return DriftFinding(None, f"{judge.name} could not be asked. {error}")
    outcome = compare_answers(list(kept), [_answer(judge, each) for each in verdicts])
    models = " or ".join(dict.fromkeys(each.model for each in judge.rule.members))
    advice = (
        f" The model behind {models} has changed. Name a fixed version of it, sweep, label a fresh sample "
        f"of {_fresh_sample(judge)}, and calibrate."
    )
    return outcome._replace(text=outcome.text + advice * bool(outcome.changed))


def check_traffic(judge: SavedJudge, watch: Watch, recent: Iterable[Measured]) -> DriftFinding:
    shapes = [_shape(run.length, run.tool_names) for run in recent if run.missing.get(judge.metric) != NOT_APPLICABLE]
    outcome = compare_traffic(watch.shapes, shapes)
    advice = f" The calibration may not hold for them. Label a fresh sample of {_fresh_sample(judge)}, and calibrate."
    return outcome._replace(text=outcome.text + advice * bool(outcome.changed))


def _fresh_sample(judge: SavedJudge) -> int | None:
    known = judge.calibration
    return fresh_sample_size(known.evidence, known.decision.kappa_bar) if known else None


def _fixed_set(judge: SavedJudge, store: Store, size: int) -> tuple[list[Anchor], list[Shape]]:
    """Hashes sort as a shuffle would. Labels can be stratified, so the shapes come from their population."""
    entries = sorted(store.trace_entries(), key=lambda entry: entry.hash)
    (pool,) = pools_of(store, [judge.judge])
    labels = pool.consensus
    labelled = list({entry.hash: entry for entry in entries if entry.id in labels}.values())
    verdicts = judge.stored_verdicts(labelled, store)
    anchors = [
        Anchor(entry.id, entry.hash, bool(labels[entry.id].passed), answer)
        for entry, verdict in zip(labelled, verdicts, strict=True)
        if labels[entry.id].passed is not None and (answer := _answer(judge, verdict))
    ]
    members = pool.sample.members if pool.sample else ()
    population = {each.trace_id for each in members if judge.name in each.asks} or {a.trace_id for a in anchors}
    traces = filter(None, map(store.trace, [entry.id for entry in entries if entry.id in population][:_SHAPES_KEPT]))
    return anchors[:size], [_shape(trace.length, [call.name for call in trace.calls]) for trace in traces]


def _answer(judge: SavedJudge, verdict: Verdict | None) -> JudgeAnswer | None:
    if verdict is None or for_rates(verdict).status != "scored":
        return None
    return JudgeAnswer(judge.score_from_0_to_1(verdict), judge.rule.leans_to_pass(verdict))


def _shape(length: int, tools: list[str]) -> Shape:
    return Shape(length, len(tools), tuple(sorted(set(tools))))
