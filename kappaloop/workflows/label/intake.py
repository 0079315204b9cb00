"""Bring annotators' answers into the store, from a file or from Label Studio."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from kappaloop.annotation.intake import Intake
from kappaloop.annotation.label_file import read_labels
from kappaloop.annotation.layout import Layout
from kappaloop.annotation.preferences import preference_rubric
from kappaloop.annotation.shown_extras import keep_stored_keys
from kappaloop.annotation.studio.answers import read_answers
from kappaloop.annotation.studio.exports import Task
from kappaloop.annotation.targets import LabelTarget, Targets
from kappaloop.core.errors import InputError
from kappaloop.core.rubric import Rubric
from kappaloop.core.saved_labels import SavedLabels
from kappaloop.display.progress import status_line
from kappaloop.platforms.address import Address, is_address
from kappaloop.store.forgotten import forgotten_among
from kappaloop.store.store import Store, open_store, open_store_if_any
from kappaloop.workflows.label.from_platform import platform_labels
from kappaloop.workflows.label.merging import Imported, merge_answers
from kappaloop.workflows.label.saving import restore_labels
from kappaloop.workflows.label.sources import LabelTable, open_source, open_traces
from kappaloop.workflows.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

_RUNS_KEPT = 256


def import_labels(
    workspace: Workspace,
    source: "str | Path | pd.DataFrame",
    *,
    annotator: str | None = None,
    skip_unknown: bool = False,
    from_queue: bool | None = None,
    layout: Layout | None = None,
    from_traces: bool = False,
    format: str | None = None,
    blind: bool = False,
    random_sample: bool = False,
) -> Imported:
    """Store all the labels in a table, an export from Label Studio or a saved file. One bad row stores none of them.

    With `from_traces` the source is a log in some `format`, and the labels are in the records of its runs.
    The source may also be a platform's address. Its labels enter figures only if they are a `random_sample`.
    """
    layout = layout or Layout()
    if isinstance(source, str):
        if is_address(source):
            if from_traces or format or from_queue:
                raise InputError("--from-traces, --format and --queue are for files. Leave them out for a platform.")
            return _import_from_platform(workspace, Address.parse(source), layout, annotator, random_sample, blind)
        source = Path(source)
    if random_sample:
        raise InputError("--random-sample is for a platform. A file's labels are taken to be a random sample anyway.")
    if format and not from_traces:
        raise InputError("--format names the format of a log, so it needs --from-traces.")
    if from_traces and not isinstance(source, Path):
        raise InputError("--from-traces reads a file. For a DataFrame, name its column of ids with --field.")
    content: LabelTable | list[Task] | SavedLabels
    if from_traces and isinstance(source, Path):
        content = open_traces(source, layout, fields=workspace.config.traces.fields, format=format)
    else:
        with open_store_if_any(workspace.store_path) as known:
            content = open_source(source, layout, _judge_names(workspace, known))
    if isinstance(content, SavedLabels):
        if annotator or blind or layout != Layout():
            raise InputError(f"{source} holds saved labels, which are taken as they are. Import it without options.")
        return restore_labels(workspace, content)
    with open_store(workspace.store_path) as store:
        if isinstance(content, LabelTable):
            targets = targets_in(workspace, store, from_queue=from_queue)
            intake = read_labels(*content, targets, annotator=annotator, skip_unknown=skip_unknown)
            if content.layout != layout:
                intake.notes.append(f"Columns read as questions: {', '.join(dict(content.layout.questions))}.")
        else:
            intake = answers_in(content, workspace, store, from_queue=from_queue)
            if intake.unknown and not skip_unknown:
                raise InputError(
                    f"{source}: {intake.unknown} annotations are of tasks that this store did not push, and that have "
                    "no swept `trace_id`. Import the file where it was pushed from, or pass --skip-unknown."
                )
        keep_stored_keys(intake, store.answers())
        return merge_answers(store, intake, earlier_versions=_earlier_versions(workspace, store), blind=blind)


def _import_from_platform(
    workspace: Workspace, address: Address, layout: Layout, annotator: str | None, is_random: bool, blind: bool
) -> Imported:
    with open_store(workspace.store_path) as store, status_line() as on_status:
        stored = store.answers()
        intake = platform_labels(
            workspace,
            address,
            targets_in(workspace, store, from_queue=False),
            layout=layout,
            judges=_judge_names(workspace, store),
            annotator=annotator,
            is_random=is_random,
            blind=blind,
            stored=stored,
            on_status=on_status,
        )
        keep_stored_keys(intake, stored)
        return merge_answers(store, intake, earlier_versions=_earlier_versions(workspace, store), blind=blind)


def answers_in(tasks: Sequence[Task], workspace: Workspace, store: Store, *, from_queue: bool | None = False) -> Intake:
    """Read the answers in Label Studio tasks, and match each to the trace or pair that it is about."""
    judges = _judge_names(workspace, store)
    forms = {form.key: form for form in store.forms()}
    targets = targets_in(workspace, store, from_queue=from_queue)
    by_sample = defaultdict[int | None, list[Task]](list)
    for task in tasks:
        form = forms.get(task.field("form"))
        by_sample[form.sample if form else None].append(task)
    intake = Intake()
    for sample, own in by_sample.items():
        of_project = targets.for_page(keys=(task.field("item") for task in own), sample=sample)
        intake.add(read_answers(own, of_project, forms, judges))
    return intake


def _judge_names(workspace: Workspace, store: Store | None) -> list[str]:
    return sorted({*workspace.catalogue.names, *(judge.name for judge in (store.current_judges() if store else ()))})


def _earlier_versions(workspace: Workspace, store: Store) -> set[str]:
    """The versions that the swept judges' rubrics had before their levels changed in meaning."""
    definitions = map(workspace.catalogue.definition_of, {judge.name for judge in store.current_judges()})
    return {version for definition in definitions if definition for version in definition.earlier_versions}


def targets_in(workspace: Workspace, store: Store, *, from_queue: bool | None = None) -> Targets:
    """Collect what an answer can be about: the stored traces and pairs, and each judge's rubric."""
    swept_rubrics = {judge.name: judge.rubric for judge in store.current_judges()}
    earlier_versions = _earlier_versions(workspace, store)

    @cache
    def rubric_of(name: str) -> Rubric:
        # The store knows judges that were swept from another folder. One that was swept with earlier levels keeps them.
        swept = swept_rubrics.get(name)
        if swept and (name not in workspace.catalogue.names or swept.version in earlier_versions):
            return swept
        return workspace.catalogue.rubric(name)

    def run_with_turn(turn_id: str) -> str | None:
        runs = (store.trace(entry.id) for entry in store.stream_entries(holding=[turn_id]))
        return next((run.id for run in runs if run and turn_id in run.turn_ids), None)

    hashes = {entry.id: entry.hash for entry in store.trace_entries()}
    pair_rubrics = {name: preference_rubric(rubric) for name, rubric in swept_rubrics.items()}
    pairs = [LabelTarget(pair.key, pair.hash, None, pair_rubrics, of_pair=True) for pair in store.pairs()]
    return Targets(
        hashes,
        lru_cache(_RUNS_KEPT)(store.trace),
        store.samples(),
        rubric_of,
        pairs,
        from_queue=from_queue,
        was_forgotten=lambda trace_id: bool(forgotten_among(store, [trace_id])),
        run_with_turn=run_with_turn,
    )
