"""Reading the traces on a platform, a page at a time."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from threading import Thread
from typing import TYPE_CHECKING, Any, NamedTuple

from kappaloop.core.errors import InputError, PlatformError
from kappaloop.core.notes import counted
from kappaloop.core.progress import OnStatus
from kappaloop.core.trace import Trace
from kappaloop.platforms.address import Address
from kappaloop.platforms.scores import Listed
from kappaloop.traces.reader import Found, Placed, RecordReader
from kappaloop.traces.spans.selection import reasons_not_runs

if TYPE_CHECKING:  # Reading files starts faster without it.
    from kappaloop.platforms.base import Platform

RUNNING = "Traces that are still running, and are left for the next pull"
FORGOTTEN = "Traces left out because they were forgotten"
_EMPTY = "Traces left out because the platform gave none of their spans"
_RESUMED = "Traces taken from the store, since the last pull fetched them before it was cut short"

FindForgotten = Callable[[Iterable[str]], Collection[str]]
FindKept = Callable[[Address, Sequence[str]], Mapping[str, Trace]]
Records = Mapping[str, Sequence[Any]]


class Origin(NamedTuple):
    address: Address
    listed: Listed


class _Page(NamedTuple):
    listed: Sequence[Listed]
    kept: Mapping[str, Trace]
    records: Records


class Pulls:
    """The pulls of one reading. `origins` says, by its id, where each trace came from.

    A caller that can use a part of the traces sets `find_kept`, which gives those that an earlier pull got before it
    failed. A pull that fails after its first page then ends early, and `failure` says why.
    """

    def __init__(self, find_forgotten: FindForgotten = lambda ids: ()) -> None:
        self._find_forgotten = find_forgotten
        self.find_kept: FindKept | None = None
        self.origins: dict[str, Origin] = {}
        self.counts = Counter[str]()
        self.failure: PlatformError | None = None

    @property
    def notes(self) -> list[str]:
        return list(counted(self.counts))

    @property
    def has_period_or_limit(self) -> bool:
        return any(origin.address.limit or any(origin.address.period) for origin in self.origins.values())

    def read(self, address: Address, reader: RecordReader, on_status: OnStatus) -> Iterator[Found]:
        from kappaloop.platforms.base import connect

        done = 0
        on_status(f"Connecting to {address}")
        try:
            with closing(connect(address)) as platform:
                for page in self._fetched(platform):
                    for found in self._read_page(address, page, reader):
                        done += 1
                        yield found
                    on_status(f"Pulling {address}: {done:,} traces so far")
        except PlatformError as error:
            if not (self.find_kept and self.origins):
                raise
            self.failure = self.failure or error
            return
        if not done:
            why = " ".join([*self.notes, *reader.left_out_notes]) or "Check the name and the period."
            yield InputError(f"{address.text} has no finished run of an agent. {why}")

    def place_on_last_turn(self, conversation: Trace) -> None:
        """A verdict on a conversation belongs on the trace that ends it."""
        if origin := self.origins.get(conversation.turn_ids[-1]):
            self.origins[conversation.id] = origin

    def finished(self, platform: "Platform") -> Iterator[list[Listed]]:
        """Yield pages of the traces that have ended and were not forgotten, each once, up to the address's limit."""
        seen = set[str]()
        room = platform.address.limit
        for listed in platform.listing():
            # A trace that arrives during the pull can push an earlier one on to the next page.
            new = {each.id: each for each in listed if each.id not in seen}
            seen.update(new)
            forgotten = self._find_forgotten(new)
            page: list[Listed] = []
            for each in new.values():
                if each.id in forgotten or each.is_running:
                    self.counts[FORGOTTEN if each.id in forgotten else RUNNING] += 1
                elif len(page) != room:
                    page.append(each)
            if page:
                yield page
            if room is not None and not (room := room - len(page)):
                return

    def _fetched(self, platform: "Platform") -> Iterator[_Page]:
        """Yield each page while the next one is on its way. No two calls to the platform overlap."""
        arrived = list[_Page]()
        try:
            for listed in self.finished(platform):
                kept = self.find_kept(platform.address, [each.id for each in listed]) if self.find_kept else {}
                coming = _start_fetching(platform, [each for each in listed if each.id not in kept])
                if arrived:
                    yield arrived.pop()
                arrived.append(_Page(listed, kept, coming.result()))
        except PlatformError:
            yield from arrived
            raise
        yield from arrived

    def _read_page(self, address: Address, page: _Page, reader: RecordReader) -> Iterator[Found]:
        kept, records = page.kept, page.records
        read: list[tuple[Listed, Placed]] = []
        for listed in page.listed:
            place = f"{address}, trace {listed.id}"
            if listed.id in kept:
                self.counts[_RESUMED] += 1
                read.append((listed, (place, address.scheme, kept[listed.id])))
            elif not records.get(listed.id):
                self.counts[_EMPTY] += 1
            for found in reader.read_whole(place, records.get(listed.id, ())):
                if isinstance(found, InputError):
                    yield found
                else:
                    read.append((listed, found))
        traces = [trace for _, (_, _, trace) in read]
        # The field map can give a run another id, and a joined conversation has its session's.
        forgotten = self._find_forgotten({name for trace in traces for name in (trace.id, trace.session) if name})
        for (listed, found), trace, why_not in zip(read, traces, reasons_not_runs(traces), strict=True):
            if why_not:
                reader.left_out[why_not] += 1
            elif trace.id in forgotten or trace.session in forgotten:
                self.counts[FORGOTTEN] += 1
            else:
                self.origins[trace.id] = Origin(address, listed)
                yield found


def _start_fetching(platform: "Platform", traces: Sequence[Listed]) -> Future[Records]:
    """On a thread that nothing waits for at exit, so that Ctrl-C works while a rate limit is waited out."""
    records = Future[Records]()

    def fetch() -> None:
        try:
            records.set_result(platform.fetch(traces) if traces else {})
        except BaseException as error:
            records.set_exception(error)

    Thread(target=fetch, daemon=True).start()
    return records
