"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

from kappaloop.display.text import printable

# Brackets alone make no link, and an underscore inside a word no emphasis, so intervals and names stay readable.
_MARKUP = re.compile(r"[\\`*|<>&~$]|(?<=\])\(|(?<![^\W_])_|_(?![^\W_])|^[-+](?![\d.])|^[#\[]|(?<=\d)[.)](?= )")
# GitHub turns these into mentions, references and links even when they are escaped.
_AUTOLINK = re.compile(r"(@|#(?=\d)|:(?=//)|www(?=\.))", re.IGNORECASE)


def table_of(headers: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [headers, ["---"] * len(headers), *rows])


def escaped(text: str) -> str:
    lines = (_MARKUP.sub(r"\\\g<0>", printable(line).strip()) for line in text.splitlines())
    return "<br>".join(_AUTOLINK.sub(r"\1&#8203;", line) for line in lines)
