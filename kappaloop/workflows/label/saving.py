"""Write the store's labels to a file that can be committed, and bring such a file into a store."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kappaloop.annotation.preferences import preference_rubric
from kappaloop.annotation.saved_file import text_of
from kappaloop.annotation.saved_merge import Merge, merge_saved
from kappaloop.core.errors import InputError
from kappaloop.core.label import Abstention, Answer, Label
from kappaloop.core.notes import counted
from kappaloop.core.question import Question
from kappaloop.core.redaction import Redactor
from kappaloop.core.sample import Sample
from kappaloop.core.sample_loss import without_runs
from kappaloop.core.saved_labels import SavedLabels, is_stand_in, stand_in_for
from kappaloop.files.text import check_output, write_bytes
from kappaloop.store.forgotten import forgotten_among
from kappaloop.store.locks import alone
from kappaloop.store.saved_labels import changing_labels, labels_in, replace_labels
from kappaloop.store.store import Store, open_store
from kappaloop.workflows.label.merging import Imported
from kappaloop.workflows.label.sources import open_saved
from kappaloop.workflows.workspace import Workspace

_CONFLICTS_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class Saved:
    """What a file of saved labels holds. `abstentions` are skips, "cannot tell" and withdrawals."""

    file: str
    labels: int
    abstentions: int
    corrections: int
    samples: int


def save_labels(workspace: Workspace, path: Path, *, replace_file: bool = False) -> Saved:
    """Write every answer with its question and sample. A file that holds more than the store needs `replace_file`."""
    check_output(path, [workspace.store_file], flag="Saving")
    with open_store(workspace.store_path) as store:
        stored = labels_in(store)
        if path.is_file() and path.stat().st_size and not replace_file:
            _refuse_to_lose(path, store, stored)
        saved = _for_sharing(workspace, store, stored)
    # JSON has an escape for the half of a character that UTF-8 cannot hold.
    write_bytes(path, text_of(saved).encode(errors="backslashreplace"))
    labels = sum(isinstance(answer, Label) for answer in saved.answers)
    return Saved(
        file=str(path),
        labels=labels,
        abstentions=len(saved.answers) - labels,
        corrections=sum(answer.is_correction for answer in saved.answers),
        samples=len(saved.samples),
    )


def restore_labels(workspace: Workspace, saved: SavedLabels) -> Imported:
    """Merge saved labels into the store, which is created if need be. Their traces can be swept before or after."""
    with (
        open_store(workspace.store_path, create=True) as store,
        alone(store.engine, "samples"),
        changing_labels(store) as connection,
    ):
        stored = labels_in(store)
        hashes = {entry.id: entry.hash for entry in store.trace_entries()}
        allowed = _without_forgotten(saved, store, hashes)
        merge = merge_saved(stored, allowed, hashes)
        merged = replace(merge.merged, samples=_with_procedures(merge.merged.samples, store))
        replace_labels(connection, stored, merged)
    forgotten = len(saved.answers) - len(allowed.answers)
    notes = [
        *counted({"Answers left out because their runs were forgotten": forgotten}),
        *_notes_on_traces(merge.incoming, allowed.samples, hashes),
        *_notes_on_samples(stored.samples, merged.samples),
    ]
    return _counted(merge, forgotten, len(merged.samples) - len(stored.samples), notes)


def _for_sharing(workspace: Workspace, store: Store, stored: SavedLabels) -> SavedLabels:
    """Add the wording of the questions, and take out what may be trace text or is of no concern to the labels."""
    rubrics = [
        *(judge.rubric for judge in store.judges()),
        *(rubric for sample in stored.samples for rubric in sample.rubrics.values()),
        *(each.rubric for each in map(workspace.catalogue.definition_of, workspace.catalogue.names) if each),
    ]
    known = [*map(Question.of, [*rubrics, *map(preference_rubric, rubrics)]), *stored.questions]
    asked = {answer.rubric_version for answer in stored.answers if isinstance(answer, Label)}
    annotators = {answer.annotator for answer in stored.answers}
    patterns = workspace.redactions(store.current_judges())
    sides = {pair.key: (pair.baseline.trace_id, pair.candidate.trace_id) for pair in store.pairs()}
    return replace(
        stored,
        answers=[
            replace(each, comment=_redacted(each.comment, patterns), pair_of=sides.get(each.trace_id, each.pair_of))
            for each in stored.answers
        ],
        questions=list({each.version: each for each in known if each.version in asked}.values()),
        samples=[
            replace(each, procedures={name: stand_in_for(text) for name, text in each.procedures.items()})
            for each in stored.samples
        ],
        forms=[
            replace(
                each, accounts={user: name for user, name in each.accounts.items() if name.casefold() in annotators}
            )
            for each in stored.forms
        ],
    )


def _redacted(comment: str, patterns: Sequence[str]) -> str:
    """A restored comment may be redacted already, and a pattern for numbers must not reach into its marks."""
    if not (comment and patterns):
        return comment
    redactor = Redactor(patterns)
    pieces = re.split(r"(\[redacted \d+\])", comment)
    return "".join(piece if position % 2 else redactor.text(piece) for position, piece in enumerate(pieces))


def _refuse_to_lose(path: Path, store: Store, stored: SavedLabels) -> None:
    if (earlier := open_saved(path)) is None:
        raise InputError(f"{path} exists, and is not a file of saved labels. Choose another name, or pass --replace.")
    hashes = {entry.id: entry.hash for entry in store.trace_entries()}
    merge = merge_saved(stored, _without_forgotten(earlier, store, hashes), hashes)
    # An answer that followed its run to a new reading has another hash, and is not lost.
    own = {(each.judge, each.trace_id, each.origin) for each in merge.stored}
    held = {each.key: each for each in merge.stored}
    lacking = {
        "answers": sum(
            _differ(held[each.key], each) if each.key in held else (each.judge, each.trace_id, each.origin) not in own
            for each in merge.merged.answers
        ),
        "drawn runs": sum(each.size for each in merge.merged.samples) - sum(each.size for each in stored.samples),
        "entries of the ledger": len(merge.merged.ledger) - len(stored.ledger),
    }
    if counts := ", ".join(f"{what}: {count}" for what, count in lacking.items() if count):
        raise InputError(
            f"{path} holds more than this store ({counts}). Merge it in first with `kappaloop labels import`, or pass "
            "--replace to drop them."
        )


def _without_forgotten(saved: SavedLabels, store: Store, hashes: Collection[str]) -> SavedLabels:
    members = {member.trace_id for sample in saved.samples for member in sample.members}
    labelled = {run for answer in saved.answers for run in (answer.trace_id, *answer.pair_of)}
    gone = forgotten_among(store, (members | labelled).difference(hashes))
    return replace(
        saved,
        answers=[answer for answer in saved.answers if gone.isdisjoint((answer.trace_id, *answer.pair_of))],
        samples=[without_runs(sample, gone) for sample in saved.samples],
    )


def _with_procedures(samples: Iterable[Sample], store: Store) -> list[Sample]:
    """Put back the text of each procedure that one of the store's judges was swept with."""
    texts = {stand_in_for(text): text for judge in store.judges() if (text := judge.settings.procedure)}
    return [
        replace(each, procedures={name: texts.get(text, text) for name, text in each.procedures.items()})
        for each in samples
    ]


