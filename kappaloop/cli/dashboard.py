"""kappaloop dashboard"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kappaloop.cli import options, output
from kappaloop.core.errors import InputError
from kappaloop.core.period import given_moment, milliseconds
from kappaloop.files import kinds

if TYPE_CHECKING:
    from kappaloop.workflows.dashboard.read import Dashboard

_HOST = "127.0.0.1"
_PORT = 8377
_REFRESH = 60


def dashboard(
    config: Annotated[
        Path | None,
        typer.Option(help="The file that lists the panels. Default: dashboard.yaml, or else the usual ones."),
    ] = None,
    monitor: Annotated[Path | None, typer.Option(help="The file with the objectives. Default: monitor.yaml.")] = None,
    out: Annotated[Path | None, typer.Option(help="The page to write. Default: dashboard.html.")] = None,
    now: Annotated[
        str | None, typer.Option(metavar="TIME", help="Where windows end, in UTC. Default: at the latest run.")
    ] = None,
    serve: Annotated[bool, typer.Option("--serve", help="Serve the page and /metrics until Ctrl-C.")] = False,
    host: Annotated[str | None, typer.Option(help=f"The address to serve on. Default: {_HOST}.")] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help=f"The port; 0 picks a free one. Default: {_PORT}.")
    ] = None,
    refresh: Annotated[
        int | None,
        typer.Option(
            min=0, max=86400, metavar="SECONDS", help=f"Seconds between reloads; 0 is never. Default: {_REFRESH}."
        ),
    ] = None,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Show the stored metrics, the judges' trust, objectives and open incidents on one page. Calls no model.

    \f
    [Config](config.md#the-dashboard) has the keys of the panels. --json has `title`, `panels`, `judges`, `objectives`,
    `open_incidents`, `runs`, `untimed_runs`, `latest_run`, `now`, `monitored_until`, `file` and `notes`. With --serve
    it has `url` and `metrics_url`.
    """
    if serve and out:
        raise InputError("--serve writes no file. Leave out --out or --serve.")
    if not serve and (host, port, refresh) != (None, None, None):
        raise InputError("--host, --port and --refresh are about serving. Add --serve.")
    end = milliseconds(given_moment(now, "--now"))

    from kappaloop.display.progress import status_line
    from kappaloop.display.terminal import say
    from kappaloop.files.text import write_text
    from kappaloop.workflows.dashboard.page import headline_of, page_of_dashboard
    from kappaloop.workflows.dashboard.read import read_dashboard
    from kappaloop.workflows.workspace import Workspace

    def read(on_status: Callable[[str], None] = lambda text: None) -> "Dashboard":
        workspace = Workspace.at(Path(), store=store)
        clock = int(1000 * time.time())
        return read_dashboard(workspace, clock=clock, now=end, config=config, monitor=monitor, on_status=on_status)

    if serve:
        return _serve(
            read, host or _HOST, _PORT if port is None else port, _REFRESH if refresh is None else refresh, as_json
        )
    out = out or Path("dashboard.html")
    console = output.console_for(as_json)
    output.check_output(out, config, monitor, Workspace.at(Path(), store=store).store_file, kind=kinds.PAGE)
    with status_line() as on_status:
        found = read(on_status)
        on_status("Drawing")
        write_text(out, page_of_dashboard(found))
    for line in (headline_of(found), *found.notes, f"Wrote {out}"):
        say(console, line)
    output.finish(found, as_json, file=str(out))


def _serve(read: Callable[[], "Dashboard"], host: str, port: int, refresh: int, as_json: bool) -> None:
    from kappaloop.display.terminal import say
    from kappaloop.workflows.dashboard.server import DashboardServer

    with DashboardServer(read, host=host, port=port, refresh=refresh) as server:
        console = output.console_for(as_json)
        if not server.is_loopback:
            say(console, "There is no password: whoever can reach this address can read the dashboard.")
        say(console, f"Serving {server.url}/ and {server.url}/metrics until Ctrl-C")
        output.finish({"url": f"{server.url}/", "metrics_url": f"{server.url}/metrics"}, as_json)
        sys.stdout.flush()
        server.serve_forever()
