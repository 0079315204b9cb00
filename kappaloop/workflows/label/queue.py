"""The stored runs that a calibrated judge is unsure of, and what people made of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kappaloop.annotation.consensus import consensus, one_each
from kappaloop.core.errors import InputError
from kappaloop.core.label import Label
from kappaloop.core.sample import Member, Sample
from kappaloop.files.spool import batches
from kappaloop.store.store import Store, open_store
from kappaloop.workflows.saved_judge.rule import UNSURE
from kappaloop.workflows.saved_judge.saved import SavedJudge, saved_judges
from kappaloop.workflows.workspace import Workspace

_AT_ONCE = 250


@dataclass(frozen=True, kw_only=True)
class Case:
    """`passed` is people's decision, or None while it waits for one."""

    trace_id: str
    judge: str
    probability: float | None
    passed: bool | None


@dataclass(frozen=True, kw_only=True)
class QueueResult:
    added: int
    waiting: int
    cases: list[Case]


def fill_queue(workspace: Workspace) -> QueueResult:
    """Add each unsure run that has no label yet. It calls no model."""
    with open_store(workspace.store_path) as store:
        judges = [each for each in saved_judges(workspace.root, None)[0].values() if each.escalates]
        if not judges:
            raise InputError("No judge in calibration/ escalates. Run `kappaloop calibrate --human-budget 0.2` first.")
        labels = defaultdict(list)
        cases = []
        open_asks = defaultdict[tuple[str, str], list[str]](list)
        for answer in one_each(store.answers()):
            if isinstance(answer, Label):
                labels[answer.judge, answer.trace_id, answer.trace_hash].append(answer)
        for batch in batches(store.trace_entries(), _AT_ONCE):
            for each in judges:
                for entry, verdict in zip(batch, each.stored_verdicts(batch, store), strict=True):
                    if verdict and UNSURE in verdict.notes:
                        own = labels.get((verdict.judge, entry.id, entry.hash))
                        passed = consensus(own, each.judge.rubric).passed if own else None
                        cases.append(
                            Case(trace_id=entry.id, judge=verdict.judge, probability=verdict.score, passed=passed)
                        )
                        if not own:
                            open_asks[entry.id, entry.hash].append(verdict.judge)
        members = [Member(trace_id=i, trace_hash=h, stratum=0, asks=tuple(asks)) for (i, h), asks in open_asks.items()]
        return QueueResult(added=_enqueue(store, judges, members), waiting=len(members), cases=cases)


def _enqueue(store: Store, judges: Sequence[SavedJudge], members: Sequence[Member]) -> int:
    """One queue serves, and so one Label Studio project, until the questions change."""
    samples = store.samples()
    rubrics = {each.name: each.judge.rubric for each in judges}
    procedures = {
        j.name: text for e in judges if "procedure" in (j := e.judge).rubric.requires and (text := j.settings.procedure)
    }
    queue = next((each for each in reversed(samples) if each.is_queue), None)
    held = {(each.trace_id, each.trace_hash): set(each.asks) for each in queue.members} if queue else {}
    asks_more = any(set(each.asks) - held.get((each.trace_id, each.trace_hash), set(each.asks)) for each in members)
    if queue is None or asks_more or (queue.rubrics, queue.procedures) != (rubrics, procedures):
        fixed = {"seed": 0, "uniform": False, "twice": 0.0, "members": (), "is_queue": True}
        queue, held = Sample(number=len(samples) + 1, rubrics=rubrics, procedures=procedures, **fixed), {}  # type: ignore[arg-type]
    if new := [each for each in members if (each.trace_id, each.trace_hash) not in held]:
        store.put_sample(replace(queue, members=(*queue.members, *new), rounds=(*queue.rounds, queue.size + len(new))))
    return len(new)
