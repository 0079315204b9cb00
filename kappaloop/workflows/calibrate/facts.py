"""A judge's measurements in words, the same for the terminal, the page and Markdown."""

from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import Evidence, PairwiseBias, PositionBias, SelfPreference
from kappaloop.core.panel import Stage
from kappaloop.display.text import dollars, figure, interval, stated
from kappaloop.workflows.calibrate.assessment import Assessment, Choice, PanelFacts


def heading_of(assessment: Assessment) -> str:
    return " on ".join(filter(None, assessment.key))


def facts_about(assessment: Assessment) -> dict[str, str]:
    """Describe a judge's measurements as text by label, in the order in which they are shown."""
    judged = assessment.judged
    evidence = assessment.evidence
    decision = assessment.decision
    already_said = decision.reason + decision.next_step
    findings = [finding.text for finding in decision.findings if finding.text not in already_said]
    facts = {"Trust": f"{decision.trust}. {decision.reason}"}
    if findings:
        facts["Findings"] = "\n".join(findings)
    facts |= {
        "Next step": decision.next_step,
        "Items": str(judged.tally),
        "Labels": f"{evidence.n}: {evidence.human_passes} pass, {evidence.human_fails} fail",
    }
    if judged.sample:
        facts["Labels"] += f", from sample {judged.sample}; estimates use its weights"
    if evidence.n:
        facts |= _agreement_facts(evidence)
        if judged.panel:  # A panel has no pass level of its own.
            del facts["Unfitted kappa"]
    if judged.panel:
        facts |= panel_facts(judged.panel, judged.cost_per_1000)
    if judged.variant:
        facts["Position bias"] = _position_bias(evidence.position_bias)
    if judged.judge:
        facts["Position bias"] = _position_bias(evidence.position_bias)
        facts["Pairwise bias"] = pairwise_bias_of(evidence.pairwise_bias)
        if evidence.pairwise_bias:
            kappa = evidence.pairwise_kappa
            facts["Pairwise kappa"] = stated(kappa) + (f" on {kappa.n} pairs" if kappa.undefined is None else "")
        if evidence.self_preference:
            facts["Self-preference"] = self_preference_of(evidence.self_preference)
        facts["Per 1,000 traces"] = dollars(judged.cost_per_1000)
        if judged.judge.fused:
            facts["Per 1,000 traces"] += f", as its share of a call that {len(judged.judge.fused)} judges make"
            facts["Fusing"] = _fusing(assessment.kappa_change_by_fusing)
    if judged.notes:
        facts["Notes"] = "\n".join(judged.notes)
    return facts


def _agreement_facts(evidence: Evidence) -> dict[str, str]:
    is_cross_fitted = "cross-fitted" in (evidence.kappa.method or "")
    facts = {
        "Threshold": _threshold(evidence),
        "Kappa": f"{evidence.kappa}, cross-fitted" if is_cross_fitted else str(evidence.kappa),
        "Unfitted kappa": f"{interval(evidence.kappa_at_pass_level)}, at the labels' own pass level",
    }
    if evidence.weighted_kappa.value is not None:
        facts["Weighted kappa"] = f"{interval(evidence.weighted_kappa)}, quadratic"
    if people := evidence.human_baseline:
        facts["Beside people"] = (
            f"on {people.n} traces labelled twice, kappa is {interval(people.judge_human)} between the judge and "
            f"a person, and {interval(people.human_human)} between two people; difference {interval(people.difference)}"
        )
    if counts := evidence.confusion:
        facts["Labelled pass"] = (
            f"judge passes {counts.true_pass}, fails {counts.false_fail}; TPR {interval(evidence.tpr)}"
        )
        facts["Labelled fail"] = (
            f"judge passes {counts.false_pass}, fails {counts.true_fail}; TNR {interval(evidence.tnr)}"
        )
    rate = evidence.pass_rate
    raw = figure(evidence.raw_pass_rate)
    facts["Pass rate"] = f"{stated(rate)} corrected, which {rate.note}; the judge alone says {raw}"
    return facts


