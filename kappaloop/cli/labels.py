"""kappaloop labels"""

from pathlib import Path
from typing import Annotated

import typer

from kappaloop.cli import options, output
from kappaloop.cli.help import CommandList
from kappaloop.core.errors import InputError

app = typer.Typer(
    name="labels",
    cls=CommandList,
    no_args_is_help=True,
    help="Send the sample to people, and bring their labels back.",
)

Adjudicate = Annotated[bool, typer.Option("--adjudicate", help="Send the disagreements, for a ruling.")]
Queue = Annotated[bool, typer.Option("--queue", help="Send the traces that a judge was unsure of, not the sample.")]
SampleNumber = Annotated[int | None, typer.Option(min=1, help="The sample's number. Default: the one drawn from last.")]


@app.command()
def push(
    adjudicate: Adjudicate = False,
    new_project: Annotated[
        bool, typer.Option("--new-project", help="If the sample's project is gone, create another.")
    ] = False,
    pairs: Annotated[bool, typer.Option("--pairs", help="Send the compared pairs, not the sample.")] = False,
    size: Annotated[
        int | None, typer.Option(min=1, help="With --pairs: how many to send in all, chosen at random.")
    ] = None,
    queue: Queue = False,
    sample: SampleNumber = None,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Send the sample to Label Studio, without any judge's output."""
    from kappaloop.display.progress import status_line
    from kappaloop.workflows.label import push as workflow
    from kappaloop.workflows.label.push_pairs import push_pairs
    from kappaloop.workflows.label.views import print_pushed
    from kappaloop.workflows.workspace import Workspace

    if pairs and adjudicate:
        raise InputError("Preferences are settled by majority, so --adjudicate cannot go with --pairs.")
    if pairs and (queue or sample):
        raise InputError(
            f"--pairs and {'--queue' if queue else '--sample'} are two things to send. Push them one at a time."
        )
    if size and not pairs:
        raise InputError("--size needs --pairs. A sample's size is set by `kappaloop sample --size`.")
    workspace = Workspace.at(Path(), store=store)
    with status_line() as on_status:
        if pairs:
            result = push_pairs(workspace, size=size, new_project=new_project, on_status=on_status)
        else:
            result = workflow.push(
                workspace,
                adjudicate=adjudicate,
                queue=queue,
                sample_number=sample,
                new_project=new_project,
                on_status=on_status,
            )
    print_pushed(output.console_for(as_json), result)
    output.finish(result, as_json)


@app.command()
def pull(store: options.StoreLocation = None, as_json: options.AsJson = False) -> None:
    """Fetch the answers from Label Studio. Run it as often as you like."""
    from kappaloop.display.progress import status_line
    from kappaloop.workflows.label import pull as workflow
    from kappaloop.workflows.label.views import print_imported
    from kappaloop.workflows.workspace import Workspace

    with status_line() as on_status:
        result = workflow.pull(Workspace.at(Path(), store=store), on_status=on_status)
    print_imported(output.console_for(as_json), result)
    output.finish(result, as_json)


@app.command()
def status(store: options.StoreLocation = None, as_json: options.AsJson = False) -> None:
    """Show what each judge is good for so far, progress, and agreement between annotators."""
    from kappaloop.workflows.label.status import label_status
    from kappaloop.workflows.label.views import print_status
    from kappaloop.workflows.workspace import Workspace

    result = label_status(Workspace.at(Path(), store=store))
    print_status(output.console_for(as_json), result)
    output.finish(result, as_json)


@app.command()
def export(
    file: Annotated[Path, typer.Argument(help="The .xlsx or .csv file to write.")],
    annotator: Annotated[str | None, typer.Option(help="Fill in the annotator column with this name.")] = None,
    twice: Annotated[bool, typer.Option("--twice", help="Only the traces that a second person should label.")] = False,
    adjudicate: Adjudicate = False,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first N traces.")] = None,
    queue: Queue = False,
    sample: SampleNumber = None,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Write the sample's open questions as a sheet to fill in."""
    from kappaloop.workflows.label.sheet import export_sheet
    from kappaloop.workflows.label.views import print_exported
    from kappaloop.workflows.workspace import Workspace

    workspace = Workspace.at(Path(), store=store)
    result = export_sheet(
        workspace,
        file,
        annotator=annotator,
        twice=twice,
        adjudicate=adjudicate,
        limit=limit,
        queue=queue,
        sample=sample,
    )
    print_exported(output.console_for(as_json), result)
    output.finish(result, as_json)


@app.command("import")
def import_(
    file: Annotated[
        Path, typer.Argument(help="A table of trace_id, judge, annotator, score; or a Label Studio export.")
    ],
    annotator: Annotated[str | None, typer.Option(help="Who labelled the rows that name nobody.")] = None,
    skip_unknown: Annotated[
        bool, typer.Option("--skip-unknown", help="Skip and count labels of traces that were not swept.")
    ] = False,
    from_queue: Annotated[
        bool | None,
        typer.Option(
            "--queue/--no-queue", help="Whether rows that have only an id are answers to the queue of unsure runs."
        ),
    ] = None,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Import a file of labels: all of them, or none."""
    from kappaloop.workflows.label.intake import import_labels
    from kappaloop.workflows.label.views import print_imported
    from kappaloop.workflows.workspace import Workspace

    result = import_labels(
        Workspace.at(Path(), store=store), file, annotator=annotator, skip_unknown=skip_unknown, from_queue=from_queue
    )
    print_imported(output.console_for(as_json), result)
    output.finish(result, as_json)
