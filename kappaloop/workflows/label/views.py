"""Print what each step of labelling did in the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Console

from kappaloop.annotation.conduct import Conduct
from kappaloop.core.version_labels import FEWEST_TO_CONFIRM
from kappaloop.display.terminal import columns, print_facts, say
from kappaloop.display.text import figure, printable
from kappaloop.workflows.calibrate.pairs import Comparison
from kappaloop.workflows.calibrate.views import print_promises, print_standing
from kappaloop.workflows.label.status import JudgeStatus, LabelStatus

if TYPE_CHECKING:
    from kappaloop.workflows.label.merging import Imported
    from kappaloop.workflows.label.push import Pushed
    from kappaloop.workflows.label.sample import SampleRound
    from kappaloop.workflows.label.sheet import Exported
    from kappaloop.workflows.label.studio import RunningStudio


def print_studio(console: Console, studio: "RunningStudio") -> None:
    say(console, f"Label Studio is running at {studio.url}")
    say(console, f"Annotators sign up at {studio.invite_url}")
    if studio.credentials_file:
        say(console, f"The owner's login is in {studio.credentials_file}. To stop the server: kappaloop studio --stop")


def print_round(console: Console, drawn: "SampleRound") -> None:
    sample = drawn.sample
    how = "at random, each with the same chance"
    if not sample.uniform:
        how = f"at random from {len({member.stratum for member in sample.members})} sets of traces with similar scores"
    if sample.agent_version:
        how = f"of the agent version {sample.agent_version}, {how}"
    say(
        console,
        f"Sample {sample.number}, round {len(sample.rounds)}: drew {drawn.added} traces {how}. "
        f"It now holds {sample.size} of {len(sample.members)}, and {sample.twice:.0%} of them go to two people.",
    )
    say(console, f"Questions: {', '.join(f'{count} {judge}' for judge, count in drawn.questions.items())}.")
    say(console, "\n".join([*drawn.notes, "Next: kappaloop labels push, or kappaloop labels export sheet.xlsx"]))


def print_pushed(console: Console, result: "Pushed") -> None:
    lines = ["No question is open, so nothing was pushed."]
    if result.labelling_url:
        lines = [
            f"Tasks pushed: {result.pushed}. Already in project {result.project}: {result.already_there}.",
            f"Annotators label at {result.labelling_url}",
        ]
    say(console, "\n".join([*lines, *result.notes]))


def print_exported(console: Console, result: "Exported") -> None:
    done = (
        f"Traces exported: {result.exported} of {result.exported + result.skipped}, with {result.questions} questions."
    )
    next_step = "Fill in the score column, and bring the file back with `kappaloop labels import`."
    say(console, "\n".join([done, *result.notes, next_step]))


def print_imported(console: Console, result: "Imported") -> None:
    changed = f" ({result.changed} replace an earlier answer)" if result.changed else ""
    causes = {
        "already stored": result.already_stored,
        "with no answer": result.blank,
        "passed over by the annotator": result.passed_over,
        "marked cannot tell": result.cannot_tell,
        "repeated": result.repeated,
        "for unknown traces": result.unknown_traces,
        "invalid": result.invalid,
    }
    why = ", ".join(f"{count} {cause}" for cause, count in causes.items() if count)
    say(console, f"Labels imported: {result.imported}{changed}. Skipped: {why or 0}.")
    if result.removed:
        say(console, f"Labels removed because their annotator withdrew them: {result.removed}.")
    if result.drafts:
        say(console, f"Drafts, which count once they are submitted: {result.drafts}.")
    for problem in result.problems:
        say(console, problem)


def print_status(console: Console, status: LabelStatus) -> None:
    for judge in status.judges:
        name = f"{judge.name}, as saved," if judge.is_as_saved else f"{judge.name} on {judge.model}"
        print_standing(console, name, judge.standing)
    print_promises(console, (judge.standing for judge in status.judges))
    for judge in status.judges:
        say(console, judge.name, style="bold")
        print_facts(console, _facts(judge, [each for each in status.comparisons if each.name == judge.name]))
        say(console)
    if not status.annotators:
        say(console, "Nobody has answered yet. `kappaloop labels pull` fetches answers from Label Studio.")
        return
    shown = {"Traces": "traces", "Labels": "labels", "Skipped": "skipped", "Cannot tell": "cannot_tell"}
    rare = {"Corrected": "corrected", "Withdrawn": "withdrawn", "Pairs": "pairs"}
    shown |= {title: field for title, field in rare.items() if any(getattr(each, field) for each in status.annotators)}
    table = columns("Annotator", *shown, "Median seconds")
    for annotator in status.annotators:
        counts = (str(getattr(annotator, field)) for field in shown.values())
        table.add_row(printable(annotator.name), *counts, figure(annotator.median_seconds, ".0f"))
    console.print(table)
    for annotator in status.annotators:
        for warning in _warnings(annotator):
            say(console, warning, style="yellow")
    for disputes in status.disputes:
        say(console, "\n".join(disputes.advice()))
    if any(judge.disputed and not judge.sample for judge in status.judges):
        say(console, "To settle a disagreement outside a sample, import a label that has `adjudicated` set to yes.")


def _facts(judge: JudgeStatus, comparisons: Sequence[Comparison]) -> dict[str, str]:
    drawn = "" if judge.drawn is None else f" of {judge.drawn} in sample {judge.sample}"
    unanswered = f", {judge.unanswered} skipped, withdrawn or cannot tell" if judge.unanswered else ""
    facts = {"Labelled": f"{judge.labelled}{drawn} ({judge.labelled_twice} by more than one person){unanswered}"}
    if judge.pairs:
        facts["Disagreements"] = f"{judge.disputed} open, {judge.adjudicated} adjudicated"
        facts["Agreement between annotators"] = "\n".join(
            f"{' and '.join(pair.annotators)}, on {pair.kappa.n} traces: kappa {pair.kappa}" for pair in judge.pairs
        )
    if judge.alpha:
        facts["Agreement among all of them"] = f"on {judge.alpha.n} traces: Krippendorff's alpha {judge.alpha}"
    facts |= {
        "Trust": judge.trust if judge.is_as_saved else judge.standing.status,
        "Labels to settle trust": _labels_needed(judge),
    }
    if judge.versions:
        facts["Agent versions"] = "\n".join(
            f"{each.agent_version}: {each.labelled} of {each.drawn} in sample {each.sample}, "
            + ("which confirms it" if each.confirmed else f"and confirming takes {FEWEST_TO_CONFIRM}")
            for each in judge.versions
        )
    if comparisons:
        facts["Pairs"] = "\n".join(map(_pair_progress, comparisons))
    return facts | ({"Notes": "\n".join(judge.notes)} if judge.notes else {})


def _pair_progress(comparison: Comparison) -> str:
    people = comparison.people
    compared = comparison.tally.scored + comparison.tally.errors
    progress = f"{comparison.title}: {people.result.win_rate.n if people else 0} of {compared} labelled"
    if people is None:
        return f"{progress}; `kappaloop labels push --pairs` sends them" if compared else progress
    result = people.result
    return (
        f"{progress}; by people's labels the candidate won {result.wins}, tied {result.ties} "
        f"and lost {result.losses}; the judge agrees on {people.agreement}"
    )


def _labels_needed(judge: JudgeStatus) -> str:
    """Say what it would take to decide whether the judge can be trusted."""
    if judge.more_labels == 0:
        return "none: trust is already decided"
    if judge.more_labels is None:
        return "cannot be foreseen yet"
    about = f"about {judge.more_labels} more, if the judge keeps agreeing with people as it has so far"
    if judge.drawn is None:
        return about
    if judge.more_traces is None and judge.newer_sample:
        return (
            f"{about}; sample {judge.sample} cannot grow now that there is a sample {judge.newer_sample}, which takes "
            f"its place with its first label for this judge: `kappaloop labels push --sample {judge.newer_sample}`"
        )
    if judge.more_traces is None:
        return f"{about}; the sample cannot grow by that many, so sweep more and run `kappaloop sample --new`"
    if judge.more_traces == 0:
        return f"{about}; enough traces are waiting for labels: `kappaloop labels push --sample {judge.sample}`"
    return f"{about}; run `{judge.draw_more}`"


def _warnings(annotator: Conduct) -> list[str]:
    warnings = [f"{annotator.name} gives the same answer on every trace for {judge}." for judge in annotator.one_answer]
    if annotator.too_fast:
        warnings.append(f"{annotator.name} answers too fast to have read the traces.")
    if annotator.own_disputes:
        warnings.append(
            f"{annotator.name} ruled on disagreements in which they took part: {annotator.own_disputes}. "
            "A ruling wins, so their view alone decides those. Ruling is for a third person."
        )
    if annotator.after_verdict:
        warnings.append(f"{annotator.name} gave labels after seeing the judge's verdict: {annotator.after_verdict}.")
    return warnings
