"""The notes on a verdict that code acts on.

The store keeps a note only as text, so its wording is part of the stored format. It is written and recognised here,
and nowhere else.
"""

from collections.abc import Iterable
from typing import Literal

NoteKind = Literal["shortened", "dropped_setting", "other"]


def shortened_note(length_before: int, length_after: int) -> str:
    return f"shortened from {length_before} to {length_after} characters"


def dropped_setting_note(setting: str) -> str:
    return f"{setting} was dropped, because the model refuses it"


def kind_of_note(note: str) -> NoteKind:
    if note.startswith("shortened"):
        return "shortened"
    return "dropped_setting" if "was dropped" in note else "other"


def lacks_its_effort(notes: Iterable[str]) -> bool:
    """Whether a verdict, or the calibration that counts such verdicts, was made without the effort that it names."""
    return any(dropped_setting_note("reasoning_effort") in note for note in notes)
