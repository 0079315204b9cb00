"""Picking the runs of one kind, for a list of runs."""

from collections.abc import Callable, Sequence

from kappaloop.core.errors import InputError, excerpt, suggest
from kappaloop.core.failure_kinds import OTHER
from kappaloop.files.cells import identifier
from kappaloop.store.store import Store
from kappaloop.workflows.browse.judges import Bench
from kappaloop.workflows.kinds.failures import kinds_under
from kappaloop.workflows.kinds.listed import FILE_NAME, existing_list, read_list
from kappaloop.workflows.workspace import Workspace


def kind_names(workspace: Workspace) -> list[str]:
    listed = read_list(workspace)
    return [*listed.kinds, OTHER] if listed else []


def picker_of(workspace: Workspace, store: Store, kind: str) -> Callable[[Sequence[str]], set[str]]:
    """A function that keeps the ids of the runs to which a model gave this kind."""
    listed = existing_list(workspace)
    known, name = [*listed.kinds, OTHER], identifier(kind)
    if name not in known:
        raise InputError(f"{FILE_NAME} has no kind {excerpt(kind)}. {suggest(name, known)}")
    bench = Bench.of(workspace, store)
    return lambda ids: {run for run, each in kinds_under(listed, store, bench, ids).items() if each.kind == name}
