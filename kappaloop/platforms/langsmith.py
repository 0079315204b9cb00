"""LangSmith: the traces of one project, and their feedback."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from typing import Any, NamedTuple
from uuid import NAMESPACE_URL, uuid5

from langsmith import APIConnectionError, APIStatusError, ConflictError, Langsmith, NotFoundError, omit

from kappaloop.core.errors import PlatformError
from kappaloop.platforms.address import Address
from kappaloop.platforms.base import Platform, Refusal
from kappaloop.platforms.scores import STAMP, Listed, Posting, Score

# A query gives only the fields that it selects.
_LISTED = ("ID", "TRACE_ID", "STATUS", "START_TIME", "END_TIME")
_FETCHED = (
    *_LISTED,
    *("NAME", "RUN_TYPE", "PARENT_RUN_IDS", "DOTTED_ORDER", "THREAD_ID", "INPUTS", "OUTPUTS", "ERROR"),
    *("EXTRA", "METADATA", "TAGS", "PROMPT_TOKENS", "COMPLETION_TOKENS", "TOTAL_TOKENS", "PROMPT_TOKEN_DETAILS"),
)
_FEEDBACK = "/api/v1/feedback"
_RUNS_AT_ONCE = 500
_FEEDBACK_AT_ONCE = 100
# A query looks at the last day unless it is given a period, which may be up to 401 days.
_WINDOW = timedelta(days=365)
# Clocks differ, and a run can start after its root has ended.
_AROUND_THE_ROOT = timedelta(days=1)


class _Root(NamedTuple):
    id: str
    started_at: datetime
    ended_at: datetime


class LangSmith(Platform):
    """Uses the SDK's REST client alone. The tracing client would drop feedback that its sampling rate leaves out."""

    title = "LangSmith"
    address_variable = "LANGSMITH_ENDPOINT"
    key_variables = ("LANGSMITH_API_KEY", "LANGSMITH_WORKSPACE_ID")

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        if not (key := _setting("API_KEY")):
            raise PlatformError(f"{address}: set LANGSMITH_API_KEY to a key of your workspace.")
        url = re.sub(r"(/api(/v1)?)?/*$", "", _setting("ENDPOINT") or "https://api.smith.langchain.com")
        self._api = Langsmith(api_key=key, tenant_id=_setting("WORKSPACE_ID"), base_url=url, max_retries=0)
        if not (found := self.ask(partial(self._projects, name=address.name))):
            raise self.no_such_project([each["name"] for each in self.ask(self._projects)])
        self._project, self._created_at = found[0]["id"], _moment(found[0]["start_time"])

    def listing(self) -> Iterator[Sequence[Listed]]:
        until = self.address.period.until or datetime.now(UTC)
        since = self.address.period.since or min(self._created_at - _AROUND_THE_ROOT, until - _WINDOW)
        while since < until:
            start = max(since, until - _WINDOW)
            for page in self._runs(start, until, is_root=True, selects=_LISTED, page_size=self.page_size):
                yield list(map(_listed, page))
            until = start

    def fetch(self, traces: Sequence[Listed]) -> Mapping[str, Sequence[Any]]:
        pages = self._runs(
            min(each.handle.started_at for each in traces) - _AROUND_THE_ROOT,
            max(each.handle.ended_at for each in traces) + _AROUND_THE_ROOT,
            # Some self-hosted servers refuse the newer syntax of filters.
            filter=f"in(trace_id, {json.dumps([each.id for each in traces])})",
            selects=_FETCHED,
            page_size=_RUNS_AT_ONCE,
        )
        records = defaultdict(list)
        for page in pages:
            for run in page:
                records[run["trace_id"]].append(run)
        return records

    def scores(self, traces: Sequence[Listed]) -> Sequence[Score]:
        by_root = {each.handle.id: each for each in traces}
        found: dict[str, Any] = {}
        for offset in count(step=_FEEDBACK_AT_ONCE):
            page = self.ask(partial(self._get, _FEEDBACK, run=list(by_root), limit=_FEEDBACK_AT_ONCE, offset=offset))
            # Feedback that arrives meanwhile pushes some on to the next page.
            found |= {each["id"]: each for each in page}
            if len(page) < _FEEDBACK_AT_ONCE:
                break
        return [_score(by_root[each["run_id"]], each) for each in found.values()]

    def put(self, postings: Sequence[Posting]) -> None:
        self.ask_each(postings, self._write)

    def delete(self, scores: Sequence[Score]) -> None:
        def remove(score: Score) -> None:
            with suppress(NotFoundError):
                self._api.delete(f"{_FEEDBACK}/{score.handle}", cast_to=object)

        self.ask_each(scores, remove)

    def refusal(self, error: Exception) -> Refusal | None:
        if isinstance(error, APIStatusError):
            return Refusal(error.status_code, error.response.headers.get("retry-after"))
        return Refusal(None) if isinstance(error, APIConnectionError) else None

    def close(self) -> None:
        self._api.close()

    def _projects(self, **query: Any) -> Any:
        try:
            return self._get("/api/v2/sessions", **query)["items"]
        except NotFoundError:  # A self-hosted server can have the new query of runs and not this one.
            return self._get("/api/v1/sessions", **query)

    def _runs(self, since: datetime, until: datetime, **query: Any) -> Iterator[list[dict[str, Any]]]:
        """Yield pages of runs, newest first."""
        query |= {"project_ids": [self._project], "min_start_time": since, "max_start_time": until}

        def page_at(cursor: str | None) -> Any:
            return self._api.runs.with_raw_response.query_v2(**query, cursor=cursor or omit).json()

        cursor = None
        while True:
            page = self.ask(partial(page_at, cursor))
            yield page.get("items") or []
            if not (cursor := page.get("next_cursor")):
                return

    def _get(self, path: str, **query: Any) -> Any:
        return self._api.get(path, cast_to=object, options={"params": query})

    def _write(self, posting: Posting) -> None:
        """Feedback's metadata cannot be changed, so what may change is in the last lines of the comment."""
        # Feedback keeps its time when it is changed.
        facts = "\n".join(f"{key}: {value}" for key, value in posting.metadata.items() if key != "first_written_at")
        changes = {"score": round(posting.score, 4), "comment": f"{posting.reason}\n\n{facts}"}
        new_id = str(uuid5(NAMESPACE_URL, json.dumps([STAMP, posting.trace.id, posting.name, posting.model])))
        if posting.replaces:
            with suppress(NotFoundError):
                self._api.patch(f"{_FEEDBACK}/{posting.replaces.handle}", body=changes, cast_to=object)
                return
        feedback = {
            "id": new_id,
            "key": posting.name,
            "session_id": self._project,
            "trace_id": posting.trace.id,
            "run_id": posting.trace.handle.id,
            "start_time": posting.trace.handle.started_at.isoformat(),
            "feedback_source": {"type": "model", "metadata": {STAMP: "verdict", "model": posting.model}},
            # Otherwise feedback moves its trace to the longer retention, which costs more.
            "extend_trace_retention": False,
        }
        try:
            self._api.post(_FEEDBACK, body=feedback | changes, cast_to=object)
        except ConflictError:  # It was written before, and is not listed yet.
            self._api.patch(f"{_FEEDBACK}/{new_id}", body=changes, cast_to=object)


