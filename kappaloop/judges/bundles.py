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
        return self.jobs[0].needs_model


def bundled(jobs: Iterable[Job]) -> Iterator[Bundle]:
    """Group jobs into the prompts that answer them. The jobs of one trace must come one after another."""
    for _, of_one_trace in groupby(jobs, key=lambda job: job.run_hash):
        yield from _bundles(list(of_one_trace))


def _bundles(jobs: Sequence[Job]) -> Iterator[Bundle]:
    prompts = defaultdict[Hashable, list[Job]](list)
    absent = list[Job]()
    for job in jobs:
        (prompts[job.prompt_key] if job.needs_model else absent).append(job)
    if absent:
        yield Bundle(tuple(absent))
    starts = [each[0].start_of_prompt for each in prompts.values()]
    counts = Counter(starts)
    for each, start in zip(prompts.values(), starts, strict=True):
        yield Bundle(tuple(each), shares_trace=start is not None and counts[start] > 1)
