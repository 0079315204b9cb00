"""An audit's results as pandas DataFrames. An estimate becomes four columns: x, x_low, x_high and x_undefined."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any

import pandas as pd

from kappaloop.core.estimate import Estimate
from kappaloop.workflows.calibrate.assessment import Assessment

AuditRow = Mapping[str, Any]


def frame_of(assessments: Sequence[Assessment], rows_of: Callable[[Assessment], Iterable[AuditRow]]) -> pd.DataFrame:
    """Each judge's rows, after its name and model. With no rows, only those two columns."""
    rows = [
        {"judge": each.judged.name, "model": each.model, **_flat(row)} for each in assessments for row in rows_of(each)
    ]
    return pd.DataFrame(rows, columns=None if rows else ["judge", "model"])


def picked(source: object, *names: str) -> dict[str, Any]:
    """The named attributes, or with no names every field."""
    return {name: getattr(source, name) for name in names or (field.name for field in fields(source))}  # type: ignore[arg-type]


def summary_row(assessment: Assessment) -> AuditRow:
    judged = assessment.judged
    evidence = assessment.evidence
    decision = assessment.decision
    order = evidence.position_bias
    pairs = evidence.pairwise_bias
    own = evidence.self_preference
    return {
        "trust": decision.trust,
        **picked(evidence, "n", "kappa", "threshold", "tpr", "tnr", "pass_rate", "raw_pass_rate", "pairwise_kappa"),
        **{
            name: getattr(evidence.confusion, name, None)
            for name in ("true_pass", "false_pass", "false_fail", "true_fail")
        },
        "rubric_order_shift": order.shift if order else Estimate(undefined="the rubric's order was not swapped"),
        "rubric_order_flip_rate": order and order.flip_rate,
        "first_slot_preference": pairs.first_slot_preference if pairs else evidence.pairwise_kappa,
        "self_preference": own.effect if own else Estimate(undefined="no trace names its model"),
        **picked(judged.tally),
        "cost_per_1000": judged.cost_per_1000,
        "findings": [finding.kind for finding in decision.findings],
        **picked(decision, "reason", "next_step"),
    }


def _flat(row: AuditRow) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in row.items():
        if isinstance(value, Estimate):
            numbers = {name: value.value, f"{name}_low": value.low, f"{name}_high": value.high}
            flat |= {key: float("nan") if number is None else number for key, number in numbers.items()}
            flat[f"{name}_undefined"] = value.undefined
        else:
            flat[name] = value
    return flat
