"""kappaloop queue"""

from pathlib import Path
from typing import Annotated

import typer

from kappaloop.cli import options, output
from kappaloop.files import kinds


def queue(
    out: Annotated[
        Path | None, typer.Option(help="Write a CSV row for each unsure run, with people's decision.")
    ] = None,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Queue for people the stored runs that a calibrated judge is unsure of. Calls no model.

    \f
    --json has the unsure `cases`, how many runs are `waiting` for a person, and how many of those were just `added`.
    """
    from kappaloop.display.terminal import say
    from kappaloop.files.table import write_csv
    from kappaloop.workflows.label.queue import fill_queue
    from kappaloop.workflows.workspace import Workspace

    workspace = Workspace.at(Path(), store=store)
    console = output.console_for(as_json)
    output.check_output(out, workspace.store_file, kind=kinds.QUEUE)
    found = fill_queue(workspace)
    if out:
        words = {True: "true", False: "false", None: ""}
        chances = ("" if each.probability is None else f"{each.probability:.6g}" for each in found.cases)
        rows = (
            [each.trace_id, each.judge, chance, words[each.passed]]
            for each, chance in zip(found.cases, chances, strict=True)
        )
        write_csv(out, [["trace_id", "judge", "probability", "passed"], *rows])
    decided = [each.passed for each in found.cases if each.passed is not None]
    say(
        console,
        f"Unsure verdicts: {len(found.cases):,}. People passed {sum(decided):,} and failed {decided.count(False):,}.",
    )
    say(console, f"Runs that wait for a person: {found.waiting:,}, of which {found.added:,} are new to the queue.")
    if found.waiting:
        say(console, "Next: kappaloop labels push --queue, or kappaloop labels export queue.xlsx --queue")
    output.finish(found, as_json)
