"""Print the demo's messages before and after its run."""

from rich.console import Console

from kappaloop.display.terminal import say
from kappaloop.workflows.calibrate.views import print_calibration
from kappaloop.workflows.start.demo import Demo, DemoResult
from kappaloop.workflows.sweep.views import print_sweep


def print_demo_intro(console: Console, demo: Demo) -> None:
    say(console, f"Judging {len(demo.runs)} example runs with {', '.join(demo.models)}.", style="bold")
    say(console, "The runs are generated with planted faults, so their labels are known by construction.")
    if demo.uses_tiny_model:
        say(console, "The model (270 MB, downloaded once) runs on your CPU. This takes a few minutes.")
    say(console)


def print_demo(console: Console, demo: Demo, result: DemoResult) -> None:
    print_sweep(console, result.sweep)
    say(console)
    print_calibration(console, result.report)
    assessments = result.report.assessments
    trusted = sum(each.standing.status == "trusted" for each in assessments)
    say(console)
    say(console, f"{trusted} of {len(assessments)} judges earned trust on these examples.", style="bold")
    if demo.uses_tiny_model:
        if not trusted:
            say(console, "So small a model is not to be trusted as a judge, and calibration is how you find out.")
        say(console, "Try a capable one on all the examples: kappaloop demo --model provider/name")
    say(console, f"The runs, labels and calibration files are in {demo.folder}.")
    say(console, f"Open the report: {demo.report_file}", style="bold")
