"""The record of a Label Studio project that a push created."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Form:
    """One sample's labelling or adjudication project.

    The random `key` is written into the project and its tasks, since ids and titles are not unique across
    servers. `project` is None until the server has confirmed it. `accounts` maps user ids to addresses.
    A `retired` form was replaced, and is kept so that its export files still import. A form for pairs has
    `pair_judges`, and the sample number 0. A `restored` form came from a file of saved labels, so its project may be
    on a teammate's server.
    """

    key: str
    sample: int
    adjudication: bool
    url: str
    project: int | None = None
    retired: bool = False
    accounts: Mapping[int, str] = field(default_factory=dict)
    pair_judges: tuple[str, ...] = ()
    restored: bool = False

    @property
    def purpose(self) -> tuple[object, ...]:
        """What the form is for: its sample, and whether it is for disputes or pairs.

        Forms with the same purpose ask the same questions.
        """
        return self.sample, self.adjudication, self.pair_judges
