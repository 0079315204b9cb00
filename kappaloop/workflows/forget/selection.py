"""Which runs the user means."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Self

from kappaloop.core.errors import InputError, excerpt, suggest
from kappaloop.core.period import given_moment, length_of, milliseconds
from kappaloop.core.progress import OnStatus
from kappaloop.metrics.measuring import LONGEST_FACET, facets_of
from kappaloop.store.forgetting import Runs, conversations_with, ids_without_trace
from kappaloop.store.forgotten import forgotten_among
from kappaloop.store.store import Store

_RUNS_BETWEEN_REPORTS = 250


@dataclass(frozen=True)
class Selector:
    """A run is selected if it meets every condition that is given."""

    ids: frozenset[str]
    where: Mapping[str, str]
    before: datetime | None

    @classmethod
    def given(
        cls, *, ids: Sequence[str] = (), where: Mapping[str, str] | None = None, before: str | date | None = None
    ) -> Self:
        """Check the user's conditions. `before` is a date, a time, or an age such as 90d."""
        if not (ids or where) and before is None:
            raise InputError("Say which runs to forget, with --id ID, --where KEY=VALUE or --before TIME.")
        for key, value in (where or {}).items():
            if len(value) >= LONGEST_FACET:  # Only its start would be compared.
                raise InputError(f"--where {key}: a value must be under {LONGEST_FACET} characters. Use --id.")
        for trace_id in ids:
            if trace_id != trace_id.encode(errors="replace").decode():
                raise InputError(f"--id {excerpt(trace_id)} is not UTF-8 text. Check the terminal's encoding.")
        return cls(frozenset(ids), where or {}, _moment(before))


@dataclass
class Selected:
    """The runs that a selector means.

    `undecided` has the ids of the runs that lack what it asks about: a time, or for `where` any record of metadata.
    `keys` are the metadata keys that were met, and `near` has for a key a value that differs only in letter case.
    """

    ids: set[str] = field(default_factory=set)
    runs: Runs = field(default_factory=Runs)
    undecided: set[str] = field(default_factory=set)
    keys: set[str] = field(default_factory=set)
    near: dict[str, str] = field(default_factory=dict)

    def slip(self, selector: Selector) -> str | None:
        """What looks mistyped in a selector that matched nothing."""
        for key in selector.where:
            if self.keys and key not in self.keys:
                return f"No stored run has the key {key!r}. {suggest(key, sorted(self.keys))}"
            if key in self.near:
                return f"No stored run matches, but some have the {key} {excerpt(self.near[key])}. Letter case counts."
        return None

    def why_none(self, selector: Selector) -> str:
        return self.slip(selector) or "No stored run matches."


def select_runs(store: Store, selector: Selector, on_status: OnStatus) -> Selected:
    """Find the selected runs among the traces, the runs that were only measured, and those that only have verdicts.

    An id that this store has never had is refused, since the run that was meant would stay.
    """
    found = Selected()
    runs = found.runs
    on_status("Looking for the runs")
    # A session holds the text of its turns, and they may be stored as runs of their own too.
    sessions = conversations_with(store, selector.ids) if selector.ids else {}
    wanted = selector.ids.union(sessions, *(turns for name, turns in sessions.items() if name in selector.ids))
    unmet = set(selector.ids).difference(*sessions.values())
    bare = ids_without_trace(store)

    def matches(trace_id: str, facets: Mapping[str, str], started_at: datetime | None) -> bool:
        if wanted and trace_id not in wanted:
            return False
        unmet.discard(trace_id)
        found.keys.update(facets)
        if differing := {key: facets.get(key, "") for key, value in selector.where.items() if facets.get(key) != value}:
            found.near |= {
                key: has for key, has in differing.items() if has.casefold() == selector.where[key].casefold()
            }
            return False
        if selector.before and started_at:
            return milliseconds(started_at) < milliseconds(selector.before)
        if selector.before:
            found.undecided.add(trace_id)
        return not selector.before

    # A trace and its metrics go together, even if only one of them has the metadata.
    chosen = set[tuple[str, int | str]]()
    traces = filter(None, map(store.trace, wanted)) if wanted else store.traces()
    for done, trace in enumerate(traces):
        if done % _RUNS_BETWEEN_REPORTS == 0:
            on_status(f"Looking for the runs: {done:,} read")
        if matches(trace.id, facets_of(trace), trace.started_at):
            runs.ids.add(trace.id)
            chosen.add((trace.id, milliseconds(trace.started_at) or trace.hash))
    on_status("Looking for the runs' metrics")
    for run in store.measurements.within():
        bare.discard(run.id)
        identity = run.id, milliseconds(run.started_at) or run.hash
        if not (identity in chosen or matches(run.id, run.facets, run.started_at)):
            continue
        found.ids.add(run.id)
        runs.measurements.add(run.key)
        stored = None if run.id in runs.ids else store.trace(run.id)
        if stored and identity != (stored.id, milliseconds(stored.started_at) or stored.hash):
            runs.namesakes.update([(run.id, run.hash)] if run.hash != stored.hash else [])
        else:
            runs.ids.add(run.id)
    if wanted:
        bare &= wanted
    (found.undecided if selector.where or selector.before else runs.ids).update(bare)
    found.ids |= runs.ids
    runs.ids.update(turn for name in found.ids & sessions.keys() for turn in sessions[name] if turn in wanted)
    found.undecided -= runs.ids
    if unknown := sorted(unmet - bare - forgotten_among(store, unmet)):
        more = f", nor with {len(unknown) - 1:,} more of the ids" if len(unknown) > 1 else ""
        raise InputError(
            f"The store has no run with the id {excerpt(unknown[0])}{more}. Correct it, or check --store. "
            "Nothing was removed."
        )
    return found


def _moment(before: str | date | None) -> datetime | None:
    if isinstance(before, str) and re.fullmatch(r"[\d.]+\s*m", before.strip(), re.IGNORECASE):
        raise InputError(f"--before {before} could mean minutes or months. Give hours or days, as in 6h or 180d.")
    with suppress(ValueError):
        return datetime.now(UTC) - timedelta(milliseconds=length_of(before))
    return given_moment(before, "--before")
