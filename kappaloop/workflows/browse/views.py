"""A list of runs, and one run, in the terminal. Users' text never starts a line, so it cannot pass for ours."""

import json
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console

from kappaloop.annotation.reading import brief_of
from kappaloop.core.label import Label
from kappaloop.core.trace import ToolCall
from kappaloop.core.units import CALLS, STEPS
from kappaloop.display.terminal import say
from kappaloop.display.text import one_line
from kappaloop.files.spool import Spool
from kappaloop.workflows.browse.filters import arguments_text
from kappaloop.workflows.browse.judges import Opinion, belief_in
from kappaloop.workflows.browse.listing import ListedRun, Listing
from kappaloop.workflows.browse.run import Mark, ShownRun
from kappaloop.workflows.saved_judge.saved import SavedJudge

_STYLES = {"pass": "green", "fail": "red", "error": "yellow", "unsure": "yellow"}
_SHORTEST_REASON = 60
_WIDEST_ID_COLUMN = 24
_MARKED = {"wrong": "Wrong, says", "decisive": "The decisive error, says", "cited": "Cited by"}


def print_runs(console: Console, listing: Listing, runs: Spool[ListedRun]) -> None:
    titles = _titles(listing.judges)
    title_width = max(map(len, titles.values()), default=0)
    id_width = min(max((len(run.id) for run in runs), default=0), _WIDEST_ID_COLUMN)
    for run in runs:
        start = one_line(run.id).ljust(id_width)
        if not run.opinions:
            say(console, f"{start}  no verdict", style="dim")
        for opinion in run.opinions:
            line = f"{start}  {titles[opinion.judge.fingerprint]:{title_width}}  {_decision(opinion):10}  "
            reason = one_line(opinion.verdict.reason, max(console.width - len(line), _SHORTEST_REASON))
            say(console, line + reason, style=_STYLES.get(opinion.outcome))
    counts = listing.counts
    if counts.listed:
        more = f"{counts.more:,} more" if counts.is_exact else f"at least {counts.more:,} more"
        rest = f", and {more} to see with a higher --limit" if counts.more or not counts.is_exact else ""
        say(console, f"\nRuns listed: {counts.listed:,}{rest}. `kappaloop show ID` prints one.")
    for judge in listing.judges:
        say(console, belief_in(judge))
    print_notes(console, listing.notes)


def json_of_runs(listing: Listing, runs: Iterable[ListedRun]) -> Iterator[str]:
    """One JSON document, in pieces, so that a list of any length takes no more memory than one run."""
    yield '{\n  "runs": ['
    for position, run in enumerate(runs):
        yield f"{',' if position else ''}\n    {json.dumps(run.as_json(), allow_nan=False)}"
    yield f"\n  ],{json.dumps(listing.summary_as_json(), indent=2, allow_nan=False).removeprefix('{')}\n"


def print_run(console: Console, run: ShownRun) -> None:
    trace = run.trace
    facts = "\n".join(f"{name}: {arguments_text(value)}" for name, value in run.facts.items())
    _print_passage(console, f"Run {trace.id}", facts)
    for passage in brief_of(trace):
        _print_passage(console, passage.heading, passage.text)
    offered = {
        "Tools": ", ".join(tool.name for tool in trace.tools),
        "Reference": "\n".join(f"{call.name} {arguments_text(call.arguments)}" for call in trace.reference or ()),
        "Expected answer": trace.expected,
    }
    for heading, text in offered.items():
        if text:
            _print_passage(console, heading, text)
    for number, step, calls in trace.numbered_steps():
        speaker = " ".join(filter(None, ["agent" if step.role == "assistant" else step.role, step.agent]))
        _print_passage(console, f"{STEPS.title(number)}, {speaker}", step.reasoning and f"(thinks) {step.reasoning}")
        _print_text(console, step.text)
        _print_marks(console, run.marks_on(STEPS, number))
        for index, call in calls:
            _print_call(console, index, call, run.marks_on(CALLS, index))
    _print_passage(console, "Verdicts" if run.opinions else "No judge has a verdict on this run.", "")
    for opinion in run.opinions:
        say(console, one_line(f"{_name(opinion.judge)}: {_decision(opinion)}"), style=_STYLES.get(opinion.outcome))
        _print_text(console, "\n".join([opinion.verdict.reason, *(f"({note})" for note in opinion.verdict.notes)]))
        say(console, f"  {belief_in(opinion.judge)}", style="dim")
    if run.labels:
        _print_passage(console, "Labels", "")
    for label in run.labels:
        say(console, one_line(f"{label.judge}, by {label.annotator}: {_answer(label)}"))
        _print_text(console, label.comment)
    print_notes(console, run.notes)


def print_notes(console: Console, notes: Iterable[str]) -> None:
    for note in notes:
        say(console, note, style="yellow")


def _print_call(console: Console, number: int, call: ToolCall, marks: Iterable[Mark]) -> None:
    say(console, f"  {CALLS.title(number)}: {one_line(call.name)}", style="bold")
    _print_text(console, arguments_text(call.arguments))
    _print_marks(console, marks)
    say(console, f"  Result{' (error)' if call.failed else ''}", style="bold")
    _print_text(console, "(none recorded)" if call.result is None else call.result)


def _print_passage(console: Console, heading: str, text: str) -> None:
    say(console, f"\n{one_line(heading)}", style="bold")
    _print_text(console, text)


def _print_text(console: Console, text: str) -> None:
    if text:
        say(console, "\n".join(f"  | {line}" for line in text.splitlines()))


def _print_marks(console: Console, marks: Iterable[Mark]) -> None:
    for mark in marks:
        who = f"{mark.annotator}, labelling {mark.judge}" if mark.annotator else f"{mark.judge} ({mark.model})"
        said = one_line(f"{_MARKED[mark.kind]} {who}{': ' if mark.reason else ''}{mark.reason}")
        say(console, f"  >> {said}", style="yellow" if mark.kind == "cited" else "bold red")


def _titles(judges: Sequence[SavedJudge]) -> dict[str, str]:
    """Each judge's name by its fingerprint, with its model where two have one name."""
    names = [judge.name for judge in judges]
    return {judge.fingerprint: _name(judge) if names.count(judge.name) > 1 else judge.name for judge in judges}


def _name(judge: SavedJudge) -> str:
    return f"{judge.name} ({judge.rule.variant})"


def _decision(opinion: Opinion) -> str:
    score = "" if opinion.verdict.score is None else f" {opinion.verdict.score:.3g}"
    people = {True: ", people: pass", False: ", people: fail", None: ""}[opinion.people_passed]
    return f"{opinion.outcome.replace('_', ' ')}{score}{people}"


def _answer(label: Label) -> str:
    role = ", a ruling" if label.adjudicated else ", a correction" if label.is_correction else ""
    return f"{label.said}{role}"
