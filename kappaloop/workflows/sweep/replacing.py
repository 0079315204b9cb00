"""Traces whose id the store has for other content: refusing them, or replacing the stored ones and keeping labels."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kappaloop.core.errors import InputError
from kappaloop.core.label import Answer, Label
from kappaloop.core.rubric import Rubric
from kappaloop.core.sample import Member, Sample
from kappaloop.core.trace import Trace
from kappaloop.core.units import UnitName
from kappaloop.store.locks import alone
from kappaloop.store.store import Store
from kappaloop.traces.rereading import calls_changed, is_same_record, plan_changed
from kappaloop.workflows.workspace import Workspace

# The changes by the id and hash of the stored trace, and each judge's rubrics by its name.
Changes = Mapping[tuple[str, str], "Change"]
Rubrics = Mapping[str, Sequence[Rubric]]


class Change(NamedTuple):
    """How a trace differs from the stored one of its id."""

    new_hash: str
    is_same_record: bool
    plan_changed: bool
    renumbered: frozenset[UnitName]

    def outdates(self, rubrics: Sequence[Rubric]) -> bool:
        """Whether an answer to one of these questions was about something that the trace no longer holds."""
        return not self.is_same_record or any(
            (self.plan_changed and "plan" in rubric.sees) or rubric.unit in self.renumbered for rubric in rubrics
        )


@dataclass(frozen=True)
class Replaced:
    """The traces that took a stored one's place, and the labels of those."""

    new_readings: int = 0
    different_runs: int = 0
    labels_kept: int = 0
    labels_set_aside: int = 0

    @property
    def note(self) -> str | None:
        if not (self.new_readings or self.different_runs):
            return None
        note = (
            f"Traces that replace a stored one: {self.new_readings:,} new readings of the same record, and "
            f"{self.different_runs:,} different runs. Labels kept: {self.labels_kept:,}. "
            f"Set aside: {self.labels_set_aside:,}."
        )
        why = (
            " Those were given on another run, on a pair, or on a plan or call numbers that have changed. They stay in "
            "the store, and count in no figure. To ask again, run `kappaloop sample --new`."
        )
        return note + why if self.labels_set_aside else note


def refuse_reused_ids(store: Store | None, traces: Sequence[Trace]) -> None:
    """Refuse a trace whose id the store already has for other content."""
    for stored, trace in _clashes(store, traces):
        if stored.turn_ids and trace.turn_ids and stored.turn_ids != trace.turn_ids:
            raise InputError(_other_turns(stored, trace))
        if stored.record_hash and trace.record_hash and not is_same_record(stored, trace):
            fix = (
                "Give each run its own id. For another version of the agent, `kappaloop traces RUNS --as-version NAME "
                "--out FILE` does that. If the new trace supersedes the old one, sweep it with --replace; "
                "the old one's labels then no longer count."
            )
        else:
            fix = (
                "A likely cause is an upgrade of kappaloop that reads the same record better, or a change to the field "
                "map or the references. Then sweep it with --replace, which keeps its labels, except those on a plan "
                "or on call numbers that have changed. If it is another run, give it its own id."
            )
        raise InputError(
            f"The id {trace.id!r} already names a different trace in the store, and labels find traces by id. {fix}"
        )


def _other_turns(stored: Trace, trace: Trace) -> str:
    cost = "It is then judged again, and the labels that were given on the stored one are set aside."
    if missing := set(stored.turn_ids) - set(trace.turn_ids):
        return (
            f"The session {trace.id!r} is stored with turns that this input lacks, such as {min(missing)!r}. "
            f"Name the files with its earlier turns too. If it has new ones, also sweep with --replace. {cost}"
        )
    return (
        f"The session {trace.id!r} has grown since it was stored, from {len(stored.turn_ids):,} to "
        f"{len(trace.turn_ids):,} turns. Sweep it with --replace. {cost}"
    )


def changes_in(store: Store | None, traces: Sequence[Trace]) -> Changes:
    return {
        (stored.id, stored.hash): Change(
            trace.hash, is_same_record(stored, trace), plan_changed(stored, trace), _renumbered(stored, trace)
        )
        for stored, trace in _clashes(store, traces)
    }


