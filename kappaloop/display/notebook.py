"""Showing in a notebook, or in a repr, what a command would print in the terminal."""

import io
import time
from collections.abc import Callable
from html import escape
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from kappaloop.core.python_words import in_python_words

View = Callable[[Console, Any], None]

_SECONDS_BETWEEN_UPDATES = 0.2
_CSS_OF_WORD = {
    "bold": "font-weight: bold",
    "dim": "opacity: 0.7",
    "green": "color: #1a8f4a",
    "red": "color: #d9422f",
    "yellow": "color: #b07800",
}
_TEXT_CSS = "text-align: left; vertical-align: top; white-space: pre-wrap"


def text_of(view: View, result: object) -> str:
    """What `view` prints of a result, as plain text."""
    printed = io.StringIO()
    view(Console(file=printed, width=10_000, color_system=None, force_jupyter=False, markup=False, emoji=False), result)
    return "\n".join(line.rstrip() for line in in_python_words(printed.getvalue()).strip().splitlines())


def html_of(view: View, result: object) -> str:
    """What `view` prints of a result, as paragraphs and tables."""
    console = _HtmlConsole()
    view(console, result)
    return f"<div>{''.join(console.blocks)}</div>"


class _HtmlConsole(Console):
    def __init__(self) -> None:
        super().__init__()
        self.blocks: list[str] = []

    def print(self, *objects: Any, style: Any = None, **options: Any) -> None:
        for each in objects:
            if isinstance(each, Table):
                self.blocks.append(_table(each))
            elif str(each).strip():
                self.blocks.append(_element("p", each, style))


def _table(table: Table) -> str:
    rows = [[_element("th", column.header) for column in table.columns]] if table.show_header else []
    cells = [[_element("td", cell, column.style) for cell in column.cells] for column in table.columns]
    rows += map(list, zip(*cells, strict=True))
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    return f'<table style="margin-left: 0; table-layout: auto">{body}</table>'


def _element(tag: str, content: object, style: object = None) -> str:
    words = str(content.style if isinstance(content, Text) else style).split()
    css = "; ".join([_TEXT_CSS, *(_CSS_OF_WORD[word] for word in words if word in _CSS_OF_WORD)])
    text = escape(in_python_words(str(content).strip()))
    # The classes keep a notebook from reading the text between two dollar signs as mathematics.
    return f'<{tag} class="tex2jax_ignore mathjax_ignore" style="{css}">{text}</{tag}>'


class NotebookLine:
    """A line of progress below a notebook's cell. It needs no widget, so it shows in every kind of notebook."""

    def __init__(self) -> None:
        self._handle: Any = None
        self._last_update = time.monotonic()

    def show(self, text: str, *, done: int | None = None, total: int | None = None) -> None:
        """Show a bar that is `done` of `total` full, or with no counts one that only moves."""
        is_first_count = bool(total) and self._handle is None
        if not is_first_count and time.monotonic() - self._last_update < _SECONDS_BETWEEN_UPDATES:
            return
        self._last_update = time.monotonic()
        bar = f'<progress value="{done}" max="{total}"></progress>' if total else "<progress></progress>"
        self._display({"text/html": f"{bar} {escape(text)}", "text/plain": text})

    def close(self) -> None:
        if self._handle is not None:
            self._display({"text/html": "", "text/plain": ""})

    def _display(self, content: dict[str, str]) -> None:
        from IPython.display import display

        if self._handle is None:
            self._handle = display(content, raw=True, display_id=True)  # type: ignore[no-untyped-call]
        else:
            self._handle.update(content, raw=True)
