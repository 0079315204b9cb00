"""A stand-in for Langfuse's server, after its API reference. The real one needs four other services."""

import gzip
import json
import re
import time
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime

from flask import request
from langfuse import Langfuse, propagate_attributes
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider

from tests.support.platforms import Seen
from tests.support.platforms.stand_in import StandIn, page_of, require

KEYS = {"public_key": "pk-support", "secret_key": "the-platform-key"}
OBSERVATION_GROUPS = {
    "core": ["id", "traceId", "startTime", "endTime", "projectId", "parentObservationId", "type"],
    "basic": ["name", "level", "statusMessage", "version", "environment", "sessionId", "isRootObservation"],
    "io": ["input", "output"],
    "metadata": ["metadata"],
    "model": ["model"],
    "usage": ["usageDetails"],
    "trace_context": ["release"],
}
SCORE_GROUPS = {
    "core": ["id", "projectId", "name", "value", "dataType", "source", "timestamp", "environment"],
    "details": ["comment", "metadata"],
    "subject": ["subject"],
    "annotation": ["authorUserId"],
}
SCORE_KEYS = {"id", "traceId", "observationId", "name", "value", "dataType", "comment", "metadata", "environment"}


@contextmanager
def running():
    with Host().serving() as host:
        host.tracer = Langfuse(**KEYS, base_url=host.url, tracer_provider=TracerProvider(), release="1.4")
        yield host
        host.tracer.shutdown()


class Host(StandIn):
    """With `has_gaps`, an empty page comes before each page of observations. Scores named in `rejects` get a 207."""

    def __init__(self):
        super().__init__()
        self.app.config["MAX_CONTENT_LENGTH"] = 2**20
        self.app.before_request(self._authorise)
        self.app.post("/api/public/otel/v1/traces")(self._ingest)
        self.app.get("/api/public/v2/observations")(self._list_observations)
        self.app.get("/api/public/v3/scores")(self._list_scores)
        self.app.post("/api/public/scores")(self._create_scores)
        self.app.delete("/api/public/scores/<score_id>")(self._delete_score)

    def environment(self, url):
        return {"LANGFUSE_BASE_URL": url, **{f"LANGFUSE_{name.upper()}": key for name, key in KEYS.items()}}

    def new_project(self):
        self.reset()
        self.observations, self.scores, self.has_gaps, self.rejects = [], {}, False, set()
        return "langfuse://"

    def record(self, *runs):
        ids = list(map(self._run, runs))
        self.tracer.flush()
        return ids

    def root(self, trace_id):
        return next(each for each in self.observations if each["traceId"] == trace_id and each["isRootObservation"])

    def label(self, trace_id, name, value, by, **more):
        score = {"id": f"{trace_id}-{name}-{by}", "traceId": trace_id, "name": name, "value": value}
        self._keep(score | {"source": "ANNOTATION", "authorUserId": by} | more)

    def send(self, trace_id, name, value):
        """Give a score as an application does, through the SDK."""
        self.tracer.create_score(trace_id=trace_id, name=name, value=value)
        self.tracer.flush()

    def verdicts(self, trace_id):
        given = (each for each in self.scores.values() if (each["traceId"], each["source"]) == (trace_id, "API"))
        return [Seen(each["name"], each["value"], each["comment"], each["metadata"]) for each in given]

    def _run(self, run):
        messages = run.messages
        with propagate_attributes(session_id=run.session):
            root = self.tracer.start_observation(name="support", as_type="agent", input=messages[:1])

            def step(name, kind, given, output, **more):
                span = root.start_observation(name=name, as_type=kind, input=given, output=output, **more)
                if kind == "generation":  # Times are to the millisecond, and no model answers within one.
                    time.sleep(0.002)
                span.end()

            model = {"model": "small", "usage_details": {"input": 30, "output": 7}}
            step("chat", "generation", messages[:1], messages[1], **model)
            if not run.is_running:
                step("find_order", "tool", {"order": run.order}, "shipped")
                step("chat", "generation", messages[:3], messages[3], **model)
                root.update(output=run.answer).end()
        return root.trace_id

    def _authorise(self):
        given = request.authorization
        require(given and [given.username, given.password] == [*KEYS.values()], "Invalid credentials", 401)

    def _ingest(self):
        body = gzip.decompress(request.data) if request.content_encoding == "gzip" else request.data
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.observations += [_observation(span) for scope in resource.scope_spans for span in scope.spans]
        return b""

    def _list_observations(self):
        known = {"filter", "isRootObservation", "fromStartTime", "toStartTime", "expandMetadata"}
        query, fields, limit = _query(known, OBSERVATION_GROUPS, "basic", 1000)
        if self.has_gaps and not query.get("cursor", "").startswith("+"):
            return {"data": [], "meta": {"cursor": f"+{query.get('cursor', 0)}"}}
        rows = sorted(self.observations, key=lambda each: each["order"], reverse=True)
        if "isRootObservation" in query:
            rows = [each for each in rows if json.dumps(each["isRootObservation"]) == query["isRootObservation"]]
        for condition in json.loads(query.get("filter", "[]")):
            ids = condition.pop("value")
            require(condition == {"type": "stringOptions", "column": "traceId", "operator": "any of"}, "Bad filter")
            rows = [each for each in rows if each["traceId"] in ids]
        since = _time(query.get("fromStartTime", "2020-01-01T00Z"))
        until = _time(query.get("toStartTime", "9999-01-01T00Z"))
        rows, cursor = page_of(
            [each for each in rows if since <= each["startTime"] < until], limit, query.get("cursor")
        )
        whole = query.get("expandMetadata", "").split(",")
        cut = [{key: text if key in whole else text[:200] for key, text in each["metadata"].items()} for each in rows]
        data = [_selected(each | {"metadata": own}, fields) for each, own in zip(rows, cut, strict=True)]
        return {"data": data, "meta": {"cursor": cursor} if cursor else {}}

    def _list_scores(self):
        query, fields, limit = _query({"traceId"}, SCORE_GROUPS, "core", 100)
        rows = [each for key, each in self.scores.items() if key not in self.unlisted]
        rows = [each for each in rows if each["traceId"] in query["traceId"].split(",")]
        rows, cursor = page_of(rows, limit, query.get("cursor"))
        data = [_selected(each, [*fields, "createdAt", "updatedAt"]) for each in rows]
        return {"data": data, "meta": {"limit": limit} | ({"cursor": cursor} if cursor else {})}

    def _create_scores(self):
        require(isinstance(request.json, list), "Expected a list")
        for score in request.json:
            require(score.keys() <= {*SCORE_KEYS, "timestamp"} and score.keys() >= {"traceId", "name"}, "Bad keys")
            require(re.fullmatch(r"(?!langfuse)[a-z0-9_-]+", score.get("environment", "default")), "Bad environment")
        accepted = [each for each in request.json if each["name"] not in self.rejects]
        for score in accepted:
            self._keep({"id": uuid.uuid4().hex, "source": "API"} | score)
        if rejected := len(request.json) - len(accepted):
            return {"accepted": len(accepted), "rejected": rejected, "errors": [{"message": "Invalid score"}]}, 207
        return {"message": "Accepted"}, 202

    def _delete_score(self, score_id):
        self.scores = {key: each for key, each in dict(self.scores).items() if each["id"] != score_id}
        return {"message": "Score deletion queued successfully"}, 202

    def _keep(self, score):
        """A score replaces one with the same date, name and id."""
        now = datetime.now(UTC).isoformat()
        score = {"timestamp": now, "environment": "default", "projectId": "support", "updatedAt": now} | score
        key = _time(score["timestamp"])[:10], score["name"], score["id"]
        subject = {"kind": "trace", "id": score["traceId"]}
        if "observationId" in score:
            subject = {"kind": "observation", "id": score["observationId"], "traceId": score["traceId"]}
        self.scores[key] = score | {
            "subject": subject,
            "dataType": "CATEGORICAL" if isinstance(score["value"], str) else "NUMERIC",
            "createdAt": self.scores.get(key, {}).get("createdAt", now),
        }
        if self.is_behind:
            self.unlisted.add(key)


