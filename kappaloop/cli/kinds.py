"""kappaloop kinds"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from kappaloop.cli import options, output
from kappaloop.core.errors import InputError


def kinds(
    *,
    judge: Annotated[
        list[str] | None, typer.Option(help="For a new list: only this judge's failures. Repeat for more.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="For a new list: the model. Default: the judges'.")] = None,
    comments: Annotated[
        bool, typer.Option(help="For a new list: read people's comments on the development half of the labels.")
    ] = True,
    baseline: Annotated[
        str | None, typer.Option(help="The agent version to compare against. Default: the one before the candidate.")
    ] = None,
    candidate: Annotated[str | None, typer.Option(help="The agent version to compare. Default: the latest.")] = None,
    to_judge: Annotated[
        str | None, typer.Option(metavar="KIND", help="Write a pass/fail judge of this kind to judges/, and stop.")
    ] = None,
    max_cost: options.MaxCost = None,
    price: options.ModelPrices = None,
    api_base: options.ApiBase = None,
    concurrency: options.Concurrency = None,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Group the failed runs into kinds, and count each kind by agent version.

    With no kinds.yaml, a model proposes one for you to edit. With one, the model gives each failed run a kind.
    Exits 3 if an answer is an error, or --max-cost runs short.

    \f
    | When | --json has |
    |---|---|
    | It proposes a list | `file`, `model`, `proposed`, `runs_read`, `comments_read` and `cost` |
    | It counts | `kinds`, `failed`, `errors`, `no_reason`, `not_asked`, `undecided` and `cost` |
    | With --to-judge | `judge` and `file` |

    Each of `kinds` has `name`, `description`, `count`, `runs`, `by_version` and `change`.
    """
    from kappaloop.display.progress import status_line, sweep_progress
    from kappaloop.files.cells import identifier
    from kappaloop.judges.budget import OverBudgetError
    from kappaloop.store.store import open_store
    from kappaloop.workflows.kinds import listed, proposing, sorting, views
    from kappaloop.workflows.sweep.costs import read_prices
    from kappaloop.workflows.sweep.judging import CallOptions
    from kappaloop.workflows.workspace import Workspace

    workspace = Workspace.at(Path(), store=store)
    console = output.console_for(as_json)
    if to_judge is not None:
        existing = listed.existing_list(workspace)
        path = listed.write_judge(workspace, existing, to_judge)
        views.print_judge(console, path, existing.model)
        return output.finish({"judge": path.stem, "file": str(path)}, as_json)

    known = listed.read_list(workspace)
    if known and model not in (None, known.model):
        raise InputError(f"--model is for a new list. To change the model, edit `model` in {listed.FILE_NAME}.")
    if known and judge and set(map(identifier, judge)) != set(map(identifier, known.judges)):
        raise InputError(f"--judge is for a new list. To change the judges, edit `judges` in {listed.FILE_NAME}.")
    with open_store(workspace.store_path, write=known is None) as opened:
        model = known.model if known else model or proposing.default_model(workspace, opened, judge or ())
        prices = read_prices(price or (), [model])
        calls = CallOptions(api_base=api_base, concurrency=concurrency, max_cost=max_cost, prices=prices)
        if known is None:
            try:
                with status_line() as on_status:
                    on_status(f"Asking {model} for a list of kinds")
                    proposal = proposing.propose(workspace, opened, model, judge or (), calls, comments=comments)
            except OverBudgetError as error:
                output.warn(f"No list was proposed: {error}.")
                return output.finish({"stopped": str(error)}, as_json, is_complete=False)
            views.print_proposal(console, proposal)
            return output.finish(proposal, as_json)
        with status_line() as on_status:
            survey = sorting.survey_runs(
                workspace, opened, known, baseline=baseline, candidate=candidate, on_status=on_status
            )
        with sweep_progress() as on_progress:
            found = sorting.sort_failures(workspace, opened, known, survey, replace(calls, on_progress=on_progress))
    views.print_sorted(console, found)
    return output.finish(found, as_json, is_complete=found.is_complete)
