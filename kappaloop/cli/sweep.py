"""kappaloop sweep"""

from pathlib import Path
from typing import Annotated

import typer

from kappaloop.cli import shared, traces

_MOST_REPEATS = 100


def sweep(
    files: traces.Inputs,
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
    format: traces.Format = None,
    skip_bad: traces.SkipBad = False,
    reference_file: traces.ReferenceFile = None,
    store: shared.Store = None,
    as_json: shared.AsJson = False,
) -> None:
    """Judge traces, and store the verdicts.

    Stored verdicts are not asked for again. Exits 3 if any verdict is an error.
    """
    from kappaloop.report.progress import sweep_progress
    from kappaloop.report.sweep_summary import print_sweep
    from kappaloop.workflows import sweep as workflow
    from kappaloop.workflows.project import Project

    project = Project.at(Path(), store=store)
    traces.check_output(out, files, project.store_path, procedure, reference_file)
    judges = project.judges(
        judge or (), model or (), shared.settings(score_only, reference, procedure, max_trace_chars)
    )
    loader = project.loader(format=format, skip_bad=skip_bad, references=reference_file)
    loaded = traces.load(loader, files, limit=limit)
    with sweep_progress() as on_progress:
        result = workflow.sweep(
            project,
            loaded,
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
    shared.finish(result, as_json, is_complete=not result.tally.errors, skipped_records=loader.skipped)
