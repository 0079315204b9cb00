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
    """Send the sample to Label Studio, without any judge's output.

    \f
    It sends the questions that are still open. --json has `pushed`, `already_there`, `project`, `labelling_url` and
    `notes`.
    """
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
    """Fetch the answers from Label Studio. Run it as often as you like.

    \f
    It reads every project that was pushed. --json has the keys of [labels import](#labels-import).
    """
    from kappaloop.display.progress import status_line
    from kappaloop.workflows.label import pull as workflow
    from kappaloop.workflows.label.keeping_views import print_intake
    from kappaloop.workflows.workspace import Workspace

    with status_line() as on_status:
        result = workflow.pull(Workspace.at(Path(), store=store), on_status=on_status)
    print_intake(output.console_for(as_json), result)
    output.finish(result, as_json)


@app.command()
def status(store: options.StoreLocation = None, as_json: options.AsJson = False) -> None:
    """Show what each judge is good for so far, progress, and agreement between annotators.

    \f
    --json has `judges`, `annotators`, `disputes` and `comparisons`.
    """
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
    """Write the sample's open questions as a sheet to fill in.

    \f
    It overwrites no file. --json has `exported` and `skipped`, which count traces, `questions` and `notes`.
    """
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
        str,
        typer.Argument(
            help="A table or JSON Lines of trace_id, judge, annotator, score; saved labels; a Label Studio export; "
            "or a platform's address, such as phoenix://PROJECT."
        ),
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
    field: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=COLUMN", help="A column with another name, as in trace_id=run. Repeat for more."),
    ] = None,
    human: Annotated[
        list[str] | None,
        typer.Option(metavar="JUDGE=COLUMN", help="A column of answers to one judge's question. Repeat for more."),
    ] = None,
    word: Annotated[
        list[str] | None,
        typer.Option(metavar="WORD=SCORE", help="What a word means, as in Successful=pass. Repeat for more."),
    ] = None,
    from_traces: Annotated[
        bool, typer.Option("--from-traces", help="The file is a log, and each column is a path in a run's record.")
    ] = False,
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --from-traces: the log's format. Default: detected.")
    ] = None,
    blind: Annotated[
        bool, typer.Option("--blind", help="No verdict prompted these labels, though some have been shown.")
    ] = False,
    random_sample: Annotated[
        bool, typer.Option("--random-sample", help="On the platform, people labelled every run or a random sample.")
    ] = False,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Import a file of labels: all of them, or none.

    \f
    It also reads a sheet that `labels export` wrote. A file may be up to 200 MB.

    | In --json | Holds |
    |---|---|
    | `imported`, `changed` | The labels that are new or changed, and the changed ones alone |
    | `skipped` | Every other answer. The counts in the next row say why |
    | `already_stored`, `blank`, `passed_over`, `cannot_tell`, `repeated`, `unknown_traces`, `invalid` | The reasons |
    | `removed` | Stored labels that were deleted or withdrawn |
    | `drafts` | Answers in Label Studio that were never submitted |
    | `samples_added` | The samples that a file of saved labels brought |
    | `problems`, `notes` | The first few answers that need a look, and other remarks |
    """
    from kappaloop.annotation.layout import Layout
    from kappaloop.workflows.label.intake import import_labels
    from kappaloop.workflows.label.keeping_views import print_intake
    from kappaloop.workflows.workspace import Workspace

    layout = Layout(
        fields=_each_once("--field", _pairs("--field", "trace_id=run", field)),
        questions=tuple(_pairs("--human", "plan_quality=rating", human)),
        words=_each_once("--word", _pairs("--word", "Successful=pass", word)),
    )
    result = import_labels(
        Workspace.at(Path(), store=store),
        file,
        annotator=annotator,
        skip_unknown=skip_unknown,
        from_queue=from_queue,
        layout=layout,
        from_traces=from_traces,
        format=format,
        blind=blind,
        random_sample=random_sample,
    )
    print_intake(output.console_for(as_json), result)
    output.finish(result, as_json)


@app.command()
def save(
    file: Annotated[Path, typer.Argument(help="The file to write, such as labels.jsonl.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite the file even if it holds what this store lacks.")
    ] = False,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Write all labels and their samples to a file that can be committed.

    \f
    --json has `file`, and the counts of `labels`, `abstentions`, `corrections` and `samples`.
    """
    from kappaloop.workflows.label.keeping_views import print_saved
    from kappaloop.workflows.label.saving import save_labels
    from kappaloop.workflows.workspace import Workspace

    result = save_labels(Workspace.at(Path(), store=store), file, replace_file=replace)
    print_saved(output.console_for(as_json), result)
    output.finish(result, as_json)


@app.command("set")
def set_(
    trace_id: Annotated[str, typer.Argument(metavar="ID", help="The id of the run.")],
    annotator: Annotated[str, typer.Option(help="Whose label it is.")],
    judge: Annotated[
        str | None, typer.Option(help="The judge whose question it answers, if there are several.")
    ] = None,
    score: Annotated[str | None, typer.Option(help="The new answer: a level, pass, fail or cannot_tell.")] = None,
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take the answer back, and give no other.")] = False,
    wrong_calls: Annotated[str, typer.Option(metavar="NUMBERS", help="The wrong calls, as in 1,3.")] = "",
    wrong_steps: Annotated[str, typer.Option(metavar="NUMBERS", help="The wrong steps, as in 2,5.")] = "",
    decisive_step: Annotated[int | None, typer.Option(metavar="NUMBER", help="The step that sank the run.")] = None,
    comment: Annotated[str, typer.Option(help="The reason for the answer.")] = "",
    ruling: Annotated[
        bool, typer.Option("--ruling", help="The label is an adjudicator's, and beats the others.")
    ] = False,
    blind: Annotated[bool, typer.Option("--blind", help="You have not seen the judge's verdict on this run.")] = False,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Correct, withdraw or add one label. The old one stays on record.

    \f
    --json has the answer `before` and `now`, whether it `changed`, and whether it counts as `blind`.
    """
    from kappaloop.workflows.label.correcting import set_label
    from kappaloop.workflows.label.keeping_views import print_corrected
    from kappaloop.workflows.workspace import Workspace

    result = set_label(
        Workspace.at(Path(), store=store),
        trace_id,
        annotator=annotator,
        judge=judge,
        score=score,
        withdraw=withdraw,
        wrong_calls=wrong_calls,
        wrong_steps=wrong_steps,
        decisive_step=decisive_step,
        comment=comment,
        ruling=ruling,
        blind=blind,
    )
    print_corrected(output.console_for(as_json), result)
    output.finish(result, as_json)


def _pairs(flag: str, example: str, given: list[str] | None) -> list[tuple[str, str]]:
    pairs = [(name.strip(), value.strip()) for name, _, value in (text.partition("=") for text in given or ())]
    if not all(name and value for name, value in pairs):
        raise InputError(f"{flag} takes two names with = between them, as in {flag} {example}.")
    return list(dict.fromkeys(pairs))


def _each_once(flag: str, pairs: list[tuple[str, str]]) -> dict[str, str]:
    if twice := [name for name, value in pairs if dict(pairs)[name] != value]:
        raise InputError(f"{flag}: {twice[0]!r} is given twice. Keep one.")
    return dict(pairs)
