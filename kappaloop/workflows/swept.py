"""Choosing among the judges that the store has verdicts from, and the traces as they saw them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kappaloop.core.errors import InputError, suggest
from kappaloop.core.judge import Judge
from kappaloop.core.trace import Trace
from kappaloop.files.cells import identifier
from kappaloop.judges.definitions import judge_order
from kappaloop.judges.plan_search import PlanSearch, finders_of, with_found_plan
from kappaloop.store.store import Store
from kappaloop.workflows.workspace import Workspace


def current_judges(workspace: Workspace, store: Store) -> list[Judge]:
    """For each judge and model: the last swept version that the project's files describe, or else the last swept.

    So an edit that was tried on a few runs and then undone does not take the judge's place.
    """
    versions = defaultdict(list)
    for judge in store.judges():
        versions[judge.name, judge.variant].append(judge)
    return [
        next(filter(workspace.defines, reversed(swept)), swept[-1]) if len(swept) > 1 else swept[0]
        for swept in versions.values()
    ]


def swept_judges(
    workspace: Workspace,
    store: Store,
    names: Sequence[str] = (),
    models: Sequence[str] = (),
    *,
    fused: bool | None = None,
) -> list[Judge]:
    """Return the current version of each judge, narrowed to `names` and `models` if any are given."""
    judges = current_judges(workspace, store)
    names = [identifier(name) for name in names]
    if not judges:
        raise InputError("The store holds no verdicts. Run `kappaloop sweep` first.")
    if fused is not None:
        judges = [judge for judge in judges if bool(judge.fused) == fused]
    if not judges:
        raise InputError(f"The store holds no such verdicts. Sweep {'with' if fused else 'without'} --fused first.")
    for field, wanted in (("name", names), ("model", models)):
        swept = sorted({getattr(judge, field) for judge in judges})
        if missing := [value for value in wanted if value not in swept]:
            raise InputError(f"The store holds no verdicts from {missing[0]!r}. {suggest(missing[0], swept)}")
        judges = [judge for judge in judges if not wanted or getattr(judge, field) in wanted]
    return sorted(judges, key=lambda judge: (judge_order(judge.name), judge.variant))


def one_name(workspace: Workspace, store: Store, name: str | None) -> str:
    """Return the name of the swept judge that the user means. `name` may be None if only one judge was swept."""
    names = list(dict.fromkeys(judge.name for judge in swept_judges(workspace, store, [name] if name else ())))
    if len(names) > 1:
        raise InputError(f"Name one judge with --judge: {', '.join(names)}.")
    return names[0]


def one_swept_judge(workspace: Workspace, store: Store, name: str | None, model: str | None) -> Judge:
    """Return the one swept judge that the user means. If it was swept both alone and fused, take the one alone."""
    judges = swept_judges(workspace, store, [one_name(workspace, store, name)], [model] if model else ())
    models = dict.fromkeys(judge.model for judge in judges)
    if len(models) > 1:
        raise InputError(f"Name one model with --model: {', '.join(models)}.")
    return min(judges, key=lambda judge: bool(judge.fused))


class JudgedTraces:
    """The stored traces as the judges saw them, with any plan that a model quoted. Annotators must see the same."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._finders = finders_of(reversed(store.judges()))

    def get(self, trace_id: str) -> Trace | None:
        trace = self._store.trace(trace_id)
        return trace and self._with_plan(trace)

    def __iter__(self) -> Iterator[Trace]:
        return map(self._with_plan, self._store.traces())

    def _with_plan(self, trace: Trace) -> Trace:
        keys = [] if trace.plan else [PlanSearch(finder, trace).key for finder in self._finders]
        findings = self._store.find_verdicts(keys) if keys else {}
        return with_found_plan(
            trace, next((findings[key] for key in keys if key in findings and findings[key].score), None)
        )
