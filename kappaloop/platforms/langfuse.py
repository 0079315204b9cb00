"""Langfuse: the traces of the project that the keys belong to, and their scores."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

import httpx
from langfuse.api import CreateScoreRequest, LangfuseAPI, NotFoundError, ObservationV2, ScoreDataType
from langfuse.api.core import ApiError, RequestOptions
from langfuse.api.scores import CreateScoreBatchResults, ScoreV3
from pydantic_core import to_json, to_jsonable_python

from kappaloop.core.digest import digest
from kappaloop.core.errors import PlatformError, excerpt
from kappaloop.files.spool import batches
from kappaloop.platforms.address import Address
from kappaloop.platforms.base import Platform, Refusal
from kappaloop.platforms.scores import Listed, Posting, Score

_ONCE: RequestOptions = {"max_retries": 0}
_FIELDS = "core,basic,io,metadata,model,usage,trace_context"
_OBSERVATIONS_AT_ONCE = 500
_SCORES_AT_ONCE = 100
_LARGEST_BODY = 900_000
_CUT_AT = 200
# With no bound the server searches back to 2020. A trace can have several roots, and ours need not be its first.
_BEFORE_THE_ROOT = timedelta(days=7)
_LONGEST_RUN = timedelta(hours=1)


class _Root(NamedTuple):
    id: str
    started_at: datetime
    environment: str | None


class _Stored(NamedTuple):
    id: str
    timestamp: datetime


class Langfuse(Platform):
    """Uses the SDK's REST client alone. The tracing client around it would queue scores and hide their failures."""

    title = "Langfuse"
    address_variable = "LANGFUSE_BASE_URL"
    key_variables = ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY")

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        public, secret = (os.environ.get(name, "").strip() for name in self.key_variables)
        if not (public and secret):
            raise PlatformError(f"{address}: set {' and '.join(self.key_variables)} to the keys of your project.")
        url = os.environ.get(self.address_variable) or os.environ.get("LANGFUSE_HOST") or "https://cloud.langfuse.com"
        # The server may search for 45 seconds before it answers.
        self._http = httpx.Client(timeout=90)
        self._api = LangfuseAPI(
            base_url=url.strip().rstrip("/"), username=public, password=secret, httpx_client=self._http
        )
        self._long_keys = set[str]()

    def listing(self) -> Iterator[Sequence[Listed]]:
        """The SDKs send an observation when it ends, so most running traces have no root yet."""
        since, until = self.address.period
        pages = self._pages(
            self._api.observations.get_many,
            is_root_observation=True,
            fields="core,basic",
            from_start_time=since,
            to_start_time=until,
            limit=self.page_size,
        )
        for page in pages:
            yield [
                Listed(root.trace_id, _is_running(root), _Root(root.id, root.start_time, root.environment))
                for root in page
                # Langfuse traces its own evaluators into the project, in environments that only it may use.
                if root.trace_id and not (root.environment or "").startswith("langfuse-")
            ]

    def fetch(self, traces: Sequence[Listed]) -> Mapping[str, Sequence[Any]]:
        """Metadata is promised whole only for keys that are named, so ask again if a value looks cut."""
        rows = self._observations(traces)
        values = (item for row in rows for item in (row.metadata or {}).items())
        cut = {key for key, value in values if isinstance(value, str) and len(value) == _CUT_AT}
        if cut - self._long_keys:
            self._long_keys |= cut
            rows = self._observations(traces)
        records = defaultdict(list)
        for row in rows:
            records[str(row.trace_id)].append(to_jsonable_python({k: v for k, v in row if v is not None}))
        return records

    def scores(self, traces: Sequence[Listed]) -> Sequence[Score]:
        by_id = {each.id: each for each in traces}
        pages = self._pages(
            self._api.scores.get_many,
            trace_id=",".join(by_id),
            fields="details,subject,annotation",
            limit=_SCORES_AT_ONCE,
        )
        # Until the server merges them, a score that was written twice can be listed twice.
        latest = {each.id: each for each in sorted((s for page in pages for s in page), key=lambda s: s.updated_at)}
        return [_score(trace, each) for each in latest.values() if (trace := _scored_trace(each, by_id))]

    def put(self, postings: Sequence[Posting]) -> None:
        for batch in batches(map(_request, postings), _SCORES_AT_ONCE):
            self._create(batch)

    def delete(self, scores: Sequence[Score]) -> None:
        def remove(score: Score) -> None:
            with suppress(NotFoundError):
                self._api.scores.delete(score.handle.id, request_options=_ONCE)

        self.ask_each(scores, remove)

    def refusal(self, error: Exception) -> Refusal | None:
        if isinstance(error, ApiError):
            retry_after = (error.headers or {}).get("retry-after")
            return Refusal(error.status_code, retry_after, f"status {error.status_code}, {error.body}")
        return Refusal(None) if isinstance(error, httpx.TransportError) else None

    def close(self) -> None:
        self._http.close()

    def _pages(self, get_many: Callable[..., Any], **query: Any) -> Iterator[list[Any]]:
        """A page can be empty and not be the last."""
        cursor = None
        while True:
            page = self.ask(partial(get_many, **query, cursor=cursor, request_options=_ONCE))
            yield page.data
            if not (cursor := page.meta.cursor):
                return

    def _observations(self, traces: Sequence[Listed]) -> list[ObservationV2]:
        ids = [each.id for each in traces]
        pages = self._pages(
            self._api.observations.get_many,
            filter=json.dumps([{"type": "stringOptions", "column": "traceId", "operator": "any of", "value": ids}]),
            from_start_time=min(each.handle.started_at for each in traces) - _BEFORE_THE_ROOT,
            fields=_FIELDS,
            expand_metadata=",".join(sorted(self._long_keys)) or None,
            limit=_OBSERVATIONS_AT_ONCE,
        )
        return [row for page in pages for row in page]

    def _create(self, batch: list[CreateScoreRequest]) -> None:
        # An escaped character takes up to three times its bytes.
        if len(batch) > 1 and 3 * len(to_json([dict(each) for each in batch])) > _LARGEST_BODY:
            self._create(batch[::2])
            self._create(batch[1::2])
            return
        reply = self.ask(partial(self._api.scores.create, request=batch, request_options=_ONCE))
        if isinstance(reply, CreateScoreBatchResults) and reply.rejected:
            why = "".join(f": {excerpt(error.message)}" for error in reply.errors[:1])
            raise PlatformError(f"{self.address}: Langfuse rejected {reply.rejected} of {len(batch)} scores{why}.")


