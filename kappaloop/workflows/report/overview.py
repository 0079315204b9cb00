"""The table that opens a report, with one row for each judge."""

from collections.abc import Sequence
from dataclasses import dataclass

from kappaloop.core.evidence import Evidence
from kappaloop.display.text import dollars, interval, stated
from kappaloop.workflows.calibrate.assessment import Assessment, CalibrationReport
from kappaloop.workflows.calibrate.facts import COST, KAPPA_SCALE, comparison_of, promises_of

GOOD_FOR = "Good for"
BIAS = "Position bias"


@dataclass(frozen=True)
class Overview:
    """The opening table, with its headline and notes. `cells` has, for each judge, the lines of text in each column."""

    headline: str
    promises: Sequence[str]
    judges: Sequence[Assessment]
    columns: Sequence[str]
    cells: Sequence[dict[str, list[str]]]
    notes: Sequence[str]


def overview_of(report: CalibrationReport) -> Overview:
    """Build the opening table. Rivals for one question are listed together, with the chosen one first."""
    judges = [
        rival
        for choice in report.choices
        for rival in sorted(choice.rivals, key=lambda each: (each.key == choice.lead.key, each.merit), reverse=True)
    ]
    notes = list(report.notes)
    notes += [
        comparison_of(choice)
        for choice in report.choices
        if len(choice.rivals) > 1 and (choice.lead.model or choice.note)
    ]
    cells = [_cells(each) for each in judges]
    columns = list(cells[0])
    if not any(each.judged.judge for each in judges):
        is_priced = any(each.judged.cost_per_1000 is not None for each in judges)
        columns = [column for column in columns if column != BIAS and (is_priced or column != COST)]
        if is_priced:
            notes.append("A table of scores has no scores with the rubric reversed, so position bias is not shown.")
        else:
            notes.append(
                "A table of scores has no prices and no scores with the rubric reversed, "
                "so position bias and cost are not shown."
            )
    return Overview(
        _headline(report),
        promises_of([*report.standings.values(), *(each.standing for each in judges)]),
        judges,
        columns,
        cells,
        notes,
    )


def _headline(report: CalibrationReport) -> str:
    """Count the judges by what they are good for. A swept judge counts once, by its chosen model."""
    standings = list(report.standings.values())
    counts = {
        "can decide every run": sum("decide" in each.uses for each in standings),
        "can decide when sure": sum(each.decides_runs and "decide" not in each.uses for each in standings),
        "can only compare agent versions": sum(each.uses == ["compare"] for each in standings),
        "cannot be used yet": sum(not each.uses for each in standings),
    }
    parts = [f"{count} {what}" for what, count in counts.items() if count]
    summary = f"Of {len(standings)} judges, {', '.join(parts)}"
    if len(standings) == 1:
        summary = f"The judge {parts[0].removeprefix('1 ')}"
    opening = " ".join([f"{summary}.", *report.warnings])
    return (
        f"{opening} "
        f"To be trusted with every run, a judge's agreement with people (kappa) must reach "
        f"{report.assessments[0].decision.kappa_bar:g} even at the low end of its 95% interval. {KAPPA_SCALE}"
    )


def _cells(assessment: Assessment) -> dict[str, list[str]]:
    judged = assessment.judged
    return {
        "Judge": [judged.name, assessment.model] if assessment.model else [judged.name],
        GOOD_FOR: _good_for(assessment),
        "What to do next": [assessment.standing.next_step],
        "Kappa": _kappa(assessment),
        BIAS: _position_bias(assessment.evidence),
        "Threshold": _threshold(assessment.evidence),
        "Pass rate": _pass_rate(assessment),
        COST: [dollars(judged.cost_per_1000).removeprefix("cost ")],
    }


def _good_for(assessment: Assessment) -> list[str]:
    standing = assessment.standing
    lines = [standing.word, *([", ".join(standing.uses)] if standing.decides_runs else [])]
    # A trusted judge's next step already spells out its findings.
    if standing.status != "trusted" and assessment.decision.findings:
        kinds = ", ".join(finding.kind.replace("_", " ") for finding in assessment.decision.findings)
        lines.append(f"flagged: {kinds}")
    return lines


def _kappa(assessment: Assessment) -> list[str]:
    evidence = assessment.evidence
    panel = assessment.judged.panel
    lines = [stated(evidence.kappa), f"{evidence.n:,} labels"]
    if panel and panel.escalation:
        lines.append(evidence.kappa.note or f"on all runs; it decides {panel.escalation.automated:.0%}")
    return lines


def _position_bias(evidence: Evidence) -> list[str]:
    order_bias = evidence.position_bias
    if order_bias is None:
        of_rubric = "rubric order not tested"
    elif order_bias.flip_rate is None:
        of_rubric = "no threshold"
    else:
        of_rubric = f"reversing the rubric flips {order_bias.flip_rate:.0%} of verdicts"
    pairs = evidence.pairwise_bias
    of_pairs = "no pairs compared"
    if pairs and pairs.n:
        of_pairs = f"preference for the first of a pair: {interval(pairs.first_slot_preference)}"
    return [of_rubric, of_pairs]


def _threshold(evidence: Evidence) -> list[str]:
    lines = ["none: nothing to fit it to" if evidence.threshold is None else f"\u2265 {evidence.threshold:.10g}"]
    choice = evidence.threshold_choice
    if evidence.threshold is not None and not evidence.threshold_fitted:
        lines.append("not fitted")
    elif choice and choice.shortfall:
        lines.append("no guarantee")
    elif choice:
        lines.append("lowest cost" if choice.kind == "cost" else "guaranteed")
    return lines


def _pass_rate(assessment: Assessment) -> list[str]:
    judged = assessment.judged
    evidence = assessment.evidence
    lines = [stated(evidence.pass_rate)]
    if evidence.raw_pass_rate is not None:
        lines.append(f"judge alone {evidence.raw_pass_rate:.2f}")
    left_out = {
        "with no score": judged.tally.errors,
        "not applicable": judged.tally.not_applicable,
        "outside the sample, left out": judged.tally.scored - len(judged.observations.eligible),
    }
    return lines + [f"{count:,} {why}" for why, count in left_out.items() if count]