def _setting(name: str) -> str | None:
    values = (os.environ.get(f"{prefix}_{name}", "").strip().strip("\"'") for prefix in ("LANGSMITH", "LANGCHAIN"))
    return next(filter(None, values), None)


def _moment(text: str) -> datetime:
    """The older routes give UTC with no zone."""
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def _listed(root: Mapping[str, Any]) -> Listed:
    started, ended = root["start_time"], root.get("end_time")
    is_running = not ended or root.get("status") == "PENDING"
    return Listed(root["trace_id"], is_running, _Root(root["id"], _moment(started), _moment(ended or started)))


def _score(trace: Listed, feedback: Mapping[str, Any]) -> Score:
    source = feedback.get("feedback_source") or {}
    kind, metadata = source.get("type"), source.get("metadata") or {}
    comment = feedback.get("comment") or ""
    if STAMP in metadata:
        metadata = metadata | dict(re.findall(r"^(\w+): (.*)$", comment.rpartition("\n\n")[2], re.MULTILINE))
    # A category has a word and a number. The number is the team's own, and need not be on the judge's scale.
    word, number = feedback.get("value"), feedback.get("score")
    value = number if word in (None, "") or (number is not None and not isinstance(word, str)) else word
    return Score(
        trace=trace,
        name=feedback["key"],
        value=value if value is None or isinstance(value, str | int | float) else json.dumps(value),
        comment=comment,
        # An evaluator's feedback points to the run that made it.
        by_a_person=None if kind == "api" and "__run" not in metadata else kind == "app",
        # Through the API, the user is whoever owns the key.
        author=source.get("user_id") if kind == "app" else None,
        metadata=metadata,
        created_at=_moment(feedback["created_at"]).timestamp(),
        updated_at=_moment(feedback["modified_at"]).timestamp(),
        handle=feedback["id"],
    )


PLATFORM = LangSmith
