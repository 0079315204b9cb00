"""kappaloop demo and kappaloop init"""

from pathlib import Path
from typing import Annotated

import typer

from kappaloop.cli import options, output


def demo(
    model: Annotated[
        list[str] | None, typer.Option(help="Judge every example with this model. Default: a few, with a tiny one.")
    ] = None,
    api_base: options.ApiBase = None,
    score_only: options.ScoreOnly = False,
    limit: options.Limit = None,
    concurrency: options.Concurrency = None,
    folder: Annotated[Path, typer.Option(help="Where the demo keeps its files.")] = Path("kappaloop-demo"),
    as_json: options.AsJson = False,
) -> None:
    """Run the whole job on example runs. Needs no key."""
    from kappaloop.display.progress import sweep_progress
    from kappaloop.files.text import write_text
    from kappaloop.workflows.report.audit import Audit
    from kappaloop.workflows.start.demo import Demo
    from kappaloop.workflows.start.views import print_demo, print_demo_intro
    from kappaloop.workflows.sweep.judging import CallOptions

    console = output.console_for(as_json)
    planned = Demo.plan(folder, model or (), score_only=score_only, limit=limit)
    print_demo_intro(console, planned)
    with sweep_progress() as on_progress:
        result = planned.run(CallOptions(api_base=api_base, concurrency=concurrency, on_progress=on_progress))
    write_text(planned.report_file, Audit.of_store(result.report, result.workspace).to_html(title="Demo audit"))
    print_demo(console, planned, result)
    output.finish(
        result.report,
        as_json,
        is_complete=not result.sweep.tally.errors,
        sweep=result.sweep.as_json(),
        file=str(planned.report_file),
    )


def init(
    folder: Annotated[Path, typer.Argument(help="The project's folder.")] = Path(),
    workflows: Annotated[
        bool, typer.Option("--workflows", help="Also write monitor.yaml, and GitHub Actions to gate and to monitor.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Start a project: a config, and a judge to adapt."""
    from kappaloop.display.terminal import say
    from kappaloop.workflows.start.init import scaffold

    console = output.console_for(as_json)
    created = scaffold(folder, workflows=workflows)
    for path, is_new in created.items():
        say(console, f"Created {path}" if is_new else f"Kept {path}, which already exists")
    say(console, "Next, in that folder: kappaloop sweep runs.jsonl --model provider/name --swap")
    if workflows:
        say(console, "Each workflow starts with a list of the variables and secrets to set on GitHub.")
    new_files = [str(path) for path, is_new in created.items() if is_new]
    kept_files = [str(path) for path, is_new in created.items() if not is_new]
    output.finish({"created": new_files, "kept": kept_files}, as_json)
