"""The few requests that kappaloop makes of Label Studio. Each failure becomes one clear line."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, urljoin

import httpx
from label_studio_sdk import LabelStudio
from label_studio_sdk.core.api_error import ApiError
from label_studio_sdk.core.parse_error import ParsingError
from label_studio_sdk.core.request_options import RequestOptions

from kappaloop.core.errors import StudioError
from kappaloop.core.form import Form

_TIMEOUT = httpx.Timeout(600, connect=10)
# The SDK would send a failed POST again, and the server may have acted on the first.
_ONCE: RequestOptions = {"max_retries": 0}
_PAGE_SIZE = 500
_JOB_SECONDS = 1800
_POLL_SECONDS = 1.0
_INSTRUCTIONS = (
    "Read the task and the plan, and rate the plan before you read on. Then read the steps, and answer the rest. "
    "Work alone, and choose Cannot tell rather than guess."
)
_PAIR_INSTRUCTIONS = "Read both runs of the task. Which one stands on the left is random. Work alone."


@dataclass(frozen=True)
class Address:
    """A server and its token. `is_local` marks the one that `kappaloop studio` runs."""

    url: str
    token: str = field(repr=False)
    is_local: bool = False


class TaskOverlap(NamedTuple):
    """How many people a task waits for, which Label Studio calls its `overlap`, and how many `answers` it has."""

    id: int
    item: str
    overlap: int
    answers: int


class Studio:
    """A connection to one server."""

    def __init__(self, address: Address, http: httpx.Client) -> None:
        self.url = address.url
        self._http = http
        self._sdk = LabelStudio(  # type: ignore[no-untyped-call]
            base_url=address.url, api_key=address.token, httpx_client=http, timeout=_TIMEOUT.read
        )

    def invite_link(self) -> str:
        response = self._http.get(f"{self.url}/api/invite", headers=self._sdk.get_auth_headers())
        if not response.is_success:
            raise ApiError(status_code=response.status_code)
        return urljoin(self.url, str(response.json()["invite_url"]))

    def find_project(self, form: Form) -> int | None:
        """The number of the form's project on this server, or None. It is recognised by the form's key."""
        if form.project is None:
            candidates = list(self._sdk.projects.list(title=form.key))
        else:
            try:
                candidates = [self._sdk.projects.get(form.project)]
            except ApiError as error:
                if error.status_code != httpx.codes.NOT_FOUND:
                    raise
                self._sdk.users.whoami()  # Another kind of server also answers 404.
                return None
        return next((each.id for each in candidates if form.key in f"{each.label_config}{each.title}"), None)

    def create_project(self, form: Form, label_config: str) -> int:
        name = f"Sample {form.sample}{' disputes' if form.adjudication else ''}"
        project = self._sdk.projects.create(
            title=f"{'Pairs' if form.pair_judges else name} ({form.key})",
            label_config=label_config,
            expert_instruction=_PAIR_INSTRUCTIONS if form.pair_judges else _INSTRUCTIONS,
            maximum_annotations=1,
            overlap_cohort_percentage=100,
            show_collab_predictions=False,
            enable_empty_annotation=False,
            request_options=_ONCE,
        )
        return int(project.id or 0)

    def task_count(self, project: int) -> int:
        return self._sdk.projects.get(project).task_number or 0

    def task_fields(self, project: int) -> Iterator[tuple[int, dict[str, Any], bool]]:
        """Each task's id and data, and whether anybody has worked on it."""
        for task in self._tasks(project, "id,data,total_annotations,cancelled_annotations"):
            yield task.id, task.data, bool(task.total_annotations or task.cancelled_annotations)

    def task_overlaps(self, project: int) -> Iterator[TaskOverlap]:
        for task in self._tasks(project, "id,data,overlap,total_annotations"):
            yield TaskOverlap(task.id, str(task.data.get("item")), task.overlap, task.total_annotations or 0)

    def set_overlap(self, task: TaskOverlap, people: int) -> None:
        # The server does not work out again whether the task is finished.
        self._sdk.tasks.update(str(task.id), overlap=people, is_labeled=task.answers >= people)

    def drop_own_share(self, project: int) -> None:
        """Stop the server from choosing which tasks go to two people, as it did in the projects of earlier releases."""
        if (self._sdk.projects.get(project).overlap_cohort_percentage or 100) < 100:
            self._sdk.projects.update(project, maximum_annotations=1, overlap_cohort_percentage=100)

    def add_tasks(self, project: int, tasks: Sequence[dict[str, Any]]) -> None:
        """Return once the tasks are in the project. Enterprise only queues them at first."""
        request: list[Any] = [{"data": data} for data in tasks]
        if job := self._sdk.projects.import_tasks(project, request=request, request_options=_ONCE).import_:
            self._await(
                f"import {job} into project {project}", lambda: self._sdk.projects.imports.get(project, job).status
            )

    def delete_task(self, task: int) -> None:
        self._sdk.tasks.delete(str(task))

    def export(self, project: int) -> object:
        """Every task with its annotations, skips and drafts, in one document."""
        exports = self._sdk.projects.exports
        if self._sdk.versions.get().edition != "Enterprise":
            return json.loads(b"".join(exports.download_sync(project, export_type="JSON", download_all_tasks=True)))
        # Enterprise exports only through a snapshot. Each holds every trace's text, so none is left behind.
        whole_drafts: Any = {"drafts": {"only_id": False}}
        snapshot = exports.create(project, serialization_options=whole_drafts, request_options=_ONCE).id or 0
        try:
            self._await(f"export {snapshot} of project {project}", lambda: exports.get(project, snapshot).status)
            return json.loads(b"".join(exports.download(project, snapshot, export_type="JSON")))
        finally:
            with suppress(ApiError, httpx.HTTPError):  # Failing to tidy up must not lose the answers.
                exports.delete(project, snapshot, request_options=_ONCE)

    def accounts(self) -> dict[int, str]:
        return {user.id: user.email.casefold() for user in self._sdk.users.list() if user.id and user.email}

    def _tasks(self, project: int, fields: str) -> Iterable[Any]:
        return self._sdk.tasks.list(project=project, fields="task_only", include=fields, page_size=_PAGE_SIZE)

    def _await(self, job: str, status_now: Callable[[], object]) -> None:
        """Wait for a job in the server's queue. Why it failed is left out, since that can echo a task."""
        server = f"Label Studio at {self.url}"
        deadline = time.monotonic() + _JOB_SECONDS
        while (status := status_now()) != "completed":
            if status == "failed":
                raise StudioError(f"{server} failed {job}. Look at its log, then run this again.")
            if time.monotonic() > deadline:
                raise StudioError(
                    f"{server} has not finished {job} in {_JOB_SECONDS // 60} minutes. "
                    "Check that its workers are running, then run this again."
                )
            time.sleep(_POLL_SECONDS)


