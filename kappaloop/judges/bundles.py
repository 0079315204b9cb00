"""Grouping jobs into the prompts that answer them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from kappaloop.judges.job import Job


@dataclass(frozen=True)
class Bundle:
    """Jobs that one prompt answers: one, or several that are fused.

    `shares_trace` says that another bundle sends the same text, so that caching it pays.
    """

    jobs: tuple[Job, ...]
    shares_trace: bool = False

    @property
    def needs_model(self) -> bool:
        return not self.jobs[0].why_not_applicable


def bundled(jobs: Iterable[Job]) -> Iterator[Bundle]:
    """Give the jobs trace by trace."""
    for _, of_one_trace in groupby(jobs, key=lambda job: job.key.trace_hash):
        yield from _bundles(list(of_one_trace))


def _bundles(jobs: Sequence[Job]) -> Iterator[Bundle]:
    prompts = defaultdict[Hashable, list[Job]](list)
    for job in jobs:
        if not job.why_not_applicable:
            prompts[job.prompt_key].append(job)
    if absent := tuple(job for job in jobs if job.why_not_applicable):
        yield Bundle(absent)
    starts = Counter(each[0].start_of_prompt for each in prompts.values())
    for each in prompts.values():
        start = each[0].start_of_prompt
        yield Bundle(tuple(each), shares_trace=start is not None and starts[start] > 1)
