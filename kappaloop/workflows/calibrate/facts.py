"""A judge's measurements in words, the same for the terminal, the page and Markdown."""

import math
from collections.abc import Iterable

from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import Evidence, PairwiseBias, PositionBias, SelfPreference
from kappaloop.core.panel import Stage, Term
from kappaloop.core.probe import SIGNIFICANCE
from kappaloop.core.standing import Standing
from kappaloop.core.units import STEPS
from kappaloop.display.text import figure, interval, price, stated
from kappaloop.workflows.calibrate.assessment import Assessment, Choice, PanelFacts

KAPPA_SCALE = "Kappa is 1 for perfect agreement, and 0 for agreement that is no better than chance."
PAIRWISE_BIAS = "Position bias in pairs"
SELF_PREFERENCE = "Bias towards its own model"
NO_USE = "nothing yet"
COST = "Cost per 1,000 traces"
_KAPPA = "Agreement with people (kappa)"
_UNTUNED_KAPPA = "Kappa with no tuning"
_FULL_SCALE = "Kappa on the full scale"
_CORRECTED_KAPPA = "Kappa with corrections"


def promises_of(standings: Iterable[Standing]) -> list[str]:
    """What each of the uses that were granted promises, once."""
    promises = list(dict.fromkeys(f"{use}: {text}" for each in standings for use, text in each.promises.items()))
    return [*promises, "Each promise is about the agent and the traffic that were labelled."] if promises else []


def further_findings(assessment: Assessment) -> list[str]:
    """The findings that its standing does not spell out."""
    already_said = assessment.standing.reason + assessment.standing.next_step
    return [finding.text for finding in assessment.decision.findings if finding.text not in already_said]


def essential_notes(assessment: Assessment) -> list[str]:
    """What a reader must know even without the detail: findings, what was asked for, and what was left out."""
    judged = assessment.judged
    notes = further_findings(assessment)
    if choice := assessment.evidence.threshold_choice:
        notes.append(choice.statement)
    if judged.panel and judged.panel.escalation:
        notes.append(f"It decides {judged.panel.escalation.automated:.0%} of the runs, and leaves the rest to people.")
    if corrected := assessment.evidence.kappa_with_corrections:
        notes.append(f"{_CORRECTED_KAPPA}: {_with_corrections(corrected)}.")
    # Labels on calls often name none, and such a judge is of use without them.
    if judged.judge and judged.judge.rubric.judged is STEPS:
        notes += [f"{name}: {text}." for name, text in _unmeasured_steps(assessment).items()]
    if judged.tally.errors:
        notes.append(f"Verdicts: {judged.tally}.")
    return [*notes, *judged.notes]


def advice_on(assessment: Assessment, choice: Choice) -> str:
    """The next step for one model of a judge, in the light of the others that were measured."""
    next_step = assessment.standing.next_step
    lead = choice.lead
    if len(choice.rivals) == 1 or not lead.model or assessment.has_changed:
        return next_step
    if assessment.key == lead.key:
        is_hopeless = all(each.standing.status == "not_trusted" for each in choice.rivals)
        return f"None of the {len(choice.rivals)} models tried is trusted. {next_step}" if is_hopeless else next_step
    ranking = f"{lead.title} ranks above it ({lead.standing.word})"
    if assessment.key == choice.in_use.key:
        if lead.judged.panel:
            return f"{ranking}. To switch, run `kappaloop calibrate` with the options of this report."
        if set(lead.standing.uses) - set(assessment.standing.uses):
            return f"{ranking}. To switch, run `kappaloop calibrate`."
        return f"{next_step} {ranking}, but adds no use."
    if assessment.standing.status == "trusted":
        return f"It could be used too, but {ranking}."
    return f"Nothing for this model, as {ranking}."


