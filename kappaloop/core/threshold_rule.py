"""How a pass threshold is to be chosen, and what came of it."""

import math
from dataclasses import dataclass
from typing import Literal

from kappaloop.core.arguments import python_call
from kappaloop.core.errors import InputError

RuleKind = Literal["kappa", "cost", "guaranteed"]


@python_call
@dataclass(frozen=True, kw_only=True)
class ThresholdRule:
    """How to choose the score at which a trace passes. With no field set, it is the score with the best kappa."""

    false_pass_cost: float | None = None
    """What it costs to pass a bad run. With both costs, the threshold is the one whose errors cost least."""
    false_fail_cost: float | None = None
    """What it costs to fail a good run, in the same unit."""
    max_false_pass: float | None = None
    """In place of the costs: guarantee that the judge passes at most this share of the failing traces."""

    def __post_init__(self) -> None:
        costs = [cost for cost in (self.false_pass_cost, self.false_fail_cost) if cost is not None]
        if costs and self.max_false_pass is not None:
            raise InputError("Costs and --max-false-pass are two ways to choose the threshold. Give one of them.")
        if len(costs) == 1 or not all(0 < cost < math.inf for cost in costs):
            raise InputError("Give both --false-pass-cost and --false-fail-cost, above 0 and in the same unit.")
        if self.max_false_pass is not None and not 0.001 <= self.max_false_pass < 1:
            raise InputError(
                f"--max-false-pass is a share from 0.001 to under 1, such as 0.1, not {self.max_false_pass:g}."
            )

    @property
    def kind(self) -> RuleKind:
        """Which of the three ways this is: "kappa", "cost" or "guaranteed"."""
        return "guaranteed" if self.max_false_pass else "cost" if self.false_pass_cost else "kappa"


@dataclass(frozen=True, kw_only=True)
class Shortfall:
    """Why a guarantee cannot be given. It is `hopeless` if more labels would only confirm that."""

    reason: str
    next_step: str
    more_labels: int | None = None
    hopeless: bool = False


@dataclass(frozen=True, kw_only=True)
class ThresholdChoice:
    """A threshold chosen by cost or by guarantee, beside the one with the best kappa.

    `tpr_given_up` is the fall in TPR against that one. Costs are per trace, and cross-fitted. With a
    `shortfall`, the rule could not be met and the threshold is that of the best kappa.
    """

    kind: RuleKind
    rule: ThresholdRule
    statement: str
    best_kappa_threshold: float | None
    tpr_given_up: float | None = None
    cost: float | None = None
    cost_at_best_kappa: float | None = None
    shortfall: Shortfall | None = None
