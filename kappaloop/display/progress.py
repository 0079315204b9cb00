"""The progress of long work, on standard error."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from kappaloop.core.progress import OnProgress, OnStatus
from kappaloop.core.verdict import Usage
from kappaloop.display.notebook import NotebookLine
from kappaloop.display.terminal import open_console, say
from kappaloop.display.text import spending

_SECONDS_BETWEEN_LINES = 15


@contextmanager
def sweep_progress() -> Iterator[OnProgress]:
    """Show the progress of verdicts that are stored as they arrive."""
    try:
        with verdict_progress() as show:
            yield show
    except KeyboardInterrupt:
        say(open_console(stderr=True), "Stopped. Every verdict that arrived is stored; run the same command to go on.")
        raise


@contextmanager
def verdict_progress(*, in_logs: bool = True) -> Iterator[OnProgress]:
    """Show a bar on a terminal or in a notebook. With `in_logs`, write a line now and then anywhere else."""
    console = open_console(stderr=True)
    if console.is_jupyter:
        with closing(NotebookLine()) as line:
            yield lambda done, total, usage: line.show(_counts(done, total, usage), done=done, total=total)
        return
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
        elif in_logs and done < total and (done == 0 or time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES):
            last_line = time.monotonic()
            say(console, _counts(done, total, usage))

    with ExitStack() as cleanup:
        yield show


@contextmanager
def status_line() -> Iterator[OnStatus]:
    """Show what is being done: beside a spinner on a terminal or in a notebook, and as a line now and then in a log."""
    console = open_console(stderr=True)
    if console.is_jupyter:
        with closing(NotebookLine()) as line:
            yield line.show
        return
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


def _counts(done: int, total: int, usage: Usage) -> str:
    return f"{done} of {total} verdicts, {spending(usage)}"
