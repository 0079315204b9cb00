"""Two runs of one task, to be compared."""

from dataclasses import dataclass
from functools import cached_property

from kappaloop.core.digest import digest


@dataclass(frozen=True, kw_only=True)
class PairSide:
    """One side of a pair."""

    trace_id: str
    trace_hash: str


@dataclass(frozen=True, kw_only=True)
class Pair:
    """A candidate run against a baseline run. `versions` names both agents, baseline first; None for two trials.

    Every verdict and preference on a pair is +1 if the candidate is better, -1 if the baseline is, or 0.
    """

    baseline: PairSide
    candidate: PairSide
    task: str
    versions: tuple[str, str] | None = None

    @property
    def hash(self) -> str:
        return pair_hash(self.baseline.trace_hash, self.candidate.trace_hash)

    @cached_property
    def key(self) -> str:
        """What stands for the pair wherever annotators can look. The letter keeps it text in a spreadsheet."""
        return "p" + digest([self.baseline.trace_id, self.candidate.trace_id, self.hash])[:15]

    @property
    def people_see_candidate_first(self) -> bool:
        """Whether annotators see the candidate as run A.

        It is a coin toss that they cannot work out. Stored preferences rest on it, so it must never change.
        """
        return int(digest(["side", self.baseline.trace_id, self.candidate.trace_id, self.hash]), 16) % 2 == 1


def pair_hash(baseline_hash: str, candidate_hash: str) -> str:
    """What takes the place of a trace's hash in the key of a pair's verdict."""
    return f"{baseline_hash}+{candidate_hash}"
