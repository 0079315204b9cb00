"""Write the dashboard's numbers in Prometheus's text format."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, get_args

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import Use
from kappaloop.core.period import length_text
from kappaloop.monitoring.rules import Severity
from kappaloop.workflows.dashboard.read import Dashboard
from kappaloop.workflows.dashboard.tiles import Readout

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ESTIMATES = {
    "metric": "A panel's metric over a window.",
    "judge_kappa": "Cohen's kappa against the labels, in calibration.",
    "judge_use": "1 if the judge is good for this use, and otherwise 0.",
    "judge_pass_rate": "A judge's pass rate, raw or corrected for its errors.",
}
_HELP = {
    **_ESTIMATES,
    **{
        f"{name}_{end}": f"The {end} end of the 95% interval of kappaloop_{name}."
        for name in _ESTIMATES
        for end in ("low", "high")
    },
    "metric_runs": "Runs that have the metric, that have an error in its place, and that have neither.",
    "judge_runs": "Runs that the judge scored, that have an error in place of a score, and that have neither.",
    "judge_trusted": "1 if the judge is calibrated, trusted and not known to have changed, or else 0.",
    "runs": "Runs in the dashboard's window.",
    "untimed_runs": "Stored runs with no time.",
    "latest_run_timestamp_seconds": "When the latest stored run started.",
    "open_incidents": "Incidents that the monitor has open.",
    "objective_met_ratio": "The share of runs that met an objective's target.",
    "error_budget_remaining_ratio": "The share of an objective's allowed misses that is left. Below 0 if overspent.",
}


class _Sample(NamedTuple):
    name: str
    labels: Mapping[str, str]
    value: float | None


def exposition_of(dashboard: Dashboard) -> bytes:
    """Return the body of /metrics. A missing value has no sample, and panels that show the same figure share one."""
    registry = CollectorRegistry()
    gauges = dict[str, Gauge]()
    for name, labels, value in _samples(dashboard):
        if value is not None:
            if name not in gauges:
                gauges[name] = Gauge(name, _HELP[name], list(labels), namespace="kappaloop", registry=registry)
            texts = {key: text.encode(errors="replace").decode() for key, text in labels.items()}
            gauge = gauges[name].labels(**texts) if texts else gauges[name]
            gauge.set(value)
    return generate_latest(registry)


def _samples(dashboard: Dashboard) -> Iterator[_Sample]:
    window = "all" if dashboard.now is None else length_text(dashboard.layout.window)
    yield _Sample("runs", {"window": window}, dashboard.runs)
    yield _Sample("untimed_runs", {}, dashboard.untimed)
    yield _Sample("latest_run_timestamp_seconds", {}, dashboard.latest and dashboard.latest / 1000)
    for view in dashboard.tiles:
        tile = view.tile
        where = ",".join(f"{key}={value}" for key, value in sorted(tile.where.items()))
        for part in view.parts:
            for readout in filter(None, (part.whole, part.recent)):
                # `by` is a keyword of PromQL, so that label is `split`.
                labels = {"metric": tile.metric, "window": readout.window_text, "where": where}
                labels |= {"split": tile.split or "", "part": part.name}
                yield from _run_count_samples("metric_runs", labels, readout)
                yield from _estimate_samples(
                    "metric", labels | {"corrected": str(tile.corrected).lower()}, readout.estimate
                )
    for judge in dashboard.judges:
        labels = {"judge": judge.saved.name, "model": judge.saved.rule.variant}
        standing = judge.saved.standing
        yield _Sample("judge_trusted", labels | {"standing": standing.status}, standing.status == "trusted")
        for use in get_args(Use):
            yield _Sample("judge_use", labels | {"use": use}, use in standing.uses)
        yield from _estimate_samples("judge_kappa", labels, judge.kappa)
        labels = labels | {"window": window}
        yield from _run_count_samples("judge_runs", labels, judge.raw)
        yield from _estimate_samples("judge_pass_rate", labels | {"corrected": "false"}, judge.raw.estimate)
        yield from _estimate_samples("judge_pass_rate", labels | {"corrected": "true"}, judge.corrected.estimate)
    for budget, _ in dashboard.objectives:
        yield _Sample("objective_met_ratio", {"objective": budget.objective.name}, budget.met)
        yield _Sample("error_budget_remaining_ratio", {"objective": budget.objective.name}, budget.remaining)
    if dashboard.incidents is not None:
        for severity in get_args(Severity):
            count = sum(incident.severity == severity for incident in dashboard.incidents)
            yield _Sample("open_incidents", {"severity": severity}, count)


def _estimate_samples(name: str, labels: Mapping[str, str], estimate: Estimate) -> Iterator[_Sample]:
    for suffix, value in (("", estimate.value), ("_low", estimate.low), ("_high", estimate.high)):
        yield _Sample(name + suffix, labels, value)


def _run_count_samples(name: str, labels: Mapping[str, str], readout: Readout) -> Iterator[_Sample]:
    for state, count in (("measured", readout.figure.runs), ("error", readout.errors), ("absent", readout.absent)):
        yield _Sample(name, {**labels, "state": state}, count)
