"""MLflow: the traces of one experiment, and their feedback."""

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

# MLflow reads these as it is imported. Its own retries would keep a user waiting for four minutes.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")

import mlflow
from mlflow.entities import AssessmentSource, Feedback, Trace, TraceState
from mlflow.exceptions import MlflowException, RestException
from mlflow.tracing.client import TracingClient
from requests import RequestException
from requests.exceptions import RetryError

from kappaloop.core.errors import PlatformError
from kappaloop.core.period import milliseconds
from kappaloop.platforms.address import Address
from kappaloop.platforms.base import Platform, Refusal
from kappaloop.platforms.scores import STAMP, Listed, Posting, Score


class MLflow(Platform):
    title = "MLflow"
    address_variable = "MLFLOW_TRACKING_URI"
    key_variables = ("MLFLOW_TRACKING_TOKEN", "MLFLOW_TRACKING_PASSWORD")

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        if problem := _problem_with_server():
            raise PlatformError(f"{address}: {problem}")
        logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)
        self._client = self.ask(TracingClient)
        self._experiment = self._find_experiment()

    def listing(self) -> Iterator[Sequence[Listed]]:
        since, until = (milliseconds(moment) for moment in self.address.period)
        bounds = [f"timestamp_ms {sign} {time}" for sign, time in ((">=", since), ("<", until)) if time is not None]
        search = partial(
            self._client.search_traces,
            locations=[self._experiment],
            filter_string=" AND ".join(bounds) or None,
            order_by=["timestamp_ms DESC"],
            max_results=self.page_size,
            include_spans=False,
        )
        token = None
        while True:
            page = self.ask(partial(search, page_token=token))
            yield [Listed(each.info.trace_id, each.info.state == TraceState.IN_PROGRESS) for each in page]
            if not (token := page.token):
                return

    def fetch(self, traces: Sequence[Listed]) -> Mapping[str, Sequence[Any]]:
        fetched = self.ask(partial(self._client.batch_get_traces, [each.id for each in traces]))
        return {each.info.trace_id: [_record(each)] for each in fetched if each.data.spans}

    def scores(self, traces: Sequence[Listed]) -> Sequence[Score]:
        headers = self.ask_each(traces, lambda trace: self._client.get_trace_info(trace.id))
        return [
            _score(trace, each)
            for trace, header in zip(traces, headers, strict=True)
            for each in header.assessments
            if isinstance(each, Feedback) and _stands(each)
        ]

    def put(self, postings: Sequence[Posting]) -> None:
        def write(posting: Posting) -> None:
            feedback = Feedback(
                name=posting.name,
                value=posting.score,
                rationale=posting.reason,
                source=AssessmentSource(source_type="LLM_JUDGE", source_id=posting.model),
                metadata=dict(posting.metadata),
            )
            if posting.replaces:
                self._client.update_assessment(posting.trace.id, posting.replaces.handle, feedback)
            else:
                self._client.log_assessment(posting.trace.id, feedback)

        self.ask_each(postings, write)

    def delete(self, scores: Sequence[Score]) -> None:
        self.ask_each(scores, lambda score: self._client.delete_assessment(score.trace.id, score.handle))

    def refusal(self, error: Exception) -> Refusal | None:
        cause = error.__cause__ or error.__context__
        if isinstance(cause, RetryError):
            return Refusal(429 if "429 error" in str(cause) else 503)
        if isinstance(cause, RequestException) and not isinstance(cause, ValueError):
            return Refusal(None)
        if isinstance(error, RestException) or (isinstance(error, MlflowException) and "error code" in str(error)):
            return Refusal(error.get_http_status_code())
        return None

    def _find_experiment(self) -> str:
        store, name = self._client.store, self.address.name
        if named := self.ask(partial(store.get_experiment_by_name, name)):
            return str(named.experiment_id)
        known = self.ask(partial(store.search_experiments, max_results=1000))
        if name in (each.experiment_id for each in known):
            return name
        raise self.no_such_project([each.name for each in known])


def _problem_with_server() -> str | None:
    """Where it finds no server, MLflow would make an empty store, or take the address for a folder."""
    if not mlflow.is_tracking_uri_set():
        return "set MLFLOW_TRACKING_URI to the address of your MLflow server."
    uri = mlflow.get_tracking_uri()
    if re.match(r"[\w.-]+:\d+(/|$)", uri):
        return "start MLFLOW_TRACKING_URI with http:// or https://."
    if uri.startswith("http") and "#" in uri:
        return "MLFLOW_TRACKING_URI names a page of MLflow's site. Remove the # and all that follows it."
    database = re.match(r"sqlite:///(?!file:)([^?]+)", uri)
    if database and not any(Path(name).exists() for name in (database[1], unquote(database[1]))):
        return f"MLFLOW_TRACKING_URI names {database[1]}, and there is no such file. A full path takes sqlite:////."
    return None


def _record(trace: Trace) -> dict[str, Any]:
    """Feedback is no part of a run. An expectation is: it holds the expected answer."""
    trace.info.assessments = [each for each in trace.info.assessments if not isinstance(each, Feedback)]
    record: dict[str, Any] = trace.to_dict()
    return record


def _stands(feedback: Feedback) -> bool:
    """Overridden feedback stays on a trace, marked as not valid. A verdict of ours must not then be written anew."""
    return feedback.valid is not False or STAMP in (feedback.metadata or {})


def _score(trace: Listed, feedback: Feedback) -> Score:
    value, source = feedback.value, feedback.source
    # What MLflow records when `log_feedback` or `override_feedback` is given no source.
    is_unsigned = (source.source_type, source.source_id) == ("CODE", "default")
    return Score(
        trace=trace,
        name=feedback.name,
        value=value if value is None or isinstance(value, str | int | float) else str(value),
        comment=feedback.rationale or "",
        by_a_person=None if is_unsigned else source.source_type == "HUMAN",
        author=None if is_unsigned else source.source_id,
        metadata=feedback.metadata or {},
        created_at=feedback.create_time_ms / 1000,
        updated_at=feedback.last_update_time_ms / 1000,
        handle=feedback.assessment_id,
    )


PLATFORM = MLflow
