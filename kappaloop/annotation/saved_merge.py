"""Merging saved labels into a store's. The result is the same in any order, and however often a file is merged."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from kappaloop.annotation.sample_merge import in_order, joined
from kappaloop.core.form import Form
from kappaloop.core.label import Answer
from kappaloop.core.sample import Sample
from kappaloop.core.saved_labels import SavedLabels

_Record = TypeVar("_Record")


class Merge(NamedTuple):
    """The merged labels, and each side's answers under the samples' new numbers."""

    merged: SavedLabels
    stored: Sequence[Answer]
    incoming: Sequence[Answer]


def merge_saved(stored: SavedLabels, incoming: SavedLabels, current_hashes: Mapping[str, str]) -> Merge:
    """Keep all that either side has. `current_hashes` are those of the store's traces, by id."""
    by_identity = {sample.identity: sample for sample in stored.samples}
    for sample in incoming.samples:
        own = by_identity.get(sample.identity, sample)
        by_identity[sample.identity] = joined(
            own, replace(sample, number=own.number, drawn_as=own.drawn_as), current_hashes
        )
    samples = in_order(list(by_identity.values()))
    ours, theirs = _renumbered(stored, samples), _renumbered(incoming, samples)
    merged = SavedLabels(
        answers=_best([*ours.answers, *theirs.answers], key=lambda each: each.key, rank=_rank),
        questions=_best([*ours.questions, *theirs.questions], key=lambda each: each.key, rank=repr),
        samples=samples,
        forms=_forms([*ours.forms, *theirs.forms]),
        ledger=_best(
            [*ours.ledger, *theirs.ledger], key=lambda each: (each.KIND, each.key), rank=lambda e: (-e.at, repr(e))
        ),
    )
    return Merge(merged, ours.answers, theirs.answers)


def _renumbered(saved: SavedLabels, samples: Sequence[Sample]) -> SavedLabels:
    by_identity = {sample.identity: sample.number for sample in samples}
    numbers: dict[int | None, int] = {sample.number: by_identity[sample.identity] for sample in saved.samples}
    rounds = {(item.sample, item.member.trace_id): item.round for sample in samples for item in sample.items}

    def moved(answer: Answer) -> Answer:
        number = numbers.get(answer.sample)
        return answer.in_sample(number, rounds.get((number or 0, answer.trace_id)))

    forms = [replace(form, sample=numbers.get(form.sample, 0)) for form in saved.forms]
    return replace(saved, answers=list(map(moved, saved.answers)), forms=forms)


def _rank(answer: Answer) -> tuple[Any, ...]:
    """The later version of an answer stands, then the one that says more. The rest only makes the choice fixed."""
    says = "@" in answer.annotator, bool(answer.comment), -answer.comment.count("[redacted "), answer.pair_of
    return answer.updated_at or 0, answer.revised_at or 0, says, repr(answer)


def _forms(forms: Sequence[Form]) -> list[Form]:
    """A project that this store pushed stays as it is, and is the one in use for its purpose."""
    own = {form.key: form for form in forms if not form.restored}
    in_use = {form.purpose for form in own.values() if not form.retired}
    retired = {form.key for form in forms if form.retired or form.purpose in in_use}
    accounts: dict[str, dict[int, str]] = {}
    for key, user, address in sorted((form.key, *account) for form in forms for account in form.accounts.items()):
        accounts.setdefault(key, {})[user] = address
    others = _best(
        (form for form in forms if form.key not in own), key=lambda f: f.key, rank=lambda f: (f.project or 0, f.url)
    )
    return [
        *own.values(),
        *(replace(form, retired=form.key in retired, accounts=accounts.get(form.key, {})) for form in others),
    ]


def _best(
    records: Iterable[_Record], *, key: Callable[[_Record], Hashable], rank: Callable[[_Record], Any]
) -> list[_Record]:
    best: dict[Hashable, _Record] = {}
    for record in records:
        rival = best.setdefault(key(record), record)
        if rival is not record and rank(record) > rank(rival):
            best[key(record)] = record
    return list(best.values())