def _is_running(root: ObservationV2) -> bool:
    if root.id == f"t-{root.trace_id}":  # Langfuse makes this root for a trace from an old SDK, and never ends it.
        return datetime.now(UTC) - root.start_time < _LONGEST_RUN
    return root.end_time is None and root.type != "EVENT"


def _scored_trace(score: ScoreV3, traces: Mapping[str, Listed]) -> Listed | None:
    """A score on the root is about the run. One on another observation is about that step."""
    subject = score.subject
    if subject and subject.kind == "observation":
        trace = traces.get(subject.trace_id or "")
        return trace if trace and trace.handle.id == subject.id else None
    return traces.get(subject.id) if subject and subject.kind == "trace" else None


def _score(trace: Listed, score: ScoreV3) -> Score:
    # An annotation with no author was filled in through the API, for a person to check.
    is_annotation = score.source.value == "ANNOTATION" and bool(score.author_user_id)
    return Score(
        trace=trace,
        name=score.name,
        value=score.value,
        comment=score.comment or "",
        by_a_person=None if score.source.value == "API" else is_annotation,
        author=score.author_user_id,
        # The server reads each value as JSON if it can, so a digest of digits comes back as a number.
        metadata={key: str(value) for key, value in (score.metadata or {}).items()},
        created_at=score.created_at.timestamp(),
        updated_at=score.updated_at.timestamp(),
        handle=_Stored(score.id, score.timestamp),
    )


def _request(posting: Posting) -> CreateScoreRequest:
    """A score replaces another only if its id, name and date are the same. So it is dated as its trace is."""
    root = posting.trace.handle
    new = _Stored(digest(["kappaloop", posting.trace.id, posting.name, posting.model]), root.started_at)
    stored = posting.replaces.handle if posting.replaces else new
    return CreateScoreRequest(
        id=stored.id,
        timestamp=stored.timestamp,
        trace_id=posting.trace.id,
        environment=root.environment or "default",
        name=posting.name,
        data_type=ScoreDataType.NUMERIC,
        value=posting.score,
        comment=posting.reason,
        metadata=dict(posting.metadata),
    )


PLATFORM = Langfuse
