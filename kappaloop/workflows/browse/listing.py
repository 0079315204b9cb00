"""Finding the runs that meet a filter, a batch at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice
from typing import Any

from kappaloop.core.period import ALL_TIME
from kappaloop.core.progress import OnStatus
from kappaloop.core.redaction import Redactor
from kappaloop.core.trace import Trace
from kappaloop.files.spool import batches
from kappaloop.metrics.measuring import facets_of
from kappaloop.store.store import Store
from kappaloop.store.tags import ids_tagged
from kappaloop.workflows.browse.filters import RunFilter
from kappaloop.workflows.browse.judges import Bench, Opinion, Outcome, gravest, judge_as_json, opinions_on
from kappaloop.workflows.browse.labels import LabelShelf
from kappaloop.workflows.forget.selection import Selected
from kappaloop.workflows.workspace import Workspace

NO_TRACES = "The store holds no runs to read. Only `kappaloop sweep` stores them."
_RUNS_AT_ONCE = 250
# Past the limit, a count that needs the traces themselves stops after so many.
MOST_READ_TO_COUNT = 500


@dataclass(frozen=True)
class ListedRun:
    """A run with those of its verdicts that meet the filter, redacted."""

    id: str
    agent_version: str | None
    started_at: datetime | None
    opinions: Sequence[Opinion]
    task: str

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "agent_version": self.agent_version,
            "started_at": self.started_at and self.started_at.isoformat(),
            "verdicts": [opinion.as_json() for opinion in self.opinions],
        }


@dataclass
class Counts:
    """`more` runs match beyond the `listed` ones. Unless it `is_exact`, that is only the least that do.

    `outcomes` counts both sorts, each run by the gravest of its verdicts that meet the filter.
    """

    listed: int = 0
    more: int = 0
    is_exact: bool = True
    without_time: int = 0
    outcomes: Counter[Outcome | None] = field(default_factory=Counter)


class Listing:
    """The runs that meet a filter, in order of id. `counts` and `notes` are whole once `runs` has been read out.

    Labels are consulted only for a filter on them, or with `reveal`.
    """

    def __init__(self, workspace: Workspace, store: Store, wanted: RunFilter, *, reveal: bool = False) -> None:
        self._store = store
        self._wanted = wanted
        self._bench = Bench.of(workspace, store)
        self.judges = self._bench.deciding(wanted.judges, wanted.model)
        self.names = list(dict.fromkeys(judge.name for judge in self._bench.judges))
        self.counts = Counts()
        needs_labels = wanted.needs_labels or reveal
        self._shelf = LabelShelf(workspace, store, self._bench, reveal=reveal) if needs_labels else None
        self._people = self._shelf.decisions([judge.judge for judge in self.judges]) if self._shelf else {}

    def runs(
        self,
        limit: int | None = None,
        on_status: OnStatus = lambda text: None,
        *,
        after: str | None = None,
        before: str | None = None,
        most_counted: int | None = None,
    ) -> Iterator[ListedRun]:
        """They start `after` an id, or else go backwards from `before` one. The count stops at `most_counted`."""
        counts = self.counts = Counts()
        read_to_count = 0
        for trace_id, opinions in self._by_verdict(on_status, after, before):
            is_full = counts.listed == limit
            read_to_count += is_full and self._wanted.needs_trace
            if read_to_count > MOST_READ_TO_COUNT or counts.listed + counts.more == most_counted:
                counts.is_exact = False
                return
            if is_full and not self._wanted.needs_trace:
                counts.outcomes[gravest(opinions)] += 1
                counts.more += 1
                continue
            trace = self._store.trace(trace_id)
            if trace is None or not self._takes(trace, opinions):
                continue
            counts.outcomes[gravest(opinions)] += 1
            if is_full:
                counts.more += 1
                continue
            counts.listed += 1
            redactor = Redactor(self._bench.redact)
            redacted = [opinion.redacted(redactor) for opinion in opinions]
            yield ListedRun(trace.id, trace.agent_version, trace.started_at, redacted, redactor.text(trace.task))

    @property
    def notes(self) -> list[str]:
        notes = [] if self.counts.listed else [self._why_none()]
        if self.counts.without_time:
            notes.append(f"Runs left out because they have no time: {self.counts.without_time:,}.")
        if self._wanted.needs_labels and not any(self._people.values()):
            notes.append("There is no label to compare the verdicts with.")
        return [*notes, *self._bench.notes, *(self._shelf.notes if self._shelf else ())]

    def summary_as_json(self) -> dict[str, Any]:
        return {
            "more": self.counts.more,
            "more_is_exact": self.counts.is_exact,
            "judges": list(map(judge_as_json, self.judges)),
            "held_back": self._shelf.held_back if self._shelf else None,
            "notes": self.notes,
        }

    def _by_verdict(
        self, on_status: OnStatus, after: str | None, before: str | None
    ) -> Iterator[tuple[str, list[Opinion]]]:
        """The runs that the filter may take, by all that can be told without parsing them."""
        wanted = self._wanted
        among = {run for passed in self._people.values() for run in passed} if wanted.needs_labels else None
        if wanted.tag:
            tagged = ids_tagged(self._store, wanted.tag)
            among = tagged if among is None else among & tagged
        entries = self._store.stream_entries(ids=among, holding=wanted.where.values(), after=after, before=before)
        for number, batch in enumerate(batches(filter(wanted.takes_entry, entries), _RUNS_AT_ONCE)):
            on_status(f"Looking for the runs: {number * _RUNS_AT_ONCE:,} seen")
            picked = wanted.pick_ids([entry.id for entry in batch]) if wanted.pick_ids else None
            kept = [entry for entry in batch if picked is None or entry.id in picked]
            for entry, opinions in zip(kept, opinions_on(kept, self.judges, self._store), strict=True):
                taken = list(filter(wanted.takes_opinion, (self._as_asked(entry.id, each) for each in opinions)))
                if taken or not wanted.needs_verdict:
                    yield entry.id, taken

    def _as_asked(self, trace_id: str, opinion: Opinion) -> Opinion:
        """The opinion at the filter's threshold, if it has one, and beside what people said."""
        verdict, threshold = opinion.verdict, self._wanted.threshold
        if threshold is not None and verdict.score is not None and not opinion.judge.rule.panel:
            opinion = replace(opinion, verdict=replace(verdict, passed=verdict.score >= threshold))
        passed = self._people.get(opinion.judge.judge.fingerprint, {}).get(trace_id)
        return opinion if passed is None else replace(opinion, people_passed=passed)

    def _takes(self, trace: Trace, opinions: Sequence[Opinion]) -> bool:
        wanted = self._wanted
        if not (wanted.takes_metadata(trace) and wanted.takes_length(trace)):
            return False
        self.counts.without_time += trace.started_at is None and wanted.period != ALL_TIME
        if not (wanted.takes_time(trace) and wanted.takes_text(trace, opinions)):
            return False
        if not (wanted.text and self._bench.redact):
            return True
        # Or else a search could confirm a guess at hidden text.
        redactor = Redactor(self._bench.redact)
        return wanted.takes_text(redactor.trace(trace), (opinion.redacted(redactor) for opinion in opinions))

    def _why_none(self) -> str:
        if next(self._store.stream_entries(), None) is None:
            return NO_TRACES
        if selector := self._wanted.metadata:
            traces = list(map(facets_of, islice(self._store.traces(), MOST_READ_TO_COUNT + 1)))
            if len(traces) <= MOST_READ_TO_COUNT:  # Only of a store that was read whole can a key be called unknown.
                return Selected(keys=set().union(*traces)).why_none(selector)
        return "No stored run matches."
