"""The command tree. Commands import what they need when they run, so that --help is instant."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

import kappaloop
from kappaloop.cli import (
    bias,
    browse,
    calibrate,
    check,
    dashboard,
    forget,
    getting_started,
    history,
    improve,
    kinds,
    labelling,
    labels,
    metrics,
    monitor,
    queue,
    sweep,
    tables,
    traces,
    view,
)
from kappaloop.cli.groups import with_flag_groups
from kappaloop.cli.help import CommandsByJob
from kappaloop.cli.output import BAD_INPUT, plain_warnings
from kappaloop.core.errors import KappaloopError

# Typer's own tracebacks can show local variables, and a key may be among them.
app = typer.Typer(
    cls=CommandsByJob,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    getting_started.demo,
    getting_started.init,
    traces.traces,
    metrics.metrics,
    sweep.sweep,
    sweep.cost,
    browse.runs,
    browse.show,
    view.view,
    kinds.kinds,
    labelling.studio,
    labelling.sample,
    bias.compare,
    bias.probe,
    calibrate.calibrate,
    calibrate.report,
    tables.agreement,
    tables.swap,
    improve.improve,
    improve.versions,
    queue.queue,
    check.check,
    history.history,
    history.drift,
    monitor.monitor,
    dashboard.dashboard,
    forget.forget,
):
    app.command()(with_flag_groups(command))
app.add_typer(labels.app)
app.add_typer(monitor.incidents)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"kappaloop {kappaloop.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find out whether an LLM judge of your AI agent can be trusted, and get one that can."""


def main(arguments: list[str] | None = None) -> None:
    """Run the command line. An error that the user can fix is one message, with no traceback."""
    atexit.register(gc.freeze)  # Spares a search of every loaded library for garbage, as the process ends anyway.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A terminal may not have every character of a trace.
    try:
        with plain_warnings():
            app(arguments, prog_name="kappaloop")
    except (KappaloopError, OSError) as error:
        from kappaloop.display.text import printable

        message = getattr(error, "for_terminal", None) or str(error)
        print(f"Error: {printable(message)}", file=sys.stderr)
        sys.exit(BAD_INPUT)
