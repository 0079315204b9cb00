"""kappaloop sweep"""

from pathlib import Path
from typing import Annotated

import typer

from kappaloop.cli import shared

_MOST_REPEATS = 100


def sweep(
    files: Annotated[list[Path], typer.Argument(help="Traces, as JSON or JSON Lines, gzipped or not.")],
    judge: shared.Judges = None,
    model: shared.Models = None,
    api_base: shared.ApiBase = None,
    swap: Annotated[bool, typer.Option("--swap", help="Also judge with the rubric's levels in reverse.")] = False,
    repeats: Annotated[int, typer.Option(min=1, max=_MOST_REPEATS, help="Ask this many times.")] = 1,
    concurrency: shared.Concurrency = None,
    limit: shared.Limit = None,
    score_only: shared.ScoreOnly = False,
    reference: shared.Reference = False,
    procedure: shared.Procedure = None,
    max_trace_chars: shared.MaxTraceChars = None,
    replace: Annotated[bool, typer.Option("--replace", help="Let a changed trace replace its stored one.")] = False,
    out: Annotated[Path | None, typer.Option(help="Also write the verdicts here, as JSON Lines.")] = None,
    store: shared.Store = None,
    as_json: shared.AsJson = False,
) -> None:
    """Judge traces, and store the verdicts.

    Stored verdicts are not asked for again. Exits 3 if any verdict is an error.
    """
    from kappaloop.report.progress import sweep_progress
    from kappaloop.report.sweep_summary import print_sweep
    from kappaloop.traces.loading import load_traces
    from kappaloop.workflows import sweep as workflow
    from kappaloop.workflows.project import Project

    project = Project.at(Path(), store=store)
    shared.check_output(out, [*files, project.store_path, *([procedure] if procedure else [])])
    judges = project.judges(
        judge or (), model or (), shared.settings(score_only, reference, procedure, max_trace_chars)
    )
    traces = load_traces(*files, limit=limit)
    with sweep_progress() as on_progress:
        result = workflow.sweep(
            project,
            traces,
            judges,
            swap=swap,
            repeats=repeats,
            api_base=api_base,
            concurrency=concurrency,
            replace_traces=replace,
            on_progress=on_progress,
        )
    if out:
        workflow.write_verdicts(out, result.verdicts)
    print_sweep(shared.console_for(as_json), result)
    shared.finish(result, as_json, is_complete=not result.tally.errors)
