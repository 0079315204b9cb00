"""The file of saved labels: JSON Lines in a fixed order, with a line for each answer and each member of a sample.

Lines name a sample by its identity. Its number would change with a merge, and could mean another sample to a teammate.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import cache
from typing import Any, TypeVar

from pydantic import RootModel, TypeAdapter

from kappaloop.core.errors import InputError, excerpt, suggest
from kappaloop.core.form import Form
from kappaloop.core.label import Abstention, Answer, Label
from kappaloop.core.ledger import Measuring, Showing
from kappaloop.core.question import Question
from kappaloop.core.sample import Member, Sample
from kappaloop.core.saved_labels import SavedLabels
from kappaloop.files.documents import validate

FORMAT_KEY = "kappaloop_labels"
FORMAT = 1
_KINDS: dict[str, type] = {
    "question": Question,
    "sample": Sample,
    "member": Member,
    "project": Form,
    "label": Label,
    "abstention": Abstention,
    "measuring": Measuring,
    "showing": Showing,
}
_KIND_OF = {kind: name for name, kind in _KINDS.items()}
_RESTORE = "Take the file as `kappaloop labels save` wrote it."

Line = tuple[str, dict[str, Any]]
_Kind = TypeVar("_Kind")


def text_of(saved: SavedLabels) -> str:
    lines = ({FORMAT_KEY: FORMAT}, *_lines(saved))
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)


def is_saved_file(lines: Sequence[tuple[str, Any]]) -> bool:
    return any(isinstance(line, dict) and FORMAT_KEY in line for _, line in lines)


def read_saved(lines: Sequence[Line]) -> SavedLabels:
    """Read (place, record) for each line. The samples are numbered as they come, which a merge then puts right."""
    by_kind = defaultdict[str, list[Line]](list)
    for place, line in sorted(lines, key=lambda each: FORMAT_KEY not in each[1]):
        if FORMAT_KEY in line:
            if line[FORMAT_KEY] != FORMAT:
                raise InputError(f"{place}: this release cannot read format {excerpt(line[FORMAT_KEY])}. Upgrade it.")
        elif (kind := str(line.get("kind"))) in _KINDS:
            by_kind[kind].append((place, {key: value for key, value in line.items() if key != "kind"}))
        else:
            raise InputError(f"{place}: unknown kind of line {excerpt(kind)}. {suggest(kind, _KINDS)}")
    samples = _read_samples(by_kind["sample"], by_kind["member"])

    def sample_number(place: str, line: Mapping[str, Any]) -> int | None:
        if "sample" in line and str(line["sample"]) not in samples:
            raise InputError(f"{place}: the file has no sample {excerpt(line['sample'])}. {_RESTORE}")
        return samples[str(line["sample"])].number if "sample" in line else None

    def answers(kind: type[Answer]) -> Iterator[Answer]:
        for place, line in by_kind[_KIND_OF[kind]]:
            answer = _read(kind, place, line | {"sample": None}).in_sample(sample_number(place, line))
            if isinstance(answer, Label):
                _check_label(place, answer)
            yield answer

    def every(kind: type[_Kind]) -> list[_Kind]:
        return [_read(kind, place, line) for place, line in by_kind[_KIND_OF[kind]]]

    return SavedLabels(
        answers=[*answers(Label), *answers(Abstention)],
        questions=every(Question),
        samples=list(samples.values()),
        forms=[
            _read(Form, place, line | {"sample": sample_number(place, line) or 0, "restored": True})
            for place, line in by_kind["project"]
        ],
        ledger=[*every(Measuring), *every(Showing)],
    )


def _lines(saved: SavedLabels) -> Iterator[dict[str, Any]]:
    identities: dict[int | None, str] = {sample.number: sample.identity for sample in saved.samples}
    yield from map(_line, sorted(saved.questions, key=lambda each: (each.question, each.version)))
    answers = [
        _line(
            answer.in_sample(None), trace_id=answer.trace_id, judge=answer.judge, sample=identities.get(answer.sample)
        )
        for answer in saved.answers
    ]
    order = ("trace_id", "judge", "annotator", "sample", "trace_hash", "origin")
    yield from sorted(answers, key=lambda line: [line.get(key, "") for key in order])
    for sample in sorted(saved.samples, key=lambda each: (each.first_number, each.identity)):
        heading = replace(sample, members=(), drawn_as=sample.first_number)
        yield _line(heading, identity=sample.identity, population=len(sample.members), number=None, members=None)
        for position, member in enumerate(sample.members, start=1):
            yield _line(member, sample=sample.identity, position=position)
    for form in sorted(saved.forms, key=lambda each: each.key):
        accounts = dict(sorted(form.accounts.items()))
        yield _line(replace(form, accounts=accounts), sample=identities.get(form.sample), restored=None)
    yield from map(_line, sorted(saved.ledger, key=lambda each: (each.at, each.key)))


def _line(record: object, **leading: object) -> dict[str, Any]:
    """The record's fields, but for those that have their default. `leading` come first, and None leaves one out."""
    kind: type = type(record)
    body = _adapter(kind).dump_python(record, exclude_defaults=True)
    line = {"kind": _KIND_OF[kind], **leading} | body | leading
    return {key: value for key, value in line.items() if value is not None}


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _read(kind: type[_Kind], place: str, line: Mapping[str, Any]) -> _Kind:
    known = [each.name for each in fields(kind)]  # type: ignore[arg-type]
    if unknown := [key for key in line if key not in known]:
        raise InputError(f"{place}: unknown key {excerpt(unknown[0])}. {suggest(unknown[0], known)}")
    record = validate(RootModel[kind], line, where=place).root  # type: ignore[valid-type]
    if any(isinstance(value, float) and not abs(value) < float("inf") for value in vars(record).values()):
        raise InputError(f"{place}: a number is not finite. {_RESTORE}")
    return record


