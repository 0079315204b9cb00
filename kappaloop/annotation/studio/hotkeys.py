"""Which key gives which answer, and which ticks which box."""

from collections.abc import Mapping, Sequence

from kappaloop.core.rubric import Rubric

CANNOT_TELL = "cannot_tell"
# Label Studio hands a free key to any choice that has none, even a hidden one.
NO_HOTKEY = "f19"
_ROWS = ("1234567890", "qwertyuiop", "asdfghjkl", "zxcvbnm")
# Questions take shifted rows from the bottom, since boxes take them from the top.
_ANSWER_ROWS = [*map(list, _ROWS), *([f"shift+{key}" for key in row] for row in reversed(_ROWS))]
_HELD_FOR_BOXES = ("shift+", "alt+", "alt+shift+")
# Label Studio and browsers use these.
_TAKEN = {f"alt+{key}" for key in "adefhlmr"}


def answer_keys(rubrics: Mapping[str, Rubric]) -> dict[str, dict[str, str]]:
    """The key of each answer, by judge. Each question has a row of the keyboard, as long as one is left that fits."""
    rows = _ANSWER_ROWS
    keys = {}
    for judge, rubric in rubrics.items():
        row = next((row for row in rows if _along(row, rubric.scale)), [])
        rows = [other for other in rows if other is not row]
        keys[judge] = _along(row, rubric.scale)
    return keys


def box_keys(rubrics: Mapping[str, Rubric], sets: int) -> list[list[str]]:
    """The keys for this many sets of boxes. Each set has its own key to hold, so the first box of each is on 1."""
    taken = _TAKEN.union(*(keys.values() for keys in answer_keys(rubrics).values()))
    return [
        [key for held in _HELD_FOR_BOXES[index::sets] for char in "".join(_ROWS) if (key := held + char) not in taken]
        for index in range(sets)
    ]


def _along(row: Sequence[str], scale: Sequence[int]) -> dict[str, str]:
    """Give each answer a key from one row of the keyboard, or none if they do not fit the row.

    Keys run from the worst level to the best. On the row of digits, each level gets its own digit.
    """
    levels = list(map(str, scale))
    if row and row[0].isdigit():
        row = [*levels, *(key for key in reversed(row) if key not in levels)] if set(levels) < set(row) else []
    return dict(zip([*levels, CANNOT_TELL], row, strict=False)) if len(row) > len(levels) else {}
