"""Print the demo's messages."""

from rich.console import Console

from kappaloop.display.terminal import say
from kappaloop.workflows.calibrate.assessment import Choice
from kappaloop.workflows.calibrate.views import print_calibration
from kappaloop.workflows.gate.result import GateResult
from kappaloop.workflows.gate.views import print_check
from kappaloop.workflows.start.demo import Demo, DemoResult
from kappaloop.workflows.sweep.views import print_sweep


def print_demo_intro(console: Console, demo: Demo) -> None:
    if demo.models:
        say(console, f"Judging {len(demo.live_runs)} example runs with {', '.join(demo.models)}.", style="bold")
    else:
        recording = f"a capable model's recorded, model-labelled replies on {len(demo.runs)} example runs"
        say(console, f"Reading {recording}.", style="bold")
        say(console, "No model is called. With the `local` extra, a tiny one would run beside them.")
    if demo.models and demo.uses_recording:
        say(console, "That model (270 MB, downloaded once) runs on your CPU, for about a minute.")
        say(console, f"Beside it go a capable model's recorded, model-labelled replies on {len(demo.runs)} runs.")
    say(console, "The runs are generated with planted faults, so their labels are known by construction.")
    say(console)


def print_demo(console: Console, result: DemoResult) -> None:
    if result.sweep:
        print_sweep(console, result.sweep)
    if result.recorded:
        say(console, f"Recorded, model-labelled verdicts, read from a file of replies: {result.recorded.tally}.")
    say(console)
    print_calibration(console, result.report)
    assessments = result.report.assessments
    trusted = sum(each.standing.status == "trusted" for each in assessments)
    say(console)
    say(console, f"{trusted} of {len(assessments)} judges earned trust on these examples.", style="bold")


def print_loaded_judge(console: Console, chosen: Choice, threshold: float) -> None:
    """Print how the judge loads, and the first run that it fails."""
    say(console)
    say(console, f'judge = CalibratedJudge.load("{chosen.file}")', style="bold")
    say(console, f"That is {chosen.name} on {chosen.lead.model}. It passes a run that scores {threshold:g} or more.")
    scored = (verdict for verdict in chosen.lead.judged.verdicts if verdict.score is not None and verdict.reason)
    if failed := next((verdict for verdict in scored if (verdict.score or 0) < threshold), None):
        say(console, f"It fails {failed.trace_id} with {failed.score:g}: {failed.reason}")


def print_gate(console: Console, command: str, checked: GateResult) -> None:
    say(console)
    say(console, command, style="bold")
    print_check(console, checked)
    if checked.result == "fail":
        say(console, "That would block a release, and rightly: about a third of these plans have a planted fault.")


def print_demo_end(console: Console, demo: Demo) -> None:
    say(console)
    if demo.uses_recording:
        say(console, "Try a model of your own on all the examples: kappaloop demo --model provider/name")
    say(console, f"The runs, labels and calibration files are in {demo.folder}.")
    say(console, f"Open the report: {demo.report_file}", style="bold")
