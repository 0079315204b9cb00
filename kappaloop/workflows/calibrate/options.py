"""The choices that a user makes about a calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from kappaloop.calibration.escalation import Goal
from kappaloop.core.arguments import Count, NotNegative, python_call
from kappaloop.core.errors import InputError
from kappaloop.core.evidence import DEFAULT_KAPPA_BAR
from kappaloop.core.progress import OnStatus
from kappaloop.core.threshold_rule import ThresholdRule
from kappaloop.workflows.workspace import Workspace


@python_call
@dataclass(frozen=True, kw_only=True)
class PanelOptions:
    """How to combine several judges into a panel.

    Give at most one of `human_budget`, `target_kappa` and `share_right`.
    """

    max_members: Count | None = None
    """The most verdicts that the panel may ask for on each run."""
    max_price: NotNegative | None = None
    """The most that the panel may cost, in dollars per 1,000 runs."""
    prices: Mapping[str, NotNegative] = field(default_factory=dict)
    """For a table: each column's dollars per 1,000 rows."""
    signals: bool = True
    """Whether process metrics may join the panel. By default they may."""
    human_budget: float | None = None
    """Leave the runs that the panel is unsure of to people, up to this share of all runs. At most 0.8."""
    target_kappa: float | None = None
    """Leave as many unsure runs to people as it takes for the rest to reach this kappa."""
    cheap: str | None = None
    """With either of those two: the model that is asked first."""
    share_right: float | None = None
    """Choose a vote of two or three judges, which decides where they agree. This share of its decisions is guaranteed
    to match people. Without it, a vote is still tried, at 0.85.
    """

    def __post_init__(self) -> None:
        if self.human_budget is not None and self.target_kappa is not None:
            raise InputError("--human-budget and --target-kappa each decide what goes to people. Give one of them.")
        is_budget_valid = self.human_budget is None or 0 <= self.human_budget <= 0.8
        is_target_valid = self.target_kappa is None or 0 < self.target_kappa < 1
        if not (is_budget_valid and is_target_valid):
            raise InputError("--human-budget is a share from 0 to 0.8, and --target-kappa lies between 0 and 1.")
        if self.share_right is not None and not 0.5 < self.share_right < 1:
            raise InputError("--share-right is a share between 0.5 and 1, such as 0.9.")
        if self.share_right and self.goal:
            raise InputError(
                "--share-right, --human-budget and --target-kappa each decide what goes to people. Give one."
            )
        if self.cheap and not self.goal:
            raise InputError("--cheap is about escalation. Add --human-budget, which may be 0, or --target-kappa.")

    @property
    def goal(self) -> Goal | None:
        wanted = (self.human_budget, self.target_kappa) != (None, None)
        return Goal(human_budget=self.human_budget, target_kappa=self.target_kappa) if wanted else None


@dataclass(frozen=True, kw_only=True)
class AuditOptions:
    """How judges are measured, whether their scores come from the store or from a table.

    `kappa_bar` is the kappa that earns trust, and `rule` chooses the pass threshold. Kappa is also given for each
    value of the metadata keys or columns in `slices`.
    """

    kappa_bar: float = DEFAULT_KAPPA_BAR
    rule: ThresholdRule = field(default_factory=ThresholdRule)
    slices: Sequence[str] = ()
    seed: int = 0
    panel: PanelOptions | None = None
    on_status: OnStatus = lambda text: None

    def __post_init__(self) -> None:
        if not 0 < self.kappa_bar <= 1:
            raise InputError(f"--kappa-bar must be above 0 and at most 1, not {self.kappa_bar:g}.")
        if self.panel and self.rule.kind != "kappa":
            raise InputError(
                "A panel's threshold is set for kappa. Leave out the costs and max_false_pass, or the panel."
            )

    @classmethod
    def in_project(
        cls, workspace: Workspace, *, kappa_bar: float | None = None, rule: ThresholdRule | None = None, **others: Any
    ) -> Self:
        """Options that take the bar and the rule from the project's config, unless they are given."""
        bar = workspace.config.kappa_bar if kappa_bar is None else kappa_bar
        return cls(kappa_bar=bar, rule=rule or workspace.threshold_rule(), **others)
