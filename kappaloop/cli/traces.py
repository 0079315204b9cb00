"""kappaloop traces, and the options by which every command reads them."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kappaloop.cli import shared

if TYPE_CHECKING:
    from kappaloop.core.trace import Trace
    from kappaloop.traces.loader import Loader

Inputs = Annotated[list[str], typer.Argument(help="Trace files, folders, globs or URLs, or - for standard input.")]
Format = Annotated[
    str | None, typer.Option(metavar="NAME", help="The traces' format, or module:function. Default: by content.")
]
SkipBad = Annotated[bool, typer.Option("--skip-bad", help="Count records that cannot be read, and go on.")]
ReferenceFile = Annotated[Path | None, typer.Option(help="A file with the calls of a correct run for each task.")]

# A prompt does not depend on the model, and none is called.
_ANY_MODEL = "none/none"


def traces(
    files: Inputs,
    show: Annotated[
        str | None, typer.Option(metavar="ID", help="Print what each judge is sent for this id or position.")
    ] = None,
    list_each: Annotated[bool, typer.Option("--list", help="Also give a line for each trace.")] = False,
    out: Annotated[Path | None, typer.Option(help="Write the traces here in the native format.")] = None,
    judge: shared.Judges = None,
    reference: shared.Reference = False,
    max_trace_chars: shared.MaxTraceChars = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Read only the first so many traces.")] = None,
    format: Format = None,
    skip_bad: SkipBad = False,
    reference_file: ReferenceFile = None,
    as_json: shared.AsJson = False,
) -> None:
    """Say what trace files hold, show one as a judge sees it, or convert them. Calls no model."""
    from kappaloop.display.progress import status_line
    from kappaloop.display.terminal import say
    from kappaloop.workflows.inventory.run import take_inventory
    from kappaloop.workflows.inventory.views import print_inventory
    from kappaloop.workflows.workspace import Workspace

    workspace = Workspace.at(Path())
    check_output(out, files, workspace.store_file, reference_file)
    judges = workspace.judges(judge or (), [_ANY_MODEL], shared.settings(False, reference, None, max_trace_chars))
    loader = workspace.loader(format=format, skip_bad=skip_bad, references=reference_file)
    with status_line() as on_status:
        stream = islice(loader.stream(files, on_status=on_status), limit)
        found = take_inventory(loader, stream, judges, list_each=list_each, show=show, out=out)
    print_inventory(console := shared.console_for(as_json), found)
    if out:
        say(console, f"Wrote {out}")
    shared.finish(found, as_json)


def stream(
    loader: "Loader", files: Sequence[str], *, limit: int | None = None, held: bool = False
) -> Iterator["Trace"]:
    """All that a command will judge. At its end, which comes before any spending, say what was left out."""
    from kappaloop.display.progress import status_line

    with status_line() as on_status:
        yield from islice(loader.stream(files, held=held, on_status=on_status), limit)
    for note in loader.notes:
        shared.warn(note)


def check_output(out: Path | None, files: Sequence[str], *others: Path | None, flag: str = "--out") -> None:
    from kappaloop.traces.sources import local_files

    if out is not None:
        shared.check_output(out, [*(path for each in files for path in local_files(each)), *others], flag=flag)
