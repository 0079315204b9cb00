"""A pandas DataFrame as a table of text, so that it is read by the same rules as a file."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from kappaloop.core.errors import InputError, suggest
from kappaloop.files import cells
from kappaloop.files.table import Table, refuse_repeated_columns

if TYPE_CHECKING:
    import pandas as pd

_NAME = "The DataFrame"


def table_of_frame(frame: "pd.DataFrame", columns: Sequence[str], *, optional: Sequence[str] = ()) -> Table:
    """Copy the `columns`, and any `optional` ones that the frame has. A named index counts as a column.

    An error names its row by the index, which is how the user will look it up.
    """
    refuse_repeated_columns(columns)
    labels = frame.index.tolist()
    frame = with_index_as_columns(frame)
    names = [str(name).strip() for name in frame.columns]
    present = set(map(cells.identifier, names))
    if missing := [column for column in columns if cells.identifier(column) not in present]:
        raise InputError(f"{_NAME} has no column {missing[0]!r}. {suggest(missing[0], names)}")
    if frame.empty:
        raise InputError(f"{_NAME} has no rows. Check the code that built it.")
    wanted = set(map(cells.identifier, [*columns, *optional]))
    positions = [position for position, name in enumerate(names) if cells.identifier(name) in wanted]
    chosen = frame.iloc[:, positions]
    rows = chosen.astype(object).where(chosen.notna(), "").itertuples(index=False, name=None)
    header = [names[position] for position in positions]
    return Table(_NAME, header, [list(map(_text_of, row)) for row in rows], labels, row_word="row")


def with_index_as_columns(frame: "pd.DataFrame") -> "pd.DataFrame":
    """The frame with each named level of its index as a column."""
    names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(names) if names else frame


def restore_whole_number(cell: Any) -> Any:
    """One empty cell turns a column of whole numbers into floats. This turns such a float back."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _text_of(cell: Any) -> str:
    if hasattr(cell, "tolist"):  # A NumPy number or array.
        cell = cell.tolist()
    if isinstance(cell, list | tuple | set):
        return " ".join(map(_text_of, cell))
    return cells.tidied(str(restore_whole_number(cell)))
