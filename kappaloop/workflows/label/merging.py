"""Merge incoming answers with the stored ones."""

import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from kappaloop.annotation.corrections import after_a_verdict, following
from kappaloop.annotation.intake import Intake
from kappaloop.core.label import Abstention, Answer, AnswerKey, Label
from kappaloop.core.ledger import Showing, mark
from kappaloop.core.notes import counted
from kappaloop.store.store import Store

_PLACES_NAMED = 5
_OVERRULED = "Answers that do not count, since they have been corrected"
_NOT_BLIND = (
    "Labels that changed or came after the judge's verdict on them was shown, and so decide nothing "
    "(if no verdict prompted them, import again with --blind)"
)
_EDITED_IN_STUDIO = (
    "Labels that changed in Label Studio after the judge's verdict on them was shown. They count as blind, which "
    "flatters the judge if the verdict prompted the change; `labels set` is for such changes"
)


@dataclass(frozen=True, kw_only=True)
class Imported:
    """The counts of what an import or a pull did.

    `imported` counts new and changed labels. `skipped` counts every other answer, and the fields from
    `already_stored` to `invalid` say why. `removed` counts stored labels that were deleted or withdrawn.
    `problems` describes the first few answers that need a look. `samples_added` is for a file of saved labels.
    """

    imported: int
    skipped: int
    changed: int
    removed: int = 0
    already_stored: int
    blank: int = 0
    passed_over: int
    cannot_tell: int
    repeated: int = 0
    unknown_traces: int = 0
    invalid: int = 0
    drafts: int = 0
    problems: list[str] = field(default_factory=list)
    samples_added: int = 0
    notes: list[str] = field(default_factory=list)


def merge_answers(
    store: Store,
    intake: Intake,
    *,
    complete_tasks: Collection[str] = (),
    earlier_versions: Collection[str] = (),
    blind: bool = False,
) -> Imported:
    """Store the answers that are new or changed, in one transaction.

    The intake holds every answer to the `complete_tasks`. If a stored answer to one of them is not in the intake,
    it was deleted at the source, and so it is removed here. A label that is stored under one of the `earlier_versions`
    of a rubric, and that comes in again, stays under it. What a file changes or adds on a run whose verdict has been
    shown is not blind, unless the user says that it is `blind`.
    """
    stored = {answer.key: answer for answer in store.answers()}
    is_live = bool(complete_tasks)
    incoming = {answer.key: _merged(stored.get(answer.key), answer, is_live) for answer in intake.answers}
    incoming |= {
        key: stored[key] for key, each in incoming.items() if _is_old_label(stored.get(key), each, earlier_versions)
    }
    incoming |= _repeats({key: incoming[key] for key in intake.found_by_id}, stored)
    now = round(time.time(), 3)
    shown = set() if blind else {(each.judge, run) for each in store.ledger.all(Showing).values() for run in each.runs}
    on_shown_runs = {
        key: each for key, each in incoming.items() if each.saw_verdict or (each.judge, mark(each.trace_id)) in shown
    }
    changed = [key for key, each in on_shown_runs.items() if key in stored and stored[key].said != each.said]
    # Label Studio and sheets show no verdicts. Whoever edits a file may well have read the report.
    changed_in_files = [key for key in changed if incoming[key].source == "import"]
    for key in changed_in_files:
        correction = after_a_verdict(incoming.pop(key), stored, now)
        incoming[correction.key] = correction
    said_blind = {each.content for each in stored.values() if isinstance(each, Label) and not each.saw_verdict}
    added_in_files = {
        key: replace(each, saw_verdict=True)
        for key, each in on_shown_runs.items()
        if key in intake.found_by_id and key in incoming and isinstance(each, Label) and each.source == "import"
        if (stored[key].saw_verdict if key in stored else each.content not in said_blind)
    }
    incoming |= added_in_files
    deleted = [key for key in stored if key not in incoming and key.origin.rpartition("/")[0] in complete_tasks]
    written = [
        replace(answer, revised_at=now) if key in stored else answer
        for key, answer in incoming.items()
        if stored.get(key) != answer
    ]
    moved_corrections = following(written, stored, found_by_id=intake.found_by_id)
    store.put_answers([*written, *moved_corrections], remove=[*deleted, *intake.superseded])

    # An annotator may have been given a name since, so the old labels are compared under today's name.
    earlier = (replace(stored[key], annotator=each.annotator) for key, each in incoming.items() if key in stored)
    before = _what_was_said([*earlier, *(stored[key] for key in deleted)])
    after = _what_was_said(incoming.values())
    new_or_changed = [key for key, label in after.items() if before.get(key) != label and not label.is_repeat]
    abstained = [answer.why for answer in incoming.values() if isinstance(answer, Abstention)]
    corrected = {each.voice for each in (*stored.values(), *moved_corrections) if each.is_correction}
    counts = {
        _OVERRULED: sum(each.voice in corrected and not each.is_correction for each in written),
        _NOT_BLIND: len(changed_in_files) + sum(incoming[key].saw_verdict for key in on_shown_runs.keys() & incoming),
        _EDITED_IN_STUDIO: len(changed) - len(changed_in_files),
    }
    return Imported(
        imported=len(new_or_changed),
        skipped=len(incoming)
        - len(new_or_changed)
        + intake.blank
        + intake.repeated
        + intake.unknown
        + len(intake.invalid),
        changed=sum(key in before for key in new_or_changed),
        removed=len(before.keys() - after.keys()),
        already_stored=len(after) - len(new_or_changed),
        blank=intake.blank,
        passed_over=abstained.count("skipped"),
        cannot_tell=abstained.count("cannot_tell"),
        repeated=intake.repeated,
        unknown_traces=intake.unknown,
        invalid=len(intake.invalid),
        drafts=intake.drafts,
        problems=[*intake.invalid[:_PLACES_NAMED], *intake.edited_by_others[:_PLACES_NAMED]],
        notes=[*intake.notes, *counted(counts)],
    )


