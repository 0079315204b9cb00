"""Bring annotators' answers into the store, from a file or from Label Studio."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from kappaloop.annotation.intake import Intake
from kappaloop.annotation.label_file import OPTIONAL_COLUMNS, REQUIRED_COLUMNS, read_labels
from kappaloop.annotation.preferences import preference_rubric
from kappaloop.annotation.studio.answers import read_answers
from kappaloop.annotation.studio.exports import Task, read_export
from kappaloop.annotation.targets import KnownTrace, LabelTarget, Targets
from kappaloop.core.errors import InputError
from kappaloop.core.rubric import Rubric
from kappaloop.files.frames import table_of_frame
from kappaloop.files.table import MissingColumnError, Table, read_table
from kappaloop.store.store import Store, open_store
from kappaloop.workflows.label.merging import Imported, merge_answers
from kappaloop.workflows.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd


def import_labels(
    workspace: Workspace,
    source: "Path | pd.DataFrame",
    *,
    annotator: str | None = None,
    skip_unknown: bool = False,
    from_queue: bool | None = None,
) -> Imported:
    """Store all the labels in a label table or an export from Label Studio. One bad row stores none of them."""
    with open_store(workspace.store_path) as store:
        content = _read(source)
        if isinstance(content, Table):
            intake = read_labels(
                content, _targets(workspace, store, from_queue), annotator=annotator, skip_unknown=skip_unknown
            )
        else:
            intake = answers_in(content, workspace, store, from_queue=from_queue)
            if intake.unknown and not skip_unknown:
                raise InputError(
                    f"{source}: {intake.unknown} annotations are of tasks that this store did not push, and that have "
                    "no swept `trace_id`. Import the file where it was pushed from, or pass --skip-unknown."
                )
        return merge_answers(store, intake, earlier_versions=_earlier_versions(workspace, store))


def answers_in(tasks: Sequence[Task], workspace: Workspace, store: Store, *, from_queue: bool | None = False) -> Intake:
    """Read the answers in Label Studio tasks, and match each to the trace or pair that it is about."""
    judges = {*workspace.catalogue.names, *(judge.name for judge in store.current_judges())}
    forms = {form.key: form for form in store.forms()}
    return read_answers(tasks, _targets(workspace, store, from_queue), forms, sorted(judges))


def _read(source: "Path | pd.DataFrame") -> Table | list[Task]:
    """Read a label table, or else an export from Label Studio. A file that is neither gets the label table's error."""
    if not isinstance(source, Path):
        return table_of_frame(source, REQUIRED_COLUMNS, optional=OPTIONAL_COLUMNS)
    if source.suffix.lower() == ".json":
        return read_export(source)
    try:
        return read_table(source, REQUIRED_COLUMNS)
    except MissingColumnError as not_a_label_table:
        try:
            return read_export(source)
        except MissingColumnError:
            raise not_a_label_table from None


def _earlier_versions(workspace: Workspace, store: Store) -> set[str]:
    """The versions that the swept judges' rubrics had before their levels changed in meaning."""
    definitions = map(workspace.catalogue.definition_of, {judge.name for judge in store.current_judges()})
    return {version for definition in definitions if definition for version in definition.earlier_versions}


def _targets(workspace: Workspace, store: Store, from_queue: bool | None) -> Targets:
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

    traces = {entry.id: KnownTrace(entry.hash, entry.call_count) for entry in store.trace_entries()}
    pair_rubrics = {name: preference_rubric(rubric) for name, rubric in swept_rubrics.items()}
    pairs = [LabelTarget(pair.key, pair.hash, None, None, pair_rubrics, of_pair=True) for pair in store.pairs()]
    return Targets(traces, store.samples(), rubric_of, pairs, from_queue=from_queue)
