"""Reading all of a sweep's traces before anything is spent or written, without holding them in memory."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from kappaloop.core.extras import KeyedRun, judged_hash
from kappaloop.core.judge import PROMPT_FORMAT, Judge
from kappaloop.core.notes import few_plans_note
from kappaloop.core.progress import OnWarning
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Order, Verdict, VerdictKey
from kappaloop.files.spool import Spool, batches
from kappaloop.judges.bundles import bundled
from kappaloop.judges.job import Job
from kappaloop.judges.plan_search import as_if_found, searches_for
from kappaloop.store.expected_answers import with_stored_answers
from kappaloop.store.forgotten import forgotten_among
from kappaloop.store.store import Store, TraceRow, open_store_if_any
from kappaloop.workflows.sweep.inheritance import inherited
from kappaloop.workflows.sweep.judging import Judging, RunEnd, lacking
from kappaloop.workflows.sweep.questions import Questions
from kappaloop.workflows.sweep.replacing import (
    Change,
    Replaced,
    carry_over,
    changes_in,
    count_replaced,
    refuse_reused_ids,
)
from kappaloop.workflows.workspace import Workspace

TRACES_AT_ONCE = 64


@dataclass
class SweepInput:
    """Counts of a sweep's traces.

    `lost_groups` counts those that are stored with a group, and now have none. `stored_turns` counts the turns of
    joined sessions that are also stored apart. `plans_by_rule_alone` says that a judge needs plans, and that no model
    is asked to find them. `changed_extras` counts, by judge, the stored traces whose
    expected answer or metadata is no longer what that judge was shown.
    """

    plans_by_rule_alone: bool
    traces: int = 0
    traces_with_plan: int = 0
    lost_groups: int = 0
    stored_turns: int = 0
    forgotten: int = 0
    changed_extras: Counter[str] = field(default_factory=Counter)
    replaced: Replaced = field(default_factory=Replaced)

    @property
    def warnings(self) -> list[str]:
        lost_groups = (
            f"{self.lost_groups:,} traces were stored with a group, and came without one this time. They now count as "
            "independent, which makes intervals too narrow. Sweep them again with their groups; it costs nothing."
        )
        stored_turns = (
            f"Turns of these sessions that the store also holds as runs of their own: {self.stored_turns:,}. Samples "
            "and figures would count both. Keep whole conversations in a store of their own, with --store."
        )
        forgotten = (
            f"Traces with the id of a forgotten run: {self.forgotten:,}. A sweep stores them again. If they must stay "
            "forgotten, take them out of your trace files, and run `kappaloop forget` again."
        )
        notes = [
            few_plans_note(self.traces_with_plan, self.traces) if self.plans_by_rule_alone else None,
            lost_groups if self.lost_groups else None,
            stored_turns if self.stored_turns else None,
            forgotten if self.forgotten else None,
            *(
                f"{count:,} traces came with another expected answer or metadata than {name} was shown, or without. "
                "Only its verdicts and labels on the new values count."
                for name, count in self.changed_extras.items()
            ),
            self.replaced.note,
        ]
        return list(filter(None, notes))


class Listed(NamedTuple):
    """A trace of the input, with what it takes to find its verdicts."""

    id: str
    group: str | None
    keyed: KeyedRun


@dataclass
class Survey:
    """What a first reading of the traces found.

    `rows` has every trace, ready for the store, `listed` has them without their text, and `changes` has those that
    replace another. `unfinished` has the traces that lack a verdict, each content once, and `to_obtain` counts those
    verdicts. `searches` ask for their plans. `examples` has one job for each judge and order that needs a model, so
    that a bad key or template shows before any call.
    """

    input: SweepInput
    rows: Spool[TraceRow]
    listed: Spool[Listed]
    unfinished: Spool[Trace]
    searches: Spool[Job]
    inherited: Spool[Verdict]
    to_obtain: int = 0
    to_search: int = 0
    examples: dict[tuple[str, Order], Job] = field(default_factory=dict)
    changes: dict[tuple[str, str], Change] = field(default_factory=dict)
    swept_by_an_earlier_release: Sequence[str] = ()

    def warn_of_changes(self, warn: OnWarning) -> None:
        """Say, before anything is spent, that an upgrade is why stored verdicts are asked for again."""
        asked = {job.judge.name for job in self.examples.values()}
        if names := [name for name in self.swept_by_an_earlier_release if name in asked]:
            warn(
                f"The prompts or requests of {', '.join(names)} have changed since an earlier release swept this "
                "store, so stored runs are judged again where they differ. --dry-run gives the cost. The old verdicts "
                "stay, and --calibration keeps to a judge as it was calibrated."
            )

    def store_input(self, workspace: Workspace, store: Store) -> None:
        if self.changes:
            carry_over(workspace, store, self.changes)
        store.put_trace_rows(self.rows)
        for verdicts in batches(self.inherited, TRACES_AT_ONCE):
            store.put_verdicts(verdicts)

    def begin(self, workspace: Workspace, store: Store, judging: Judging) -> RunEnd:
        """Do what comes before the verdicts: store the traces, and have their plans found."""
        self.store_input(workspace, store)
        if not self.to_search:
            return RunEnd(0, None)
        searched = judging.run(store, bundled(self.searches), total=self.to_search, make_current=())
        return RunEnd(0, searched.stopped)


@contextmanager
def survey(
    workspace: Workspace, traces: Iterable[Trace], questions: Questions, *, replace_traces: bool
) -> Iterator[Survey]:
    """Read all the traces into temporary files, which last until the block ends."""
    sees_answers = any("expected" in judge.rubric.sees for judge in questions.judges)
    by_rule_alone = any("plan" in judge.rubric.requires and not judge.plan_finder for judge in questions.judges)
    with (
        Spool[TraceRow]() as rows,
        Spool[Listed]() as listed,
        Spool[Trace]() as unfinished,
        Spool[Job]() as searches,
        Spool[Verdict]() as reused,
    ):
        found = Survey(SweepInput(by_rule_alone), rows, listed, unfinished, searches, reused)
        queued_hashes = set[str]()
        queued_keys = set[VerdictKey]()
        with open_store_if_any(workspace.store_path) as store:
            with_extras = [judge for judge in (store.current_judges() if store else ()) if judge.rubric.has_extras]
            for given in batches(traces, TRACES_AT_ONCE):
                # A judge of answers goes by the input alone, or an answer could never be taken away.
                batch = list(given) if sees_answers else with_stored_answers(store, given)
                if replace_traces:
                    found.changes |= changes_in(store, batch)
                else:
                    refuse_reused_ids(store, batch)
                if store:
                    found.input.lost_groups += store.count_grouped([trace.id for trace in batch if trace.group is None])
                    turns = [turn for trace in batch for turn in trace.turn_ids if turn != trace.id]
                    found.input.stored_turns += len(store.trace_hashes(turns)) if turns else 0
                    found.input.forgotten += len(forgotten_among(store, (trace.id for trace in batch)))
                    found.input.changed_extras.update(_with_changed_extras(store, with_extras, batch))
                fresh: dict[str, Trace] = {}
                for trace in batch:
                    rows.append(TraceRow.of(trace))
                    keyed = KeyedRun.of(trace) if questions.has_extras else KeyedRun(trace.hash)
                    listed.append(Listed(trace.id, trace.group, keyed))
                    found.input.traces += 1
                    found.input.traces_with_plan += trace.plan is not None
                    if (work_hash := questions.work_hash(trace)) not in queued_hashes:
                        fresh.setdefault(work_hash, trace)
                pending = lacking(store, questions.jobs(fresh.values(), queued_keys))
                queued_hashes.update(questions.work_hash(job.trace) for job in pending)
                _add_work(found, store, pending)
            if store:
                earlier = {
                    (each.name, each.variant) for each in store.current_judges() if each.prompt_format < PROMPT_FORMAT
                }
                of_today = (judge for judge in questions.judges if judge.prompt_format == PROMPT_FORMAT)
                names = (judge.name for judge in of_today if (judge.name, judge.variant) in earlier)
                found.swept_by_an_earlier_release = list(dict.fromkeys(names))
            if store and found.changes:
                found.input.replaced = count_replaced(workspace, store, found.changes)
        queued_hashes.clear()
        queued_keys.clear()
        yield found


def _with_changed_extras(store: Store, judges: Sequence[Judge], traces: Sequence[Trace]) -> Iterator[str]:
    """A judge's name for each trace on which it has a score that rests on an extra that has changed."""
    for trace in traces if judges else ():
        if (stored := store.trace(trace.id)) and stored.hash == trace.hash:
            changed = (each for each in judges if judged_hash(each.rubric, stored) != judged_hash(each.rubric, trace))
            outdated = store.find_verdicts(Job(judge, stored).key for judge in changed).values()
            yield from {verdict.judge for verdict in outdated if verdict.status == "scored"}


def _add_work(found: Survey, store: Store | None, pending: Sequence[Job]) -> None:
    taken_over = inherited(store, pending)
    for verdict in taken_over.values():
        found.inherited.append(verdict)
    jobs = [job for job in pending if job.key not in taken_over] if taken_over else pending
    for _, of_one_trace in groupby(jobs, key=lambda job: id(job.trace)):
        found.unfinished.append(next(of_one_trace).trace)
    found.to_obtain += len(jobs)
    searches = lacking(store, searches_for(jobs))
    for search in searches:
        found.searches.append(search)
    found.to_search += len(searches)
    for job in (*searches, *jobs):
        if (kind := (job.judge.fingerprint, job.order)) not in found.examples and (job := as_if_found(job)).needs_model:
            found.examples[kind] = job
