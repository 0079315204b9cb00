"""A recorded draw of traces for people to label."""

import shlex
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from kappaloop.core.digest import digest
from kappaloop.core.rubric import Rubric


@dataclass(frozen=True, kw_only=True)
class Member:
    """A trace of the population. `asks` names the judges whose questions apply to it.

    If its record has been read anew since, `drawn_hash` is the hash that it had, and `withdrawn` names the questions
    about what changed.
    """

    trace_id: str
    trace_hash: str
    stratum: int
    asks: tuple[str, ...]
    drawn_hash: str | None = None
    withdrawn: tuple[str, ...] = ()

    @property
    def as_drawn(self) -> tuple[str, str]:
        return self.trace_id, self.drawn_hash or self.trace_hash


@dataclass(frozen=True, kw_only=True)
class Item:
    """A drawn trace. Its `key` stands for it wherever annotators can look, and reveals nothing."""

    key: str
    member: Member
    sample: int
    round: int
    queued: bool = False


@dataclass(frozen=True, kw_only=True)
class Sample:
    """A frozen population in draw order. Each round takes the next members, so later rounds stay valid.

    `rounds` holds the number drawn by the end of each round. `twice` is the share that two people label.
    `procedures` holds the text that a question is about, where it is about one.
    A queue is labelled in the same way, but holds the traces that a judge was unsure of, and stands for no population.
    A sample with an `agent_version` holds that version's runs alone. Of all samples, the one that was drawn from last
    has the highest `turn`. `forgotten` counts the runs that `forget` took out: the drawn ones, and then the others.

    Two stores can each have a sample 1, so it is by its `identity` that a sample is known in another store. One that
    got a new number there keeps the first as `drawn_as`.
    """

    number: int
    seed: int
    uniform: bool
    twice: float
    rubrics: Mapping[str, Rubric]
    members: tuple[Member, ...]
    rounds: tuple[int, ...] = ()
    procedures: Mapping[str, str] = field(default_factory=dict)
    is_queue: bool = False
    agent_version: str | None = None
    turn: int = 0
    forgotten: tuple[int, int] = (0, 0)
    drawn_as: int | None = None
    identity: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        # It is fixed at the draw, and stays when members are added, read anew or forgotten.
        if self.members and not self.identity:
            design = [self.first_number, self.seed, self.uniform, self.twice, self.is_queue, self.agent_version]
            questions = {name: [each.version, each.pass_level] for name, each in self.rubrics.items()}
            members = [[*member.as_drawn, member.stratum] for member in self.members]
            object.__setattr__(self, "identity", digest([design, questions, dict(self.procedures), members])[:12])

    @property
    def first_number(self) -> int:
        return self.drawn_as or self.number

    @property
    def size(self) -> int:
        return self.rounds[-1] if self.rounds else 0

    def command(self, size: int) -> str:
        """The command that draws `size` more traces for it."""
        return sample_command(self.agent_version, size)

    @cached_property
    def items(self) -> list[Item]:
        """The drawn traces as annotators get them: by round, and shuffled within it to hide the strata."""
        items = [
            Item(
                # The letter keeps a spreadsheet from reading the key as a number.
                key="k" + digest([self.first_number, self.seed, *member.as_drawn])[:15],
                member=member,
                sample=self.number,
                round=bisect_right(self.rounds, position) + 1,
                queued=self.is_queue,
            )
            for position, member in enumerate(self.members[: self.size])
        ]
        return sorted(items, key=lambda item: (item.round, item.key))


def sample_command(agent_version: str | None, size: int) -> str:
    version = f" --agent-version {shlex.quote(agent_version)}" if agent_version else ""
    return f"kappaloop sample{version} --size {size}"
