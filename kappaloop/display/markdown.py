"""Write Markdown in which text from users is shown as it is, and never read as markup."""

import re
from collections.abc import Iterable, Sequence

from kappaloop.display.text import printable

# Brackets alone make no link, and an underscore inside a word makes no emphasis. Both are left unescaped there,
# so that intervals and names stay readable.
_MARKUP = re.compile(r"[\\`*|<>&~$]|(?<=\])\(|(?<![^\W_])_|_(?![^\W_])|^[-+](?![\d.])|^[#\[]|(?<=\d)[.)](?= )")
# GitHub turns these into mentions, references and links even when they are escaped.
_AUTOLINK = re.compile(r"(@|#(?=\d)|:(?=//)|www(?=\.))", re.IGNORECASE)


def table_of(headers: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    """Return a Markdown table. The caller escapes the cells."""
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [headers, ["---"] * len(headers), *rows])


def escaped(text: str) -> str:
    """Escape markup, break automatic links with a zero-width space, and join the lines so that they fit a cell."""
    lines = (_MARKUP.sub(r"\\\g<0>", printable(line).strip()) for line in text.splitlines())
    return "<br>".join(_AUTOLINK.sub(r"\1&#8203;", line) for line in lines)
