"""kappaloop metrics"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from kappaloop.cli import shared, traces
from kappaloop.core.errors import InputError

if TYPE_CHECKING:
    from kappaloop.metrics.measuring import Measurer
    from kappaloop.workflows.measure.summary import MetricsReport
    from kappaloop.workflows.workspace import Workspace

Match = Annotated[
    Literal["arguments", "name"] | None,
    typer.Option(help="Match calls to the reference on name and arguments, the default, or on name alone."),
]
Policy = Annotated[Path | None, typer.Option(help="A YAML file of tool permissions and argument limits.")]
AgentPrices = Annotated[
    list[str] | None,
    typer.Option(metavar="[MODEL=]IN,OUT", help="The agent's dollars per million tokens, in place of LiteLLM's list."),
]


def metrics(
    files: Annotated[
        list[str] | None, typer.Argument(help="Trace files, folders, globs or URLs. Default: the stored runs.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="KEY", help="Split the summary by this. Default: agent_version.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write a row per run as .csv, or the summary as .html.")] = None,
    match: Match = None,
    policy: Policy = None,
    price: AgentPrices = None,
    save: Annotated[bool, typer.Option("--save/--no-save", help="Keep the results in the store.")] = True,
    limit: Annotated[int | None, typer.Option(min=1, help="Measure only the first so many traces.")] = None,
    format: traces.Format = None,
    skip_bad: traces.SkipBad = False,
    reference_file: traces.ReferenceFile = None,
    store: shared.Store = None,
    as_json: shared.AsJson = False,
) -> None:
    """Measure how the agent got there: tool use, loops, errors, time, cost, guardrails. Calls no model.

    Exits 3 if a metric of your own fails on some run.
    """
    from kappaloop.display.progress import status_line
    from kappaloop.display.terminal import say
    from kappaloop.files.spool import Spool
    from kappaloop.store.store import open_store_if_any
    from kappaloop.workflows.measure.summary import Row, report_on_store, report_on_traces
    from kappaloop.workflows.measure.timeline import measure_swept
    from kappaloop.workflows.measure.views import print_metrics
    from kappaloop.workflows.workspace import Workspace

    workspace, console = Workspace.at(Path(), store=store), shared.console_for(as_json)
    traces.check_output(out, files or (), workspace.store_file, reference_file, policy)
    if (suffix := out and out.suffix.lower()) not in (None, ".csv", ".html"):
        raise InputError(f"--out {out}: end the name with .csv or .html. For JSON, use --json.")
    found: MetricsReport | None
    with Spool[Row]() as rows, status_line() as on_status:
        sink = rows.append if as_json or suffix == ".csv" else None
        loader = workspace.loader(format=format, skip_bad=skip_bad, references=reference_file, reused_ids=True)
        if files:
            measurer, stream = measurer_from(workspace, match, policy, price), traces.stream(loader, files, limit=limit)
            found = report_on_traces(workspace, measurer, stream, by=by, save=save, sink=sink, on_status=on_status)
        elif any((match, policy, price, limit, format, skip_bad, reference_file)):
            raise InputError("That option is about reading and measuring traces. Name the trace files too.")
        else:
            on_status("Reading the store")
            with open_store_if_any(workspace.store_path) as opened:
                if opened:
                    measure_swept(workspace, opened, on_status)
                found = report_on_store(workspace, opened, by=by, sink=sink) if opened else None
        if found is None:
            raise InputError("No run has been measured yet. Name the trace files: kappaloop metrics runs.jsonl")
        if out:
            _write(out, found, rows)
        listed = list(rows) if as_json else []
    print_metrics(console, found)
    if out:
        say(console, f"Wrote {out}")
    shared.finish(found, as_json, is_complete=not found.failures, traces=listed, skipped_records=loader.skipped)


def measurer_from(
    workspace: "Workspace", match: str | None, policy: Path | None, price: list[str] | None
) -> "Measurer":
    from kappaloop.core.price import Price
    from kappaloop.workflows.measure.run import measurer_of
    from kappaloop.workflows.sweep.costs import read_prices

    prices: dict[str, Price] = {}
    for text in price or ():
        prices |= read_prices([text], [text.rpartition("=")[0].strip() or "*"])
    return measurer_of(workspace, match=match, policy=policy, prices=prices)


def _write(out: Path, found: "MetricsReport", rows: Iterable[dict[str, Any]]) -> None:
    from kappaloop.files.table import write_csv
    from kappaloop.files.text import write_text

    if out.suffix.lower() == ".html":
        from kappaloop.workflows.report.page import page_of_metrics

        write_text(out, page_of_metrics(found))
    else:
        write_csv(out, _cells(rows))


def _cells(rows: Iterable[dict[str, Any]]) -> Iterator[list[str]]:
    for number, row in enumerate(rows):
        if number == 0:
            yield list(row)
        yield [
            "" if x is None else x if isinstance(x, str) else json.dumps(x, ensure_ascii=False) for x in row.values()
        ]
