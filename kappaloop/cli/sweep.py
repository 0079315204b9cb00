"""kappaloop sweep and kappaloop cost"""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kappaloop.cli import shared, traces
from kappaloop.core.errors import InputError
from kappaloop.core.garbage import rare_collections

if TYPE_CHECKING:
    from kappaloop.judges.exchange import Engine
    from kappaloop.workflows.saved_judge.rule import DecisionRule

_MOST_REPEATS = 100


MaxCost = Annotated[
    float | None, typer.Option(min=0, callback=shared.finite, help="Spend at most so many dollars in this run.")
]
Prices = Annotated[
    list[str] | None,
    typer.Option(metavar="[MODEL=]IN,OUT", help="Dollars per million tokens, in place of LiteLLM's list."),
]


@rare_collections()
def sweep(
    files: traces.Inputs,
    judge: shared.Judges = None,
    model: shared.Models = None,
    calibration: shared.Calibrations = None,
    api_base: shared.ApiBase = None,
    swap: Annotated[bool, typer.Option("--swap", help="Also judge with the rubric's levels in reverse.")] = False,
    repeats: Annotated[int, typer.Option(min=1, max=_MOST_REPEATS, help="Ask this many times.")] = 1,
    fused: Annotated[bool, typer.Option("--fused", help="Ask all the judges' questions in one call.")] = False,
    concurrency: shared.Concurrency = None,
    rpm: Annotated[float | None, typer.Option(callback=shared.positive, help="Requests per minute, per model.")] = None,
    tpm: Annotated[float | None, typer.Option(callback=shared.positive, help="Tokens per minute, per model.")] = None,
    timeout: Annotated[
        float | None, typer.Option(callback=shared.positive, help="Seconds to wait for a reply. Default: 300.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Estimate calls, tokens and cost; ask nothing.")] = False,
    max_cost: MaxCost = None,
    price: Prices = None,
    engine: Annotated[
        Literal["local", "ray"], typer.Option(help="Make the calls in this process, or on Ray.")
    ] = "local",
    ray_address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="The Ray cluster to join. Default: start one here.")
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Ray workers. Default: one per processor.")] = None,
    limit: shared.Limit = None,
    score_only: shared.ScoreOnly = False,
    reference: shared.Reference = False,
    procedure: shared.Procedure = None,
    max_trace_chars: shared.MaxTraceChars = None,
    replace: Annotated[bool, typer.Option("--replace", help="Let a changed trace replace its stored one.")] = False,
    out: Annotated[Path | None, typer.Option(help="Also write the verdicts here, as JSON Lines.")] = None,
    format: traces.Format = None,
    skip_bad: traces.SkipBad = False,
    reference_file: traces.ReferenceFile = None,
    store: shared.Store = None,
    as_json: shared.AsJson = False,
) -> None:
    """Judge traces, and store the verdicts.

    Stored verdicts are not asked for again. Exits 3 if any verdict is an error, or --max-cost ends the run.
    """
    from kappaloop.display.progress import sweep_progress
    from kappaloop.judges.fusion import fuse
    from kappaloop.workflows.sweep import costs
    from kappaloop.workflows.sweep import run as workflow
    from kappaloop.workflows.sweep.judging import CallOptions
    from kappaloop.workflows.sweep.result import write_verdicts
    from kappaloop.workflows.sweep.survey import Questions
    from kappaloop.workflows.sweep.views import print_dry_run, print_sweep
    from kappaloop.workflows.workspace import Workspace

    workspace, console = Workspace.at(Path(), store=store), shared.console_for(as_json)
    traces.check_output(out, files, workspace.store_file, procedure, reference_file, *(calibration or ()))
    settings = shared.settings(score_only, reference, procedure, max_trace_chars)
    if calibration and (judge or model or settings or fused or swap or repeats > 1):
        raise InputError("--calibration fixes the judges, their models and their modes. Leave out the flags for those.")
    if calibration:
        from kappaloop.workflows.sweep.calibrated import calibrated_sweep, questions_of

        rules = _deciders_in(calibration)
        questions, work = questions_of(rules), partial(calibrated_sweep, rules=rules)
    else:
        judges = workspace.judges(judge or (), model or (), settings)
        questions = Questions(fuse(judges) if fused else judges, swap, repeats)
        work = partial(workflow.stream_sweep, questions=questions)
    loader = workspace.loader(format=format, skip_bad=skip_bad, references=reference_file)
    stream, concurrency = traces.stream(loader, files, limit=limit), concurrency or workspace.config.concurrency
    with (
        sweep_progress() as on_progress,
        _engine(engine, ray_address, workers, concurrency) as chosen,
    ):
        call_options = CallOptions(
            api_base=api_base,
            concurrency=concurrency,
            rpm=rpm,
            tpm=tpm,
            timeout=timeout,
            max_cost=max_cost,
            prices=costs.read_prices(price or (), [each.model for each in questions.judges]),
            engine=chosen,
            on_progress=on_progress,
        )
        if dry_run:
            estimate = costs.dry_run(workspace, stream, questions, call_options, replace_traces=replace)
        else:
            sink = partial(write_verdicts, out) if out else None
            result = work(workspace, stream, call_options=call_options, replace_traces=replace, sink=sink)
    if dry_run:
        print_dry_run(console, estimate)
        shared.finish(estimate, as_json, skipped_records=loader.skipped)
    else:
        print_sweep(console, result)
        shared.finish(result, as_json, is_complete=result.is_complete, skipped_records=loader.skipped)


def cost(
    judge: Annotated[list[str] | None, typer.Option(help="Only this judge. Repeat for more.")] = None,
    model: Annotated[list[str] | None, typer.Option(help="Only this model. Repeat for more.")] = None,
    price: Prices = None,
    store: shared.Store = None,
    as_json: shared.AsJson = False,
) -> None:
    """Price the tokens of the stored verdicts, at today's or given prices. Calls no model."""
    from kappaloop.workflows.sweep import costs
    from kappaloop.workflows.sweep.views import print_bill
    from kappaloop.workflows.workspace import Workspace

    workspace = Workspace.at(Path(), store=store)
    bill = costs.stored_costs(workspace, judge or (), model or (), price or ())
    print_bill(shared.console_for(as_json), bill)
    shared.finish(bill, as_json)


def _deciders_in(paths: list[Path]) -> "list[DecisionRule]":
    from kappaloop.workflows.saved_judge.file import calibration_files, read_calibration

    loaded = {path: read_calibration(path) for path in calibration_files(paths)}
    for path, each in loaded.items():
        if each.edited:
            note = f"{path} was edited, so its evidence no longer applies. Restore it, or run `kappaloop calibrate`."
            shared.warn(note)
    return [each.calibration.rule for each in loaded.values()]


def _engine(
    name: str, address: str | None, workers: int | None, concurrency: int
) -> "AbstractContextManager[Engine | None]":
    if name == "ray":
        from kappaloop.judges.ray_engine import RayEngine

        return RayEngine(address=address, workers=workers, most_workers=concurrency)
    if address or workers:
        raise InputError(f"{'--ray-address' if address else '--workers'} is about Ray. Add --engine ray.")
    return nullcontext()