def count_replaced(workspace: Workspace, store: Store, changes: Changes) -> Replaced:
    rubrics = _rubrics(workspace, store)
    labels = [answer for answer in store.answers() if isinstance(answer, Label)]
    outdated = [change.outdates(rubrics[label.judge]) for label, change in _affected(labels, changes)]
    pairs = {
        pair.key
        for pair in store.current_pairs()
        if any((side.trace_id, side.trace_hash) in changes for side in (pair.baseline, pair.candidate))
    }
    on_pairs = sum(label.of_pair and label.trace_id in pairs for label in labels)
    new_readings = sum(change.is_same_record for change in changes.values())
    return Replaced(new_readings, len(changes) - new_readings, outdated.count(False), sum(outdated) + on_pairs)


def carry_over(workspace: Workspace, store: Store, changes: Changes) -> None:
    """Tie what people did with each stored trace to its new reading.

    Call it before the traces are replaced. If it is cut short, the same sweep then finishes it.
    """
    changes = {stored: change for stored, change in changes.items() if change.is_same_record}
    rubrics = _rubrics(workspace, store)
    # A judge that learnt from a run must not be measured on it under a new hash.
    for teaching in store.teachings().values():
        seen = set(teaching.seen)
        if new := {change.new_hash for (_, old_hash), change in changes.items() if old_hash in seen}:
            store.put_teaching(replace(teaching, seen=tuple(sorted(seen | new))))
    with alone(store.engine, "samples"):
        for sample in store.samples():
            if (members := tuple(_carried_members(sample, changes))) != sample.members:
                store.put_sample(replace(sample, members=members))
    kept = [each for each in _affected(store.answers(), changes) if not each[1].outdates(rubrics[each[0].judge])]
    moved = [replace(answer, trace_hash=change.new_hash) for answer, change in kept]
    store.put_answers(moved, remove=[answer.key for answer, _ in kept])


def _renumbered(stored: Trace, new: Trace) -> frozenset[UnitName]:
    """The units in which a number may now name something else."""
    before, after = ([(step.role, len(step.calls)) for step in trace.steps] for trace in (stored, new))
    changed: dict[UnitName, bool] = {"call": calls_changed(stored, new), "step": before != after}
    return frozenset(unit for unit, has_changed in changed.items() if has_changed)


def _clashes(store: Store | None, traces: Sequence[Trace]) -> Iterator[tuple[Trace, Trace]]:
    hashes = store.trace_hashes([trace.id for trace in traces]) if store else {}
    for trace in traces:
        if store and hashes.get(trace.id, trace.hash) != trace.hash and (stored := store.trace(trace.id)):
            yield stored, trace


def _affected(answers: Sequence[Answer], changes: Changes) -> Iterator[tuple[Answer, Change]]:
    return ((answer, change) for answer in answers if (change := changes.get((answer.trace_id, answer.trace_hash))))


def _rubrics(workspace: Workspace, store: Store) -> Rubrics:
    rubrics = defaultdict(list, {name: [workspace.catalogue.rubric(name)] for name in workspace.catalogue.names})
    for judge in store.judges():
        rubrics[judge.name].append(judge.rubric)
    return rubrics


def _carried_members(sample: Sample, changes: Changes) -> Iterator[Member]:
    """The members under their new hashes, without the questions about what has changed.

    Annotators may still hold the old page of a drawn trace. The others lose the question too, or the sample would draw
    changed runs for it at another rate than the rest.
    """
    for member in sample.members:
        if change := changes.get((member.trace_id, member.trace_hash)):
            outdated = [name for name, rubric in sample.rubrics.items() if change.outdates([rubric])]
            member = replace(
                member,
                trace_hash=change.new_hash,
                drawn_hash=member.drawn_hash or member.trace_hash,
                asks=tuple(name for name in member.asks if name not in outdated),
                withdrawn=tuple(dict.fromkeys((*member.withdrawn, *outdated))),
            )
        yield member
