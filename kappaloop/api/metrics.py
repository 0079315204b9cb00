"""Process metrics, for use from Python."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from kappaloop.api.arguments import Prices, prices_of
from kappaloop.api.warn import warn
from kappaloop.core.arguments import PathLike, checks_arguments
from kappaloop.core.errors import InputError, suggest
from kappaloop.core.estimate import Estimate
from kappaloop.core.trace import Trace
from kappaloop.metrics.custom import OwnFunction
from kappaloop.metrics.summary import Summary
from kappaloop.workflows.measure.run import measurer_of
from kappaloop.workflows.measure.summary import MetricsReport, Row, report_on_traces
from kappaloop.workflows.reading import stream_traces
from kappaloop.workflows.workspace import Workspace


@dataclass(frozen=True, repr=False)
class Metrics:
    """The process metrics of some runs, as `measure` returns them.

    Example:
        found = measure(load_traces("runs.jsonl"))
        found["tool_f1"].low
        found.traces.nlargest(5, "loop_rate")
    """

    report: MetricsReport
    traces: pd.DataFrame
    """A row for each run, with NaN or None where a metric is missing."""

    @checks_arguments
    def __getitem__(self, name: str) -> Estimate:
        """A metric over all the runs."""
        figures = self.report.summary.figures
        if name not in figures:
            raise InputError(f"There is no metric {name!r}. {suggest(name, figures)}")
        return figures[name].estimate

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each metric, indexed by its name."""
        return _frame(self.report.summary)

    @property
    def splits(self) -> pd.DataFrame:
        """The same for each value of the key that the runs are split by, indexed by value and name."""
        frames = {value: _frame(summary) for value, summary in self.report.splits.items()}
        return pd.concat(frames, names=[self.report.by, "metric"]) if frames else self.summary.iloc[:0]

    @property
    def pass_k(self) -> dict[int, Estimate]:
        """The chance that k runs of one task all succeed."""
        return self.report.summary.pass_k

    def __repr__(self) -> str:
        return f"Metrics({self.report.summary.runs:,} runs)"

    def _repr_html_(self) -> str:
        return self.summary.dropna(subset="value").to_html(float_format="{:.3g}".format, na_rep="")


@checks_arguments
def measure(
    traces: Any,
    *,
    custom: OwnFunction | Sequence[OwnFunction] | Mapping[str, OwnFunction] = (),
    by: str | None = None,
    match: Literal["arguments", "name"] | None = None,
    policy: PathLike | None = None,
    prices: Prices | None = None,
    folder: PathLike = ".",
    store: PathLike | None = None,
    save: bool = False,
) -> Metrics:
    """Measure runs as `kappaloop metrics` does, with the config in `folder`. It calls no model.

    `traces` is some Trace objects, a path or a DataFrame.

    Each of `custom` takes a trace and returns a number, or None where it does not apply. `prices` are as in the
    config, and the model "*" is any that has none given. With `save`, the results also go to the project's store.
    """
    workspace = Workspace.at(Path(folder), store=store)
    rows = list[Row]()
    custom = [custom] if callable(custom) else custom
    named = custom if isinstance(custom, Mapping) else {_name_of(function): function for function in custom}
    given = prices_of(prices, where="measure")
    measurer = measurer_of(workspace, match=match, policy=Path(policy) if policy else None, prices=given, custom=named)
    if isinstance(traces, Iterable) and not isinstance(traces, str | pd.DataFrame):
        runs: Iterable[Trace] = map(_checked, traces)
    else:
        runs = stream_traces(workspace.loader(reused_ids=True), [traces], warn=warn)
    report = report_on_traces(workspace, measurer, runs, by=by, save=save, sink=rows.append)
    frame = pd.DataFrame(rows)
    amounts = [
        name for name, each in report.summary.figures.items() if each.definition.unit != "flag" and name in frame
    ]
    return Metrics(report, frame.astype(dict.fromkeys(amounts, float)))


def _name_of(function: Callable[..., object]) -> str:
    if not (name := getattr(function, "__name__", "")).isidentifier():
        raise InputError("A metric is named after its function. For one with no name, pass custom={'name': function}.")
    return name


def _checked(trace: Trace) -> Trace:
    if not isinstance(trace, Trace):
        raise InputError(f"measure takes traces, not a {type(trace).__name__}. Read them with load_traces().")
    return trace


def _frame(summary: Summary) -> pd.DataFrame:
    names = ["layer", "value", "low", "high", "runs", "undefined", "missing", "unit", "better"]
    frame = pd.DataFrame.from_dict({name: each.as_json() for name, each in summary.figures.items()}, orient="index")
    return frame[names].astype(dict.fromkeys(["value", "low", "high"], float)).rename_axis("metric")
