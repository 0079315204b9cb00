"""Loading traces from files and from Python objects."""

import warnings
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from kappaloop.core.arguments import CountOrZero, checks_arguments
from kappaloop.core.trace import Trace
from kappaloop.traces.loader import Loader
from kappaloop.traces.references import ReferenceSource


@checks_arguments
def load_traces(
    *paths: Any,
    limit: CountOrZero | None = None,
    format: str | None = None,
    fields: Mapping[str, str] | None = None,
    references: ReferenceSource | None = None,
    skip_bad: bool = False,
    join_sessions: bool = False,
) -> list[Trace]:
    """Read traces in any known format, up to `limit` of them. A trace that appears twice counts once.

    Each argument is a file, folder, glob or URL, a platform's address such as "mlflow://support?since=7d", "-" for
    standard input, a dict, a list of messages or of records, or a DataFrame.
    `fields` is a field map, and `references` a side file or a mapping from tasks to calls or
    to `{"expected": answer}`. With `skip_bad`, records that cannot be read are counted in a warning. With
    `join_sessions`, the turns of a session are one run.

    It also takes the message objects of SDKs, and OpenTelemetry's spans. It warns of what it left out or may have
    misread. It reads no config, so pass the field map that you calibrated with.

    A DataFrame has a record or a list of messages in each row. Its columns are the keys of a record, and a named index
    counts as a column. Give each run an `id`, since labels find runs by it. Keep what you want to slice by in a
    `metadata` column of dicts, as other columns are ignored. With a row for each message, name the run's column
    `trace_id`, or all the rows are read as one run.

    Raises:
        InputError: a record cannot be read, a file holds none, or two different traces share an id.
        PlatformError: a platform cannot be reached, or refuses.
    """
    loader = Loader(format=format, fields=fields, references=references, skip_bad=skip_bad, join_sessions=join_sessions)
    traces = list(islice(loader.stream(paths, held=True), limit))
    _warn(loader, stacklevel=4)
    return traces


@checks_arguments
def iter_traces(
    *paths: Any,
    format: str | None = None,
    fields: Mapping[str, str] | None = None,
    references: ReferenceSource | None = None,
    skip_bad: bool = False,
    join_sessions: bool = False,
) -> Iterator[Trace]:
    """Like `load_traces`, one trace at a time. Spans are held until the input ends, as more may follow."""
    loader = Loader(format=format, fields=fields, references=references, skip_bad=skip_bad, join_sessions=join_sessions)
    yield from loader.stream(paths)
    _warn(loader, stacklevel=3)


def _warn(loader: Loader, *, stacklevel: int) -> None:
    for note in loader.notes:
        warnings.warn(note, stacklevel=stacklevel)