def facts_about(assessment: Assessment, choice: Choice) -> dict[str, str]:
    """Describe the measurements of one of the choice's rivals as text by label, in the order of showing."""
    judged = assessment.judged
    evidence = assessment.evidence
    standing = assessment.standing
    facts = {
        "Good for": "\n".join(f"{use}: {promise}" for use, promise in standing.promises.items()) or NO_USE,
        "Trust": f"{standing.status}. {standing.reason}",
    }
    if findings := further_findings(assessment):
        facts["Findings"] = "\n".join(findings)
    facts |= {
        "Next step": advice_on(assessment, choice),
        "Traces" if assessment.model else "Rows": str(judged.tally),
        "Labels": f"{evidence.n}: {evidence.human_passes} pass, {evidence.human_fails} fail",
    }
    if judged.sample:
        facts["Labels"] += f", from sample {judged.sample}; estimates are weighted to allow for how it was drawn"
    if evidence.n:
        facts |= _agreement_facts(evidence) | _unmeasured_steps(assessment)
        if judged.panel:  # A panel has no pass level of its own.
            del facts[_UNTUNED_KAPPA]
        if assessment.is_pass_or_fail:
            facts[_KAPPA] = str(evidence.kappa)
            facts = {
                name: text for name, text in facts.items() if name not in ("Threshold", _UNTUNED_KAPPA, _FULL_SCALE)
            }
    if judged.panel:
        facts |= panel_facts(judged.panel, judged.cost_per_1000)
    if judged.variant:
        facts["Position bias"] = _position_bias(evidence.position_bias)
    if judged.judge:
        facts["Position bias"] = _position_bias(evidence.position_bias)
        facts[PAIRWISE_BIAS] = pairwise_bias_of(evidence.pairwise_bias)
        if evidence.pairwise_bias:
            kappa = evidence.pairwise_kappa
            facts["Kappa on pairs"] = stated(kappa) + (f" on {kappa.n} pairs" if kappa.undefined is None else "")
        if evidence.self_preference:
            facts[SELF_PREFERENCE] = self_preference_of(evidence.self_preference)
        facts[COST] = price(judged.cost_per_1000)
        if judged.judge.fused:
            facts[COST] += f", which is its part of one call that {len(judged.judge.fused)} judges share"
            facts["Effect of sharing a call"] = _fusing(assessment.kappa_change_by_fusing)
    if judged.notes:
        facts["Notes"] = "\n".join(judged.notes)
    return facts


def _agreement_facts(evidence: Evidence) -> dict[str, str]:
    kappa = str(evidence.kappa)
    if "cross-fitted" in (evidence.kappa.method or ""):
        kappa += ", measured on labels that did not set the threshold"
    facts = {
        "Threshold": _threshold(evidence),
        _KAPPA: kappa,
        _UNTUNED_KAPPA: f"{interval(evidence.kappa_at_pass_level)}, at the pass level that people use",
    }
    if evidence.kappa_with_corrections:
        facts[_CORRECTED_KAPPA] = _with_corrections(evidence.kappa_with_corrections)
    if evidence.weighted_kappa.value is not None:
        facts[_FULL_SCALE] = (
            f"{interval(evidence.weighted_kappa)}, with partial credit for near misses (quadratic weights)"
        )
    if people := evidence.human_baseline:
        facts["Compared with a second person"] = (
            f"on {people.n} traces labelled twice, kappa is {interval(people.judge_human)} between the judge and "
            f"a person, and {interval(people.human_human)} between two people; difference {interval(people.difference)}"
        )
    if counts := evidence.confusion:
        facts["Labelled pass"] = (
            f"the judge passes {counts.true_pass} and fails {counts.false_fail}\n"
            f"share it gets right (TPR): {interval(evidence.tpr)}"
        )
        facts["Labelled fail"] = (
            f"the judge passes {counts.false_pass} and fails {counts.true_fail}\n"
            f"share it gets right (TNR): {interval(evidence.tnr)}"
        )
    rate = evidence.pass_rate
    raw = figure(evidence.raw_pass_rate)
    facts["Pass rate"] = (
        f"{stated(rate)} corrected for the judge's errors, which {rate.note}; the judge alone says {raw}"
    )
    return facts


def _unmeasured_steps(assessment: Assessment) -> dict[str, str]:
    """Why a judge of steps or calls with labels has no figures on them. Those that it has are in a table."""
    marking = assessment.judged.observations.marking
    kappa = assessment.evidence.step_kappa
    if not (marking and kappa and kappa.undefined and assessment.evidence.n):
        return {}
    return {f"{marking.unit.name.title()} kappa": f"not measured, as {kappa.undefined}"}


def _with_corrections(kappa: Estimate) -> str:
    return f"{stated(kappa)}, which leans high, as they were made after a look at the verdicts; the blind labels decide"


def _fusing(change: Estimate | None) -> str:
    if change is None:
        return "not measured; also sweep without --fused"
    if change.low is None or change.high is None:
        return stated(change)
    if change.high < 0:
        finding = "lowers agreement"
    elif change.low > 0:
        finding = "raises agreement"
    else:
        finding = "no clear effect"
    return f"{finding}: kappa changes by {interval(change)} from a call of its own, on the same {change.n} labels"


def _threshold(evidence: Evidence) -> str:
    origin = "fitted to the labels" if evidence.threshold_fitted else "the rubric's own; none could be fitted"
    lines = ["none" if evidence.threshold is None else f"pass at {evidence.threshold:.10g} or above ({origin})"]
    if choice := evidence.threshold_choice:
        lines.append(choice.statement)
        lost = choice.tpr_given_up
        if lost is not None and choice.best_kappa_threshold != evidence.threshold:
            lines.append(
                f"A threshold of {choice.best_kappa_threshold:.10g} would give the best kappa. Compared with that one, "
                f"this one changes the share of labelled passes that the judge gets right (TPR) by {-lost:+.2f}."
            )
    return "\n".join(lines)


