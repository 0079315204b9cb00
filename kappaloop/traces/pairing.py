"""Finding the runs that can be compared."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError, suggest
from kappaloop.core.pair import Pair, PairSide
from kappaloop.core.trace import Trace


class MatchedRuns(NamedTuple):
    """A pair, and the positions of its runs among the traces. With no `group`, they were matched by their task."""

    pair: Pair
    baseline: int
    candidate: int
    has_group: bool


class _Run(NamedTuple):
    """What pairing needs of a trace, so that their text is never all in memory."""

    position: int
    id: str
    hash: str
    agent_version: str
    group: str | None
    task: str


def pair_runs(
    traces: Iterable[Trace], *, baseline: str | None = None, candidate: str | None = None, trials: bool = False
) -> list[MatchedRuns]:
    """Pair two agent versions task by task, or else trials of one task. No run is in two pairs.

    A task is a `group`, or for two versions the task's text if there is none. Unless it is named, the baseline is the
    version that sorts first. Trials go two by two in order of id, and the later one is the candidate.
    """
    every_run = [
        _Run(position, trace.id, trace.hash, trace.agent_version or "", trace.group, trace.task and digest(trace.task))
        for position, trace in enumerate(traces)
    ]
    versions = None if trials and not (baseline or candidate) else _versions(every_run, baseline, candidate)
    if trials and versions:
        raise InputError("--trials pairs runs of one version, so it cannot go with --baseline and --candidate.")
    runs = defaultdict[tuple[str, str], list[_Run]](list)
    for run in sorted(every_run, key=lambda run: natural_order(run.id)):
        if task := run.group or (versions and run.task and f"task-{run.task}"):
            runs[task, run.agent_version].append(run)
    matches = []
    for (task, version), own in runs.items():
        if versions is None:
            sides = own[::2], own[1::2]
        else:
            sides = own if version == versions[0] else [], runs.get((task, versions[1]), [])
        for old, new in zip(*sides, strict=False):
            pair = Pair(baseline=_side(old), candidate=_side(new), task=task, versions=versions)
            matches.append(MatchedRuns(pair, old.position, new.position, has_group=bool(old.group)))
    if not matches:
        lacking = f"No task has a run by both {' and '.join(versions)}" if versions else "No two runs share a `group`"
        raise InputError(f"{lacking}, so there is no pair to compare. Give the runs of one task the same `group`.")
    return matches


def _versions(runs: Sequence[_Run], baseline: str | None, candidate: str | None) -> tuple[str, str] | None:
    known = sorted({run.agent_version for run in runs if run.agent_version}, key=natural_order)
    if not (baseline or candidate):
        if len(known) > 2:
            raise InputError(
                f"The runs have {len(known)} agent versions: {', '.join(known[:30])}. "
                "Name two with --baseline and --candidate, or pass --trials."
            )
        return (known[0], known[1]) if len(known) == 2 else None
    if not (baseline and candidate) or baseline == candidate:
        raise InputError("--baseline and --candidate name two different agent versions. Give both.")
    for name in (baseline, candidate):
        if name not in known:
            fix = suggest(name, known) if known else "Set `agent_version` on the traces."
            raise InputError(f"No run has the agent version {name!r}. {fix}")
    return baseline, candidate


def _side(run: _Run) -> PairSide:
    return PairSide(trace_id=run.id, trace_hash=run.hash)


def natural_order(name: str) -> tuple[str, str]:
    """A sort key that puts v9 before v10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name), name
