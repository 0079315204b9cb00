"""kappaloop metrics"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kappaloop.cli import options, output
from kappaloop.core.errors import InputError
from kappaloop.files import kinds

if TYPE_CHECKING:
    from kappaloop.workflows.measure.summary import MetricsReport


def metrics(
    *,
    files: Annotated[
        list[str] | None, typer.Argument(help="Trace files, folders, URLs or a platform. Default: the stored runs.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="KEY", help="Split the summary by this. Default: agent_version.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write a row per run as .csv, or the summary as .html.")] = None,
    measuring: options.MeasuringFlags,
    save: Annotated[bool, typer.Option("--save/--no-save", help="Keep the results in the store.")] = True,
    limit: Annotated[int | None, typer.Option(min=1, help="Measure only the first N traces.")] = None,
    reading: options.ReadingFlags,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Measure how the agent got there: tool use, loops, errors, time, cost, guardrails. Calls no model.

    Exits 3 if a metric of your own fails on some run.

    \f
    [Metrics](metrics.md) defines each. --by takes a metadata key, `model`, `group`, `session` or `success`, and splits
    into at most 200.

    --json has `traces`, `summary`, the key in `by`, a summary for each of its values in `splits`, `judges`,
    `skipped_records` and `notes`. `comparison` says which versions differ. A trace has `id`, `tool_names`, each metric,
    and in `missing` the reason for each null. A summary has `traces`, `calls`, `pass_k`, `finish_reasons`, `warnings`,
    and for each metric an estimate with `runs` and `missing`.
    """
    from kappaloop.display.progress import status_line
    from kappaloop.display.terminal import say
    from kappaloop.files.spool import Spool
    from kappaloop.store.store import open_store_if_any
    from kappaloop.workflows.measure.summary import Row, report_on_store, report_on_traces
    from kappaloop.workflows.measure.views import print_metrics
    from kappaloop.workflows.reading import stream_traces
    from kappaloop.workflows.workspace import Workspace

    workspace = Workspace.at(Path(), store=store)
    console = output.console_for(as_json)
    output.check_output(out, workspace.store_file, reading.reference_file, measuring.policy, trace_inputs=files or ())
    if (suffix := out and out.suffix.lower()) not in (None, ".csv", ".html"):
        raise InputError(f"--out {out}: end the name with .csv or .html. For JSON, use --json.")
    output.check_output(out, kind=kinds.PAGE if suffix == ".html" else kinds.METRICS)
    found: MetricsReport | None
    with Spool[Row]() as rows, status_line() as on_status:
        sink = rows.append if as_json or suffix == ".csv" else None
        loader = reading.loader(workspace, reused_ids=True)
        if files:
            measurer = measuring.measurer(workspace)
            stream = stream_traces(loader, files, limit=limit, warn=output.warn)
            found = report_on_traces(workspace, measurer, stream, by=by, save=save, sink=sink, on_status=on_status)
        elif limit or options.first_flag_given(measuring) or options.first_flag_given(reading):
            raise InputError("That option is about reading and measuring traces. Name the trace files too.")
        else:
            on_status("Reading the store")
            with open_store_if_any(workspace.store_path) as opened:
                found = report_on_store(workspace, opened, by=by, sink=sink, on_status=on_status) if opened else None
        if found is None:
            raise InputError("No run has been measured yet. Name the trace files: kappaloop metrics runs.jsonl")
        if out:
            _write(out, found, rows)
        listed = list(rows) if as_json else []
    print_metrics(console, found)
    if out:
        say(console, f"Wrote {out}")
    output.finish(found, as_json, is_complete=not found.failures, traces=listed, skipped_records=loader.skipped)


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
