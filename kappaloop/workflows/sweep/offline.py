"""A sweep through files: writing the requests that the store lacks, and storing the replies to them."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.price import Price
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Verdict
from kappaloop.files.spool import batches
from kappaloop.files.text import replacing
from kappaloop.judges.batch import question_id, requests_of, split_id, verdicts_from, why_failed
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
    count = 0
    with (
        survey(workspace, traces, questions, replace_traces=replace_traces) as found,
        open_store_if_any(workspace.store_path) as store,
        replacing(path) as file,
    ):
        check_templates(found.examples.values())
        found.warn_of_changes(call_options.on_warning)
        for bundles in (bundled(found.searches), _askable(store, found, questions)):
            for request in (each for bundle in bundles if bundle.needs_model for each in requests_of(bundle)):
                file.write(f"{json.dumps(request.as_json(), ensure_ascii=False)}\n".encode(errors="replace"))
                count += 1
    return RequestsWritten(str(path), count, found.to_search, found.input)


class ReplyFile:
    """The lines of a file of replies. `taken` counts those that were used, and names those that were not."""

    def __init__(self, path: Path) -> None:
        self.taken = RepliesTaken()
        self._lines: dict[str, tuple[str, Mapping[str, Any]]] = {}
        for source in find_sources(path):
            for place, line in read_records(source):
                self._add(place, line)
        if not self._lines:
            raise InputError(
                f"{path} holds no reply. Each line needs a `custom_id`, and a `response` with `status_code` and `body`."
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
                    yield verdicts_from(
                        bundle, requests, list(map(self._take, wordings)), prices.get(bundle.jobs[0].judge.model)
                    )
                    continue
                missing.add(split_id(requests[0].custom_id)[0])
                for wording in self._lines.keys() & wordings:
                    self.taken.add("incomplete", self._lines.pop(wording)[0])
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
        # Where a failed request was sent again, its reply counts.
        if (earlier := self._lines.get(wording)) and not why_failed(earlier[1]):
            return self.taken.add("repeated", place)
        if earlier:
            self.taken.add("repeated", earlier[0])
        self._lines[wording] = place, line

    def _take(self, wording: str) -> Mapping[str, Any]:
        place, line = self._lines.pop(wording)
        if problem := why_failed(line):
            self.taken.add("failed", f"{place}, {problem}")
        else:
            self.taken.used += 1
        return line

    def _name_the_rest(self, found: Survey, questions: Questions, missing: set[str]) -> None:
        left = {split_id(line["custom_id"])[0] for _, line in self._lines.values()}
        askings = [*questions.askings, *Questions.of_judges(finders_of(questions.judges)).askings]
        rows = found.rows if left else ()
        asked = (question_id(judge, row.entry.id, order, repeat) for row in rows for judge, order, repeat in askings)
        known = left.intersection(asked)
        for place, line in self._lines.values():
            question = split_id(line["custom_id"])[0]
            self.taken.add("stale" if question in missing else "repeated" if question in known else "unknown", place)


def _askable(store: Store | None, found: Survey, questions: Questions) -> Iterator[Bundle]:
    """The missing work, without what waits for a plan that has yet to be found."""
    for batch in batches(found.unfinished, TRACES_AT_ONCE):
        pending = lacking(store, questions.jobs(batch))
        taken_over = inherited(store, pending)
        stored = store.find_verdicts(search.key for search in searches_for(pending)) if store else {}
        findings = {key: finding for key, finding in stored.items() if finding.status != "error"}
        yield from bundled(
            after_searches(job, findings)
            for job in pending
            if job.key not in taken_over and all(search.key in findings for search in searches_for([job]))
        )
