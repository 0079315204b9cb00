"""Sorting a gate's runs into those under test and the baseline's, without holding them in memory."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from kappaloop.core.errors import InputError, suggest
from kappaloop.core.trace import Trace
from kappaloop.files.spool import Spool
from kappaloop.traces.pulling import Pulls
from kappaloop.workflows.gate.result import Gate


@dataclass
class Side:
    """The runs of one side, up to `limit`. `offered` also counts those beyond it."""

    traces: Spool[Trace]
    limit: int | None
    offered: int = 0
    kept: int = 0
    versions: set[str | None] = field(default_factory=set)
    turns: Counter[str] = field(default_factory=Counter)

    def add(self, trace: Trace) -> None:
        self.offered += 1
        if self.limit is None or self.offered <= self.limit:
            self.kept += 1
            self.versions.add(trace.agent_version)
            self.traces.append(trace)
            if trace.session and not trace.turn_ids:
                self.turns[trace.session] += 1


@dataclass
class Sides:
    """The runs under test and the baseline's, with the agent versions that each group of files held."""

    new: Side
    old: Side
    versions_in_files: set[str | None] = field(default_factory=set)
    versions_in_baseline_files: set[str | None] = field(default_factory=set)

    def traces(self) -> Iterator[Trace]:
        yield from self.new.traces
        yield from self.old.traces

    @property
    def notes(self) -> list[str]:
        notes = [
            f"--limit keeps only the first {side.kept:,} of the {side.offered:,} runs {where}."
            for side, where in ((self.new, "under test"), (self.old, "in the baseline"))
            if side.offered > side.kept
        ]
        if sessions := sum(count > 1 for count in self.new.turns.values()):
            notes.append(
                f"Sessions of several turns: {sessions:,}. Each turn counts as a run. If the judge or the bar is for "
                "whole conversations, pass --join-sessions."
            )
        return notes


@contextmanager
def read_sides(gate: Gate, traces: Iterable[Trace], baseline_traces: Iterable[Trace]) -> Iterator[Sides]:
    """Pick each side's runs, by file and by agent version, into temporary files that last until the block ends."""
    with Spool[Trace]() as new, Spool[Trace]() as old:
        sides = Sides(Side(new, gate.limit), Side(old, gate.limit))
        for trace in baseline_traces:
            sides.versions_in_baseline_files.add(trace.agent_version)
            if not gate.baseline or trace.agent_version == gate.baseline:
                sides.old.add(trace)
        files_hold_baseline = gate.baseline and not sides.versions_in_baseline_files
        candidates = set[str | None]()
        for trace in traces:
            sides.versions_in_files.add(trace.agent_version)
            if files_hold_baseline and trace.agent_version == gate.baseline:
                sides.old.add(trace)
                continue
            candidates.add(trace.agent_version)
            if gate.agent_version in (None, trace.agent_version):
                sides.new.add(trace)
        _refuse_an_unclear_choice(gate, sides.new, version_names(candidates))
        yield sides


def refuse_shared_traces(sides: Sides, pulls: Pulls, baseline_pulls: Pulls) -> None:
    """A trace on both sides hides a drop. Two files may hold equal runs, but a platform's id names one event."""
    if not (pulls.origins and baseline_pulls.origins):
        return
    new, old = (
        {origin.listed.id for trace in side.traces if (origin := pulled.origins.get(trace.id))}
        for side, pulled in ((sides.new, pulls), (sides.old, baseline_pulls))
    )
    if shared := new & old:
        raise InputError(
            f"The baseline holds {len(shared):,} of the {len(new):,} traces under test, which would hide a drop. End "
            "its period where theirs begins, as in ?since=8d&until=1d against ?since=1d."
        )


def version_names(versions: Iterable[str | None]) -> list[str]:
    return sorted(filter(None, versions))


def _refuse_an_unclear_choice(gate: Gate, new: Side, versions: list[str]) -> None:
    wanted = gate.agent_version
    if not new.offered:
        which = f" with the agent version {wanted!r}" if wanted else ""
        fix = suggest(wanted or "", versions) if versions else "Add the runs of the new version."
        raise InputError(f"No run is left to check{which}. {fix}")
    if gate.baseline and not wanted and len(versions) > 1:
        raise InputError(f"The runs have the versions {', '.join(versions[:30])}. Name one with --agent-version.")
