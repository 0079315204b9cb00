"""kappaloop view"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from kappaloop.cli import options, output
from kappaloop.cli.calibrate import Reveal


def view(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port; 0 picks a free one.")] = 8378,
    reveal: Reveal = False,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Serve the runs, the report, the metrics and the dashboard to your browser, until Ctrl-C.

    It listens on this machine only, and calls no model.

    \f
    --json has `url`.
    """
    from kappaloop.display.terminal import say
    from kappaloop.workflows.view.server import site_server
    from kappaloop.workflows.workspace import Workspace

    with site_server(lambda: Workspace.at(Path(), store=store), port=port, reveal=reveal) as server:
        say(output.console_for(as_json), f"Serving {server.url}/ until Ctrl-C")
        output.finish({"url": f"{server.url}/"}, as_json)
        sys.stdout.flush()
        server.serve_forever()
