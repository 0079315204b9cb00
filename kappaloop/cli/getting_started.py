"""kappaloop demo and kappaloop init"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kappaloop.cli import options, output

if TYPE_CHECKING:
    from rich.console import Console

    from kappaloop.workflows.gate.result import GateResult
    from kappaloop.workflows.start.demo import Demo, DemoResult

_DEMO_BAR = 0.9


def demo(
    model: Annotated[
        list[str] | None,
        typer.Option(help="Judge every example with this model. Default: a tiny one, and a recording."),
    ] = None,
    api_base: options.ApiBase = None,
    score_only: options.ScoreOnly = False,
    limit: options.Limit = None,
    concurrency: options.Concurrency = None,
    folder: Annotated[Path, typer.Option(help="Where the demo keeps its files.")] = Path("kappaloop-demo"),
    as_json: options.AsJson = False,
) -> None:
    """Run the whole job on example runs. Needs no key.

    \f
    It judges [the example set](../../datasets/README.md), imports its labels, calibrates, and writes `report.html`. If
    `plan_quality` earns trust, it then loads that judge and runs a gate.

    By default `HuggingFaceTB/SmolLM2-135M-Instruct` answers two questions on 30 runs, beside a capable model's
    recorded, model-labelled replies on 120. Without the `local` extra only the recording is used, and `sweep` is null.

    With --model it sweeps all 240 runs in both orders, which takes about 1,750 model calls. A local model runs in
    score-only mode. Through make, write `make demo ARGS="--model provider/name"`.

    --json has the `judges`, `choices` and `notes` of [calibrate](#calibrate), the results of the `sweep`, the
    `recorded` replies and the `check`, and the report's `file`.
    """
    from kappaloop.display.progress import sweep_progress
    from kappaloop.files.text import write_text
    from kappaloop.workflows.report.audit import Audit
    from kappaloop.workflows.start.demo import Demo
    from kappaloop.workflows.start.views import print_demo, print_demo_end, print_demo_intro
    from kappaloop.workflows.sweep.judging import CallOptions

    console = output.console_for(as_json)
    planned = Demo.plan(folder, model or (), score_only=score_only, limit=limit)
    print_demo_intro(console, planned)
    with sweep_progress() as on_progress:
        result = planned.run(CallOptions(api_base=api_base, concurrency=concurrency, on_progress=on_progress))
    write_text(planned.report_file, Audit.of_store(result.report, result.workspace).to_html(title="Demo audit"))
    print_demo(console, result)
    checked = _use_the_judge(console, planned, result, api_base)
    print_demo_end(console, planned)
    output.finish(
        result.report,
        as_json,
        is_complete=result.is_complete,
        sweep=result.sweep and result.sweep.as_json(),
        recorded=result.recorded and result.recorded.as_json(),
        check=None if checked is None else checked.as_json(),
        file=str(planned.report_file),
    )


def _use_the_judge(
    console: "Console", planned: "Demo", result: "DemoResult", api_base: str | None
) -> "GateResult | None":
    """Load the first judge and gate on it, as a user would, if it has earned that. The verdicts are in the store."""
    from kappaloop import CalibratedJudge, Project
    from kappaloop.workflows.gate.result import GateResult
    from kappaloop.workflows.start.views import print_gate, print_loaded_judge

    chosen = result.report.choices[0]
    if not (chosen.file and {"compare", "decide"} <= set(chosen.lead.standing.uses) and result.is_complete):
        return None
    judge = CalibratedJudge.load(chosen.file, api_base=api_base)
    assert judge.threshold is not None
    print_loaded_judge(console, chosen, judge.threshold)
    project = Project(planned.folder, api_base=api_base)
    checked = project.check(planned.runs_file, judges=chosen.name, min_pass_rate=_DEMO_BAR)
    assert isinstance(checked, GateResult)
    flags = f"--calibration calibration/{chosen.name}.json --min-pass-rate {_DEMO_BAR}"
    print_gate(console, f"cd {planned.folder} && kappaloop check {planned.runs_file.name} {flags}", checked)
    return checked


def init(
    folder: Annotated[Path, typer.Argument(help="The project's folder.")] = Path(),
    workflows: Annotated[
        bool, typer.Option("--workflows", help="Also write monitor.yaml, and GitHub Actions to gate and to monitor.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Start a project: a config, and a judge to adapt.

    \f
    It writes `kappaloop.yaml` and an example judge, and overwrites nothing. --json lists the files in `created` and
    `kept`.
    """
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
