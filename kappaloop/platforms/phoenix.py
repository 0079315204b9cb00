"""Phoenix: the traces of one project, and the annotations on them and on their root spans."""

import base64
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any

import httpx
from phoenix.client import Client
from phoenix.client.resources.traces import TraceAnnotationData
from phoenix.client.utils.config import get_base_url, get_env_client_headers
from phoenix.client.utils.id_handling import is_node_id

from kappaloop.core.errors import PlatformError
from kappaloop.platforms.address import Address
from kappaloop.platforms.base import Platform, Refusal
from kappaloop.platforms.scores import STAMP, Listed, Posting, Score

_TIMEOUT = 120
# The most that Phoenix gives in one reply.
_ROWS_PER_REPLY = 1000
# How the identifier starts if a person who was logged in gave an annotation in the browser.
_FROM_THE_BROWSER = "px-app:"


class Phoenix(Platform):
    """A trace's handle is the id of its root span.

    The client cannot give a list page by page, or read or delete a trace's annotations. Those requests go straight to
    Phoenix's REST routes, on the client's connection.
    """

    title = "Phoenix"
    address_variable = "PHOENIX_COLLECTOR_ENDPOINT (or PHOENIX_ENDPOINT)"
    key_variables = ("PHOENIX_API_KEY", "PHOENIX_CLIENT_HEADERS")

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._http = self.ask(
            lambda: httpx.Client(base_url=get_base_url(), headers=get_env_client_headers(), timeout=_TIMEOUT)
        )
        self._client = Client(http_client=self._http)
        try:
            self._project = self._find_project()
        except PlatformError:
            self.close()
            raise

    def listing(self) -> Iterator[Sequence[Listed]]:
        bounds = zip(("start_time", "end_time"), self.address.period, strict=True)
        query = {key: moment.isoformat() for key, moment in bounds if moment}
        # These spans are outlines, with no text.
        for page in self._pages("traces", **query, order="desc", include_spans=True, limit=self.page_size):
            yield list(map(_listed, page))

    def fetch(self, traces: Sequence[Listed]) -> Mapping[str, Sequence[Any]]:
        spans = defaultdict[str, list[Any]](list)
        for span in self._rows("spans", trace_id=[each.id for each in traces]):
            spans[span["context"]["trace_id"]].append(_with_metadata(span))
        return spans

    def scores(self, traces: Sequence[Listed]) -> Sequence[Score]:
        by_id, by_root = {each.id: each for each in traces}, {each.handle: each for each in traces}
        on_traces = self._rows("trace_annotations", trace_ids=list(by_id), exclude_annotation_names="note")
        of_spans = partial(self._client.spans.get_span_annotations, project_identifier=self._project, timeout=_TIMEOUT)
        on_roots = self.ask(partial(of_spans, span_ids=by_root))
        scores = [_score(by_id[each["trace_id"]], each) for each in on_traces]
        scores += [_score(by_root[each["span_id"]], each) for each in on_roots]
        return [each for each in scores if each.value is not None]

    def put(self, postings: Sequence[Posting]) -> None:
        annotations = [
            TraceAnnotationData(
                trace_id=each.trace.id,
                name=each.name,
                annotator_kind="LLM",
                result={"score": each.score, "label": each.outcome, "explanation": each.reason},
                metadata=dict(each.metadata),
                identifier=_identifier(each.trace, each.model),
            )
            for each in postings
        ]
        self.ask(partial(self._client.traces.log_trace_annotations, trace_annotations=annotations, sync=True))

    def delete(self, scores: Sequence[Score]) -> None:
        for score in scores:
            only = {"name": score.name, "identifier": _identifier(score.trace, score.metadata["model"])}
            # `delete_all` means at any time. The name and the identifier still choose what goes.
            self.ask(partial(self._send, "DELETE", "trace_annotations", only | {"delete_all": True}))
        # Phoenix reports success when it has passed over an annotation of another user.
        deleted, traces = {each.handle for each in scores}, list({each.trace for each in scores})
        if left := [each for each in self.scores(traces) if each.handle in deleted]:
            raise PlatformError(
                f"{self.address}: Phoenix kept an outdated verdict on trace {left[0].trace.id}. "
                "Set PHOENIX_API_KEY to the key that wrote it, or to a system key."
            )

    def refusal(self, error: Exception) -> Refusal | None:
        if isinstance(error, httpx.HTTPStatusError):
            return Refusal(error.response.status_code, error.response.headers.get("Retry-After"))
        return Refusal(None) if isinstance(error, httpx.TransportError) else None

    def close(self) -> None:
        self._http.close()

    def _find_project(self) -> str:
        """Its id, since a name with a slash cannot stand in a route."""
        ids = {each["name"]: each["id"] for each in self.ask(self._client.projects.list)}
        name = self.address.name
        if name in ids or name in ids.values():
            return ids.get(name, name)
        raise self.no_such_project(list(ids))

    def _rows(self, route: str, **query: Any) -> Iterator[Any]:
        return chain.from_iterable(self._pages(route, **query, limit=_ROWS_PER_REPLY))

    def _pages(self, route: str, **query: Any) -> Iterator[list[Any]]:
        while True:
            reply = self.ask(lambda: self._send("GET", route, query).json())
            cursor = query["cursor"] = reply["next_cursor"]
            # Older servers sort traces by their start, but go on from a row number, and so skip those that overlap.
            if cursor and is_node_id(cursor, "Trace"):
                raise PlatformError(
                    f"{self.address}: this version of Phoenix can skip traces between pages. Upgrade it to 20.26."
                )
            yield reply["data"]
            if not cursor:
                return

    def _send(self, method: str, route: str, query: Mapping[str, Any]) -> httpx.Response:
        return self._http.request(method, f"v1/projects/{self._project}/{route}", params=query).raise_for_status()


