"""kappaloop monitor and kappaloop incidents"""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kappaloop.cli import options, output
from kappaloop.cli.help import CommandList
from kappaloop.core.errors import InputError
from kappaloop.core.period import given_moment, milliseconds

if TYPE_CHECKING:
    from kappaloop.monitoring.incidents import Incident

incidents = typer.Typer(
    name="incidents",
    cls=CommandList,
    no_args_is_help=True,
    help="List the monitor's incidents, note their causes, and resolve them.",
)
Number = Annotated[int, typer.Argument(help="The incident's number.")]


def monitor(
    config: Annotated[Path, typer.Option(help="The rules, objectives and routes.")] = Path("monitor.yaml"),
    now: Annotated[str | None, typer.Option(metavar="TIME", help="Act as if it were this time, in UTC.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="The time from which a new rule reads runs. Default: yesterday.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Send nothing, ask no model, open no incident.")] = False,
    api_base: options.ApiBase = None,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Check the stored runs against rules and objectives, and send alerts.

    Exits 0 even if a rule fires, and 3 if an alert was not delivered or a check could not be made.

    \f
    [Config](config.md#monitoring) has the file's keys. --json has `rules`, `objectives`, `fired`, `resolved`,
    `delivered`, `undelivered`, `problems`, `dry_run` and `notes`.
    """
    from kappaloop.display.progress import status_line
    from kappaloop.monitoring.rules import read_monitoring
    from kappaloop.workflows.measure.timeline import open_timeline
    from kappaloop.workflows.monitor import run as workflow
    from kappaloop.workflows.monitor.views import print_round
    from kappaloop.workflows.sweep.judging import CallOptions
    from kappaloop.workflows.workspace import Workspace

    if not config.exists():
        raise InputError(f"{config}: no such file. `kappaloop init --workflows` writes one to start from.")
    workspace = Workspace.at(Path(), store=store)
    rules = read_monitoring(config)
    real_now = datetime.now(UTC)
    end = given_moment(now, "--now") or real_now
    start = given_moment(since, "--since")
    if end > real_now and not dry_run:
        raise InputError("--now is in the future, and the windows up to then would never be read. Add --dry-run.")
    with status_line() as on_status, open_timeline(workspace, on_status) as timeline:
        workflow.check_names(rules, timeline.scoring, config)
        call_options = CallOptions(
            api_base=api_base, on_progress=lambda n, of, _: on_status(f"Asking a judge again: {n} of {of}")
        )
        found = workflow.monitor(
            timeline,
            rules,
            call_options,
            now=milliseconds(end),
            since=milliseconds(start),
            dry_run=dry_run,
            on_status=on_status,
        )
    print_round(output.console_for(as_json), found)
    output.finish(found, as_json, is_complete=not found.problems)


@incidents.command("list")
def list_incidents(
    everything: Annotated[bool, typer.Option("--all", help="Also those that are resolved.")] = False,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """List the open incidents.

    \f
    --json has `incidents`.
    """
    from kappaloop.monitoring.incidents import Incident
    from kappaloop.store.store import open_store
    from kappaloop.workflows.workspace import Workspace

    with open_store(Workspace.at(Path(), store=store).store_path) as opened:
        _show([each for each in opened.monitor_records.all(Incident).values() if everything or each.is_open], as_json)


@incidents.command()
def annotate(
    number: Number,
    cause: Annotated[str, typer.Option(help="What brought it about.")],
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Note an incident's cause.

    \f
    --json has `incidents`.
    """
    if not cause.strip():
        raise InputError("--cause is empty. Say what brought the incident about.")
    _show([_amended(store, number, cause, None)], as_json)


@incidents.command()
def resolve(
    number: Number,
    cause: Annotated[str | None, typer.Option(help="What brought it about.")] = None,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Close an incident. A drift rule takes the new level as normal. The monitor's next run tells people.

    \f
    --json has `incidents`.
    """
    _show([_amended(store, number, cause, milliseconds(datetime.now(UTC)))], as_json)


@incidents.command()
def summary(store: options.StoreLocation = None, as_json: options.AsJson = False) -> None:
    """Say how often each rule fires, and which never or always do.

    \f
    --json has `rules`.
    """
    from kappaloop.store.store import open_store
    from kappaloop.workflows.monitor.incidents import habits
    from kappaloop.workflows.monitor.views import print_habits
    from kappaloop.workflows.workspace import Workspace

    with open_store(Workspace.at(Path(), store=store).store_path) as opened:
        rules = habits(opened)
    print_habits(output.console_for(as_json), rules)
    output.finish({"rules": rules}, as_json)


def _amended(store: str | None, number: int, cause: str | None, resolve_at: int | None) -> "Incident":
    from kappaloop.store.store import open_store
    from kappaloop.workflows.monitor.incidents import amend
    from kappaloop.workflows.workspace import Workspace

    with open_store(Workspace.at(Path(), store=store).store_path) as opened:
        return amend(opened, number, cause=cause, resolve_at=resolve_at)


def _show(listed: "list[Incident]", as_json: bool) -> None:
    from kappaloop.workflows.monitor.incidents import incident_json
    from kappaloop.workflows.monitor.views import print_incidents

    print_incidents(output.console_for(as_json), listed)
    output.finish({"incidents": list(map(incident_json, listed))}, as_json)
