"""kappaloop runs and kappaloop show"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from kappaloop.cli import options, output
from kappaloop.cli.calibrate import Reveal
from kappaloop.cli.history import Last, Since, Until, given_where
from kappaloop.core.errors import InputError
from kappaloop.core.period import given_period

_RUNS_IN_A_TERMINAL = 20


def runs(
    *,
    failed: Annotated[bool, typer.Option("--failed", help="Runs that a judge fails.")] = False,
    errors: Annotated[bool, typer.Option("--errors", help="Runs with a verdict in error.")] = False,
    disagree: Annotated[bool, typer.Option("--disagree", help="Runs on which a judge and people disagree.")] = False,
    judge: Annotated[list[str] | None, typer.Option(help="Only this judge's verdicts. Repeat for more.")] = None,
    model: Annotated[str | None, typer.Option(help="Only this model's verdicts. Default: the calibrated one.")] = None,
    agent_version: Annotated[str | None, typer.Option(help="Runs of this version.")] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Runs with this metadata. Repeat to narrow it.")
    ] = None,
    since: Since = None,
    until: Until = None,
    last: Last = None,
    text: Annotated[str, typer.Option(help="Runs with this text in the task, a step or a reason, in any case.")] = "",
    kind: Annotated[str | None, typer.Option(help="Runs that `kappaloop kinds` gave this kind of failure.")] = None,
    tag: Annotated[str, typer.Option(help="Runs that were given this tag in `kappaloop view`.")] = "",
    limit: Annotated[
        int | None, typer.Option(min=1, help=f"The most runs to list. Default: {_RUNS_IN_A_TERMINAL}, or all in JSON.")
    ] = None,
    reveal: Reveal = False,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """List the stored runs, each with its verdicts and the start of their reasons.

    A run must meet every condition that is given. Calls no model.

    \f
    With both --failed and --errors, a run may meet either. --where takes the keys that it does in [forget](#forget).
    --text also searches the id and the plan, but not the system prompt. Held-out labels count for --disagree only with
    --reveal.

    --json has `runs`, each with `id`, `agent_version`, `started_at` and the `verdicts` that match. `more` counts the
    matches beyond the limit, and is only a lower bound unless `more_is_exact`. It also has `judges`, `held_back` and
    `notes`.
    """
    from kappaloop.display.progress import status_line
    from kappaloop.files.spool import Spool
    from kappaloop.store.store import open_store
    from kappaloop.workflows.browse.filters import RunFilter, tag_from
    from kappaloop.workflows.browse.listing import ListedRun, Listing
    from kappaloop.workflows.browse.views import json_of_runs, print_notes, print_runs
    from kappaloop.workflows.forget.selection import Selector
    from kappaloop.workflows.kinds.picking import picker_of
    from kappaloop.workflows.workspace import Workspace

    metadata = given_where([*(where or ()), *([f"agent_version={agent_version}"] if agent_version else [])])
    wanted = RunFilter(
        judges=judge or (),
        model=model,
        failed=failed,
        errors=errors,
        disagree=disagree,
        metadata=Selector.given(where=metadata) if metadata else None,
        period=given_period(since, until, last),
        text=text,
        tag=tag_from(tag),
    )
    workspace = Workspace.at(Path(), store=store)
    console = output.console_for(as_json)
    with open_store(workspace.store_path) as opened, Spool[ListedRun]() as found:
        if kind:
            wanted = replace(wanted, pick_ids=picker_of(workspace, opened, kind))
        # Nothing is printed until all is read, so that a damaged row leaves no half of a document.
        with status_line() as on_status:
            listing = Listing(workspace, opened, wanted, reveal=reveal)
            for run in listing.runs(limit or (None if as_json else _RUNS_IN_A_TERMINAL), on_status):
                found.append(run)
        if as_json:
            print_notes(console, listing.notes)
            sys.stdout.writelines(json_of_runs(listing, found))
        else:
            print_runs(console, listing, found)


def show(
    trace_id: Annotated[str, typer.Argument(metavar="ID", help="The run's id, as `kappaloop runs` lists it.")],
    *,
    labels: Annotated[
        bool, typer.Option("--labels/--no-labels", help="Show people's labels, which then cannot certify a later edit.")
    ] = True,
    reveal: Reveal = False,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Print one run, with its verdicts, reasons and labels, and its wrong steps marked.

    \f
    --json has `id`, `metadata`, `instructions`, `task`, `tools`, `plan`, `revisions`, `reference`, `expected`, `steps`,
    `verdicts`, `labels`, `judges`, `held_back` and `notes`. Each step and call has its `marks`.
    """
    from kappaloop.store.store import open_store
    from kappaloop.workflows.browse.run import read_run
    from kappaloop.workflows.browse.views import print_notes, print_run
    from kappaloop.workflows.workspace import Workspace

    if reveal and not labels:
        raise InputError("--reveal shows labels, and --no-labels hides them. Keep one.")
    workspace = Workspace.at(Path(), store=store)
    with open_store(workspace.store_path) as opened:
        run = read_run(workspace, opened, trace_id, with_labels=labels, reveal=reveal)
    console = output.console_for(as_json)
    if as_json:
        print_notes(console, run.notes)
    else:
        print_run(console, run)
    output.finish(run, as_json)
