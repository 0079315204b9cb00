"""An audit's results as pandas DataFrames. An estimate becomes four columns: x, x_low, x_high and x_undefined."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any

import pandas as pd

from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import Evidence
from kappaloop.workflows.calibrate.assessment import Assessment

AuditRow = Mapping[str, Any]


def frame_of(assessments: Sequence[Assessment], rows_of: Callable[[Assessment], Iterable[AuditRow]]) -> pd.DataFrame:
    """Build a DataFrame of every judge's rows, each starting with the judge's name and model.

    If there are no rows, it has only those two columns.
    """
    rows = [
        {"judge": each.judged.name, "model": each.model, **_flat(row)} for each in assessments for row in rows_of(each)
    ]
    return pd.DataFrame(rows, columns=None if rows else ["judge", "model"])


def picked(source: object, *names: str) -> dict[str, Any]:
    """Return the named attributes of a dataclass as a dict, or all its fields if none are named."""
    return {name: getattr(source, name) for name in names or (field.name for field in fields(source))}  # type: ignore[arg-type]


def summary_row(assessment: Assessment) -> AuditRow:
    judged = assessment.judged
    evidence = assessment.evidence
    decision = assessment.decision
    standing = assessment.standing
    order_bias = evidence.position_bias
    pairwise_bias = evidence.pairwise_bias
    self_preference = evidence.self_preference
    return {
        "trust": decision.trust,
        "standing": standing.status,
        "uses": standing.uses,
        **picked(evidence, "n", "kappa", "threshold", "tpr", "tnr", "pass_rate", "raw_pass_rate", "pairwise_kappa"),
        **{
            name: getattr(evidence.confusion, name, None)
            for name in ("true_pass", "false_pass", "false_fail", "true_fail")
        },
        "rubric_order_shift": order_bias.shift
        if order_bias
        else Estimate(undefined="the rubric's order was not swapped"),
        "rubric_order_flip_rate": order_bias and order_bias.flip_rate,
        "first_slot_preference": pairwise_bias.first_slot_preference if pairwise_bias else evidence.pairwise_kappa,
        "self_preference": self_preference.effect
        if self_preference
        else Estimate(undefined="no trace names its model"),
        **_step_columns(evidence),
        **picked(judged.tally),
        "cost_per_1000": judged.cost_per_1000,
        "findings": [finding.kind for finding in decision.findings],
        **picked(standing, "reason", "next_step"),
    }


def _step_columns(evidence: Evidence) -> AuditRow:
    """The figures on steps or calls, each with its two trivial baselines."""
    baselines = {
        "step_kappa": evidence.step_kappa_baseline,
        "first_error_accuracy": evidence.first_error_baseline,
        "decisive_step_accuracy": evidence.decisive_step_baseline,
    }
    columns: dict[str, Any] = {}
    for name, baseline in baselines.items():
        columns[name] = getattr(evidence, name) or Estimate(undefined="it is not measured for this kind of judge")
        for trivial in ("never_flag", "always_commonest"):
            columns[f"{name}_{trivial}"] = getattr(baseline, trivial, float("nan"))
    return columns | picked(evidence, "unmarked_fails")


def _flat(row: AuditRow) -> dict[str, Any]:
    """Spread each estimate in the row over its four columns."""
    flat: dict[str, Any] = {}
    for name, value in row.items():
        if isinstance(value, Estimate):
            numbers = {name: value.value, f"{name}_low": value.low, f"{name}_high": value.high}
            flat |= {key: float("nan") if number is None else number for key, number in numbers.items()}
            flat[f"{name}_undefined"] = value.undefined
        else:
            flat[name] = value
    return flat
