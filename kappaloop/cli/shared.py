"""Options, exit codes and output rules that the commands share."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kappaloop.core.errors import InputError

if TYPE_CHECKING:
    from rich.console import Console

BAD_INPUT = 2
INCOMPLETE = 3


def finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter("give an ordinary number.")
    return value


def positive(value: float | None) -> float | None:
    if (value := finite(value)) is not None and value <= 0:
        raise typer.BadParameter("give a number above 0.")
    return value


AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document, and all else on standard error.")]
Store = Annotated[
    str | None,
    typer.Option(metavar="FILE|URL", help="The store: a file or postgresql://... Default: .kappaloop/store.db."),
]
Seed = Annotated[int, typer.Option(min=0, help="The seed of the intervals' draws.")]
ApiBase = Annotated[str | None, typer.Option(metavar="URL", help="The address of your own server or gateway.")]
Concurrency = Annotated[int | None, typer.Option(min=1, help="Calls in flight at once. Default: 8.")]
Limit = Annotated[int | None, typer.Option(min=1, help="Judge only the first so many traces.")]
ScoreOnly = Annotated[
    bool, typer.Option("--score-only", help="Read a fine-grained score from one token's probabilities; no reason.")
]
Judges = Annotated[list[str] | None, typer.Option(help="A judge to run. Repeat for more. Default: all.")]
Models = Annotated[list[str] | None, typer.Option(help="A LiteLLM model, or local/<id>. Repeat for more.")]
Reference = Annotated[bool, typer.Option("--reference", help="Score against each trace's reference calls.")]
Procedure = Annotated[Path | None, typer.Option(help="Score against the operating procedure in this file.")]
Calibrations = Annotated[
    list[Path] | None, typer.Option(help="A calibration file, or a folder of them. Repeat for more.")
]
AllowUntrusted = Annotated[bool, typer.Option("--allow-untrusted", help="Take an untrusted or edited calibration.")]
MaxTraceChars = Annotated[int | None, typer.Option(min=500, help="Shorten longer traces, visibly.")]


def settings(score_only: bool, reference: bool, procedure: Path | None, max_trace_chars: int | None) -> dict[str, Any]:
    """The judges' settings that flags give."""
    from kappaloop.files.text import read_text

    text = read_text(procedure).strip() if procedure else None
    if text == "":
        raise InputError(f"{procedure} is empty. Write the procedure in it, or leave out --procedure.")
    given = {"score_only": score_only, "reference": reference, "procedure": text, "max_trace_chars": max_trace_chars}
    return {name: value for name, value in given.items() if value}


def console_for(as_json: bool) -> "Console":
    """Where text for people goes: out of the way, if standard output is for JSON."""
    from kappaloop.display.terminal import open_console

    return open_console(stderr=as_json)


def warn(note: str) -> None:
    from kappaloop.display.terminal import open_console, say

    say(open_console(stderr=True), note, style="yellow")


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def finish(result: Any, as_json: bool, *, is_complete: bool = True, **more: Any) -> None:
    """End a command whose result has `as_json`."""
    if as_json:
        print_json(result.as_json() | more)
    if not is_complete:
        raise typer.Exit(INCOMPLETE)


def report(show: Callable[["Console", Any], None], result: Any, as_json: bool) -> None:
    """Print a dataclass for people, and if asked as JSON too."""
    show(console_for(as_json), result)
    if as_json:
        print_json(asdict(result))


def check_output(out: Path | None, inputs: list[Path | None], *, flag: str = "--out") -> None:
    """Refuse, before any work, an output that cannot be written or would destroy an input."""
    from kappaloop.files.text import check_writable

    if out is None:
        return
    check_writable(out)
    if out.resolve() in {path.resolve() for path in inputs if path}:
        raise InputError(f"{flag} would overwrite {out}, which this command reads. Choose another name.")
