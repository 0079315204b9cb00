"""How much commoner each kind is in one agent version than in another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

import numpy as np

from kappaloop.core.errors import InputError, suggest
from kappaloop.core.estimate import Estimate
from kappaloop.core.period import milliseconds
from kappaloop.metrics.intervals import mean_of, unpaired_difference
from kappaloop.traces.pairing import natural_order


class SortedRun(NamedTuple):
    """A judged run. One that has no `kind` passed, unless it `is_unknown`. Runs of one `unit` are not independent."""

    unit: str
    kind: str | None
    is_unknown: bool = False


@dataclass(frozen=True)
class Change:
    """A kind's share of the judged runs of two versions."""

    baseline: Estimate
    candidate: Estimate
    difference: Estimate


def change_in(kind: str, baseline: Sequence[SortedRun], candidate: Sequence[SortedRun]) -> Change:
    """The values count the runs that are known to be of the kind. The intervals allow for any unknown one to be too."""
    old_least, old_most = _shares(kind, baseline)
    new_least, new_most = _shares(kind, candidate)
    difference = replace(
        unpaired_difference(new_least, old_least),
        low=unpaired_difference(new_least, old_most).low,
        high=unpaired_difference(new_most, old_least).high,
    )
    return Change(replace(old_least, high=old_most.high), replace(new_least, high=new_most.high), difference)


def _shares(kind: str, runs: Sequence[SortedRun]) -> tuple[Estimate, Estimate]:
    """The kind's share if no unknown run is of it, and if all are."""
    groups = np.unique([run.unit for run in runs], return_inverse=True)[1]
    known = np.array([run.kind == kind for run in runs], dtype=float)
    unknown = np.array([run.is_unknown for run in runs], dtype=float)
    ones = np.ones(len(runs))
    return mean_of(known, ones, groups, ceiling=1), mean_of(known + unknown, ones, groups, ceiling=1)


def in_order(starts: Mapping[str, Sequence[datetime]]) -> list[str]:
    """Versions in order of their first run. If one has no time, in order of name, with v10 after v9."""
    by_name = sorted(starts, key=natural_order)
    return sorted(by_name, key=lambda name: min(map(milliseconds, starts[name]))) if all(starts.values()) else by_name


def versions_to_compare(versions: Sequence[str], baseline: str | None, candidate: str | None) -> tuple[str, str] | None:
    """The latest version and the one before it, unless others are named."""
    for name in filter(None, (baseline, candidate)):
        if name not in versions:
            raise InputError(f"No judged run has the agent version {name!r}. {suggest(name, versions)}")
    is_asked_for = baseline or candidate
    candidate = candidate or next((name for name in reversed(versions) if name != baseline), None)
    if candidate and not baseline:
        baseline = next(reversed(versions[: versions.index(candidate)]), None)
    if baseline and candidate and baseline != candidate:
        return baseline, candidate
    if is_asked_for:
        raise InputError(f"Name two versions, as --baseline and --candidate. The store has {', '.join(versions)}.")
    return None
