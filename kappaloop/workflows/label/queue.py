"""Queue the stored runs that a calibrated judge is unsure of for people, and report what people decided."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kappaloop.annotation.consensus import consensus, one_each
from kappaloop.core.errors import InputError
from kappaloop.core.label import Label
from kappaloop.core.panel import VOTE
from kappaloop.core.sample import Member, Sample
from kappaloop.core.verdict import Verdict
from kappaloop.files.spool import batches
from kappaloop.store.locks import alone
from kappaloop.store.store import Store, TraceEntry, open_store
from kappaloop.workflows.saved_judge.rule import UNSURE
from kappaloop.workflows.saved_judge.saved import SavedJudge, saved_judges
from kappaloop.workflows.workspace import Workspace

_AT_ONCE = 250


@dataclass(frozen=True, kw_only=True)
class Case:
    """A run that a judge is unsure of. `passed` is people's decision, or None until they have made one.

    A vote gives no `probability`.
    """

    trace_id: str
    judge: str
    probability: float | None
    passed: bool | None


@dataclass(frozen=True, kw_only=True)
class QueueResult:
    """The state of the queue. `waiting` counts the runs that need a label, and `added` those that were just queued."""

    added: int
    waiting: int
    cases: list[Case]


def fill_queue(workspace: Workspace) -> QueueResult:
    """Queue each run that a judge is unsure of and that has no label yet. This calls no model."""
    with open_store(workspace.store_path) as store:
        all_judges, _ = saved_judges(workspace, None)
        # One that was given a budget for people may have needed none of it. Its queue is then empty.
        judges = [
            each for each in all_judges.values() if each.escalates or (each.calibration and each.calibration.escalation)
        ]
        if not judges:
            raise InputError(
                "No judge in calibration/ is set up to leave the runs that it is unsure of to people. "
                "Run `kappaloop calibrate` with --share-right 0.85 or --human-budget 0.2 first."
            )
        labels = defaultdict(list)
        for answer in one_each(store.answers()):
            if isinstance(answer, Label):
                labels[answer.judge, answer.trace_id, answer.trace_hash].append(answer)
        cases = []
        open_asks = defaultdict[tuple[str, str], list[str]](list)
        for saved, entry, verdict in _unsure_verdicts(store, judges):
            run_labels = labels.get((verdict.judge, entry.id, entry.hash))
            passed = consensus(run_labels, saved.judge.rubric).passed if run_labels else None
            probability = None if verdict.model == VOTE else verdict.score
            cases.append(Case(trace_id=entry.id, judge=verdict.judge, probability=probability, passed=passed))
            if not run_labels:
                open_asks[entry.id, entry.hash].append(verdict.judge)
        members = [
            Member(trace_id=trace_id, trace_hash=trace_hash, stratum=0, asks=tuple(asks))
            for (trace_id, trace_hash), asks in open_asks.items()
        ]
        with alone(store.engine, "samples"):
            return QueueResult(added=_enqueue(store, judges, members), waiting=len(members), cases=cases)


def _unsure_verdicts(store: Store, judges: Sequence[SavedJudge]) -> Iterator[tuple[SavedJudge, TraceEntry, Verdict]]:
    for batch in batches(store.trace_entries(), _AT_ONCE):
        for saved in judges:
            for entry, verdict in zip(batch, saved.stored_verdicts(batch, store), strict=True):
                if verdict and UNSURE in verdict.notes:
                    yield saved, entry, verdict


def _enqueue(store: Store, judges: Sequence[SavedJudge], members: Sequence[Member]) -> int:
    """Add the members that the queue lacks, and return how many that was.

    The same queue, and so the same Label Studio project, stays in use until the questions change.
    """
    samples = store.samples()
    rubrics = {saved.name: saved.judge.rubric for saved in judges}
    procedures = {
        judge.name: judge.settings.procedure
        for judge in (saved.judge for saved in judges)
        if "procedure" in judge.rubric.requires and judge.settings.procedure
    }
    queue = next((sample for sample in reversed(samples) if sample.is_queue), None)
    queued_asks = {_trace_key(member): set(member.asks) for member in queue.members} if queue else {}
    asks_more_of_a_queued_run = any(
        set(member.asks) - queued_asks[_trace_key(member)] for member in members if _trace_key(member) in queued_asks
    )
    if queue is None or asks_more_of_a_queued_run or (queue.rubrics, queue.procedures) != (rubrics, procedures):
        queue = Sample(
            number=len(samples) + 1,
            seed=0,
            uniform=False,
            twice=0.0,
            rubrics=rubrics,
            members=(),
            procedures=procedures,
            is_queue=True,
        )
        queued_asks = {}
    new = [member for member in members if _trace_key(member) not in queued_asks]
    if new:
        store.put_sample(replace(queue, members=(*queue.members, *new), rounds=(*queue.rounds, queue.size + len(new))))
    return len(new)


def _trace_key(member: Member) -> tuple[str, str]:
    return member.trace_id, member.trace_hash
