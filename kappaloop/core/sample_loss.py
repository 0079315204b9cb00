"""A sample from which runs were forgotten."""

from bisect import bisect_left
from collections.abc import Container
from dataclasses import replace

from kappaloop.core.sample import Sample


def without_runs(sample: Sample, ids: Container[str]) -> Sample:
    """The sample without these runs. Every other run keeps its key, its round, its stratum and its place in line."""
    gone = [position for position, member in enumerate(sample.members) if member.trace_id in ids]
    drawn = bisect_left(gone, sample.size)
    return replace(
        sample,
        members=tuple(member for member in sample.members if member.trace_id not in ids),
        rounds=tuple(end - bisect_left(gone, end) for end in sample.rounds),
        forgotten=(sample.forgotten[0] + drawn, sample.forgotten[1] + len(gone) - drawn),
    )
