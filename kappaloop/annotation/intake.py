"""The answers that one file or one project holds."""

from dataclasses import dataclass, field

from kappaloop.core.label import Answer, AnswerKey


@dataclass
class Intake:
    """The answers read from one file or project, and counts of the entries that gave none.

    `edited_by_others` and `invalid` name each place and what is wrong with it. `found_by_id` has the answers that
    name a trace, and no item of a sample. `superseded` names stored answers that come again under another key.
    """

    answers: list[Answer] = field(default_factory=list)
    blank: int = 0
    repeated: int = 0
    unknown: int = 0
    drafts: int = 0
    edited_by_others: list[str] = field(default_factory=list)
    invalid: list[str] = field(default_factory=list)
    found_by_id: set[AnswerKey] = field(default_factory=set)
    superseded: set[AnswerKey] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def add(self, other: "Intake") -> None:
        for name, more in vars(other).items():
            held = getattr(self, name)
            setattr(self, name, held | more if isinstance(held, set | dict) else held + more)
