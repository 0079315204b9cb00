"""Print what saving, importing or correcting labels did."""

from typing import TYPE_CHECKING

from rich.console import Console

from kappaloop.display.terminal import say
from kappaloop.workflows.label.views import print_imported

if TYPE_CHECKING:
    from kappaloop.workflows.label.correcting import Corrected
    from kappaloop.workflows.label.merging import Imported
    from kappaloop.workflows.label.saving import Saved


def print_intake(console: Console, result: "Imported") -> None:
    print_imported(console, result)
    if result.samples_added:
        say(console, f"Samples added: {result.samples_added}.")
    for note in result.notes:
        say(console, note)


def print_saved(console: Console, saved: "Saved") -> None:
    say(
        console,
        f"Saved to {saved.file}. Labels: {saved.labels}. Skipped, withdrawn or cannot tell: {saved.abstentions}. "
        f"Corrections among them: {saved.corrections}. Samples: {saved.samples}.",
    )
    say(console, "It holds run ids, annotators' names and their comments, but no trace text.")


def print_corrected(console: Console, result: "Corrected") -> None:
    whose = f"The answer of {result.annotator} for {result.judge} on {result.trace_id}"
    if not result.changed:
        say(console, f"{whose} is {result.now} already.")
        return
    if result.before is None:
        others = f" Others who answered: {', '.join(result.others)}." if result.others else ""
        say(console, f"{whose} is {result.now}. They had given none.{others}")
    else:
        say(console, f"{whose} is now {result.now}. It was {result.before}, which stays on record.")
    if not result.blind:
        say(
            console,
            "It counts as given after seeing the verdict, so trust is still decided on the blind labels. "
            "If you have not seen the verdict, run this again with --blind.",
        )
