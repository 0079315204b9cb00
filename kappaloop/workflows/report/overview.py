"""The table that opens a report, with one row for each judge."""

from collections.abc import Sequence
from dataclasses import dataclass

from kappaloop.core.evidence import Evidence
from kappaloop.display.text import interval, price, stated
from kappaloop.workflows.calibrate.assessment import Assessment, CalibrationReport, Choice
from kappaloop.workflows.calibrate.facts import COST, KAPPA_SCALE, advice_on, comparison_of, promises_of

GOOD_FOR = "Good for"
BIAS = "Position bias"
THRESHOLD = "Threshold"
_LEGEND = {
    BIAS: "Position bias is a change of verdict when only the order of what the judge reads is changed.",
    THRESHOLD: "The threshold is the lowest score that passes.",
    "Pass rate": "The pass rate estimates the share of runs that people would pass, allowing for the judge's errors.",
}


@dataclass(frozen=True)
class Overview:
    """The opening table, with its conclusion, headline and notes.

    `cells` has, for each of the `rows`, the lines of text in each column. `judges` has every model of every judge, in
    the order of the report's sections, and `choices` has the choice that each is a rival in.
    """

    conclusion: str
    headline: str
    legend: str
    promises: Sequence[str]
    judges: Sequence[Assessment]
    choices: Sequence[Choice]
    rows: Sequence[Assessment]
    columns: Sequence[str]
    cells: Sequence[dict[str, list[str]]]
    notes: Sequence[str]

    def number_of(self, assessment: Assessment) -> int:
        """The number of its section in the report."""
        return 1 + [each.key for each in self.judges].index(assessment.key)


def overview_of(report: CalibrationReport) -> Overview:
    """Build the opening table. A judge has one row, for the model in use. So has each column of a table of scores."""
    rivals = [(rival, choice) for choice in report.choices for rival in ranked(choice)]
    judges = [rival for rival, _ in rivals]
    rows = [(rival, choice) for rival, choice in rivals if not rival.model or rival.key == choice.in_use.key]
    notes = list(report.notes)
    notes += [
        comparison_of(choice)
        for choice in report.choices
        if len(choice.rivals) > 1 and (choice.lead.model or choice.note)
    ]
    cells = [_cells(*row) for row in rows]
    has_thresholds = not all(each.is_pass_or_fail for each, _ in rows)
    columns = [column for column in cells[0] if has_thresholds or column != THRESHOLD]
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
        conclusion=_conclusion(report),
        headline=_headline(report),
        legend=" ".join(_LEGEND[column] for column in columns if column in _LEGEND),
        promises=promises_of([*report.standings.values(), *(each.standing for each in judges)]),
        judges=judges,
        choices=[choice for _, choice in rivals],
        rows=[rival for rival, _ in rows],
        columns=columns,
        cells=cells,
        notes=notes,
    )


def ranked(choice: Choice) -> list[Assessment]:
    """The rivals for one question: the one in use, then the lead, then the others by merit."""
    return sorted(
        choice.rivals,
        key=lambda each: (each.key == choice.in_use.key, each.key == choice.lead.key, each.merit),
        reverse=True,
    )


def _conclusion(report: CalibrationReport) -> str:
    """Count the judges by what they are good for. A swept judge counts once, by the model in use."""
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
    return f"{summary}."


def _headline(report: CalibrationReport) -> str:
    bar = (
        f"To be trusted with every run, a judge's agreement with people (kappa) must reach "
        f"{report.assessments[0].decision.kappa_bar:g} even at the low end of its 95% interval. {KAPPA_SCALE}"
    )
    return " ".join([*report.warnings, bar])


def _cells(assessment: Assessment, choice: Choice) -> dict[str, list[str]]:
    judged = assessment.judged
    return {
        "Judge": [judged.name, *_model(assessment, choice)],
        GOOD_FOR: _good_for(assessment),
        "What to do next": [advice_on(assessment, choice)],
        "Kappa": _kappa(assessment),
        BIAS: _position_bias(assessment.evidence),
        THRESHOLD: ["none needed"] if assessment.is_pass_or_fail else _threshold(assessment.evidence),
        "Pass rate": _pass_rate(assessment),
        COST: [price(judged.cost_per_1000)],
    }


def _model(assessment: Assessment, choice: Choice) -> list[str]:
    """Name the model, and say whether it is the one that calibration/ holds, which `check` and `load` go by."""
    if not assessment.model:
        return []
    if choice.saved_model == assessment.model:
        return [assessment.model, "in calibration/"]
    return [
        assessment.model,
        f"calibration/ holds {choice.saved_model}" if choice.saved_model else "not in calibration/",
    ]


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
