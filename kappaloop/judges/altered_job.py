"""A judge's verdict on an altered copy of a trace."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from kappaloop.core.trace import Trace
from kappaloop.judges.job import Job
from kappaloop.prompts.rendering import Messages


@dataclass(frozen=True, kw_only=True)
class AlteredJob(Job):
    """A job whose judge is shown an altered copy of the trace.

    `altered` was made from the redacted trace. Altering first could break a pattern's match, and expose its text.
    """

    altered: Trace

    @property
    def runs(self) -> list[Trace]:
        return [self.altered]

    def about(self, runs: Sequence[Trace]) -> Self:
        return replace(self, altered=runs[0])

    @property
    def run_hash(self) -> str:
        return self.altered.hash

    @property
    def why_not_applicable(self) -> str | None:
        return Job(self.judge, self.altered).why_not_applicable

    @property
    def is_visible(self) -> bool:
        """Whether the alteration reaches the judge at all."""
        return _fullest_prompt(self.redacted()) != _fullest_prompt(Job(self.judge, self.trace).redacted())

    @property
    def prompt_key(self) -> Hashable:
        return self.key  # Each judge has its own alterations.

    def redacted(self) -> Self:
        return replace(super().redacted(), trace=self.altered)


def _fullest_prompt(job: Job) -> Messages:
    last_part = next(reversed(job.parts()), None)
    return job.prompt(job.transcript_of(last_part, job.judge.settings.max_trace_chars), last_part)
