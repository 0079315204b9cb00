"""What calibration found out about a judge."""

from dataclasses import dataclass
from typing import Literal

from kappaloop.core.estimate import Estimate
from kappaloop.core.probe import Fault, ProbeResult
from kappaloop.core.threshold_rule import ThresholdChoice

Trust = Literal["trusted", "not_trusted", "needs_more_labels"]
Use = Literal["compare", "decide_when_sure", "decide"]
Bias = Literal["rubric_order", "first_slot", "length", "injection", "self_preference"]
DEFAULT_KAPPA_BAR = 0.6
# The least TPR + TNR - 1 (Youden's J) that earns the use "compare".
COMPARE_BAR = 0.3
# Users look again after each round of labels, so one look gets a small risk.
YOUDEN_RISK = 0.01
NO_PAIRS = Estimate(undefined="no pair has been compared")


@dataclass(frozen=True, kw_only=True)
class Confusion:
    """Labelled items by outcome. A false pass is one that the judge passed and the label failed."""

    true_pass: int
    false_pass: int
    false_fail: int
    true_fail: int


@dataclass(frozen=True, kw_only=True)
class ErrorRates:
    """Beta(a, b) distributions of a judge's TPR and TNR."""

    tpr: tuple[float, float]
    tnr: tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class PositionBias:
    """How scores move when the rubric's levels are listed in reverse.

    `shift` is the mean of swapped minus original. `noise_flip_rate` is the flip rate between two
    askings in the same order. `p_adjusted` is `p_value` after Holm's correction.
    """

    n: int
    shift: Estimate
    higher: int
    lower: int
    p_value: float
    p_adjusted: float
    flip_rate: float | None
    noise_flip_rate: float | None


@dataclass(frozen=True, kw_only=True)
class PairwiseBias:
    """How consistent a pairwise judge is when asked in both orders, and whether it favours one slot.

    `first_both` and `second_both` count the pairs in which one slot won both times. `consistency` and `accuracy` are
    shares of the `n` pairs that have both verdicts; `incomplete` counts the rest.
    """

    n: int
    incomplete: int
    consistency: float | None
    first_both: int
    second_both: int
    double_ties: int
    first_slot_preference: Estimate
    p_value: float | None
    accuracy: float | None
    gold_pairs: int
    p_adjusted: float | None = None


@dataclass(frozen=True, kw_only=True)
class SelfPreference:
    """How much more often a judge passes its own model's runs than other models' runs with the same label."""

    own_labels: int
    other_labels: int
    effect: Estimate
    p_value: float | None = None
    p_adjusted: float | None = None


@dataclass(frozen=True, kw_only=True)
class HumanBaseline:
    """Pass/fail kappas on the `n` traces that several people labelled. `difference` is judge minus human."""

    n: int
    human_human: Estimate
    judge_human: Estimate
    difference: Estimate


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """A figure on steps or calls, for a judge that never flags, and for one that always flags the commonest."""

    never_flag: float
    commonest_step: int
    always_commonest: float


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """The measurements of one judge against labels. A score passes at `threshold` or above.

    With 99% confidence, TPR + TNR - 1 is at least `youden_floor`. `error_share` is the share of its verdicts that are
    errors. A vote has `share_right`: with 95% confidence, so many of the runs that it decides match people.
    `attempt` is its place among the versions that were measured on these labels. `kappa_with_corrections` also counts
    the labels that were given after a look at a verdict, and decides nothing.

    The fields from `step_kappa` on are for a judge of steps or calls, and decide nothing either. They leave out the
    `unmarked_fails`, in which people named no step or agreed on none.
    """

    n: int
    human_passes: int
    human_fails: int
    threshold: float | None
    threshold_fitted: bool
    kappa: Estimate
    kappa_in_sample: Estimate
    kappa_at_pass_level: Estimate
    weighted_kappa: Estimate
    confusion: Confusion | None
    tpr: Estimate
    tnr: Estimate
    error_rates: ErrorRates | None
    pass_rate: Estimate
    raw_pass_rate: float | None
    position_bias: PositionBias | None
    human_baseline: HumanBaseline | None = None
    threshold_choice: ThresholdChoice | None = None
    pairwise_bias: PairwiseBias | None = None
    pairwise_kappa: Estimate = NO_PAIRS
    probes: tuple[ProbeResult, ...] = ()
    self_preference: SelfPreference | None = None
    youden_floor: float | None = None
    error_share: float = 0.0
    share_right: float | None = None
    attempt: int = 1
    kappa_with_corrections: Estimate | None = None
    step_kappa: Estimate | None = None
    step_kappa_baseline: Baseline | None = None
    first_error_accuracy: Estimate | None = None
    first_error_baseline: Baseline | None = None
    decisive_step_accuracy: Estimate | None = None
    decisive_step_baseline: Baseline | None = None
    unmarked_fails: int | None = None


@dataclass(frozen=True)
class Finding:
    """A bias, or a planted fault that the judge misses."""

    kind: Bias | Fault
    text: str

    @property
    def is_position_bias(self) -> bool:
        return self.kind in ("rubric_order", "first_slot")


@dataclass(frozen=True, kw_only=True)
class Decision:
    """Whether the evidence clears the bar, why, what the judge is good for, and what to do next.

    `more_labels` is about how many would settle trust: 0 if it is settled, None if that cannot be foreseen. Read
    `uses` through a Standing, since files from before format 4 have none.
    """

    trust: Trust
    kappa_bar: float
    reason: str
    next_step: str
    more_labels: int | None = None
    findings: tuple[Finding, ...] = ()
    uses: tuple[Use, ...] = ()

    @property
    def has_position_bias(self) -> bool:
        return any(finding.is_position_bias for finding in self.findings)