def _fusing(change: Estimate | None) -> str:
    if change is None:
        return "its effect is not measured; also sweep without --fused"
    if change.low is None or change.high is None:
        return stated(change)
    if change.high < 0:
        finding = "costs agreement"
    elif change.low > 0:
        finding = "gains agreement"
    else:
        finding = "shows no clear effect"
    return f"{finding}: kappa changes by {interval(change)} against asking alone, on the same {change.n} labels"


def _threshold(evidence: Evidence) -> str:
    origin = "fitted to the labels" if evidence.threshold_fitted else "the rubric's own; none could be fitted"
    lines = ["none" if evidence.threshold is None else f"pass at {evidence.threshold:.10g} or above ({origin})"]
    if choice := evidence.threshold_choice:
        lines.append(choice.statement)
        lost = choice.tpr_given_up
        if lost is not None and choice.best_kappa_threshold != evidence.threshold:
            lines.append(f"The best kappa is at {choice.best_kappa_threshold:.10g}; against that, TPR is {-lost:+.2f}.")
    return "\n".join(lines)


def _position_bias(bias: PositionBias | None) -> str:
    if bias is None:
        return "not measured; sweep with --swap"
    noise = "" if bias.noise_flip_rate is None else f", and by noise alone {bias.noise_flip_rate:.0%}"
    return (
        f"shift {interval(bias.shift)} on {bias.n} traces\n"
        f"{bias.higher} up, {bias.lower} down; sign test p = {bias.p_adjusted:.2g} after Holm\n"
        f"verdicts flipped: {figure(bias.flip_rate, '.0%')}{noise}"
    )


def comparison_of(choice: Choice) -> str:
    """Say which rival is best, whether it is trusted, and which trusted one is cheapest."""
    if choice.best is None:
        return f"For {choice.name}, none could be measured."
    best = f"For {choice.name}, the best is {choice.best.title}. {choice.note}".strip()
    if choice.best.decision.trust != "trusted":
        return f"{best} {'It is not' if choice.cheapest_trusted or choice.note else 'None is'} trusted."
    if choice.best.decision.findings:
        best += " It has findings, which the choice does not weigh."
    if choice.cheapest_trusted is None:
        return f"{best} No price is known for the trusted ones."
    return f"{best} The cheapest that is trusted is {choice.cheapest_trusted.title}."


def pairwise_bias_of(bias: PairwiseBias | None) -> str:
    if bias is None:
        return "not measured; run kappaloop compare"
    if bias.n == 0:
        return stated(bias.first_slot_preference)
    return (
        f"first-slot preference {interval(bias.first_slot_preference)} on {bias.n} pairs\n"
        f"same slot twice: first {bias.first_both}, second {bias.second_both}; "
        f"sign test p = {figure(bias.p_adjusted, '.2g')} after Holm\n"
        f"consistency {figure(bias.consistency)}, with {bias.double_ties} tied in both orders"
    )


def self_preference_of(bias: SelfPreference) -> str:
    if bias.p_adjusted is None:
        return stated(bias.effect)
    return (
        f"{interval(bias.effect)} in pass rate, on {bias.own_labels} labelled runs of its own model against "
        f"{bias.other_labels} others; p = {bias.p_adjusted:.2g} after Holm"
    )


def panel_facts(facts: PanelFacts, cost_per_1000: float | None) -> dict[str, str]:
    """Describe a panel's members, what it leaves to people and its price, as text by label."""
    *early_stages, last_stage = facts.panel.stages
    members = [*_members(last_stage), "(each with the log-odds from its lowest score to its highest)"]
    described = {"Members": "\n".join(members)}
    if escalation := facts.escalation:
        decided_early = escalation.by_first_stage or 0
        lines = [
            f"set for {escalation.goal}",
            *(f"{stage.names[0]} goes first, and decides {decided_early:.0%}" for stage in early_stages),
            f"{1 - escalation.automated:.0%} is left to people",
            f"with those as they lean, kappa is {interval(escalation.kappa_if_forced)}; all rates count them so",
        ]
        described["Escalation"] = "\n".join(lines)
    if cost_per_1000 is not None:
        described["Per 1,000 traces"] = dollars(cost_per_1000)
    return described


def _members(stage: Stage) -> list[str]:
    return [f"{term.name}: {term.log_odds[-1] - term.log_odds[0]:+.2f}" for term in stage.terms]
