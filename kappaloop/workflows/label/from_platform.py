"""Taking in the labels that people gave on a tracing platform."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from kappaloop.annotation.intake import Intake
from kappaloop.annotation.label_file import read_labels
from kappaloop.annotation.layout import Layout
from kappaloop.annotation.targets import Targets
from kappaloop.core.errors import InputError
from kappaloop.core.label import PLATFORM_ORIGIN, Answer
from kappaloop.core.notes import counted
from kappaloop.core.progress import OnStatus
from kappaloop.files import cells
from kappaloop.files.spool import batches
from kappaloop.platforms.address import Address
from kappaloop.platforms.base import connect
from kappaloop.platforms.scores import Listed, Score
from kappaloop.workflows.label.sources import cell_text, table_of_records
from kappaloop.workflows.workspace import Workspace

_COLUMNS = ["trace_id", "judge", "annotator", "score", "comment"]
_NOT_RANDOM = (
    "Labels that enter no figure, since people may have picked the runs that looked wrong "
    "(if they labelled every run or a random sample, import again with --random-sample)"
)
_UNSIGNED = "Scores that were sent through the API, and are taken for people's since --human names them"
_MIXED = "Scores that were sent through the API, and are left out since people gave others of that name on the platform"


class _Rating(NamedTuple):
    trace_id: str
    judge: str
    annotator: str
    score: Score
    saw_verdict: bool


def platform_labels(
    workspace: Workspace,
    address: Address,
    targets: Targets,
    *,
    layout: Layout,
    judges: Sequence[str],
    annotator: str | None,
    is_random: bool,
    blind: bool,
    stored: Sequence[Answer],
    on_status: OnStatus,
) -> Intake:
    """Read people's scores on the address's traces. A score answers the judge that it is named for.

    The `layout`'s questions give other names, and its words other values. Runs that were not swept are counted.
    A label is not blind if that judge's verdict was on the trace first, unless the user says that it is `blind`.
    A score that may be a program's is read only if the questions name it, and no known person used that name.
    """
    if layout.fields:
        raise InputError(f"{address} has no columns for --field to name. Name a score with --human JUDGE=NAME.")
    questions = layout.questions or [(judge, judge) for judge in judges]
    judge_of = {cells.identifier(name): cells.identifier(judge) for judge, name in questions}
    other_names, unsigned_names = Counter[str](), Counter[str]()
    latest: dict[tuple[str, str, str], _Rating] = {}
    for trace_id, scores in _scores_by_trace(workspace, address, on_status):
        given = (each for each in scores if each.by_a_person is not False and not each.is_ours)
        for score in sorted(given, key=lambda each: each.updated_at):
            judge = judge_of.get(cells.identifier(score.name))
            if not judge or not (score.by_a_person or layout.questions):
                (other_names if score.by_a_person else unsigned_names)[score.name] += 1
                continue
            verdicts = [each for each in scores if each.is_ours and each.name == judge]
            saw_verdict = not blind and any(each.first_written_at <= score.updated_at for each in verdicts)
            name = cell_text(score.author or annotator or address.scheme).casefold()
            latest[trace_id, judge, name] = _Rating(trace_id, judge, name, score, saw_verdict)
    signed = {each.score.name for each in latest.values() if each.score.by_a_person}
    mixed = {who for who, each in latest.items() if not each.score.by_a_person and each.score.name in signed}
    latest = {who: each for who, each in latest.items() if who not in mixed}
    unused = _unused(other_names, unsigned_names, are_named=bool(layout.questions))
    if not latest:
        raise InputError(f"{address.text} has no labels to import. {unused or 'No person has scored its traces.'}")

    rows = (
        (f"trace {each.score.trace.id}", [*each[:3], each.score.value, each.score.comment]) for each in latest.values()
    )
    table = table_of_records(str(address), _COLUMNS, rows)
    intake = read_labels(table, Layout(words=layout.words), targets, skip_unknown=True)
    earlier = {_who(each): each for each in stored if each.origin.startswith(PLATFORM_ORIGIN)}
    for index, answer in enumerate(intake.answers):
        before = earlier.get(_who(answer))
        # A comment may have been edited since, or the verdict removed. Neither changes what the label was given on.
        is_known = before is not None and before.said == answer.said and not blind
        saw_verdict = before.saw_verdict if before and is_known else latest[_who(answer)].saw_verdict
        placed = intake.answers[index] = _placed(replace(answer, saw_verdict=saw_verdict), is_random=is_random)
        if before and before.queued and before.key != placed.key:
            intake.superseded.add(before.key)
    intake.found_by_id = {each.key for each in intake.answers}
    counts = {
        _NOT_RANDOM: sum(each.queued for each in intake.answers),
        _UNSIGNED: sum(not each.score.by_a_person for each in latest.values()),
        _MIXED: len(mixed),
    }
    intake.notes += filter(None, [*counted(counts), unused])
    return intake


def _unused(other_names: Counter[str], unsigned_names: Counter[str], *, are_named: bool) -> str:
    why = "--human does not name" if are_named else "are named for no judge"
    kinds = {
        f"People's scores that {why}": other_names,
        "Scores that were sent through the API, by end users or by programs": unsigned_names,
    }
    sentences = [
        f"{kind}: {', '.join(f'{name} ({count:,})' for name, count in names.most_common(10))}."
        for kind, names in kinds.items()
        if names
    ]
    return " ".join([*sentences, "Name one that people gave with --human JUDGE=NAME."]) if sentences else ""


def _scores_by_trace(workspace: Workspace, address: Address, on_status: OnStatus) -> Iterator[tuple[str, list[Score]]]:
    """Yield the scores on each trace, with the id that a sweep gives its run."""
    loader = workspace.loader(join_sessions=False, skip_bad=True)
    with closing(connect(address)) as platform:
        runs: Iterator[tuple[str, Listed]]
        if "id" in workspace.config.traces.fields.paths:
            runs = ((each.id, loader.pulls.origins[each.id].listed) for each in loader.stream([address.text]))
        else:
            runs = ((each.id, each) for page in loader.pulls.finished(platform) for each in page)
        for number, page in enumerate(batches(runs, platform.page_size)):
            on_status(f"Reading the scores on {address}: {number * platform.page_size:,} traces so far")
            ids = {listed.id: trace_id for trace_id, listed in page}
            scores = sorted(platform.scores([listed for _, listed in page]), key=lambda each: each.trace.id)
            yield from ((ids[name], list(own)) for name, own in groupby(scores, key=lambda each: each.trace.id))


def _who(answer: Answer) -> tuple[str, str, str]:
    return answer.trace_id, answer.judge, answer.annotator


def _placed(answer: Answer, *, is_random: bool) -> Answer:
    """A label of a run that someone picked does not join a sample, even one that happens to have drawn the run."""
    placed = answer if is_random else replace(answer.in_sample(None), queued=True)
    return replace(placed, origin=f"{PLATFORM_ORIGIN} {placed.sample or 0}/{placed.annotator}")
