"""The kinds of file that commands write, so that none is written under another's name or over another."""

import re
from dataclasses import dataclass
from pathlib import Path

from kappaloop.core.errors import InputError

_OPENING_BYTES = 64 * 1024
_CELL = rb'"?[\w.-][\w .-]*"?'
_PAGE = rb"(?i)\s*<(!doctype html|html)"
_TABLES = (".csv", ".tsv")
_JSON_LINES = (".jsonl", ".ndjson", ".json")
# Any other suffix, such as .txt or .tmp, promises nothing about the content.
_TELLING_SUFFIXES = frozenset(
    {*_TABLES, *_JSON_LINES, ".html", ".htm", ".md", ".markdown", ".xml", ".yaml", ".yml", ".toml", ".j2", ".py"}
    | {".ipynb", ".pdf", ".docx", ".pptx", ".xlsx", ".xlsm", ".xls", ".ods", ".png", ".jpg", ".jpeg", ".svg"}
    | {".db", ".sqlite", ".sqlite3", ".parquet", ".gz", ".zip"}
)
# How the files begin that are plainly something. One that begins otherwise is taken for a scratch file.
_RECOGNISED = {
    "a file that is not plain text": rb"%PDF|[^\0]*\0",
    "a page": _PAGE,
    "XML": rb"\s*<\?xml",
    "other JSON": rb'\s*\[?\s*\{\s*"',
    "another table": rb"(%b)?([,;\t]%b)+[\r\n]" % (_CELL, _CELL),
}


@dataclass(frozen=True)
class FileKind:
    """What a command writes: its name in a message, its suffixes with the usual one first, and how it begins."""

    name: str
    suffixes: tuple[str, ...]
    opening: bytes

    def check(self, path: Path, *, flag: str = "--out") -> None:
        """Refuse a path whose suffix, or whose present content, is that of another kind of file."""
        suffix = path.suffix.lower()
        if suffix in _TELLING_SUFFIXES and suffix not in self.suffixes:
            raise InputError(f"{flag} {path}: this writes {self.name}, so end the name with {self.suffixes[0]}.")
        if not path.is_file():
            return
        with path.open("rb") as file:
            opening = file.read(_OPENING_BYTES).removeprefix(b"\xef\xbb\xbf")
        found = next((name for name, mark in _RECOGNISED.items() if re.match(mark, opening)), None)
        if found and not re.match(self.opening, opening):
            raise InputError(
                f"{flag} would overwrite {path}, which is {found}, with {self.name}. "
                "Choose another name, or delete the file first."
            )


def _table_with(name: str, column: bytes) -> FileKind:
    return FileKind(name, _TABLES, rb"[^\r\n]*" + column)


PAGE = FileKind("a page", (".html", ".htm"), _PAGE)
MARKDOWN = FileKind("Markdown", (".md", ".markdown"), rb"#")
JUNIT = FileKind("JUnit XML", (".xml",), rb"(?s).*<testsuite")
VERDICTS = FileKind("verdicts as JSON Lines", _JSON_LINES, rb'[^\n]*"fingerprint"')
REQUESTS = FileKind("requests as JSON Lines", _JSON_LINES, rb'[^\n]*"custom_id"')
TRACES = FileKind("traces as JSON Lines", (*_JSON_LINES, ".gz"), rb'\x1f\x8b|[^\n]*"messages"')
METRICS = _table_with("a table of metrics", rb"\bflagged_actions\b")
HISTORY = _table_with("a table of history", rb"\bmetric\b")
QUEUE = _table_with("the queue's table", rb"\bprobability\b")
DECISIONS = _table_with("a table of decisions", rb"_passed\b")
