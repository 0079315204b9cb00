"""The row per judge with which a report opens."""

from collections.abc import Sequence
from dataclasses import dataclass

from kappaloop.display.text import dollars, interval, stated
from kappaloop.workflows.calibrate.assessment import Assessment, CalibrationReport

BIAS = "Position bias"
COST = "Cost per 1,000 traces"


@dataclass(frozen=True)
class Overview:
    """`cells` has each judge's text by column, in lines."""

    headline: str
    judges: Sequence[Assessment]
    columns: Sequence[str]
    cells: Sequence[dict[str, list[str]]]
    notes: Sequence[str]


def overview_of(report: CalibrationReport) -> Overview:
    """Rivals for one question stand together, the best first."""
    questions = list(dict.fromkeys(map(question_of, report.assessments)))
    by_merit = sorted(report.assessments, key=lambda each: each.merit, reverse=True)
    judges = sorted(by_merit, key=lambda each: questions.index(question_of(each)))
    notes = list(report.notes)
    cells = [_cells(each) for each in judges]
    columns = list(cells[0])
    if not any(each.judged.judge for each in judges):
        is_priced = any(each.judged.cost_per_1000 is not None for each in judges)
        columns = [column for column in columns if column != BIAS and (is_priced or column != COST)]
        lack = (
            "no swapped order, so position bias is"
            if is_priced
            else "no swapped order and no price, so position bias and cost are"
        )
        notes.append(f"A table of scores holds {lack} not shown.")
    trusted = sum(each.decision.trust == "trusted" for each in judges)
    undecided = sum(each.decision.trust == "needs_more_labels" for each in judges)
    headline = f"{trusted} of {len(judges)} {'judge' if len(judges) == 1 else 'judges'} earned trust"
    headline += f", and {undecided} {'needs' if undecided == 1 else 'need'} more labels." if undecided else "."
    headline += f" Trust takes a kappa whose whole 95% interval reaches {judges[0].decision.kappa_bar:g}."
    return Overview(headline, judges, columns, cells, notes)


def question_of(assessment: Assessment) -> str:
    """What rivals share. All the columns of a table answer one question."""
    return assessment.judged.name if assessment.model else ""


def _cells(assessment: Assessment) -> dict[str, list[str]]:
    judged = assessment.judged
    evidence = assessment.evidence
    decision = assessment.decision
    choice = evidence.threshold_choice
    raw = evidence.raw_pass_rate
    threshold = ["none: nothing to fit it to" if evidence.threshold is None else f"\u2265 {evidence.threshold:.10g}"]
    if evidence.threshold is not None and not evidence.threshold_fitted:
        threshold.append("not fitted")
    elif choice:
        threshold.append(
            "no guarantee" if choice.shortfall else "lowest cost" if choice.kind == "cost" else "guaranteed"
        )
    # A trusted judge's next step already spells out its findings.
    flags = [] if decision.trust == "trusted" else [each.kind.replace("_", " ") for each in decision.findings]
    escalates = judged.panel and judged.panel.escalation
    left_out = {
        "with no score": judged.tally.errors,
        "not applicable": judged.tally.not_applicable,
        "unsampled, left out": judged.tally.scored - len(judged.observations.eligible),
    }
    return {
        "Judge": [judged.name, *filter(None, [assessment.model])],
        "Trust": [decision.trust.replace("_", " "), *([f"flagged: {', '.join(flags)}"] if flags else [])],
        "Kappa": [
            stated(evidence.kappa),
            f"{evidence.n:,} labels",
            *([evidence.kappa.note or ""] if escalates else []),
        ],
        BIAS: _position_bias(assessment),
        "Threshold": threshold,
        "Pass rate": [
            stated(evidence.pass_rate),
            *([] if raw is None else [f"judge alone {raw:.2f}"]),
            *(f"{count:,} {why}" for why, count in left_out.items() if count),
        ],
        COST: [dollars(judged.cost_per_1000).removeprefix("cost ")],
        "What to do next": [decision.next_step],
    }


def _position_bias(assessment: Assessment) -> list[str]:
    order = assessment.evidence.position_bias
    pairs = assessment.evidence.pairwise_bias
    flips = order and order.flip_rate
    return [
        "not swapped" if order is None else "no threshold" if flips is None else f"swap flips {flips:.0%}",
        f"first slot {interval(pairs.first_slot_preference)}" if pairs and pairs.n else "no pairs compared",
    ]
