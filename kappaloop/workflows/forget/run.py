"""Forget runs: first say what would go, then remove it."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from heapq import nsmallest
from typing import Any

from kappaloop.core.errors import excerpt
from kappaloop.core.progress import OnStatus
from kappaloop.core.sample_loss import loss_note
from kappaloop.store.database import refuse_read_only
from kappaloop.store.forgetting import Removal, erase, preview
from kappaloop.store.location import Postgres
from kappaloop.store.scrubbing import scrub
from kappaloop.store.store import open_store
from kappaloop.workflows.forget.examples import WorkedExamples, examples_of
from kappaloop.workflows.forget.selection import Selected, Selector, select_runs
from kappaloop.workflows.forget.tasks import delete_waiting_tasks
from kappaloop.workflows.saved_judge.file import CALIBRATION_FOLDER
from kappaloop.workflows.workspace import Workspace

_IDS_NAMED = 5
_COUNTED = ("traces", "verdicts", "measurements", "labels", "abstentions", "pairs", "probe_trials")
_BEYOND_REACH = (
    "Out of reach: your trace files, backups of the store, what was sent to models and in alerts, and any report, "
    "sheet, request or reply file, --out file or saved label file. Delete those, or write them again."
)
_ON_POSTGRES = (
    "PostgreSQL's tables are rewritten, which locks them meanwhile. The text can stay in its write-ahead log, planner "
    "statistics, replicas and backups, which are for its administrator to clear."
)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What forgetting the selected runs would remove. `notes` say what it would not, and what follows from it."""

    selected: Selected
    removal: Removal
    examples: WorkedExamples
    notes: list[str]

    @property
    def is_empty(self) -> bool:
        return not self.selected.ids

    def counts(self, removal: Removal) -> dict[str, int]:
        taught = {"worked_examples": len(self.examples.texts), "judge_versions": len(self.examples.judges)}
        return {name: removal.counts[name] for name in _COUNTED} | taught


@dataclass(frozen=True, kw_only=True)
class Forgotten:
    """What was removed.

    `undecided` has the ids of the runs that stay because they lack a time or metadata. `files` still hold a worked
    example. `unfinished` says where text may remain, and how to finish.
    """

    runs: int = 0
    ids: list[str] = field(default_factory=list)
    removed: dict[str, int] = field(default_factory=dict)
    undecided: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        return vars(self)


def plan_forgetting(workspace: Workspace, selector: Selector, on_status: OnStatus = lambda text: None) -> Plan:
    """Find what `forget` would remove. This changes nothing."""
    with open_store(workspace.store_path) as store:
        refuse_read_only(store.engine)
        selected = select_runs(store, selector, on_status)
        notes = [_undecided_note(selector, selected.undecided)] if selected.undecided else []
        if selector.before:
            notes.insert(0, f"--before is {selector.before:%Y-%m-%d %H:%M %Z}.")
        if not selected.ids:
            notes.insert(0, selected.why_none(selector))
            return Plan(selected=selected, removal=Removal(), examples=WorkedExamples(), notes=notes)
        on_status("Looking for what rests on the runs")
        removal = preview(store, selected.runs)
        examples = examples_of(workspace, store, selected.runs.ids, removal.hashes)
    notes += _consequences(workspace, removal, examples)
    return Plan(selected=selected, removal=removal, examples=examples, notes=notes)


def forget(
    workspace: Workspace, plan: Plan, *, without_studio: bool = False, on_status: OnStatus = lambda text: None
) -> Forgotten:
    """Remove the plan's runs, and finish what an earlier `forget` left undone.

    The rows go in one transaction, with whatever has come to rest on these runs since the plan was made.
    """
    with open_store(workspace.store_path) as store:
        on_status("Removing the runs")
        removal = Removal() if plan.is_empty else erase(store, plan.selected.runs, plan.examples.texts)
        on_status("Rewriting the store")
        obstacle = scrub(store)
        tasks = delete_waiting_tasks(workspace, store, without_studio=without_studio, on_status=on_status)
    in_files = f"Forgotten runs' text may still be in the store's files: {obstacle}. Then run this again."
    ids = sorted(plan.selected.ids)
    return Forgotten(
        runs=len(ids),
        ids=ids,
        removed=plan.counts(removal) | {"tasks": tasks.count},
        undecided=sorted(plan.selected.undecided),
        files=list(map(str, plan.examples.files)),
        notes=[*plan.notes, *tasks.notes],
        unfinished=[*([in_files] if obstacle else []), *tasks.unfinished],
    )


def some_of(ids: Set[str]) -> str:
    more = f" and {len(ids) - _IDS_NAMED:,} more" if len(ids) > _IDS_NAMED else ""
    return ", ".join(map(excerpt, nsmallest(_IDS_NAMED, ids))) + more


def _undecided_note(selector: Selector, ids: Set[str]) -> str:
    lack = "time" if selector.before else "metadata"
    return (
        f"Runs that stay because the store has no {lack} for them: {len(ids):,} ({some_of(ids)}). "
        "--json lists them all, and --id removes them."
    )


def _consequences(workspace: Workspace, removal: Removal, examples: WorkedExamples) -> Iterator[str]:
    if twins := {twin.id for twin in removal.twins.values()}:
        yield (
            f"Runs that stay have the same content, and keep its verdicts: {some_of(twins)}. "
            "If the text must go, forget those too."
        )
    for number, (drawn, others) in removal.samples.items():
        yield loss_note(number, drawn, others)
    if removal.counts["labels"] and (workspace.root / CALIBRATION_FOLDER).is_dir():
        yield "Calibration files keep their figures. `kappaloop calibrate --replace` measures without these labels."
    if examples.judges:
        names = ", ".join(dict.fromkeys(examples.judges))
        yield f"The versions of {names} that show one of these runs as a worked example leave the store too."
    if examples.files:
        yield (
            f"A worked example from these runs stays in {', '.join(map(str, examples.files))}, and in your version "
            "control. Delete it from the lessons, then sweep and calibrate again. Until then, a sweep sends it to the "
            "model and stores it again."
        )
    if isinstance(workspace.store_path, Postgres):
        yield _ON_POSTGRES
    yield _BEYOND_REACH
