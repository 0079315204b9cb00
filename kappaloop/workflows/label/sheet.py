"""Turn a sample's open questions into pages for annotators, and export them as a spreadsheet."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kappaloop.annotation.assignments import Assignment, disputes, second_opinions, unlabelled
from kappaloop.annotation.reading import Page, page_of
from kappaloop.annotation.sheet import write_sheet
from kappaloop.annotation.shown_extras import still_valid
from kappaloop.core.errors import InputError
from kappaloop.core.notes import counted
from kappaloop.files.text import check_writable
from kappaloop.store.store import Store, open_store
from kappaloop.workflows.label.disputes import open_disputes
from kappaloop.workflows.label.sample import outdated_notes, sample_to_label
from kappaloop.workflows.swept import JudgedTraces
from kappaloop.workflows.workspace import Workspace


class Handout:
    """The questions that are left to label. Traces that were replaced since the draw are left out, with a note."""

    def __init__(
        self,
        workspace: Workspace,
        store: Store,
        *,
        adjudicate: bool = False,
        twice: bool = False,
        queue: bool = False,
        sample: int | None = None,
    ) -> None:
        self.sample = sample_to_label(store, number=sample, queue=queue)
        self._traces = JudgedTraces(store)
        self._redact = workspace.redactions(store.current_judges())
        answers = still_valid(store.answers(), self.sample.rubrics, store.trace)
        if adjudicate:
            wanted = disputes(self.sample, answers)
        elif twice:
            wanted = second_opinions(self.sample, answers)
        else:
            wanted = unlabelled(self.sample, answers)
        entries = store.trace_entries()
        current = {(entry.id, entry.hash) for entry in entries}
        self.assignments = [
            each for each in wanted if (each.item.member.trace_id, each.item.member.trace_hash) in current
        ]
        replaced = {"Drawn traces left out because they were replaced": len(wanted) - len(self.assignments)}
        self.notes = [*counted(replaced), *outdated_notes(workspace, self.sample)]
        if adjudicate and not wanted:
            elsewhere = open_disputes([each for each in store.samples() if not each.is_queue], store.answers(), entries)
            self.notes += [
                f"Sample {each.sample} has open disagreements. For those, pass --sample {each.sample}."
                for each in elsewhere
            ]

    def pages(self, assignments: Sequence[Assignment]) -> Iterator[Page]:
        for assignment in assignments:
            if trace := self._traces.get(assignment.item.member.trace_id):
                yield page_of(assignment, trace, self._redact, self.sample.procedures, self.sample.rubrics)


@dataclass(frozen=True, kw_only=True)
class Exported:
    """What an export wrote. `exported` and `skipped` count traces, and add up to the size of the sample."""

    exported: int
    skipped: int
    questions: int
    notes: list[str]


def export_sheet(
    workspace: Workspace,
    path: Path,
    *,
    annotator: str | None = None,
    twice: bool = False,
    adjudicate: bool = False,
    limit: int | None = None,
    queue: bool = False,
    sample: int | None = None,
) -> Exported:
    """Write the open questions as a sheet that `import_labels` reads back."""
    check_writable(path)
    if path.exists():
        raise InputError(f"{path} exists, and may hold answers. Choose another name, or delete it.")
    if twice and adjudicate:
        raise InputError("--twice and --adjudicate are for different people. Export a sheet for each.")
    with open_store(workspace.store_path) as store:
        handout = Handout(workspace, store, adjudicate=adjudicate, twice=twice, queue=queue, sample=sample)
        chosen = handout.assignments[:limit]
        if not chosen:
            if adjudicate:
                lacking = "is disputed"
            elif twice:
                lacking = "needs a second label"
            else:
                lacking = "lacks a label"
            advice = " ".join(handout.notes) if adjudicate and handout.notes else "`kappaloop sample` draws more."
            raise InputError(f"No trace in sample {handout.sample.number} {lacking}. {advice}")
        write_sheet(path, handout.pages(chosen), handout.sample.rubrics, annotator=annotator or "")
    return Exported(
        exported=len(chosen),
        skipped=handout.sample.size - len(chosen),
        questions=sum(len(each.asks) for each in chosen),
        notes=handout.notes,
    )
