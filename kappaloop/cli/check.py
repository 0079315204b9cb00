"""kappaloop check"""

import math
from pathlib import Path
from typing import Annotated, Literal

import typer

from kappaloop.cli import options, output
from kappaloop.core.errors import InputError
from kappaloop.core.garbage import rare_collections
from kappaloop.files import kinds


@rare_collections()
def check(
    *,
    files: options.TraceInputs,
    calibration: options.Calibrations = None,
    min_pass_rate: Annotated[
        float | None,
        typer.Option(min=0, max=1, callback=options.finite, help="The lowest pass rate allowed for each judge."),
    ] = None,
    at_least: Annotated[
        list[str] | None,
        typer.Option("--min", metavar="METRIC=X", help="The lowest value allowed for a metric. Repeat for more."),
    ] = None,
    at_most: Annotated[
        list[str] | None,
        typer.Option("--max", metavar="METRIC=X", help="The highest value allowed for a metric. Repeat for more."),
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Compare with this agent version, in the files or the store.")
    ] = None,
    baseline_file: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Compare with the runs in this file.")
    ] = None,
    max_drop: Annotated[
        list[str] | None,
        typer.Option(metavar="[METRIC=]X", help="How much worse than the baseline may pass. Default: 0.05 for judges."),
    ] = None,
    agent_version: Annotated[str | None, typer.Option(help="Check only the runs of this version.")] = None,
    judges: Annotated[
        bool,
        typer.Option("--judges/--no-judges", help="Whether to compare the judges' pass rates with the baseline too."),
    ] = True,
    raw: Annotated[
        bool, typer.Option("--raw", help="Use the judges' own rates, uncorrected for their errors.")
    ] = False,
    on_inconclusive: Annotated[
        Literal["pass", "fail"] | None,
        typer.Option(help="Count an inconclusive result as a pass (exit 0) or a fail (exit 1). Default: exit 3."),
    ] = None,
    max_errors: Annotated[
        float, typer.Option(min=0, max=1, callback=options.finite, help="The share of verdicts that may be errors.")
    ] = 0.1,
    min_traces: Annotated[
        int, typer.Option(min=1, help="The fewest runs with a value that a check needs to pass.")
    ] = 10,
    min_applicable: Annotated[
        float, typer.Option(min=0, max=1, callback=options.finite, help="The share of runs that must have a value.")
    ] = 0.5,
    require_confirmed: Annotated[
        bool,
        typer.Option("--require-confirmed", help="Let a pass rate pass only if people labelled this agent version."),
    ] = False,
    allow_untrusted: options.AllowUntrusted = False,
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML here.")] = None,
    summary: Annotated[Path | None, typer.Option(help="Write a Markdown summary here.")] = None,
    api_base: options.ApiBase = None,
    concurrency: options.Concurrency = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="Check only the first N runs, against the baseline's first N.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Estimate calls, tokens and cost; check nothing.")] = False,
    max_cost: options.MaxCost = None,
    judge_price: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[MODEL=]IN,OUT", help="The judge's dollars per million tokens, in place of LiteLLM's list."
        ),
    ] = None,
    measuring: options.MeasuringFlags,
    reading: options.ReadingFlags,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Gate a release on pass rates and metrics, against a bar or a baseline.

    Exits 0 if it passes, 1 if it fails, and 3 if the runs cannot settle it or --max-cost ends it.

    \f
    Without --calibration, it takes the judges in `calibration/`.

    | In --json | Holds |
    |---|---|
    | `result`, `exit_code` | `pass`, `fail` or `inconclusive`, and the code that it exits with |
    | `checks` | Each condition, with its own result |
    | `pass_rate`, `corrected` | The lowest judge's pass rate, and whether that allows for the judge's errors |
    | `confirmed` | Whether people labelled the version under test, for every pass rate that was checked |
    | `commands` | The commands that would settle an inconclusive result |
    | `model_calls`, `cost`, `stopped` | What this run took, and why --max-cost ended it |
    | `traces`, `skipped_records`, `notes` | How many runs were read and left out, and remarks |

    With --dry-run it has the keys of a sweep's estimate.
    """
    from kappaloop.files.text import write_text
    from kappaloop.monitoring.gate import Standards
    from kappaloop.workflows.gate.judging import naming_the_judges_price
    from kappaloop.workflows.gate.result import Gate
    from kappaloop.workflows.gate.run import Checker, GateInput
    from kappaloop.workflows.gate.views import junit_of, markdown_of_check, print_check, print_estimate
    from kappaloop.workflows.sweep.costs import read_prices
    from kappaloop.workflows.sweep.judging import CallOptions
    from kappaloop.workflows.workspace import Workspace

    workspace = Workspace.at(Path(), store=store)
    read = [workspace.store_file, measuring.policy, reading.reference_file, *(calibration or ())]
    all_files = [*files, *(baseline_file or ())]
    output.check_output(junit, *read, summary, trace_inputs=all_files, flag="--junit", kind=kinds.JUNIT)
    output.check_output(summary, *read, trace_inputs=all_files, flag="--summary", kind=kinds.MARKDOWN)
    gate = Gate(
        calibrations=calibration or (),
        min_pass_rate=min_pass_rate,
        at_least=_bars(at_least, "--min"),
        at_most=_bars(at_most, "--max"),
        max_drop=_bars(max_drop, "--max-drop"),
        baseline=baseline,
        agent_version=agent_version,
        limit=limit,
        judges=judges,
        raw=raw,
        allow_untrusted=allow_untrusted,
        require_confirmed=require_confirmed,
        on_inconclusive=on_inconclusive,
        standards=Standards(min_traces=min_traces, min_applicable=min_applicable, max_errors=max_errors),
    )
    given = GateInput(
        runs=files,
        baseline_runs=baseline_file or (),
        reading={
            "format": reading.format,
            "skip_bad": reading.skip_bad,
            "references": reading.reference_file,
            "join_sessions": reading.join_sessions,
        },
        warn=output.warn,
    )
    checker = Checker(workspace, gate, measuring.measurer(workspace), given)
    if judge_price and not checker.models:
        raise InputError("This check asks no judge, so leave out --judge-price. For the agent's price, use --price.")
    with naming_the_judges_price():
        prices = read_prices(judge_price or (), checker.models)
    call_options = CallOptions(api_base=api_base, concurrency=concurrency, max_cost=max_cost, prices=prices)
    if dry_run:
        estimate, skipped = checker.estimate(call_options)
        print_estimate(output.console_for(as_json), estimate)
        output.finish(estimate, as_json, skipped_records=skipped)
        return
    checked = checker.check(call_options)
    for path, write in ((junit, junit_of), (summary, markdown_of_check)):
        if path:
            write_text(path, write(checked))
    print_check(output.console_for(as_json), checked)
    output.finish(checked, as_json)
    raise typer.Exit(checked.exit_code)


def _bars(given: list[str] | None, flag: str) -> dict[str, float]:
    is_margin = flag == "--max-drop"
    bars = dict[str, float]()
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