def _position_bias(bias: PositionBias | None) -> str:
    if bias is None:
        return "not measured; sweep with --swap"
    flips = "unknown, with no threshold" if bias.flip_rate is None else f"{bias.flip_rate:.0%}"
    if bias.noise_flip_rate is not None:
        flips += f", against {bias.noise_flip_rate:.0%} when it is simply asked again"
    return (
        f"listing the rubric's levels in reverse changes the mean score by {interval(bias.shift)}, "
        f"on {bias.n} traces\n"
        f"{bias.higher} up, {bias.lower} down; {p_value_of(bias.p_adjusted, is_adjusted=True)}\n"
        f"verdicts that flip between pass and fail: {flips}"
    )


def p_value_of(p_value: float | None, *, is_adjusted: bool = False) -> str:
    """Give a p-value with what it means. `is_adjusted` says that it allows for the other tests made with it."""
    if p_value is None:
        return "too little data to tell it from chance"
    meaning = "unlikely to be chance" if p_value < SIGNIFICANCE else "could be chance"
    adjustment = ", adjusted for the number of tests" if is_adjusted else ""
    return f"{meaning} (p = {p_value:.2g}{adjustment})"


def comparison_of(choice: Choice) -> str:
    """Say which rival is best, whether it is trusted, and which trusted one is cheapest."""
    if choice.best is None:
        return f"For {choice.name}, none could be measured."
    if all((rival.evidence.kappa.low or 0) <= 0 for rival in choice.rivals):
        return f"For {choice.name}, none is shown to agree with people more than chance would. {choice.note}".strip()
    best = f"For {choice.name}, the best is {choice.best.title}. {choice.note}".strip()
    if choice.best.standing.status != "trusted":
        subject = "It is not" if choice.cheapest_trusted or choice.note else "None is"
        return f"{best} {subject} trusted to decide every run."
    if choice.best.decision.findings:
        best += " Tests found problems with it, which this ranking does not take into account."
    if choice.cheapest_trusted is None:
        return f"{best} No price is known for the trusted ones."
    return f"{best} The cheapest that is trusted is {choice.cheapest_trusted.title}."


def pairwise_bias_of(bias: PairwiseBias | None) -> str:
    if bias is None:
        return "not measured; run kappaloop compare"
    if bias.n == 0:
        return stated(bias.first_slot_preference)
    return (
        f"preference for the run shown first, from -1 to 1: {interval(bias.first_slot_preference)} on {bias.n} pairs; "
        f"{p_value_of(bias.p_adjusted, is_adjusted=True)}\n"
        f"in both orders, the run shown first won in {bias.first_both} pairs, "
        f"and the run shown second in {bias.second_both}\n"
        f"share of pairs with the same verdict in both orders: {figure(bias.consistency)}, "
        f"with {bias.double_ties} tied in both"
    )


def self_preference_of(bias: SelfPreference) -> str:
    if bias.p_adjusted is None:
        return stated(bias.effect)
    return (
        f"its pass rate on its own model's runs, minus that on other runs with the same label, is "
        f"{interval(bias.effect)}, on {bias.own_labels} labelled runs of its own and {bias.other_labels} others; "
        f"{p_value_of(bias.p_adjusted, is_adjusted=True)}"
    )


def panel_facts(facts: PanelFacts, cost_per_1000: float | None) -> dict[str, str]:
    """Describe a panel's members, what it leaves to people and its price, as text by label."""
    *early_stages, last_stage = facts.panel.stages
    legend = (
        "(how far each moves the panel towards a pass as its score goes from lowest to highest; "
        "+0.7 about doubles the odds)"
    )
    described = {"Members": "\n".join([*_members(last_stage), legend])}
    if facts.panel.is_vote:
        votes = list(map(_vote_of, last_stage.terms))
        lead = math.ceil(last_stage.margin)
        described["Members"] = "\n".join([*votes, f"(it decides where one side leads by {lead} or more)"])
    if escalation := facts.escalation:
        decided_early = escalation.by_first_stage or 0
        lines = [
            f"goal: {escalation.goal}",
            *(f"{stage.names[0]} goes first, and decides {decided_early:.0%} of the runs" for stage in early_stages),
            f"{1 - escalation.automated:.0%} of the runs are left to people, because it is unsure of them",
            f"with its best guess on those runs too, kappa is {interval(escalation.kappa_if_forced)}",
            "all the rates shown include those guesses",
        ]
        described["Escalation"] = "\n".join(lines)
    if cost_per_1000 is not None:
        described[COST] = price(cost_per_1000)
    return described


def _vote_of(term: Term) -> str:
    passes = f"{term.name}: passes at {term.scores[-1]:.10g} or above"
    return passes if len(term.scores) == 2 else f"{passes}, fails below {term.scores[1]:.10g}, and abstains between"


def _members(stage: Stage) -> list[str]:
    return [f"{term.name}: {term.log_odds[-1] - term.log_odds[0]:+.2f}" for term in stage.terms]
