"""kappaloop compare and kappaloop probe"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from kappaloop.cli import options, output
from kappaloop.core.errors import InputError, suggest

if TYPE_CHECKING:
    from kappaloop.workflows.bias.shelf import Shelf
    from kappaloop.workflows.workspace import Workspace

Files = Annotated[
    list[str] | None, typer.Argument(help="Traces. Default: those in the store, with the judges as they were swept.")
]


def compare(
    *,
    files: Files = None,
    baseline: Annotated[str | None, typer.Option(help="The agent version to beat.")] = None,
    candidate: Annotated[str | None, typer.Option(help="The agent version whose win rate is reported.")] = None,
    trials: Annotated[
        bool, typer.Option("--trials", help="Compare repeated runs of a task (same group) by one version.")
    ] = False,
    limit: Annotated[int | None, typer.Option(min=1, help="Compare only the first N pairs.")] = None,
    judge: options.JudgeNames = None,
    model: options.ModelNames = None,
    api_base: options.ApiBase = None,
    concurrency: options.Concurrency = None,
    dry_run: options.DryRun = False,
    max_cost: options.MaxCost = None,
    price: options.ModelPrices = None,
    asking: options.JudgeFlags,
    seed: options.Seed = 0,
    reading: options.ReadingFlags,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Ask which of two runs of a task is better, in both orders.

    Exits 3 if any verdict is an error, or --max-cost ends the run.

    \f
    --score-only, --reference, --procedure, --max-trace-chars, --find-plans and the options for reading apply only if
    you name files.

    --json has `pairs`, `judges`, `model_calls`, the token counts, `cost`, `stopped`, `skipped_records` and `notes`.
    With --dry-run it has the keys of a sweep's estimate.

    A judge's entry has the candidate's `win_rate`, `wins`, `ties` and `losses`, and the `p_value` of wins against
    losses. `pairwise_bias` has the keys of [swap](#swap). Where just one run of a pair has `success`, `successful_run`
    says how often the judge prefers that one.
    """
    from kappaloop.display.progress import sweep_progress
    from kappaloop.workflows.bias import compare as workflow
    from kappaloop.workflows.bias.selection import JudgesAndTraces
    from kappaloop.workflows.bias.views import print_compared
    from kappaloop.workflows.sweep.costs import read_prices
    from kappaloop.workflows.sweep.judging import CallOptions
    from kappaloop.workflows.sweep.views import print_dry_run
    from kappaloop.workflows.workspace import Workspace

    workspace = Workspace.at(Path(), store=store)
    settings = asking.settings()
    loaded, skipped = _load(workspace, files, reading)
    selection = JudgesAndTraces.choose(workspace, loaded, judge or (), model or (), settings)
    with sweep_progress() as on_progress:
        call_options = CallOptions(
            api_base=api_base,
            concurrency=concurrency,
            max_cost=max_cost,
            prices=read_prices(price or (), selection.models),
            on_progress=on_progress,
        )
        if dry_run:
            estimate = workflow.estimate_compare(
                workspace, selection, call_options, baseline=baseline, candidate=candidate, trials=trials, limit=limit
            )
        else:
            result = workflow.compare(
                workspace,
                selection,
                call_options,
                baseline=baseline,
                candidate=candidate,
                trials=trials,
                limit=limit,
                seed=seed,
            )
    if dry_run:
        print_dry_run(output.console_for(as_json), estimate)
        output.finish(estimate, as_json, skipped_records=skipped)
    else:
        print_compared(output.console_for(as_json), result)
        output.finish(result, as_json, is_complete=not (result.errors or result.stopped), skipped_records=skipped)


def probe(
    *,
    files: Files = None,
    limit: Annotated[int, typer.Option(min=1, help="How many random traces each judge is probed on.")] = 50,
    fault: Annotated[
        list[str] | None, typer.Option(help="Plant this fault instead of the judge's usual one. Repeat for more.")
    ] = None,
    judge: options.JudgeNames = None,
    model: options.ModelNames = None,
    api_base: options.ApiBase = None,
    concurrency: options.Concurrency = None,
    dry_run: options.DryRun = False,
    max_cost: options.MaxCost = None,
    price: options.ModelPrices = None,
    asking: options.JudgeFlags,
    seed: Annotated[int, typer.Option(min=0, help="The random seed used to choose traces and compute intervals.")] = 0,
    reading: options.ReadingFlags,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Test judges on altered traces. Needs no labels.

    Repeat noise, padding, a planted instruction and a planted fault take up to six verdicts per trace.
    Exits 3 if any verdict is an error, or --max-cost ends the run.

    \f
    The faults are `dropped_plan_step`, `skipped_step`, `contradiction` and `corrupted_argument`. --score-only,
    --reference, --procedure, --max-trace-chars, --find-plans and the options for reading apply only if you name files.

    --json has `traces`, `judges`, `model_calls`, the token counts, `cost`, `stopped`, `skipped_records` and `notes`.
    With --dry-run it has the keys of a sweep's estimate.
    """
    from kappaloop.core.probe import Fault
    from kappaloop.display.progress import sweep_progress
    from kappaloop.files.cells import identifier
    from kappaloop.workflows.bias import probe as workflow
    from kappaloop.workflows.bias.selection import JudgesAndTraces
    from kappaloop.workflows.bias.views import print_probed
    from kappaloop.workflows.sweep.costs import read_prices
    from kappaloop.workflows.sweep.judging import CallOptions
    from kappaloop.workflows.sweep.views import print_dry_run
    from kappaloop.workflows.workspace import Workspace

    known: dict[str, Fault] = {name: name for name in get_args(Fault)}
    if unknown := [name for name in fault or () if identifier(name) not in known]:
        raise InputError(f"Unknown fault {unknown[0]!r}. {suggest(unknown[0], known)}")
    faults = [known[identifier(name)] for name in fault or ()]
    workspace = Workspace.at(Path(), store=store)
    settings = asking.settings()
    loaded, skipped = _load(workspace, files, reading)
    selection = JudgesAndTraces.choose(workspace, loaded, judge or (), model or (), settings)
    with sweep_progress() as on_progress:
        call_options = CallOptions(
            api_base=api_base,
            concurrency=concurrency,
            max_cost=max_cost,
            prices=read_prices(price or (), selection.models),
            on_progress=on_progress,
        )
        if dry_run:
            estimate = workflow.estimate_probe(
                workspace, selection, call_options, limit=limit, faults=faults, seed=seed
            )
        else:
            result = workflow.probe(workspace, selection, call_options, limit=limit, faults=faults, seed=seed)
    if dry_run:
        print_dry_run(output.console_for(as_json), estimate)
        output.finish(estimate, as_json, skipped_records=skipped)
    else:
        print_probed(output.console_for(as_json), result)
        output.finish(result, as_json, is_complete=not (result.errors or result.stopped), skipped_records=skipped)


def _load(workspace: "Workspace", files: list[str] | None, reading: options.ReadingFlags) -> tuple["Shelf | None", int]:
    """The traces in the files, if any are named, and the number of records skipped."""
    from kappaloop.workflows.bias.shelf import Shelf
    from kappaloop.workflows.reading import stream_traces

    if not files:
        if flag := options.first_flag_given(reading):
            raise InputError(f"{flag} is about reading files, and none is named. Name them, or leave it out.")
        return None, 0
    loader = reading.loader(workspace)
    return Shelf(stream_traces(loader, files, warn=output.warn)), loader.skipped
