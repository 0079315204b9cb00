"""A sweep of a platform's traces: going on from a pull that was cut short, and writing the verdicts back."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError
from kappaloop.core.ledger import mark
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Verdict
from kappaloop.display.progress import status_line
from kappaloop.files.spool import Spool
from kappaloop.files.text import replacing
from kappaloop.platforms.address import Address, is_address
from kappaloop.store.location import DEFAULT_STORE
from kappaloop.store.store import open_store_if_any
from kappaloop.traces.loader import Loader
from kappaloop.workflows.sweep.questions import Questions
from kappaloop.workflows.sweep.result import Sink, SweepResult
from kappaloop.workflows.workspace import Workspace


def check_write_back(traces: object, *, dry_run: bool, requests: object) -> None:
    if dry_run or requests:
        flag = "--dry-run" if dry_run else "--requests"
        raise InputError(f"{flag} obtains no verdict for --write-back to write. Leave out one of them.")
    if not any(map(is_address, traces if isinstance(traces, list | tuple) else [traces])):
        raise InputError("--write-back needs traces from a platform, such as mlflow://EXPERIMENT, and not from a file.")


def sweep_with_pulls(
    workspace: Workspace,
    loader: Loader,
    questions: Questions,
    obtain: Callable[[Sink | None], SweepResult],
    *,
    sink: Sink | None,
    writes_back: bool,
) -> SweepResult:
    """Run `obtain`, a sweep of what the `loader` reads. If a platform fails half way, it judges what has come."""
    pulls = loader.pulls
    bookmarks = _Bookmarks(workspace)
    if not loader.joins_sessions:  # Half a pull could hold half a conversation.
        pulls.find_kept = bookmarks.kept
    with Spool[Verdict]() as verdicts:

        def keep(given: Iterable[Verdict]) -> None:
            for verdict in given:
                verdicts.append(verdict)
            if sink:
                sink(verdicts)

        result = obtain(keep if writes_back else sink)
        if pulls.failure:
            bookmarks.keep((origin.address, origin.listed.id) for origin in pulls.origins.values())
            return replace(result, pull_failure=str(pulls.failure))
        bookmarks.clear()
        if not writes_back:
            return result
        from kappaloop.workflows.sweep.write_back import write_back

        with status_line() as on_status:
            return replace(result, written_back=write_back(workspace, questions, verdicts, pulls.origins, on_status))


class _Bookmarks:
    """For each address whose last pull failed, a file with a digest of the id of each trace that it stored.

    Only those are taken from the store. Any other trace is fetched again, since its tags or expected answer may change.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._marks: dict[Path, set[str]] = {}

    def kept(self, address: Address, ids: Sequence[str]) -> Mapping[str, Trace]:
        path = self._path(address)
        if path not in self._marks:
            self._marks[path] = set(path.read_text().split()) if path.exists() else set()
        if not (wanted := [each for each in ids if mark(each) in self._marks[path]]):
            return {}
        with open_store_if_any(self._workspace.store_path) as store:
            return {each: trace for each in wanted if store and (trace := store.trace(each))}

    def keep(self, pulled: Iterable[tuple[Address, str]]) -> None:
        marks = defaultdict(set, self._marks)
        for address, trace_id in pulled:
            marks[self._path(address)].add(mark(trace_id))
        for path, own in marks.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write("\n".join(sorted(own)).encode())

    def clear(self) -> None:
        for path in self._marks:
            path.unlink(missing_ok=True)

    def _path(self, address: Address) -> Path:
        return self._workspace.root / DEFAULT_STORE.parent / "pulls" / digest(str(address))
