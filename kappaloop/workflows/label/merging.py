"""Merging incoming answers with the stored ones."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from kappaloop.annotation.intake import Intake
from kappaloop.core.label import Abstention, Answer, Label
from kappaloop.store.store import Store

_PLACES_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class Imported:
    """`imported` counts new and changed labels. `skipped` counts every other answer, and the rest say why.

    `removed` counts stored labels that were deleted or withdrawn. `problems` names the first that need a look.
    """

    imported: int
    skipped: int
    changed: int
    removed: int
    already_stored: int
    blank: int
    passed_over: int
    cannot_tell: int
    repeated: int
    unknown_traces: int
    invalid: int
    drafts: int
    problems: list[str]


def merge_answers(store: Store, intake: Intake, *, complete_tasks: Collection[str] = ()) -> Imported:
    """Store what is new, in one transaction.

    The intake holds every answer to the `complete_tasks`, so a stored one that it lacks was deleted.
    """
    stored = {answer.key: answer for answer in store.answers()}
    incoming = {each.key: _merged(stored.get(each.key), each, bool(complete_tasks)) for each in intake.answers}
    gone = [key for key in stored if key not in incoming and key.origin.rpartition("/")[0] in complete_tasks]
    store.put_answers((answer for key, answer in incoming.items() if stored.get(key) != answer), remove=gone)

    # An annotator may have been given a name since, so the old labels are compared under today's.
    kept = (replace(stored[key], annotator=each.annotator) for key, each in incoming.items() if key in stored)
    before = _what_was_said([*kept, *(stored[key] for key in gone)])
    after = _what_was_said(incoming.values())
    news = [key for key, label in after.items() if before.get(key) != label]
    abstained = [answer.why for answer in incoming.values() if isinstance(answer, Abstention)]
    return Imported(
        imported=len(news),
        skipped=len(incoming) - len(news) + intake.blank + intake.repeated + intake.unknown + len(intake.invalid),
        changed=sum(key in before for key in news),
        removed=len(before.keys() - after.keys()),
        already_stored=len(after) - len(news),
        blank=intake.blank,
        passed_over=abstained.count("skipped"),
        cannot_tell=abstained.count("cannot_tell"),
        repeated=intake.repeated,
        unknown_traces=intake.unknown,
        invalid=len(intake.invalid),
        drafts=intake.drafts,
        problems=[*intake.invalid[:_PLACES_NAMED], *intake.edited_by_others[:_PLACES_NAMED]],
    )


def _what_was_said(answers: Iterable[Answer]) -> dict[tuple[object, ...], Label]:
    """Each person's labels, without when and where they were given."""
    return {
        each.voice: replace(each, origin="", seconds=None, updated_at=None)
        for each in answers
        if isinstance(each, Label)
    }


def _merged(stored: Answer | None, incoming: Answer, is_live: bool) -> Answer:
    """An old export file must not undo an edit, nor a deleted account take its name off its labels."""
    if stored is None or incoming.source == "import":
        return incoming
    if not is_live and (incoming.updated_at or 0) < (stored.updated_at or 0):
        return stored
    return incoming if "@" in incoming.annotator else replace(incoming, annotator=stored.annotator)