def _counted(merge: Merge, forgotten: int, samples_added: int, notes: list[str]) -> Imported:
    stored = {answer.key: answer for answer in merge.stored}
    merged = {answer.key: answer for answer in merge.merged.answers}
    incoming = {answer.key: answer for answer in merge.incoming}
    labels = [key for key, answer in incoming.items() if isinstance(answer, Label)]
    taken = [key for key in labels if key not in stored or _differ(stored[key], merged[key])]
    abstained = Counter(answer.why for answer in incoming.values() if isinstance(answer, Abstention))
    conflicts = [key for key, answer in incoming.items() if key in stored and _differ(stored[key], answer)]
    return Imported(
        imported=len(taken),
        skipped=len(incoming) - len(taken) + forgotten,
        changed=sum(key in stored for key in taken),
        already_stored=len(labels) - len(taken),
        passed_over=abstained["skipped"],
        cannot_tell=abstained["cannot_tell"],
        problems=[
            f"{merged[key].annotator} on {key.trace_id}, {key.judge}: the store had {stored[key].said} and the file "
            f"has {incoming[key].said}. Kept: {merged[key].said}."
            for key in conflicts[:_CONFLICTS_NAMED]
        ],
        samples_added=samples_added,
        notes=[*counted({"Answers on which the file and the store differ": len(conflicts)}), *notes],
    )


def _differ(one: Answer, other: Answer) -> bool:
    return one.said != other.said


def _notes_on_traces(
    answers: Iterable[Answer], samples: Iterable[Sample], hashes: Mapping[str, str]
) -> tuple[str, ...]:
    labels = [answer for answer in answers if isinstance(answer, Label) and not answer.of_pair]
    population = {member.trace_id for sample in samples if not sample.is_queue for member in sample.members}
    return counted(
        {
            "Labels that are stored, and count once their runs are swept": sum(
                label.trace_id not in hashes for label in labels
            ),
            "Labels that are stored but do not count, since their runs were swept here with other content": sum(
                hashes.get(label.trace_id, label.trace_hash) != label.trace_hash for label in labels
            ),
            "Runs that the samples were drawn from, and that the figures leave out until they are swept": len(
                population - hashes.keys()
            ),
        }
    )


def _notes_on_samples(before: Sequence[Sample], after: Sequence[Sample]) -> Iterator[str]:
    numbers = {sample.identity: sample.number for sample in before}
    for sample in after:
        if numbers.get(sample.identity, sample.number) != sample.number:
            yield f"This store's sample {numbers[sample.identity]} is now sample {sample.number}."
        if any(map(is_stand_in, sample.procedures.values())):
            yield (
                f"Sample {sample.number} asks about a procedure whose text this store lacks. Before anyone labels more "
                "of it, sweep with that procedure and import this file again."
            )
    of_all_runs = [sample for sample in after if not (sample.is_queue or sample.agent_version)]
    if len(of_all_runs) > 1 and before and any(sample.identity not in numbers for sample in of_all_runs):
        yield (
            f"Samples {', '.join(str(sample.number) for sample in of_all_runs)} were drawn apart, and each keeps its "
            "own labels. A judge is measured on the last that has labels for it."
        )
