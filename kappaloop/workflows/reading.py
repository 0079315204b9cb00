"""Reading the traces that a command will work on, with progress and warnings."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from kappaloop.core.progress import OnWarning
from kappaloop.core.trace import Trace
from kappaloop.display.progress import status_line
from kappaloop.traces.loader import Loader


def stream_traces(
    loader: Loader, inputs: Iterable[Any], *, warn: OnWarning, limit: int | None = None, held: bool = False
) -> Iterator[Trace]:
    """Yield the traces, and then warn of any that were left out. Commands spend nothing before that.

    `held` says that the caller keeps the traces in memory.
    """
    with status_line() as on_status:
        yield from islice(loader.stream(inputs, held=held, on_status=on_status), limit)
    for note in loader.notes:
        warn(note)
