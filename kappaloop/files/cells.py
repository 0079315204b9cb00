"""What the text in a table cell means."""

import math
import re
import unicodedata

_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null"})
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.ASCII)
_COMMA_OR_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

OUTCOMES = {
    **dict.fromkeys(["pass", "passed", "true", "yes"], True),
    **dict.fromkeys(["fail", "failed", "false", "no"], False),
}


def keyword(cell: str) -> str:
    """A cell's text, normalised so that different ways of typing one word compare equal."""
    plain = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    return plain.strip().casefold().removesuffix(".")


def identifier(name: str) -> str:
    """Normalise a column or judge name, so that "Trace ID", "trace-id" and "trace_id" are the same."""
    return re.sub(r"[\s_-]+", "_", keyword(name))


def is_missing(cell: str) -> bool:
    return keyword(cell) in _MISSING


def number(cell: str) -> float | None:
    """The finite number in a cell, with a decimal point or comma; None if it holds anything else."""
    text = keyword(cell)
    if not _NUMBER.fullmatch(text):
        return None
    value = float(text.replace(",", "."))
    return value if math.isfinite(value) else None


def tidied(cell: str) -> str:
    """A cell's text as it was meant: composed, trimmed, and without the apostrophe of `guarded`."""
    return unguarded(unicodedata.normalize("NFC", cell).strip()).strip()


def guarded(cell: str) -> str:
    """The cell with an apostrophe in front if a spreadsheet would run it, or if `unguarded` would take one off."""
    return f"'{cell}" if _is_formula(cell) else cell


def unguarded(cell: str) -> str:
    """The cell as it was before `guarded`."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell


def _is_formula(cell: str) -> bool:
    text = cell.lstrip("'")
    return text.lstrip().startswith(("=", "+", "-", "@")) and number(text) is None


def comma_is_ambiguous(cell: str) -> bool:
    """Whether a cell such as 1,234 could be either a decimal or a thousand."""
    return bool(_COMMA_OR_THOUSANDS.fullmatch(keyword(cell)))
