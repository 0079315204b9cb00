"""Where a command's output goes, and how it ends.

| Exit code | Meaning |
|---|---|
| 0 | Done |
| 1 | `check` failed |
| 2 | Bad input or set-up. The message names the place and the fix |
| 3 | Incomplete or inconclusive. Each command that can end so says when |
| 130 | Ctrl-C |
"""

import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from rich.console import Console

    from kappaloop.files.kinds import FileKind

BAD_INPUT = 2
INCOMPLETE = 3


def console_for(as_json: bool) -> "Console":
    """Where text for people goes: to standard error, if standard output is for JSON."""
    from kappaloop.display.terminal import open_console

    return open_console(stderr=as_json)


def warn(note: str) -> None:
    from kappaloop.display.terminal import open_console, say

    say(open_console(stderr=True), note, style="yellow")


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Print each warning about the user's input once, as the commands print their own."""
    from kappaloop.core.warning import InputWarning

    said = set[str]()
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if category is not InputWarning:
            show_other(message, category, *place, **more)
        elif str(message) not in said:
            said.add(str(message))
            warn(str(message))

    warnings.filterwarnings("always", category=InputWarning)
    warnings.showwarning = show
    try:
        yield
    finally:
        warnings.showwarning = show_other


def finish(result: Any, as_json: bool, *, is_complete: bool = True, **more_keys: Any) -> None:
    """End a command: print its result as JSON if that was asked for, and exit 3 if its work is incomplete.

    The result is a dict, an object with an `as_json` method, or else a dataclass.
    """
    if as_json:
        print(json.dumps(_document_of(result) | more_keys, indent=2, allow_nan=False))
    if not is_complete:
        raise typer.Exit(INCOMPLETE)


def check_output(
    out: Path | None,
    *inputs: Path | None,
    trace_inputs: Sequence[str] = (),
    flag: str = "--out",
    kind: "FileKind | None" = None,
) -> None:
    """Refuse an output that cannot be written, is one of the command's own inputs, or is not of this `kind`."""
    from kappaloop.files import text

    if out is not None and trace_inputs:
        from kappaloop.traces.sources import local_files

        inputs += tuple(path for location in trace_inputs for path in local_files(location))
    text.check_output(out, inputs, flag=flag, kind=kind)


def _document_of(result: Any) -> dict[str, Any]:
    if isinstance(result, dict):
        return result
    return result.as_json() if hasattr(result, "as_json") else asdict(result)