def _is_old_label(stored: Answer | None, incoming: Answer, earlier_versions: Collection[str]) -> bool:
    """Whether an answer only repeats one that was given on earlier levels. A file does not name its levels."""
    if not (isinstance(stored, Label) and isinstance(incoming, Label) and stored.rubric_version in earlier_versions):
        return False
    return replace(incoming, rubric_version=stored.rubric_version) == stored


def _repeats(by_id: Mapping[AnswerKey, Answer], stored: Mapping[AnswerKey, Answer]) -> dict[AnswerKey, Answer]:
    """Mark the labels of a file that was imported before, which are new only in that a sample has drawn their trace.

    A file that holds nothing but a sample's traces was made for that sample, and has no repeats.
    """
    if all(answer.sample for answer in by_id.values()):
        return {}

    said = {answer.content for answer in stored.values() if isinstance(answer, Label) and not answer.is_repeat}
    repeats: dict[AnswerKey, Answer] = {}
    for key, answer in by_id.items():
        earlier = stored.get(key)
        is_new_to_sample = earlier is None or (isinstance(earlier, Label) and earlier.is_repeat)
        if isinstance(answer, Label) and answer.sample and is_new_to_sample and answer.content in said:
            repeats[key] = replace(answer, is_repeat=True)
    return repeats


def _what_was_said(answers: Iterable[Answer]) -> dict[tuple[object, ...], Label]:
    """Return each person's labels without when and where they were given, so that only their content is compared."""
    return {
        answer.voice: replace(answer, origin="", seconds=None, updated_at=None)
        for answer in answers
        if isinstance(answer, Label)
    }


def _merged(stored: Answer | None, incoming: Answer, is_live: bool) -> Answer:
    """Choose the version of an answer to keep. `is_live` says that it comes straight from the server.

    An old export file must not undo a later edit. A label whose account was deleted keeps its annotator's name.
    """
    if stored is None or incoming.source == "import":
        return incoming
    if not is_live and (incoming.updated_at or 0) < (stored.updated_at or 0):
        return stored
    return incoming if "@" in incoming.annotator else replace(incoming, annotator=stored.annotator)
