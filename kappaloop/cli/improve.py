"""kappaloop improve and kappaloop versions"""

from pathlib import Path
from typing import Annotated

import typer

from kappaloop.cli import options, output
from kappaloop.cli.calibrate import Reveal

OneJudge = Annotated[str | None, typer.Option(help="Which judge, if several were swept.")]


def improve(
    judge: OneJudge = None,
    model: Annotated[str | None, typer.Option(help="Which of its models, if it was swept with several.")] = None,
    examples: Annotated[
        int,
        typer.Option(
            min=0,
            max=10,
            help="How many worked examples to try in the prompt. They put trace text in files you commit.",
        ),
    ] = 0,
    teacher: Annotated[str | None, typer.Option(help="The model that writes guidance. Default: the judge's.")] = None,
    max_cost: options.MaxCost = None,
    price: options.ModelPrices = None,
    api_base: options.ApiBase = None,
    concurrency: options.Concurrency = None,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Teach a judge from half of the labels, and keep the result if the other half shows a gain.

    Exits 0 whether or not it adopts a version, and 3 if labels or --max-cost run short.

    \f
    --json has the judge's `name` and `model`, whether a version was `adopted`, the `reason` and its `file`. For the
    half that it learnt from, it has `training_labels`, `training_kappa` and `proposals`. For the other half, it has
    `held_out_labels`, `tested` and `held_out`. It also has `model_calls`, the token counts, `cost`, `stopped` and
    `notes`.
    """
    from kappaloop.display.progress import sweep_progress
    from kappaloop.store.store import open_store
    from kappaloop.workflows.improve import run as workflow
    from kappaloop.workflows.improve.views import print_improvement
    from kappaloop.workflows.sweep.costs import read_prices
    from kappaloop.workflows.sweep.judging import CallOptions
    from kappaloop.workflows.swept import one_swept_judge
    from kappaloop.workflows.workspace import Workspace

    workspace = Workspace.at(Path(), store=store)
    with open_store(workspace.store_path, write=True) as opened, sweep_progress() as on_progress:
        chosen = one_swept_judge(workspace, opened, judge, model)
        prices = read_prices(price or (), [chosen.model, teacher or chosen.model])
        call_options = CallOptions(
            api_base=api_base, concurrency=concurrency, max_cost=max_cost, prices=prices, on_progress=on_progress
        )
        found = workflow.improve(workspace, opened, chosen, call_options, examples=examples, teacher=teacher)
    print_improvement(output.console_for(as_json), found)
    output.finish(found, as_json, is_complete=not found.stopped)


def versions(
    judge: OneJudge = None,
    baseline: Annotated[
        str | None, typer.Option(help="The version or model to compare against. Default: the last but one.")
    ] = None,
    candidate: Annotated[
        str | None, typer.Option(help="The version or model to test. Default: the last swept.")
    ] = None,
    reveal: Reveal = False,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """List a judge's versions, and the runs that each fixed and broke. Calls no model.

    \f
    --baseline and --candidate each take a model, or the start of a version. --json has `versions`, `baseline`,
    `candidate`, `kappa_difference` and `diff`.
    """
    from kappaloop.workflows.improve.versions import compare_versions
    from kappaloop.workflows.improve.views import print_versions
    from kappaloop.workflows.workspace import Workspace

    found = compare_versions(Workspace.at(Path(), store=store), judge, baseline, candidate, reveal=reveal)
    print_versions(output.console_for(as_json), found)
    output.finish(found, as_json)
