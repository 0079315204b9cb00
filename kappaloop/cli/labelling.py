"""kappaloop studio, kappaloop sample"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from kappaloop.cli import options, output


def studio(
    stop: Annotated[bool, typer.Option("--stop", help="Stop the server. Its data stays.")] = False,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The port to listen on. Default: the last one used, or 8080.")
    ] = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Start Label Studio in the background, and print its invite link.

    The first use installs it. LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY select your own server instead.

    \f
    If the server runs already, it only prints the link. --json has `url`, `invite_url` and `credentials_file`, or with
    --stop `stopped`.
    """
    from kappaloop.display.progress import status_line
    from kappaloop.display.terminal import say
    from kappaloop.workflows.label.studio import start_studio, stop_studio
    from kappaloop.workflows.label.views import print_studio
    from kappaloop.workflows.workspace import Workspace

    workspace = Workspace.at(Path())
    console = output.console_for(as_json)
    if stop:
        stopped = stop_studio(workspace)
        say(console, "Label Studio has stopped." if stopped else "Label Studio was not running from this folder.")
        document: dict[str, object] = {"stopped": stopped}
    else:
        with status_line() as on_status:
            running = start_studio(workspace, host=host, port=port, on_status=on_status)
        print_studio(console, running)
        document = asdict(running)
    output.finish(document, as_json)


def sample(
    size: Annotated[
        int | None, typer.Option(min=1, help="Traces to draw in this round. Default: 20%, or 40 of a version.")
    ] = None,
    agent_version: Annotated[
        str | None, typer.Option(metavar="NAME", help="Draw from this agent version alone, to confirm its pass rate.")
    ] = None,
    new: Annotated[bool, typer.Option("--new", help="Start a new sample of all traces swept so far.")] = False,
    twice: Annotated[
        float | None,
        typer.Option(min=0, max=1, callback=options.finite, help="The share that two people label. Default: 0.25."),
    ] = None,
    uniform: Annotated[bool, typer.Option("--uniform", help="Give every trace the same chance.")] = False,
    judge: Annotated[list[str] | None, typer.Option(help="Ask only this judge's question. Repeat for more.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="The random seed used to draw traces. Default: 0.")] = None,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Draw traces for people to label. Run it again to add a round.

    \f
    The 20% are of the traces to which a judge applies. --agent-version draws uniformly. Label Studio rounds --twice to
    the nearest 1%. A sample's first round fixes its --judge, --twice, --uniform and --seed.

    --json has the number of the `sample` and of the `round`, `population`, `size`, `added`, `strata`, `questions`,
    `trace_ids`, `twice`, `uniform`, `seed` and `notes`.
    """
    from kappaloop.workflows.label.sample import draw_round
    from kappaloop.workflows.label.views import print_round
    from kappaloop.workflows.workspace import Workspace

    workspace = Workspace.at(Path(), store=store)
    drawn = draw_round(
        workspace,
        size=size,
        new=new,
        uniform=uniform or None,
        twice=twice,
        seed=seed,
        names=judge or (),
        agent_version=agent_version,
    )
    print_round(output.console_for(as_json), drawn)
    output.finish(drawn, as_json)