def _listed(trace: Mapping[str, Any]) -> Listed:
    """A span arrives when it ends. One whose parent is missing is no root, though Phoenix's pages show it as one."""
    root = next((span["span_id"] for span in trace["spans"] if not span["parent_id"]), None)
    return Listed(trace["trace_id"], is_running=root is None, handle=root)


def _with_metadata(span: dict[str, Any]) -> dict[str, Any]:
    """Phoenix takes the attribute `metadata` apart, into one for each of its keys."""
    attributes = span["attributes"]
    paths = (key.split(".") for key in attributes if key.startswith("metadata."))
    if metadata := {path[1]: attributes[".".join(path)] for path in paths if len(path) == 2}:
        attributes.setdefault("metadata", metadata)
    return span


def _identifier(trace: Listed, model: str) -> str:
    """Phoenix replaces an annotation of the same name and identifier, and deletes by those across a whole project."""
    return f"{STAMP}:{model}:{trace.id}"


def _score(trace: Listed, annotation: Mapping[str, Any]) -> Score:
    result = annotation.get("result") or {}
    return Score(
        trace=trace,
        name=annotation["name"],
        # A person picks the label. The number that comes with it, such as 1 for "good", is not on the judge's scale.
        value=result.get("label") or result.get("score"),
        comment=result.get("explanation") or "",
        by_a_person=annotation["annotator_kind"] == "HUMAN",
        author=_author(annotation),
        metadata=annotation.get("metadata") or {},
        created_at=datetime.fromisoformat(annotation["created_at"]).timestamp(),
        updated_at=datetime.fromisoformat(annotation["updated_at"]).timestamp(),
        handle=annotation["id"],
    )


def _author(annotation: Mapping[str, Any]) -> str | None:
    """A program that uploads several people's labels with one key tells them apart by the identifier.

    Only an admin may read the names of users, so a user goes by number.
    """
    identifier: str = annotation.get("identifier") or ""
    if identifier and not identifier.startswith(_FROM_THE_BROWSER):
        return identifier
    user = annotation.get("user_id")
    return f"phoenix-user-{base64.b64decode(user).decode().removeprefix('User:')}" if user else None


PLATFORM = Phoenix
