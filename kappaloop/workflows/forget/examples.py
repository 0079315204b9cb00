"""Finding the worked examples that were made from some runs. An example does not name its run."""

from collections.abc import Iterable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kappaloop.core.errors import InputError
from kappaloop.core.lessons import Lessons
from kappaloop.core.redaction import Redactor
from kappaloop.files.documents import read_yaml, validate
from kappaloop.judges.tutor import example_of
from kappaloop.store.forgetting import example_runs
from kappaloop.store.store import Store
from kappaloop.workflows.saved_judge.file import CALIBRATION_FOLDER, read_calibration
from kappaloop.workflows.swept import JudgedTraces
from kappaloop.workflows.workspace import Workspace


@dataclass(frozen=True)
class WorkedExamples:
    """The examples' `texts`, the names of the stored `judges` that show one, and the project's `files` that do."""

    texts: frozenset[str] = frozenset()
    judges: Sequence[str] = ()
    files: Sequence[Path] = ()


def examples_of(workspace: Workspace, store: Store, ids: Set[str], hashes: Set[str]) -> WorkedExamples:
    """Find the examples by making each run into one again.

    That fails once a run has been replaced or the redactions have changed. So where lessons were learnt from one of
    the runs, an example counts as theirs unless a run that stays explains it.
    """
    judges = store.judges()
    teachings = store.teachings().values()
    in_files = _examples_in_files(workspace)
    known = {each.run for teaching in teachings for each in teaching.lessons.examples}
    known = known.union(*map(example_runs, judges), *in_files.values())
    if not known:
        return WorkedExamples()
    traces = JudgedTraces(store)
    redactions = {(), tuple(workspace.redactions(store.current_judges()))}
    views = {(judge.rubric.sees, judge.settings.max_trace_chars, judge.prompt_format): judge for judge in judges}

    def made_from(trace_ids: Iterable[str]) -> set[str]:
        stored = filter(None, map(traces.get, trace_ids))
        runs = (Redactor(patterns).trace(trace) for trace in stored for patterns in redactions)
        examples = (example_of(judge, run, "any") for run in runs for judge in views.values())
        return {example.run for example in examples if example and example.run in known}

    texts = made_from(ids)
    if suspects := [each for each in teachings if each.lessons.examples and not hashes.isdisjoint(each.seen)]:
        seen = {name for teaching in suspects for name in teaching.seen}
        explained = made_from(each.id for each in store.trace_entries() if each.hash in seen and each.id not in ids)
        texts |= {each.run for teaching in suspects for each in teaching.lessons.examples} - explained
    return WorkedExamples(
        frozenset(texts),
        [judge.name for judge in judges if example_runs(judge) & texts],
        [path for path, held in in_files.items() if held & texts],
    )


def _examples_in_files(workspace: Workspace) -> dict[Path, set[str]]:
    """A damaged file is passed over, as it must not keep a run from being forgotten."""
    found = {}
    for path in filter(Path.exists, map(workspace.catalogue.lessons_path, workspace.catalogue.names)):
        with suppress(InputError):
            found[path] = {each.run for each in validate(Lessons, read_yaml(path), where=path).examples}
    for path in sorted((workspace.root / CALIBRATION_FOLDER).glob("*.json")):
        with suppress(InputError):
            members = read_calibration(path).calibration.members
            found[path] = {run for judge in members for run in example_runs(judge)}
    return found
