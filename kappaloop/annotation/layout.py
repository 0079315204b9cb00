"""Where a team's own table keeps each part of a label, and what its words mean."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kappaloop.annotation.marking import MARK_COLUMNS
from kappaloop.annotation.shown_extras import EXTRAS_KEY
from kappaloop.core.errors import InputError, suggest
from kappaloop.files import cells
from kappaloop.files.table import Table

FIELDS = (
    "trace_id",
    "judge",
    "score",
    "annotator",
    *MARK_COLUMNS,
    "step",
    "comment",
    "item",
    "adjudicated",
    EXTRAS_KEY,
)


class Entry(NamedTuple):
    """One answer in a table: the index of its row, and the text and the column of each of the `FIELDS`."""

    row: int
    cells: Mapping[str, str]
    columns: Mapping[str, str]


@dataclass(frozen=True)
class Layout:
    """`fields` gives the columns that have other names, and `words` the score that each word stands for.

    `questions` pairs a judge with a column of answers to its question. A judge with several has one for each annotator,
    who goes by the column's name.
    """

    fields: Mapping[str, str] = field(default_factory=dict)
    questions: Sequence[tuple[str, str]] = ()
    words: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if unknown := [name for name in self.fields if name not in FIELDS]:
            raise InputError(f"--field: a label has no field {unknown[0]!r}. {suggest(unknown[0], FIELDS)}")
        if self.questions and self.fields.keys() & {"judge", "score"}:
            raise InputError("--human names the judge and the column of scores. Leave those two out of --field.")
        if len(set(map(_spelling, self.words))) < len(self.words):
            raise InputError("--word: one word is given twice. Give each word one meaning.")

    def column(self, name: str) -> str:
        return self.fields.get(name, name)

    @property
    def required(self) -> list[str]:
        scores = [column for _, column in self.questions] or [self.column("judge"), self.column("score")]
        return list(dict.fromkeys([self.column("trace_id"), *scores, *self.fields.values()]))

    @property
    def optional(self) -> list[str]:
        return [column for column in map(self.column, FIELDS) if column not in self.required]

    def entries(self, table: Table) -> Iterator[Entry]:
        meanings = {_spelling(word): score for word, score in self.words.items()}
        columns = {name: self.column(name) for name in FIELDS}
        texts = {name: table.texts(column) for name, column in columns.items() if table.has(column)}
        columns_per_judge = Counter(cells.identifier(judge) for judge, _ in self.questions)
        questions = self.questions or [("", columns["score"])]
        scores = {column: table.texts(column) for _, column in questions if table.has(column)}
        for column, given in scores.items():
            # On a scale that starts at 1, a 1 that means yes would be read as the worst level.
            if 0 in meanings and 1 not in meanings and set(map(cells.number, given)) - {None} == {0, 1}:
                raise InputError(f"--word says what 0 means in {column}. Say what 1 means too, as in --word 1=pass.")
        for row in range(len(table.rows)):
            shared = {name: texts[name][row] if name in texts else "" for name in FIELDS}
            for judge, column in questions:
                score = scores[column][row] if scores else ""
                own = {"score": meanings.get(_spelling(score), score) if meanings else score}
                own |= {"judge": judge} if judge else {}
                if columns_per_judge[cells.identifier(judge)] > 1:
                    own["annotator"] = column
                    # The row's marks are not those of someone who gave no score.
                    own |= dict.fromkeys(MARK_COLUMNS, "") if cells.is_missing(score) else {}
                yield Entry(row, shared | own, columns | dict.fromkeys(own, column) if judge else columns)


def _spelling(word: str) -> str | float:
    """A spreadsheet may write 1 as 1.0, which must not slip past the meaning that 1 was given."""
    number = cells.number(word)
    return cells.identifier(word) if number is None else number
