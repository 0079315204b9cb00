"""A sweep through files: writing the requests that the store lacks, and storing the replies to them."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.price import Price
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Verdict, VerdictKey
from kappaloop.files.spool import batches
from kappaloop.files.text import replacing
from kappaloop.judges.batch import (
    BatchRequest,
    other_model_in,
    question_id,
    requests_of,
    split_id,
    verdicts_from,
    why_failed,
)
from kappaloop.judges.bundles import Bundle, bundled
from kappaloop.judges.plan_search import after_searches, finders_of, searches_for
from kappaloop.judges.runner import check_templates
from kappaloop.store.store import Store, open_store_if_any
from kappaloop.traces.records import read_records
from kappaloop.traces.sources import find_sources
from kappaloop.workflows.sweep.inheritance import inherited
from kappaloop.workflows.sweep.judging import CallOptions, lacking
from kappaloop.workflows.sweep.questions import Questions
from kappaloop.workflows.sweep.result import RepliesTaken, RequestsWritten
from kappaloop.workflows.sweep.survey import TRACES_AT_ONCE, Survey, survey
from kappaloop.workflows.workspace import Workspace


def write_requests(
    workspace: Workspace,
    traces: Iterable[Trace],
    questions: Questions,
    call_options: CallOptions,
    path: Path,
    *,
    replace_traces: bool = False,
) -> RequestsWritten:
    """Write a line for each request that a sweep would start with. This calls no model, and stores nothing."""
    _refuse_to_overwrite(path)
    count = 0
    not_applicable = Counter[tuple[str, str]]()
    with (
        survey(workspace, traces, questions, replace_traces=replace_traces) as found,
        open_store_if_any(workspace.store_path) as store,
        replacing(path) as file,
    ):
        check_templates(found.examples.values())
        found.warn_of_changes(call_options.on_warning)
        for bundle in chain(bundled(found.searches), _askable(store, found, questions)):
            not_applicable.update((job.judge.name, why) for job in bundle.jobs if (why := job.why_not_applicable))
            for request in requests_of(bundle) if bundle.needs_model else ():
                file.write(f"{json.dumps(request.as_json(), ensure_ascii=False)}\n".encode(errors="replace"))
                count += 1
    reused = found.input.traces * len(questions.askings) - found.to_obtain
    return RequestsWritten(str(path), count, found.to_search, found.input, reused, not_applicable)


def _refuse_to_overwrite(path: Path) -> None:
    """The same command takes the replies, so their file is easily named by mistake."""
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if b'"method": "POST"' not in file.read(200):
                raise InputError(f"--requests would overwrite {path}, which holds something else. Choose another name.")


class _Line(NamedTuple):
    place: str
    content: Mapping[str, Any]


class ReplyFiles:
    """The lines of some files of replies. `taken` counts those that were used, and names those that were not."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.taken = RepliesTaken()
        self._lines = defaultdict[str, list[_Line]](list)
        for source in (source for path in paths for source in find_sources(path)):
            for place, line in read_records(source):
                self._add(place, line)
        if not self._lines:
            raise InputError(
                f"{', '.join(map(str, paths))} holds no reply. "
                "Each line needs a `custom_id`, and a `response` with `status_code` and `body`."
            )

    def verdicts(
        self, store: Store, found: Survey, questions: Questions, prices: Mapping[str, Price]
    ) -> Iterator[list[Verdict]]:
        """Yield the verdicts that the lines give, and those that need no model. Store each list before the next."""
        missing = set[str]()
        for bundles in (bundled(found.searches), _askable(store, found, questions)):
            for bundle in bundles:
                if not bundle.needs_model:
                    yield [job.verdict_without_model() for job in bundle.jobs]
                    continue
                requests = requests_of(bundle)
                wordings = [split_id(request.custom_id)[1] for request in requests]
                if all(wording in self._lines for wording in wordings):
                    yield self._take(bundle, requests, prices.get(bundle.jobs[0].judge.model))
                    continue
                missing.add(split_id(requests[0].custom_id)[0])
                for wording in self._lines.keys() & wordings:
                    for line in self._lines.pop(wording):
                        self.taken.add("incomplete", line.place)
        self._name_the_rest(found, questions, missing)

    def _add(self, place: str, line: Any) -> None:
        if isinstance(line, InputError):
            return self.taken.add("failed", str(line))
        if not (
            isinstance(line, dict) and isinstance(line.get("custom_id"), str) and {"response", "error"} & line.keys()
        ):
            return self.taken.add("unknown", f"{place}, which is no reply")
        place = f"{place} ({excerpt(line['custom_id'])})"
        wording = split_id(line["custom_id"])[1] or line["custom_id"]
        self._lines[wording].append(_Line(place, line))

    def _take(self, bundle: Bundle, requests: Sequence[BatchRequest], price: Price | None) -> list[Verdict]:
        """Where a request was answered more than once, the first reply that gives a verdict counts."""
        candidates = [
            sorted(self._lines.pop(split_id(each.custom_id)[1]), key=lambda line: bool(why_failed(line.content)))
            for each in requests
        ]
        for attempt in range(max(map(len, candidates))):
            lines = [each[min(attempt, len(each) - 1)] for each in candidates]
            verdicts = verdicts_from(bundle, requests, [line.content for line in lines], price)
            if all(verdict.status != "error" for verdict in verdicts):
                break
        for request, used, given in zip(requests, lines, candidates, strict=True):
            if problem := why_failed(used.content):
                self.taken.add("failed", f"{used.place}, {problem}")
            else:
                self.taken.used += 1
            if other := other_model_in(used.content, request):
                self.taken.other_models[other] += 1
            for line in given:
                if line is not used:
                    self.taken.add("repeated", line.place)
        return verdicts

    def _name_the_rest(self, found: Survey, questions: Questions, missing: set[str]) -> None:
        rest = [line for lines in self._lines.values() for line in lines]
        left = {split_id(line["custom_id"])[0] for _, line in rest}
        askings = [*questions.askings, *Questions.of_judges(finders_of(questions.judges)).askings]
        rows = found.listed if left else ()
        asked = (question_id(judge, row.id, order, repeat) for row in rows for judge, order, repeat in askings)
        known = left.intersection(asked)
        for place, line in rest:
            question = split_id(line["custom_id"])[0]
            self.taken.add("stale" if question in missing else "repeated" if question in known else "unknown", place)


def _askable(store: Store | None, found: Survey, questions: Questions) -> Iterator[Bundle]:
    """The missing work, without what waits for a plan that has yet to be found."""
    given = set[VerdictKey]()
    for batch in batches(found.unfinished, TRACES_AT_ONCE):
        pending = lacking(store, questions.jobs(batch, given))
        taken_over = inherited(store, pending)
        stored = store.find_verdicts(search.key for search in searches_for(pending)) if store else {}
        findings = {key: finding for key, finding in stored.items() if finding.status != "error"}
        yield from bundled(
            after_searches(job, findings)
            for job in pending
            if job.key not in taken_over and all(search.key in findings for search in searches_for([job]))
        )
