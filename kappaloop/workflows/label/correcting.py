"""Correct, withdraw or add one person's label. What they said before stays on record."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kappaloop.annotation.consensus import one_each
from kappaloop.annotation.corrections import beside
from kappaloop.annotation.marking import DECISIVE, BadAnswerError, filled
from kappaloop.annotation.scores import read_answer
from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError, excerpt, suggest
from kappaloop.core.label import Abstention, Answer, Label
from kappaloop.core.ledger import Showing, mark
from kappaloop.files.cells import identifier
from kappaloop.judges.job import Job
from kappaloop.store.store import Store, TraceEntry, open_store
from kappaloop.traces.run import clean_id
from kappaloop.workflows.label.intake import targets_in
from kappaloop.workflows.swept import one_name
from kappaloop.workflows.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Corrected:
    """What one person's answer was `before`, if they had given one, and what it is `now`.

    `changed` is false if that is what was stored already. `others` names the other people who answered the question.
    """

    trace_id: str
    judge: str
    annotator: str
    before: str | None
    now: str
    changed: bool
    blind: bool
    samples: list[int]
    others: list[str]


def set_label(
    workspace: Workspace,
    trace_id: str,
    *,
    annotator: str,
    judge: str | None = None,
    score: str | None = None,
    withdraw: bool = False,
    wrong_calls: str = "",
    wrong_steps: str = "",
    decisive_step: int | None = None,
    comment: str = "",
    ruling: bool = False,
    blind: bool = False,
) -> Corrected:
    """Make `score` this person's answer on a run, or `withdraw` their answer. `ruling` is for an adjudicator's.

    The answer is taken to be given after a look at the verdict, if there is one. `blind` denies that, and is refused
    if the ledger shows otherwise.
    """
    decisive = "" if decisive_step is None else str(decisive_step)
    marked = {"wrong_calls": wrong_calls, "wrong_steps": wrong_steps, DECISIVE: decisive}
    if score is None and filled(marked):
        score = "fail"
    if (score is not None) == withdraw:
        raise InputError("Pass either --score with the new answer, or --withdraw.")
    if not (name := clean_id(annotator).casefold()):
        raise InputError("--annotator is empty. Name the person whose label this is.")
    with open_store(workspace.store_path) as store:
        entry = _entry(store, clean_id(trace_id))
        judge = identifier(judge) if judge else one_name(workspace, store, None)
        rubric = targets_in(workspace, store).rubric_today(judge)
        if stray := [column for column in filled(marked) if column not in filled(marked, rubric.judged)]:
            raise InputError(f"--{stray[0].replace('_', '-')}: {judge} has `unit: {rubric.unit}`. Leave this out.")
        about = (judge, entry.id, entry.hash)
        on_run = [each for each in store.answers() if (each.judge, each.trace_id, each.trace_hash) == about]
        # A person who met the run in several samples has an answer in each.
        own = [each for each in one_each(on_run) if (each.annotator, each.adjudicated) == (name, ruling)]
        others = sorted({each.annotator for each in on_run} - {name})
        if withdraw and not own:
            known = f" {suggest(name, others)}" if others else ""
            what = "ruling" if ruling else "label"
            raise InputError(f"{name} gave no {what} for {judge} on {excerpt(entry.id)} to withdraw.{known}")
        # Later than every earlier answer, even one from a teammate whose clock is ahead.
        now = round(max([time.time(), *((each.updated_at or 0) + 0.002 for each in own)]), 3)
        fields = {
            "trace_id": entry.id,
            "trace_hash": entry.hash,
            "judge": judge,
            "annotator": name,
            "origin": f"correction 0/{digest([name, ruling, now])[:12]}",
            "comment": comment,
            "updated_at": now,
            "adjudicated": ruling,
            "is_correction": True,
            "saw_verdict": _saw_verdict(store, judge, entry, blind=blind),
        }
        try:
            answer = (
                Abstention(why="withdrawn", **fields)  # type: ignore[arg-type]
                if score is None
                else read_answer(score, marked, rubric, read_run=lambda: store.trace(entry.id), **fields)
            )
        except BadAnswerError as error:
            raise InputError(f"--{error.column.replace('_', '-')}: {error}") from None
        corrections = [beside(each, answer) for each in own if _says_more(answer, each)]
        if not own:
            corrections = [_placed(answer, on_run, store)]
        store.put_answers(corrections)
    return Corrected(
        trace_id=entry.id,
        judge=judge,
        annotator=name,
        before=max(own, key=lambda each: each.sample or 0).said if own else None,
        now=answer.said,
        changed=bool(corrections),
        blind=not any(each.saw_verdict for each in corrections or own),
        samples=sorted({each.sample for each in corrections or own if each.sample}),
        others=others,
    )


def _entry(store: Store, trace_id: str) -> TraceEntry:
    entries = {entry.id: entry for entry in store.trace_entries()}
    if trace_id not in entries:
        raise InputError(
            f"No swept trace has the id {excerpt(trace_id)}. {suggest(trace_id[:200], list(entries)[:5000])}"
        )
    return entries[trace_id]


def _saw_verdict(store: Store, judge: str, entry: TraceEntry, *, blind: bool) -> bool:
    marks = {mark(entry.id), mark(entry.hash)}
    if any(each.judge == judge and marks.intersection(each.runs) for each in store.ledger.all(Showing).values()):
        if blind:
            raise InputError(
                f"--blind: how {judge} fares on {excerpt(entry.id)} has been shown, so this label cannot count as "
                "blind. Leave out --blind."
            )
        return True
    trace = store.trace(entry.id)
    keys = [Job(each, trace).key for each in store.judges() if trace and each.name == judge]
    return not blind and any(verdict.score is not None for verdict in store.find_verdicts(keys).values())


def _says_more(correction: Answer, standing: Answer) -> bool:
    has_new_comment = correction.comment not in ("", standing.comment)
    is_now_blind = standing.saw_verdict and not correction.saw_verdict
    has_new_extras = (
        isinstance(correction, Label) and isinstance(standing, Label) and correction.extras_key != standing.extras_key
    )
    return correction.said != standing.said or has_new_comment or is_now_blind or has_new_extras


def _placed(answer: Answer, on_run: Sequence[Answer], store: Store) -> Answer:
    """Put a person's first answer where other people's are, or else in the newest sample or queue that asks for it."""
    if on_run:
        return beside(max(on_run, key=lambda each: (not each.queued, each.sample or 0)), answer)
    asking = [
        item
        for sample in store.samples()
        for item in sample.items
        if (item.member.trace_id, item.member.trace_hash) == (answer.trace_id, answer.trace_hash)
        and answer.judge in item.member.asks
    ]
    item = max(asking, key=lambda item: (not item.queued, item.sample), default=None)
    return replace(answer.in_sample(item.sample, item.round), queued=item.queued) if item else answer
