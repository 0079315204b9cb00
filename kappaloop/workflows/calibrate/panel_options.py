"""What a user can ask of a panel."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from kappaloop.calibration.escalation import Goal
from kappaloop.core.errors import InputError
from kappaloop.core.threshold_rule import ThresholdRule


@dataclass(frozen=True, kw_only=True)
class PanelOptions:
    """`max_price` and a table's `prices` are in dollars per 1,000 items. A budget or a target asks for escalation."""

    max_members: int | None = None
    max_price: float | None = None
    prices: Mapping[str, float] = field(default_factory=dict)
    signals: bool = True
    human_budget: float | None = None
    target_kappa: float | None = None
    cheap: str | None = None
    on_status: Callable[[str], None] = lambda text: None

    def __post_init__(self) -> None:
        if self.human_budget is not None and self.target_kappa is not None:
            raise InputError("--human-budget and --target-kappa each decide what goes to people. Give one of them.")
        if not (
            0 <= (self.human_budget or 0) <= 0.8 and 0 < (0.5 if self.target_kappa is None else self.target_kappa) < 1
        ):
            raise InputError("--human-budget is a share from 0 to 0.8, and --target-kappa lies between 0 and 1.")
        if self.cheap and not self.goal:
            raise InputError("--cheap is about escalation. Add --human-budget, which may be 0, or --target-kappa.")

    @property
    def goal(self) -> Goal | None:
        wanted = (self.human_budget, self.target_kappa) != (None, None)
        return Goal(human_budget=self.human_budget, target_kappa=self.target_kappa) if wanted else None

    def check_rule(self, rule: ThresholdRule | None) -> None:
        if rule and rule.kind != "kappa":
            raise InputError(
                "A panel's threshold is set for kappa. Leave out the costs and max_false_pass, or the panel."
            )
