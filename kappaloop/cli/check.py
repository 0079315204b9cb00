"""kappaloop check"""

import math
from pathlib import Path
from typing import Annotated, Literal

import typer

from kappaloop.cli import metrics, shared, traces
from kappaloop.core.errors import InputError


def check(
    files: traces.Inputs,
    calibration: shared.Calibrations = None,
    min_pass_rate: Annotated[
        float | None, typer.Option(min=0, max=1, callback=shared.finite, help="The bar for each judge's pass rate.")
    ] = None,
    at_least: Annotated[
        list[str] | None, typer.Option("--min", metavar="METRIC=X", help="A metric's floor. Repeat for more.")
    ] = None,
    at_most: Annotated[
        list[str] | None, typer.Option("--max", metavar="METRIC=X", help="A metric's ceiling. Repeat for more.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Compare with this agent version, in the files or the store.")
    ] = None,
    baseline_file: Annotated[list[str] | None, typer.Option(help="Compare with the runs in this file.")] = None,
    max_drop: Annotated[
        list[str] | None,
        typer.Option(metavar="[METRIC=]X", help="How much worse than the baseline may pass. Judges' default: 0.05."),
    ] = None,
    agent_version: Annotated[str | None, typer.Option(help="Check only the runs of this version.")] = None,
    judges: Annotated[
        bool, typer.Option("--judges/--no-judges", help="Whether a baseline is compared on the judges too.")
    ] = True,
    raw: Annotated[
        bool, typer.Option("--raw", help="Use the judges' own rates, uncorrected for their errors.")
    ] = False,
    on_inconclusive: Annotated[
        Literal["pass", "fail"] | None, typer.Option(help="Exit 0 or 1 where the answer is open. Default: exit 3.")
    ] = None,
    max_errors: Annotated[
        float, typer.Option(min=0, max=1, callback=shared.finite, help="The share of verdicts that may be errors.")
    ] = 0.1,
    min_traces: Annotated[int, typer.Option(min=1, help="The runs with a value that a pass takes.")] = 10,
    min_applicable: Annotated[
        float, typer.Option(min=0, max=1, callback=shared.finite, help="The share of runs that must have a value.")
    ] = 0.5,
    allow_untrusted: shared.AllowUntrusted = False,
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML here.")] = None,
    summary: Annotated[Path | None, typer.Option(help="Write a Markdown summary here.")] = None,
    api_base: shared.ApiBase = None,
    concurrency: shared.Concurrency = None,
    match: metrics.Match = None,
    policy: metrics.Policy = None,
    price: metrics.AgentPrices = None,
    format: traces.Format = None,
    skip_bad: traces.SkipBad = False,
    reference_file: traces.ReferenceFile = None,
    store: shared.Store = None,
    as_json: shared.AsJson = False,
) -> None:
    """Gate a release on pass rates and metrics, against a bar or a baseline.

    Exits 0 if it passes, 1 if it fails, and 3 if the runs cannot settle it.
    """
    from kappaloop.display.progress import sweep_progress
    from kappaloop.files.text import write_text
    from kappaloop.monitoring.gate import Standards
    from kappaloop.workflows.gate.run import Checker, Gate
    from kappaloop.workflows.gate.views import junit_of, markdown_of_check, print_check
    from kappaloop.workflows.sweep.judging import CallOptions
    from kappaloop.workflows.workspace import Workspace

    workspace = Workspace.at(Path(), store=store)
    read = [workspace.store_file, policy, reference_file, *(calibration or ())]
    traces.check_output(junit, [*files, *(baseline_file or ())], *read, summary, flag="--junit")
    traces.check_output(summary, [*files, *(baseline_file or ())], *read, flag="--summary")
    gate = Gate(
        calibrations=calibration or (),
        min_pass_rate=min_pass_rate,
        at_least=_bars(at_least, "--min"),
        at_most=_bars(at_most, "--max"),
        max_drop=_bars(max_drop, "--max-drop"),
        baseline=baseline,
        agent_version=agent_version,
        judges=judges,
        raw=raw,
        allow_untrusted=allow_untrusted,
        on_inconclusive=on_inconclusive,
        standards=Standards(min_traces=min_traces, min_applicable=min_applicable, max_errors=max_errors),
    )
    measurer = metrics.measurer_from(workspace, match, policy, price)
    checker = Checker(workspace, gate, measurer, has_baseline=bool(baseline or baseline_file))
    loaders = [
        workspace.loader(format=format, skip_bad=skip_bad, references=reference_file, reused_ids=True) for _ in range(2)
    ]
    new = list(traces.stream(loaders[0], files, held=True))
    old = list(traces.stream(loaders[1], baseline_file, held=True)) if baseline_file else []
    skipped = sum(each.skipped for each in loaders)
    with sweep_progress() as on_progress:
        call_options = CallOptions(api_base=api_base, concurrency=concurrency, on_progress=on_progress)
        checked = checker.check(new, old, call_options, skipped=skipped)
    for path, write in ((junit, junit_of), (summary, markdown_of_check)):
        if path:
            write_text(path, write(checked))
    print_check(shared.console_for(as_json), checked)
    shared.finish(checked, as_json, skipped_records=skipped)
    raise typer.Exit(checked.exit_code)


def _bars(given: list[str] | None, flag: str) -> dict[str, float]:
    is_margin, bars = flag == "--max-drop", dict[str, float]()
    for text in given or ():
        name, _, number = (part.strip() for part in text.rpartition("="))
        try:
            bar = float(number)
        except ValueError:
            bar = math.nan
        if not math.isfinite(bar) or (bar < 0 if is_margin else not name):
            raise InputError(f"{flag} {text}: write a metric and a number, as in {flag} tool_f1=0.1")
        if bars.setdefault(name, bar) != bar:
            raise InputError(f"{flag} gives {name or 'the judges'} two values. Keep one.")
    return bars
