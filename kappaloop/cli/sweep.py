"""kappaloop sweep and kappaloop cost"""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from kappaloop.cli import options, output
from kappaloop.core.errors import InputError
from kappaloop.core.garbage import rare_collections
from kappaloop.core.verdict import MOST_REPEATS
from kappaloop.files import kinds


@rare_collections()
def sweep(
    *,
    files: options.TraceInputs,
    judge: options.JudgeNames = None,
    model: options.ModelNames = None,
    calibration: options.Calibrations = None,
    api_base: options.ApiBase = None,
    swap: Annotated[
        bool, typer.Option("--swap", help="Also judge with the rubric's levels in reverse, to test for position bias.")
    ] = False,
    repeats: Annotated[int, typer.Option(min=1, max=MOST_REPEATS, help="Ask each question this many times.")] = 1,
    fused: Annotated[bool, typer.Option("--fused", help="Ask all the judges' questions in one call.")] = False,
    concurrency: options.Concurrency = None,
    rpm: Annotated[
        float | None, typer.Option(callback=options.positive, help="Requests per minute, per model.")
    ] = None,
    tpm: Annotated[float | None, typer.Option(callback=options.positive, help="Tokens per minute, per model.")] = None,
    timeout: Annotated[
        float | None, typer.Option(callback=options.positive, help="Seconds to wait for a reply. Default: 300.")
    ] = None,
    dry_run: options.DryRun = False,
    flex: Annotated[bool, typer.Option("--flex", help="Ask for the provider's cheaper, slower tier.")] = False,
    requests: Annotated[
        Path | None, typer.Option(help="Call no model; write the missing requests here, in OpenAI's batch format.")
    ] = None,
    replies: Annotated[
        list[Path] | None,
        typer.Option(help="Call no model; store the batch results in this file or folder. Repeat for more."),
    ] = None,
    max_cost: options.MaxCost = None,
    price: options.ModelPrices = None,
    engine: Annotated[
        Literal["local", "ray"], typer.Option(help="Make the calls in this process, or on Ray.")
    ] = "local",
    ray_address: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="The Ray cluster to join. Default: RAY_ADDRESS, or start one here."),
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Ray workers. Default: one per processor.")] = None,
    limit: options.Limit = None,
    asking: options.JudgeFlags,
    replace: Annotated[bool, typer.Option("--replace", help="Let a changed trace replace its stored one.")] = False,
    out: Annotated[Path | None, typer.Option(help="Also write the verdicts here, as JSON Lines.")] = None,
    write_back: Annotated[
        bool, typer.Option("--write-back", help="Put each verdict on its trace, on the platform that it came from.")
    ] = False,
    reading: options.ReadingFlags,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Judge traces, and store the verdicts.

    Stored verdicts are not asked for again. Exits 3 if any verdict is an error, --max-cost ends the run, or a
    platform fails half way.

    \f
    It asks every judge on every model, in each order and repeat. --calibration runs the judges in those files, in place
    of --judge and --model, and warns of one that is not good for deciding runs. A line of --out is [a
    verdict](python.md#verdict).

    | In --json | Holds |
    |---|---|
    | `scored`, `not_applicable`, `errors` | The verdicts by status, including the `reused` ones from the store |
    | `model_calls`, `cost` and the token counts | What this run alone took |
    | `unfinished`, `stopped` | How many verdicts were never asked for, and why |
    | `traces`, `skipped_records` | How many were read, and left out |
    | `traces_with_plan`, `plan_presence`, `plans_quoted` | How many have a plan, their share, and those a model found |
    | `replaced` | The counts of traces and labels that --replace replaced |
    | `judges` | Each judge's counts and `mean_score` |
    | `dry_run`, `estimate` | With --dry-run: the estimate, in the form that [cost](#cost) gives |
    | `file`, `requests` | With --requests: the file and its count. The `reused` and `not_applicable` need none |
    | `replies` | With --replies: the count of each kind of line |
    | `pull_failure` | Why a platform gave only some of its traces, if so |
    | `written_back` | With --write-back: the verdicts `written`, `unchanged` and with `no_score`; any `failure` |
    """
    from kappaloop.display.progress import sweep_progress
    from kappaloop.workflows.reading import stream_traces
    from kappaloop.workflows.sweep import costs
    from kappaloop.workflows.sweep import run as workflow
    from kappaloop.workflows.sweep.judging import CallOptions, open_engine
    from kappaloop.workflows.sweep.pulled import check_write_back, sweep_with_pulls
    from kappaloop.workflows.sweep.questions import choose_questions
    from kappaloop.workflows.sweep.result import write_verdicts
    from kappaloop.workflows.sweep.views import print_dry_run, print_requests, print_sweep
    from kappaloop.workflows.workspace import Workspace

    workspace = Workspace.at(Path(), store=store)
    console = output.console_for(as_json)
    workflow.refuse_mixed_modes(dry_run=dry_run, flex=flex, max_cost=max_cost, requests=requests, replies=replies)
    if write_back:
        check_write_back(files, dry_run=dry_run, requests=requests)
    if requests and out:
        raise InputError("--requests obtains no verdict for --out to hold. Give --out with --replies.")
    read = [workspace.store_file, asking.procedure, reading.reference_file, *(replies or ()), *(calibration or ())]
    output.check_output(out, *read, trace_inputs=files, kind=kinds.VERDICTS)
    output.check_output(requests, *read, trace_inputs=files, flag="--requests", kind=kinds.REQUESTS)
    questions = choose_questions(
        workspace,
        names=judge or (),
        models=model or (),
        settings=asking.settings(),
        calibrations=calibration or (),
        swap=swap,
        repeats=repeats,
        fused=fused,
        warn=output.warn,
    )
    loader = reading.loader(workspace)
    stream = stream_traces(loader, files, limit=limit, warn=output.warn)
    with (
        sweep_progress() as on_progress,
        open_engine(workspace, engine, ray_address=ray_address, workers=workers, concurrency=concurrency) as chosen,
    ):
        call_options = CallOptions(
            api_base=api_base,
            concurrency=concurrency,
            rpm=rpm,
            tpm=tpm,
            timeout=timeout,
            max_cost=max_cost,
            prices=costs.read_prices(price or (), questions.models),
            engine=chosen,
            flex=flex,
            on_progress=on_progress,
            on_warning=output.warn,
        )
        if requests:
            from kappaloop.workflows.sweep.offline import write_requests

            written = write_requests(workspace, stream, questions, call_options, requests, replace_traces=replace)
        elif dry_run:
            estimate = costs.dry_run(workspace, stream, questions, call_options, replace_traces=replace)
        else:
            how = partial(workflow.take_replies, paths=replies) if replies else workflow.sweep
            result = sweep_with_pulls(
                workspace,
                loader,
                questions,
                lambda sink: how(workspace, stream, questions, call_options, replace_traces=replace, sink=sink),
                sink=partial(write_verdicts, out) if out else None,
                writes_back=write_back,
            )
    if requests:
        print_requests(console, written)
        output.finish(written, as_json, skipped_records=loader.skipped)
    elif dry_run:
        print_dry_run(console, estimate)
        output.finish(estimate, as_json, skipped_records=loader.skipped)
    else:
        print_sweep(console, result)
        if result.platform_failure:
            output.warn(result.platform_failure)
        output.finish(result, as_json, is_complete=result.is_complete, skipped_records=loader.skipped)


def cost(
    judge: Annotated[list[str] | None, typer.Option(help="Only this judge. Repeat for more.")] = None,
    model: Annotated[list[str] | None, typer.Option(help="Only this model. Repeat for more.")] = None,
    price: options.ModelPrices = None,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Price the tokens of the stored verdicts, at today's or given prices. Calls no model.

    \f
    --json has `model_calls`, the token counts and `cost`, the same for each of `judges`, and `prices`.
    """
    from kappaloop.workflows.sweep import costs
    from kappaloop.workflows.sweep.views import print_bill
    from kappaloop.workflows.workspace import Workspace

    workspace = Workspace.at(Path(), store=store)
    bill = costs.stored_costs(workspace, judge or (), model or (), price or ())
    print_bill(output.console_for(as_json), bill)
    output.finish(bill, as_json)