@contextmanager
def connect(address: Address) -> Iterator[Studio]:
    # A proxy from the environment would be handed the local server's token and traces.
    with httpx.Client(timeout=_TIMEOUT, trust_env=not address.is_local, follow_redirects=True) as http:
        http.event_hooks["response"].append(partial(_check_redirect, address))
        try:
            yield Studio(address, http)
        except (ApiError, ParsingError, httpx.HTTPError, json.JSONDecodeError) as error:
            raise StudioError(_explain(error, address)) from None


def _check_redirect(address: Address, response: httpx.Response) -> None:
    """Refuse a redirect to another origin, or one that would turn a write into a read.

    httpx would only drop the token from the headers, and a request's body can hold the token or traces.
    """
    if not response.has_redirect_location:
        return
    asked = response.request.url
    try:
        target = asked.join(response.headers["Location"])
    except (httpx.InvalidURL, ValueError):
        raise ApiError(status_code=response.status_code) from None
    keeps_method = response.request.method == "GET" or response.status_code in {307, 308}
    if keeps_method and (target.scheme, target.netloc) == (asked.scheme, asked.netloc):
        return
    # Only the front page is named: the rest of a sign-in address can hold a secret.
    route = asked.path.removeprefix(httpx.URL(address.url).path.rstrip("/"))
    prefix = target.path.removesuffix(route) if target.path.endswith(route) else ""
    front_page = f"{target.scheme}://{target.netloc.decode()}{quote(prefix)}"
    raise StudioError(
        f"{address.url} redirects to {front_page}, and the request was not sent on. If Label Studio is there, set "
        "LABEL_STUDIO_URL to that address. If it is a sign-in page, use an address that reaches the API without it."
    )


def _explain(error: Exception, address: Address) -> str:
    """Describe a failed request, and what to do about it.

    The server's own words are left out, since they can echo a task or a token.
    """
    server = f"Label Studio at {address.url}"
    status = getattr(error, "status_code", None) or 0
    if isinstance(error, httpx.HTTPError):
        fix = "Run `kappaloop studio`" if address.is_local else "Check LABEL_STUDIO_URL and the server"
        return f"{server} does not answer ({type(error).__name__}). {fix}, then run this again."
    if status in {401, 403}:
        fix = "Copy a current one from its Account & Settings page into LABEL_STUDIO_API_KEY, and set LABEL_STUDIO_URL."
        return f"{server} refused the token. {fix}"
    if status >= 400 and status not in {404, 405}:
        return f"{server} failed a request with status {status}. Look at its log, then run this again."
    return f"{address.url} does not answer as Label Studio does. Set LABEL_STUDIO_URL to the address of its front page."
