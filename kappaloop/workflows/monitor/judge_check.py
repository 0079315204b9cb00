"""Check a calibrated judge for drift: ask it its old questions again, and compare today's runs with those it knew."""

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
from kappaloop.workflows.label_pool import pools_of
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
    """Whether a judge's `model` now answers differently, and whether the runs it judges (`traffic`) have changed."""

    judge: SavedJudge
    model: DriftFinding
    traffic: DriftFinding

    @property
    def drifted(self) -> bool | None:
        """True if either has changed. Otherwise None if the model could not be checked, and False if it could."""
        return True if self.traffic.changed else self.model.changed

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.judge.name,
            "drifted": self.drifted,
            "model": self.model._asdict(),
            "traffic": self.traffic._asdict(),
            "fresh_sample": _fresh_sample(self.judge) if self.drifted else None,
        }


def check_judge(timeline: Timeline, name: str, period: Period, call_options: CallOptions) -> JudgeCheck:
    """Check one judge for drift, and leave the monitor's records alone.

    With no period, the traffic is that of the week up to the latest run.
    """
    judge = calibrated(timeline.scoring, name, where="--judge")
    store = timeline.store
    watch = watch_of(timeline, judge, {}, USUAL_ANCHORS)
    if period == ALL_TIME and (latest := store.measurements.latest_start()) is not None:
        period = Period(since=moment_at(latest - 7 * DAY))
    model = ask_again(timeline.workspace, store, judge, watch, call_options)
    return JudgeCheck(judge, model, check_traffic(judge, watch, timeline.runs(period)))


def calibrated(scoring: Scoring, name: str, *, where: object) -> SavedJudge:
    """Find a calibrated judge by its name or its metric's, or refuse. `where` is where the user gave that name."""
    by_name = {judge.name: judge for judge in scoring.judges.values() if judge.evidence}
    judge = by_name.get(identifier(name.removeprefix(METRIC_PREFIX)))
    if judge is None:
        fix = suggest(name, by_name) if by_name else "Run `kappaloop calibrate` first."
        raise InputError(f"{where}: calibration/ has no usable file for the judge {name!r}. {fix}")
    return judge


def watch_of(timeline: Timeline, judge: SavedJudge, watches: dict[str, Watch], size: int) -> Watch:
    """Return the monitor's record of this judge, and add a new one to `watches` if need be.

    The record holds the labelled traces that the judge is asked about again (its anchors). They are chosen once, and
    again after a new calibration, a change of `size`, or while there are too few.
    """
    watch = judge.watch_in(watches)
    if watch and watch.size == size and len(watch.anchors) >= LEAST_ANCHORS:
        watch.basis = judge.calibration_id  # The stored id may be in the older format.
        return watch
    earlier = watches.get(judge.fingerprint)
    anchors, shapes = _fixed_set(timeline.workspace, timeline.store, judge, size)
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
    """Ask the judge about its anchor traces again, and tell whether its answers have changed.

    Nothing is read from the stored verdicts, and nothing is added to them.
    """
    traces = {anchor: store.trace(anchor.trace_id) for anchor in watch.anchors}
    unchanged = {anchor: trace for anchor, trace in traces.items() if trace and trace.hash == anchor.trace_hash}
    if len(unchanged) < LEAST_ANCHORS:
        return DriftFinding(
            None,
            f"Checking {judge.name} takes {LEAST_ANCHORS} labelled traces with its verdicts, and this store has "
            f"{len(unchanged)}. Use the store that it was calibrated on, or a copy.",
        )
    try:
        verdicts = judge.rule.run(
            list(unchanged.values()), Judging(workspace, call_options, judge.rule.members).ask_afresh
        )
    except ModelAccessError as error:
        return DriftFinding(None, f"{judge.name} could not be asked. {error}")
    outcome = compare_answers(list(unchanged), [_answer(judge, verdict) for verdict in verdicts])
    if not outcome.changed:
        return outcome
    models = " or ".join(dict.fromkeys(member.model for member in judge.rule.members))
    advice = (
        f" The model behind {models} has changed. Name a fixed version of it, sweep, label a fresh sample "
        f"of {_fresh_sample(judge)}, and calibrate."
    )
    return outcome._replace(text=outcome.text + advice)


def check_traffic(judge: SavedJudge, watch: Watch, recent: Iterable[Measured]) -> DriftFinding:
    """Tell whether recent runs differ in length or tool use from those that the judge was calibrated on."""
    shapes = [_shape(run.length, run.tool_names) for run in recent if run.missing.get(judge.metric) != NOT_APPLICABLE]
    outcome = compare_traffic(watch.shapes, shapes)
    if not outcome.changed:
        return outcome
    advice = f" The calibration may not hold for them. Label a fresh sample of {_fresh_sample(judge)}, and calibrate."
    return outcome._replace(text=outcome.text + advice)


def _fresh_sample(judge: SavedJudge) -> int | None:
    """Return how many traces to label in order to calibrate the judge again."""
    calibration = judge.calibration
    return fresh_sample_size(calibration.evidence, calibration.decision.kappa_bar) if calibration else None


def _fixed_set(workspace: Workspace, store: Store, judge: SavedJudge, size: int) -> tuple[list[Anchor], list[Shape]]:
    """Choose the labelled traces to ask the judge about again, and the shapes of runs to compare traffic with.

    A stratified sample holds some kinds of run more often than real traffic does. So the shapes come from the
    population that the sample was drawn from, and not from the labelled traces.
    """
    entries = sorted(store.trace_entries(), key=lambda entry: entry.hash)  # This order is as good as a shuffle.
    (pool,) = pools_of(workspace, store, [judge.judge])
    labels = pool.consensus
    labelled = list({entry.hash: entry for entry in entries if entry.id in labels}.values())
    verdicts = judge.stored_verdicts(labelled, store)
    anchors = [
        Anchor(entry.id, entry.hash, bool(labels[entry.id].passed), answer)
        for entry, verdict in zip(labelled, verdicts, strict=True)
        if labels[entry.id].passed is not None and (answer := _answer(judge, verdict))
    ]
    members = pool.sample.members if pool.sample else ()
    population = {member.trace_id for member in members if judge.name in member.asks}
    if not population:
        population = {anchor.trace_id for anchor in anchors}
    shape_ids = [entry.id for entry in entries if entry.id in population][:_SHAPES_KEPT]
    traces = filter(None, map(store.trace, shape_ids))
    return anchors[:size], [_shape(trace.length, [call.name for call in trace.calls]) for trace in traces]


def _answer(judge: SavedJudge, verdict: Verdict | None) -> JudgeAnswer | None:
    if verdict is None or for_rates(verdict).status != "scored":
        return None
    return JudgeAnswer(judge.score_from_0_to_1(verdict), judge.rule.leans_to_pass(verdict))


def _shape(length: int, tools: list[str]) -> Shape:
    return Shape(length, len(tools), tuple(sorted(set(tools))))
