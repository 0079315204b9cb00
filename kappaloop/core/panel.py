"""Several opinions combined into one probability that a person would pass the run."""

from dataclasses import dataclass
from typing import Self

from pydantic import Field, model_validator

from kappaloop.core.estimate import Estimate
from kappaloop.core.rubric import Frozen
from kappaloop.core.verdict import Order

PANEL = "panel"
ESCALATION = "escalation"
VOTE = "vote"


class Term(Frozen):
    """What one input adds to the log-odds at each of its `scores`. Between them it follows a straight line.

    Over the labels it adds 0 on average.
    """

    name: str
    scores: tuple[float, ...] = Field(min_length=2)
    log_odds: tuple[float, ...]


class Stage(Frozen):
    """One stage of a panel: a logistic regression on its inputs.

    It is unsure within `margin` of the threshold, in log-odds. The terms' `covariance` lets those that are present
    stand in for one that is not.
    """

    intercept: float
    terms: tuple[Term, ...] = Field(min_length=1)
    covariance: tuple[tuple[float, ...], ...]
    margin: float = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        is_square = {len(self.covariance), *map(len, self.covariance)} == {len(self.terms)}
        if not is_square or any(len(term.scores) != len(term.log_odds) for term in self.terms):
            raise ValueError("its lists of numbers differ in length. Restore the file")
        return self

    @property
    def names(self) -> list[str]:
        return [term.name for term in self.terms]


class Asked(Frozen):
    """An input that is a verdict. `member` counts the calibration's members from 0."""

    member: int = Field(ge=0)
    order: Order = "original"
    repeat: int = Field(default=0, ge=0)


class Panel(Frozen):
    """One or two stages that turn several inputs into a probability of a pass, and the threshold for that.

    The first stage that is sure decides. An input that is not among the `asked` is a process metric. In a panel
    that `is_vote`, each member adds 1 for a pass, -1 for a fail or 0, so its score is no probability.
    """

    stages: tuple[Stage, ...] = Field(min_length=1, max_length=2)
    threshold: float = Field(gt=0, lt=1)
    asked: dict[str, Asked] = Field(default_factory=dict)
    is_vote: bool = False

    @property
    def kind(self) -> str:
        """The word that stands for it where one judge has the name of a model."""
        if self.is_vote:
            return VOTE
        return ESCALATION if self.escalates else PANEL

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for stage in self.stages for name in stage.names))

    @property
    def escalates(self) -> bool:
        return any(stage.margin for stage in self.stages)


@dataclass(frozen=True, kw_only=True)
class Offer:
    """The held-out kappa of some members at their price, which is in dollars or in calls."""

    members: tuple[str, ...]
    price: float
    kappa: float


@dataclass(frozen=True, kw_only=True)
class Tradeoff:
    """One choice of how much to leave to people, measured on held-out labels.

    It has the share of runs that is `automated`, the kappa on those runs, and the mean price.
    """

    automated: float
    kappa: float | None
    price: float


@dataclass(frozen=True, kw_only=True)
class Escalation:
    """How a judge that leaves its unsure runs to people did in calibration.

    The shares are of all scored runs. `kappa_if_forced` is on all of them too, with each unsure run decided by the side
    of the threshold that it lies on.
    """

    goal: str
    kappa_if_forced: Estimate
    automated: float
    by_first_stage: float | None
    curve: tuple[Tradeoff, ...]