def _check_label(place: str, label: Label) -> None:
    if (label.level is None) == (label.passed is None) or label.level not in (None, *label.scale):
        raise InputError(f"{place}: a label has either `passed`, or a `level` that is on its `scale`. Correct it.")
    if (label.passed and label.wrong_steps) or label.decisive_step not in (None, *label.wrong_steps):
        raise InputError(f"{place}: only a fail has `wrong_steps`, and `decisive_step` is one of them. Correct it.")


def _read_samples(headings: Sequence[Line], members: Sequence[Line]) -> dict[str, Sample]:
    """Read the samples by identity. A missing or doubled line would change the weights, so it is refused."""
    placed = defaultdict[str, list[tuple[str, Member]]](list)
    for place, line in members:
        position, identity = str(line.pop("position", None)), str(line.pop("sample", None))
        placed[identity].append((position, _read(Member, place, line)))
    samples: dict[str, Sample] = {}
    for number, (place, line) in enumerate(headings, start=1):
        population = line.pop("population", None)
        sample = _read(Sample, place, {"drawn_as": 0} | line | {"number": number, "members": ()})
        found = placed.pop(sample.identity, [])
        by_position = dict(found)
        in_order = tuple(filter(None, (by_position.get(str(position + 1)) for position in range(len(found)))))
        if sample.identity in samples or not population == len(found) == len({each.trace_id for each in in_order}):
            raise InputError(
                f"{place}: this sample has {population} members, but some of their lines are missing or doubled. "
                f"{_RESTORE} Merge two files by importing both."
            )
        ends = [0, *sample.rounds, len(in_order)]
        asked = {name for member in in_order for name in member.asks}
        if ends != sorted(ends) or sample.first_number < 1 or not sample.drawn_as or asked - sample.rubrics.keys():
            raise InputError(f"{place}: this sample's `rounds`, `drawn_as` or `rubrics` are wrong. {_RESTORE}")
        samples[sample.identity] = replace(sample, members=in_order)
    if placed:
        raise InputError(f"{members[0][0]}: the file has members of a sample that it lacks. {_RESTORE}")
    return samples
