"""The options of panels and escalation, and kappaloop queue"""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kappaloop.cli import shared
from kappaloop.core.errors import InputError

if TYPE_CHECKING:
    from kappaloop.workflows.calibrate.panel_options import PanelOptions

Panel = Annotated[bool, typer.Option("--panel", help="Also fit a panel, and choose by nested cross-validation.")]
MaxMembers = Annotated[int | None, typer.Option(min=1, help="The most opinions that a panel may ask for.")]
MaxPrice = Annotated[
    float | None, typer.Option(min=0, callback=shared.finite, help="The most dollars per 1,000 traces for a panel.")
]
Prices = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN=X", help="With --table: a score's dollars per 1,000 rows.")
]
NoSignals = Annotated[bool, typer.Option("--no-signals", help="Keep process metrics out of the panel.")]
HumanBudget = Annotated[float | None, typer.Option(help="Escalate, and leave at most this share of runs to people.")]
TargetKappa = Annotated[float | None, typer.Option(help="Escalate to people until the rest has this kappa.")]
Cheap = Annotated[str | None, typer.Option(help="The model or column that goes first. Default: the cheapest.")]


def options_from(given: Mapping[str, Any], on_status: Callable[[str], None]) -> "PanelOptions | None":
    """Any of the options implies --panel."""
    from kappaloop.workflows.calibrate.panel_options import PanelOptions

    named = {name: given[name] for name in ("max_members", "max_price", "human_budget", "target_kappa", "cheap")}
    if not (given["panel"] or given["price"] or given["no_signals"]) and set(named.values()) == {None}:
        return None
    prices = dict(map(_price, given["price"] or ()))
    return PanelOptions(**named, prices=prices, signals=not given["no_signals"], on_status=on_status)


def _price(text: str) -> tuple[str, float]:
    column, _, number = text.rpartition("=")
    try:
        price = float(number.strip().removeprefix("$"))
    except ValueError:
        price = math.nan
    if not (column and 0 <= price < math.inf):
        raise InputError(f"--price {text}: write a column and its dollars per 1,000 rows, as in --price small=0.40")
    return column.strip(), price


def queue(
    out: Annotated[
        Path | None, typer.Option(help="Write a CSV row for each unsure run, with people's decision.")
    ] = None,
    store: shared.Store = None,
    as_json: shared.AsJson = False,
) -> None:
    """Queue for people the stored runs that a calibrated judge is unsure of. Calls no model."""
    from kappaloop.display.terminal import say
    from kappaloop.files.table import write_csv
    from kappaloop.workflows.label.queue import fill_queue
    from kappaloop.workflows.workspace import Workspace

    workspace, console = Workspace.at(Path(), store=store), shared.console_for(as_json)
    shared.check_output(out, [workspace.store_file])
    found = fill_queue(workspace)
    if out:
        words = {True: "true", False: "false", None: ""}
        rows = ([each.trace_id, each.judge, f"{each.probability:.6g}", words[each.passed]] for each in found.cases)
        write_csv(out, [["trace_id", "judge", "probability", "passed"], *rows])
    decided = [each.passed for each in found.cases if each.passed is not None]
    say(
        console,
        f"Unsure verdicts: {len(found.cases):,}. People passed {sum(decided):,} and failed {decided.count(False):,}.",
    )
    say(console, f"Runs that wait for a person: {found.waiting:,}, of which {found.added:,} are new to the queue.")
    if found.waiting:
        say(console, "Next: kappaloop labels push --queue, or kappaloop labels export queue.xlsx --queue")
    if as_json:
        shared.print_json(asdict(found))
