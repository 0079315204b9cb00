"""kappaloop history and kappaloop drift"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from kappaloop.cli import options, output
from kappaloop.core.errors import InputError
from kappaloop.core.period import ALL_TIME, given_length, given_period
from kappaloop.files import kinds

Since = Annotated[str | None, typer.Option(metavar="TIME", help="From this date or time, in UTC.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Up to this date or time, and not including it.")]
Last = Annotated[
    str | None, typer.Option(metavar="LENGTH", help="A length of time that ends at --until or now, such as 7d.")
]


def given_where(conditions: list[str] | None) -> dict[str, str]:
    values = {key.strip(): value.strip() for key, _, value in (each.partition("=") for each in conditions or ())}
    if not all(values.values()) or len(values) < len(conditions or ()):
        raise InputError("--where takes one value for each key, as in --where agent_version=v3.")
    return values


def history(
    metric: Annotated[
        list[str] | None, typer.Option(help="A metric, such as judge.plan_quality. Repeat for more.")
    ] = None,
    since: Since = None,
    until: Until = None,
    last: Last = None,
    every: Annotated[str, typer.Option(metavar="LENGTH", help="The length of a window.")] = "1d",
    recent: Annotated[int, typer.Option(min=0, help="How many of the latest runs to list.")] = 10,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Only the runs with this metadata. Repeat to narrow it."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write a CSV row for each metric and window.")] = None,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Show stored metrics and pass rates day by day, by each run's own time. Calls no model.

    \f
    --json has a `summary` of the period, a row for each metric and window in `daily`, the `recent` runs, and `notes`.
    """
    from kappaloop.display.progress import status_line
    from kappaloop.files.table import write_csv
    from kappaloop.workflows.measure.history import history_of
    from kappaloop.workflows.measure.history_views import print_history
    from kappaloop.workflows.measure.timeline import open_timeline
    from kappaloop.workflows.workspace import Workspace

    workspace = Workspace.at(Path(), store=store)
    period = given_period(since, until, last)
    width = given_length(every)
    output.check_output(out, workspace.store_file, kind=kinds.HISTORY)
    values = given_where(where)
    with status_line() as on_status, open_timeline(workspace, on_status) as timeline:
        found = history_of(
            timeline, metric or (), period, where=values, every=width, recent=recent, on_status=on_status
        )
    if out:
        names = ["start", "metric", "value", "low", "high", "runs", "missing"]
        write_csv(out, [names, *(["" if r[n] is None else str(r[n]) for n in names] for r in found.window_rows())])
    print_history(output.console_for(as_json), found)
    output.finish(found, as_json)


def drift(
    metric: Annotated[str | None, typer.Option(help="A stored metric, such as judge.plan_quality.")] = None,
    judge: Annotated[
        str | None,
        typer.Option(help="Have this calibrated judge score its labelled traces again, to see if it changed."),
    ] = None,
    table: Annotated[Path | None, typer.Option(help="A table with a row for each value.")] = None,
    value: Annotated[str | None, typer.Option(help="With --table: the column of values.")] = None,
    time: Annotated[str | None, typer.Option(help="With --table: the column of times.")] = None,
    group: Annotated[str | None, typer.Option(help="With --table: the column that groups related rows.")] = None,
    better: Annotated[
        Literal["higher", "lower"] | None, typer.Option(help="With --table: which direction is good. Default: higher.")
    ] = None,
    method: Annotated[
        Literal["t-test", "z-score"], typer.Option(help="The test for a change. z-score raises many false alarms.")
    ] = "t-test",
    min_change: Annotated[
        float | None,
        typer.Option(
            min=0,
            callback=options.finite,
            help="Ignore smaller changes. Default: 0.05 for a share, or 5% of the baseline.",
        ),
    ] = None,
    baseline: Annotated[int | None, typer.Option(min=1, help="How many of the first points are the baseline.")] = None,
    window: Annotated[
        str | None, typer.Option(help="The size of a window: a number of points, or a length of time such as 1d.")
    ] = None,
    since: Since = None,
    until: Until = None,
    last: Last = None,
    api_base: options.ApiBase = None,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Say whether a metric has got worse, or a judge has changed.

    Exits 0 whichever the answer, and 3 if there is too little data for one.

    \f
    Give one of --metric, --judge and --table. With --judge, the period is that of the traffic, by default the last
    stored week.

    --json has `name`, `drifted`, `kind`, `reason`, `since`, `ongoing`, `method`, `better`, `baseline`, `windows`,
    `trend` and `notes`. With --judge it has `name`, `drifted`, `model`, `traffic` and `fresh_sample`.
    """
    from kappaloop.display.progress import sweep_progress
    from kappaloop.workflows.measure.timeline import open_timeline
    from kappaloop.workflows.monitor.drift import DriftOptions, drift_of_metric, drift_of_table
    from kappaloop.workflows.monitor.judge_check import check_judge
    from kappaloop.workflows.monitor.views import print_drift, print_judge_check
    from kappaloop.workflows.sweep.judging import CallOptions
    from kappaloop.workflows.workspace import Workspace

    if sum(map(bool, (metric, judge, table))) != 1:
        raise InputError("Give one of --metric NAME, --judge NAME and --table FILE.")
    if not table and any((value, time, group, better)):
        raise InputError("--value, --time, --group and --better need --table.")
    console = output.console_for(as_json)
    period = given_period(since, until, last)
    drift_options = DriftOptions(method=method, min_change=min_change, baseline=baseline, window=window)
    if judge:
        if drift_options != DriftOptions():
            raise InputError("--method, --min-change, --baseline and --window do not go with --judge.")
        with open_timeline(Workspace.at(Path(), store=store)) as timeline, sweep_progress() as on_progress:
            checked = check_judge(timeline, judge, period, CallOptions(api_base=api_base, on_progress=on_progress))
        print_judge_check(console, checked)
        return output.finish(checked, as_json, is_complete=checked.drifted is not None)
    if not table:
        with open_timeline(Workspace.at(Path(), store=store)) as timeline:
            found = drift_of_metric(timeline, metric or "", period, drift_options)
    elif value and time and period == ALL_TIME:
        found = drift_of_table(table, value=value, time=time, group=group, better=better, options=drift_options)
    else:
        raise InputError("--table takes --value COLUMN and --time COLUMN, and none of --since, --until and --last.")
    print_drift(console, found)
    output.finish(found, as_json, is_complete=found.found.drifted is not None)
