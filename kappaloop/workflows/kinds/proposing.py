"""Having a model propose the kinds, from the judges' reasons and people's comments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kappaloop.core.errors import InputError
from kappaloop.core.label import Label
from kappaloop.core.redaction import Redactor
from kappaloop.core.verdict import Usage
from kappaloop.files.text import check_writable
from kappaloop.judges.kind_sorting import Sorter, propose_kinds
from kappaloop.store.store import Store
from kappaloop.workflows.browse.judges import Bench
from kappaloop.workflows.browse.labels import LabelShelf
from kappaloop.workflows.kinds.failures import judged_runs
from kappaloop.workflows.kinds.listed import KindList, list_path, write_list
from kappaloop.workflows.sweep.judging import CallOptions, Judging
from kappaloop.workflows.workspace import Workspace

MOST_RUNS_READ = 100
_NOTHING_TO_READ = (
    "No stored run has failed with a reason, so there is nothing to draw kinds from. "
    "`kappaloop runs --failed` lists the failures. A sweep with --score-only gives no reasons."
)


@dataclass(frozen=True)
class Proposal:
    """The list that was written to `file`, and how many runs and comments it was drawn from."""

    listed: KindList
    file: Path
    runs: int
    comments: int
    usage: Usage

    def as_json(self) -> dict[str, Any]:
        return {
            "file": str(self.file),
            "model": self.listed.model,
            "proposed": self.listed.kinds,
            "runs_read": self.runs,
            "comments_read": self.comments,
            "cost": self.usage.cost,
        }


def default_model(workspace: Workspace, store: Store, judges: Sequence[str]) -> str:
    swept = (member.model for judge in Bench.of(workspace, store).deciding(judges) for member in judge.rule.members)
    if model := next(iter(workspace.config.models or swept), None):
        return model
    raise InputError(_NOTHING_TO_READ)


def propose(
    workspace: Workspace, store: Store, model: str, judges: Sequence[str], options: CallOptions, *, comments: bool
) -> Proposal:
    """Write kinds.yaml, which must not exist. It names today's judges, so that a new judge changes no count."""
    check_writable(list_path(workspace))
    bench = Bench.of(workspace, store)
    names = tuple(dict.fromkeys(judge.name for judge in bench.deciding(judges)))
    sorter = Sorter(model, {})
    runner = Judging(workspace, options, [sorter.judge]).runner
    runner.check([sorter.job("", "", ["any"])])  # A missing key must not cost a showing of the labels.
    said = comments_on_failures(workspace, store, bench, names) if comments else {}
    remarks = remarks_to_read(store, bench, names, said)
    if not remarks:
        raise InputError(_NOTHING_TO_READ)
    kinds, usage = propose_kinds(runner, model, list(remarks.values()))
    listed = KindList(model=model, judges=names, kinds=dict(kinds))
    write_list(workspace, listed)
    return Proposal(listed, list_path(workspace), len(remarks), sum(len(said.get(run, ())) for run in remarks), usage)


def remarks_to_read(
    store: Store, bench: Bench, names: Sequence[str], comments: dict[str, list[str]]
) -> dict[str, list[str]]:
    """What was said of some failed runs, by id. Up to half are picked for their comments, and the rest by hash."""
    remarks = {
        (run.entry.hash, run.entry.id): [*comments.get(run.entry.id, ()), *run.reasons]
        for run in judged_runs(store, bench, names)
        if run.reasons or run.entry.id in comments
    }
    commented = [key for key in sorted(remarks) if key[1] in comments][: MOST_RUNS_READ // 2]
    chosen = list(dict.fromkeys([*commented, *sorted(remarks)]))[:MOST_RUNS_READ]
    return {key[1]: remarks[key] for key in sorted(chosen)}


def comments_on_failures(
    workspace: Workspace, store: Store, bench: Bench, names: Sequence[str]
) -> dict[str, list[str]]:
    """The redacted comments of people who failed a run, from the development half alone. The showing is recorded."""
    rubrics = {judge.name: judge.judge.rubric for judge in bench.named(names)}

    def explains_a_failure(label: Label) -> bool:
        if label.judge not in rubrics or not label.comment.strip():
            return False
        return not label.passes(rubrics[label.judge].pass_level)

    # The shelf gives out, and so spends, only the labels of the judges on its bench.
    labels = [each for each in store.answers() if isinstance(each, Label) and explains_a_failure(each)]
    comments: dict[str, list[str]] = {}
    for name in sorted({label.judge for label in labels}):
        shelf = LabelShelf(workspace, store, replace(bench, judges=bench.named([name])), reveal=False)
        for run in sorted({label.trace_id for label in labels if label.judge == name}):
            for label in filter(explains_a_failure, shelf.on_run(run)):
                comments.setdefault(run, []).append(
                    f"A person, on {name}: {Redactor(bench.redact).text(label.comment)}"
                )
    return comments
