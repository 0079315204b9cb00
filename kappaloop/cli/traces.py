"""kappaloop traces"""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from kappaloop.cli import options, output

# A prompt does not depend on the model, and none is called.
_ANY_MODEL = "none/none"


def traces(
    *,
    files: options.TraceInputs,
    show: Annotated[
        str | None, typer.Option(metavar="ID", help="Print what each judge is sent for this id or position.")
    ] = None,
    list_each: Annotated[bool, typer.Option("--list", help="Also give a line for each trace.")] = False,
    out: Annotated[
        Path | None, typer.Option(help="Write the traces here in the native format, gzipped if the name ends in .gz.")
    ] = None,
    as_version: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="With --out: make this each run's agent version, and put it before each run's id."
        ),
    ] = None,
    judge: options.JudgeNames = None,
    reference: options.UseReference = False,
    max_trace_chars: options.MaxTraceChars = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Read only the first N traces.")] = None,
    reading: options.ReadingFlags,
    as_json: options.AsJson = False,
) -> None:
    """Say what trace files hold, show one as a judge sees it, or convert them. Calls no model.

    \f
    --json has `formats`, `traces`, `calls`, `failed_calls`, `tools`, the token counts, `plan_presence`, `traces_with`,
    `judges`, `repeated`, `skipped_records`, `doubts` and `notes`. --list fills `list`, and --show `prompts`.
    """
    from kappaloop.display.progress import status_line
    from kappaloop.display.terminal import say
    from kappaloop.workflows.inventory.run import take_inventory
    from kappaloop.workflows.inventory.views import print_inventory
    from kappaloop.workflows.workspace import Workspace, given_settings

    workspace = Workspace.at(Path())
    output.check_output(out, workspace.store_file, reading.reference_file, trace_inputs=files)
    settings = given_settings(reference=reference, max_trace_chars=max_trace_chars)
    judges = workspace.judges(judge or (), [_ANY_MODEL], settings)
    loader = reading.loader(workspace)
    with status_line() as on_status:
        stream = islice(loader.stream(files, on_status=on_status), limit)
        found = take_inventory(loader, stream, judges, list_each=list_each, show=show, out=out, version=as_version)
    print_inventory(console := output.console_for(as_json), found)
    if out:
        say(console, f"Wrote {out}")
    output.finish(found, as_json)
