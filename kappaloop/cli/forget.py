"""kappaloop forget"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from kappaloop.cli import options, output
from kappaloop.cli.history import given_where
from kappaloop.core.errors import InputError


def forget(
    ids: Annotated[list[str] | None, typer.Option("--id", metavar="ID", help="A run's id. Repeat for more.")] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Runs with this metadata. Repeat to narrow it.")
    ] = None,
    before: Annotated[
        str | None, typer.Option(metavar="TIME", help="Runs that started before this time in UTC, or this age: 90d.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    without_studio: Annotated[
        bool, typer.Option("--without-studio", help="Give up on the runs' tasks, as their server is gone.")
    ] = False,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Delete runs for good, with their verdicts, metrics, labels and Label Studio tasks.

    A run must meet every condition that is given. Exits 3 if some text may remain; run it again to finish.

    \f
    A run may have any of the ids. A turn's id takes its whole conversation, and an id that the store has never had is
    an error. --where takes a metadata key, `agent_version`, `model`, `group`, `session` or `success`. Without a
    terminal, --yes is required.

    --json has `runs`, `ids`, and the counts in `removed`. `undecided` has the ids that stay because they lack a time or
    metadata, `files` those that hold a worked example, and `unfinished` the places where text may remain. It also has
    `notes`.
    """
    from kappaloop.display.progress import status_line
    from kappaloop.workflows.forget import run
    from kappaloop.workflows.forget.selection import Selector
    from kappaloop.workflows.forget.views import print_forgotten, print_plan
    from kappaloop.workflows.workspace import Workspace

    selector = Selector.given(ids=ids or (), where=given_where(where), before=before)
    workspace = Workspace.at(Path(), store=store)
    console = output.console_for(as_json)
    with status_line() as on_status:
        plan = run.plan_forgetting(workspace, selector, on_status)
    print_plan(console, plan)
    if not (yes or (plan.is_empty and not without_studio)):
        _ask_first()
    with status_line() as on_status:
        result = run.forget(workspace, plan, without_studio=without_studio, on_status=on_status)
    print_forgotten(console, plan, result)
    # Only now, so that a rerun still finishes what an earlier one left.
    if plan.is_empty and not result.unfinished and (slip := plan.selected.slip(selector)):
        raise InputError(slip)
    output.finish(result, as_json, is_complete=not result.unfinished)


def _ask_first() -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError("Nothing was removed, as there is no terminal to ask in. To go ahead, pass --yes.")
    print("This cannot be undone. Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("Nothing was removed, as the answer was not yes.")