def _query(known, groups, default, most):
    query = request.args
    require(query.keys() <= {*known, "fields", "limit", "cursor"}, "Unknown parameter")
    names, limit = ["core", *query.get("fields", default).split(",")], int(query.get("limit", 50))
    require(groups.keys() >= set(names) and 1 <= limit <= most, "Invalid request data")
    return query, [field for name in names for field in groups[name]], limit


def _selected(row, fields):
    return {field: row.get(field) for field in fields}


def _time(text):
    """Times are kept in UTC, to the millisecond."""
    moment = datetime.fromisoformat(text)
    require(moment.tzinfo, "A time needs its offset")
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _observation(span):
    given = {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}
    own = {key.removeprefix("langfuse.observation."): value for key, value in given.items()}
    start, end = (
        datetime.fromtimestamp(each / 1e9, UTC) for each in (span.start_time_unix_nano, span.end_time_unix_nano)
    )
    return {
        "order": span.start_time_unix_nano,
        "id": span.span_id.hex(),
        "traceId": span.trace_id.hex(),
        "projectId": "support",
        "parentObservationId": span.parent_span_id.hex() or None,
        "isRootObservation": not span.parent_span_id or given.get("langfuse.internal.is_app_root", False),
        "startTime": _time(start.isoformat()),
        "endTime": _time(end.isoformat()),
        "type": own["type"].upper(),
        "name": span.name,
        "level": own.get("level", "DEFAULT"),
        "environment": given.get("langfuse.environment", "default"),
        "release": given.get("langfuse.release"),
        "sessionId": given.get("session.id", ""),
        "input": own.get("input"),
        "output": own.get("output"),
        "model": own.get("model.name"),
        "usageDetails": json.loads(own.get("usage_details", "{}")),
        "metadata": {key.removeprefix("metadata."): text for key, text in own.items() if key.startswith("metadata.")},
    }
