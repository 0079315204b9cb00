"""From evidence to a decision on trust and on what a judge is good for, in plain words."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

from kappaloop.calibration.findings import adjust_for_family, findings_of
from kappaloop.core.evidence import COMPARE_BAR, DEFAULT_KAPPA_BAR, YOUDEN_RISK, Decision, Evidence, Finding, Trust, Use
from kappaloop.core.threshold_rule import Shortfall

__all__ = ["FEWEST_OF_EACH_CLASS", "TRY_A_VOTE", "adjust_for_family", "decide"]

FEWEST_OF_EACH_CLASS = 10
_TOO_CLOSE_TO_SETTLE = 0.05
_MOST_ERRORS = 0.2
_KAPPA_RISK = 0.025
# More labels are the best next step only up to this multiple of those that there are.
_WORTH_LABELLING = 2
TRY_A_VOTE = (
    "To decide single runs too, let two or three models vote: sweep with each, and run `kappaloop calibrate --panel`."
)
_IMPROVE = "Try a stronger model, or make the rubric's levels clearer where judge and labels disagree."


def decide(evidence: Evidence, *, kappa_bar: float = DEFAULT_KAPPA_BAR) -> Decision:
    """Decide whether a judge can be trusted, what it may be used for, and what to do next.

    It is trusted only if kappa's whole interval clears the bar, on enough passes and enough fails. Position bias, or
    too many errors, rules out every use. Each further version that is measured on the same labels has a stricter test.
    """
    evidence = _allowing_for_earlier_attempts(evidence)
    shortfall = _shortfall(evidence)
    findings = findings_of(evidence)
    more = shortfall.more_labels if shortfall else _more_labels(evidence, kappa_bar)
    trust, reason, next_step = _ruling(evidence, kappa_bar, findings)
    if evidence.attempt > 1 and evidence.kappa.value is not None and trust != "not_trusted":
        reason += f" The test is stricter, since this is version {evidence.attempt} to be measured on these labels."
    uses: tuple[Use, ...] = ()
    if _can_earn_a_use(evidence, findings):
        earned: dict[Use, bool] = {
            "compare": trust == "trusted" or (evidence.youden_floor or 0) >= COMPARE_BAR,
            "decide_when_sure": evidence.share_right is not None,
            "decide": trust == "trusted",
        }
        uses = tuple(use for use, is_earned in earned.items() if is_earned)
        if trust != "trusted" and not shortfall:
            next_step = _step_to_next_use(evidence, uses, more if (evidence.kappa.value or 0) > kappa_bar else None)
    if trust == "trusted" and findings:
        next_step = " ".join(["Use this judge with care.", *(finding.text for finding in findings)])
    return Decision(
        trust=trust,
        kappa_bar=kappa_bar,
        reason=reason,
        next_step=next_step,
        more_labels=more if trust == "needs_more_labels" else 0,
        findings=findings,
        uses=uses,
    )


def _allowing_for_earlier_attempts(evidence: Evidence) -> Evidence:
    """Lower the bounds that grant a use, so that trying versions until one passes does not work.

    A later attempt k gets 1 / (k (k + 1)) of the first one's risk, and those shares add up to less than a half.
    The bounds are stretched as a normal distribution's would be, since the draws are too few for so thin a tail.
    """
    if evidence.attempt == 1:
        return evidence

    def lowered(value: float, bound: float, risk: float) -> float:
        share = 1 / (evidence.attempt * (evidence.attempt + 1))
        stretch = NormalDist().inv_cdf(risk * share) / NormalDist().inv_cdf(risk)
        return max(-1.0, value - max(0.0, value - bound) * stretch)

    kappa, floor = evidence.kappa, evidence.youden_floor
    if kappa.value is not None and kappa.low is not None:
        kappa = replace(kappa, low=lowered(kappa.value, kappa.low, _KAPPA_RISK))
    if floor is not None:
        floor = lowered(_youden(evidence), floor, YOUDEN_RISK)
    return replace(evidence, kappa=kappa, youden_floor=floor)


def _youden(evidence: Evidence) -> float:
    return (evidence.tpr.value or 0) + (evidence.tnr.value or 0) - 1


def _can_earn_a_use(evidence: Evidence, findings: Sequence[Finding]) -> bool:
    has_labels = min(evidence.human_passes, evidence.human_fails) >= FEWEST_OF_EACH_CLASS
    is_sound = evidence.error_share <= _MOST_ERRORS and not any(finding.is_position_bias for finding in findings)
    return has_labels and is_sound and evidence.kappa.value is not None


def _step_to_next_use(evidence: Evidence, uses: Sequence[Use], labels_to_trust: int | None) -> str:
    """The step that would add most to a judge that is sound, and is not trusted."""
    if "compare" not in uses:
        youden = _youden(evidence)
        if youden < COMPARE_BAR + _TOO_CLOSE_TO_SETTLE:
            return _IMPROVE
        growth = ((youden - (evidence.youden_floor or 0)) / (youden - COMPARE_BAR)) ** 2
        return _label(_rounded_up(evidence.n * (growth - 1)), "let it compare agent versions")
    if labels_to_trust and labels_to_trust <= _WORTH_LABELLING * evidence.n:
        return _label(labels_to_trust, "earn trust")
    if "decide_when_sure" in uses:
        return "Use this judge where it is sure. `kappaloop queue` hands the other runs to people."
    return TRY_A_VOTE


def _label(count: int, outcome: str) -> str:
    return f"Label about {count} more traces at random. If its agreement holds, that would {outcome}."


def _rounded_up(labels: float) -> int:
    return 10 * max(1, math.ceil(labels / 10))


def _shortfall(evidence: Evidence) -> Shortfall | None:
    return evidence.threshold_choice.shortfall if evidence.threshold_choice else None


def _more_labels(evidence: Evidence, bar: float) -> int | None:
    """About how many more labels would settle trust if kappa held. None if there is no kappa, or it is at the bar."""
    kappa = evidence.kappa
    if kappa.value is None or kappa.low is None or kappa.high is None or abs(kappa.value - bar) < _TOO_CLOSE_TO_SETTLE:
        return None
    # An interval narrows with the square root of the number of labels.
    reach = kappa.value - kappa.low if kappa.value > bar else kappa.high - kappa.value
    growth = (reach / (kappa.value - bar)) ** 2
    if kappa.value > bar:
        growth = max(growth, FEWEST_OF_EACH_CLASS / min(evidence.human_passes, evidence.human_fails))
    return _rounded_up(evidence.n * (growth - 1))


def _ruling(evidence: Evidence, bar: float, findings: Sequence[Finding]) -> tuple[Trust, str, str]:
    kappa = evidence.kappa
    bias = evidence.position_bias
    both_classes = f"Label more traces at random, until {FEWEST_OF_EACH_CLASS} pass and {FEWEST_OF_EACH_CLASS} fail."
    has_enough_to_refuse = evidence.n >= 2 * FEWEST_OF_EACH_CLASS
    if has_enough_to_refuse and evidence.error_share > _MOST_ERRORS:
        return (
            "not_trusted",
            f"It failed to score {evidence.error_share:.0%} of the runs, and those may be the hard ones.",
            "Sweep again to retry them. If the errors stay, read their reasons, or try another model.",
        )
    if has_enough_to_refuse and kappa.high is not None and kappa.high < bar:
        return (
            "not_trusted",
            f"Kappa is at most {_shown(kappa.high, bar)}, below the bar of {bar:g}.",
            _IMPROVE,
        )
    if position := [finding for finding in findings if finding.is_position_bias]:
        may_be_noise = len(position) == 1 and position[0].kind == "rubric_order"
        if may_be_noise and bias and bias.noise_flip_rate is None:
            return "not_trusted", position[0].text, "Sweep with --repeats 2 to rule out noise, or try a stronger model."
        return "not_trusted", " ".join(finding.text for finding in position), "Try a stronger model."
    if shortfall := _shortfall(evidence):
        return "not_trusted" if shortfall.hopeless else "needs_more_labels", shortfall.reason, shortfall.next_step
    if kappa.value is None or kappa.low is None or kappa.high is None:
        return "needs_more_labels", f"Kappa cannot be measured: {kappa.undefined}.", both_classes
    if min(evidence.human_passes, evidence.human_fails) < FEWEST_OF_EACH_CLASS:
        counts = f"{evidence.human_passes} pass and {evidence.human_fails} fail"
        return "needs_more_labels", f"Too few labels of one kind: {counts}.", both_classes
    if kappa.low >= bar:
        reason = f"Kappa is at least {_shown(kappa.low, bar)}, which meets the bar of {bar:g}."
        return "trusted", reason, "Use this judge. Calibrate again when the agent or its traffic changes."
    reason = f"Kappa lies between {_shown(kappa.low, bar)} and {_shown(kappa.high, bar)}, on both sides of {bar:g}."
    return "needs_more_labels", reason, "Label more traces at random."


def _shown(bound: float, bar: float) -> str:
    """Format an end of the interval with enough digits to tell it from the bar."""
    return f"{bound:.2f}" if abs(bound - bar) >= 0.005 else f"{bound:.4f}"
