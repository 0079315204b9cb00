"""The progress of long work, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from kappaloop.core.progress import OnProgress
from kappaloop.core.verdict import Usage
from kappaloop.display.terminal import open_console, say
from kappaloop.display.text import spending

_SECONDS_BETWEEN_LINES = 15


@contextmanager
def sweep_progress() -> Iterator[OnProgress]:
    """Show a bar on a terminal, and a line now and then in a log."""
    console = open_console(stderr=True)
    bar = Progress(
        BarColumn(bar_width=16),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}"),
        console=console,
        transient=True,
    )
    task = bar.add_task("")
    last_line = 0.0

    def show(done: int, total: int, usage: Usage) -> None:
        nonlocal last_line
        if console.is_terminal:
            bar.update(task, completed=done, total=total, description=spending(usage))
            if not bar.live.is_started:  # Not sooner, since a model's download draws its own bar.
                cleanup.enter_context(bar)
        elif done < total and (done == 0 or time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES):
            last_line = time.monotonic()
            say(console, f"{done} of {total} verdicts, {spending(usage)}")

    try:
        with ExitStack() as cleanup:
            yield show
    except KeyboardInterrupt:
        say(console, "Stopped. Every verdict that arrived is stored; run the same command to go on.")
        raise


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Show what is being done: beside a spinner on a terminal, and as a line now and then in a log."""
    console = open_console(stderr=True)
    last_line = time.monotonic()
    spinner = Progress(
        SpinnerColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    task = spinner.add_task("")

    def show(text: str) -> None:
        nonlocal last_line
        spinner.update(task, description=text)
        if not console.is_terminal and time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            say(console, text)

    with spinner:
        yield show
