"""From evidence to a decision, in plain words."""

import math
from collections.abc import Sequence

from kappaloop.calibration.findings import adjust_for_family, findings_of
from kappaloop.core.evidence import DEFAULT_KAPPA_BAR, Decision, Evidence, Finding, Trust
from kappaloop.core.threshold_rule import Shortfall

__all__ = ["FEWEST_OF_EACH_CLASS", "adjust_for_family", "decide"]

FEWEST_OF_EACH_CLASS = 10
_TOO_CLOSE_TO_SETTLE = 0.05
_IMPROVE = "Try a stronger model, or make the rubric's levels clearer where judge and labels disagree."


def decide(evidence: Evidence, *, kappa_bar: float = DEFAULT_KAPPA_BAR) -> Decision:
    """Decide whether a judge can be trusted, and what to do next.

    It is trusted only if kappa's whole interval clears the bar, on enough passes and enough fails, and it has no
    position bias.
    """
    shortfall = _shortfall(evidence)
    findings = findings_of(evidence)
    more = shortfall.more_labels if shortfall else _more_labels(evidence, kappa_bar)
    trust, reason, next_step = _ruling(evidence, kappa_bar, more, findings)
    if trust == "trusted" and findings:
        next_step = " ".join(["Use this judge with care.", *(finding.text for finding in findings)])
    return Decision(
        trust=trust,
        kappa_bar=kappa_bar,
        reason=reason,
        next_step=next_step,
        more_labels=more if trust == "needs_more_labels" else 0,
        findings=findings,
    )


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
    return 10 * max(1, math.ceil(evidence.n * (growth - 1) / 10))


def _ruling(evidence: Evidence, bar: float, more: int | None, findings: Sequence[Finding]) -> tuple[Trust, str, str]:
    kappa = evidence.kappa
    bias = evidence.position_bias
    both_classes = f"Label more traces at random, until {FEWEST_OF_EACH_CLASS} pass and {FEWEST_OF_EACH_CLASS} fail."
    if kappa.high is not None and kappa.high < bar:
        return (
            "not_trusted",
            f"Kappa is at most {_shown(kappa.high, bar)}, below the bar of {bar:g}.",
            _IMPROVE,
        )
    if position := [finding for finding in findings if finding.kind in {"rubric_order", "first_slot"}]:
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
    if more is None:
        return (
            "needs_more_labels",
            reason,
            f"Kappa is so near the bar that labels will be slow to settle it. {_IMPROVE}",
        )
    outcome = "earn trust" if kappa.value > bar else "rule this judge out"
    return (
        "needs_more_labels",
        reason,
        f"Label about {more} more traces at random. If kappa holds, that would {outcome}.",
    )


def _shown(bound: float, bar: float) -> str:
    """Format an end of the interval with enough digits to tell it from the bar."""
    return f"{bound:.2f}" if abs(bound - bar) >= 0.005 else f"{bound:.4f}"
