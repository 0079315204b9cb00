"""Writing Markdown."""

import re
from collections.abc import Iterable, Sequence

UNDESCRIBED = "*No description.*"


def prose(text: str) -> str:
    """Text with its flags and variables as code, and with what Markdown would take for a tag or emphasis escaped."""
    if text == UNDESCRIBED:
        return text
    pieces = re.split(r"(```.*?```|`[^`]*`|\*\*\w[^*\n]*\*\*)", text.strip(), flags=re.S)
    for index in range(0, len(pieces), 2):
        escaped = re.sub(r"[<*$]", r"\\\g<0>", pieces[index])
        pieces[index] = re.sub(r"(?<![\w-])--[a-z][a-z-]*|(?<![\w{])[A-Z]+(?:_[A-Z]+)+\b", r"`\g<0>`", escaped)
    return "".join(pieces)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join([f"| {' | '.join(headings)} |", "|---" * len(headings) + "|", *lines]) if lines else ""


def bounds(**limits: float | None) -> str:
    words = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
    given = {name: f"{limits[name]:g}" for name in words if limits.get(name) is not None}
    if given.keys() == {"ge", "le"}:
        return f"from {given['ge']} to {given['le']}"
    return " and ".join(f"{words[name]} {limit}" for name, limit in given.items())


def anchor(heading: str) -> str:
    """The name that GitHub gives a heading."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def link(heading: str) -> str:
    return f"[{heading}](#{anchor(heading)})"
