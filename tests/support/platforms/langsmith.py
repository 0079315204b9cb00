"""A stand-in for LangSmith's server, after its API reference. The real one is not public."""

import json
import re
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import get_args

from flask import request
from langsmith import Client, RunTree
from langsmith.types.run_query_v2_params import RunQueryV2Params
from langsmith.types.run_select_field import RunSelectField

from tests.support.platforms import Seen
from tests.support.platforms.stand_in import StandIn, page_of, require

KEY = "the-platform-key"
FEEDBACK_KEYS = {
    *("id", "key", "score", "value", "comment", "feedback_source", "created_at", "modified_at"),
    *("session_id", "trace_id", "run_id", "start_time", "extend_trace_retention"),
}


@contextmanager
def running():
    with Host().serving() as host:
        info = {"version": "0.18.0"}
        host.tracer = Client(host.url, api_key=KEY, auto_batch_tracing=False, info=info, omit_traced_runtime_info=True)
        yield host
        host.tracer.close()


class Host(StandIn):
    """`on_same_id` is what becomes of feedback with a known id, which is not documented: refuse, replace or ignore."""

    def __init__(self):
        super().__init__()
        self.app.before_request(lambda: require(request.headers.get("X-API-Key") == KEY, "Invalid token", 401))
        self.app.post("/runs")(self._create_run)
        self.app.patch("/runs/<run_id>")(self._update_run)
        self.app.get("/api/<any(v1, v2):version>/sessions")(self._list_projects)
        self.app.post("/api/v2/runs/query")(self._query)
        self.app.get("/api/v1/feedback")(self._list_feedback)
        self.app.post("/feedback")(self._create_feedback)
        self.app.post("/api/v1/feedback")(self._create_feedback)
        self.app.patch("/api/v1/feedback/<feedback_id>")(self._update_feedback)
        self.app.delete("/api/v1/feedback/<feedback_id>")(self._delete_feedback)

    def environment(self, url):
        return {"LANGSMITH_ENDPOINT": url, "LANGSMITH_API_KEY": KEY}

    def new_project(self):
        self.reset()
        self.project = {"id": str(uuid.uuid4()), "name": "support desk", "start_time": _now()}
        self.runs, self.feedback, self.on_same_id, self.versions = {}, {}, "refuse", {"v1", "v2"}
        return "langsmith://support desk"

    def record(self, *runs):
        return list(map(self._run, runs))

    def label(self, trace_id, name, value, by, **more):
        key = str(uuid.uuid5(uuid.UUID(trace_id), f"{name} {by}"))
        feedback = {"id": key, "run_id": trace_id, "key": name, "value" if isinstance(value, str) else "score": value}
        source = {"type": "app", "metadata": None, "user_id": by}
        created = self.feedback.get(key, {}).get("created_at", _now())
        self.feedback[key] = feedback | {"feedback_source": source, "created_at": created, "modified_at": _now()} | more

    def send(self, trace_id, name, value):
        """Give a score as an application does, through the SDK."""
        self.tracer.create_feedback(trace_id, name, score=value, session_id=self.project["id"])

    def verdicts(self, trace_id):
        """The last paragraph of a comment has the metadata."""
        seen = []
        for each in self.feedback.values():
            if (each["run_id"], each["feedback_source"]["type"]) == (trace_id, "model"):
                reason, facts = each["comment"].rsplit("\n\n", 1)
                seen.append(Seen(each["key"], each["score"], reason, dict(re.findall(r"(\w+): (.*)", facts))))
        return seen

    def _run(self, run):
        messages = run.messages
        root = RunTree(
            name="support",
            inputs={"messages": messages[:1]},
            extra={"metadata": {"revision_id": "1.4"} | ({"thread_id": run.session} if run.session else {})},
            project_name=self.project["name"],
            ls_client=self.tracer,
        )
        root.post()

        def step(name, kind, inputs, outputs):
            child = root.create_child(name, kind, inputs=inputs)
            child.end(outputs=outputs)
            child.post()

        step("chat", "llm", {"messages": messages[:1]}, {"choices": [{"message": messages[1]}]})
        if not run.is_running:
            step("find_order", "tool", {"order": run.order}, {"output": "shipped"})
            step("chat", "llm", {"messages": messages[:3]}, {"choices": [{"message": messages[3]}]})
            root.end(outputs={"output": run.answer})
            root.patch()
        return str(root.trace_id)

    def _create_run(self):
        self.runs[request.json["id"]] = request.json
        return {}, 202

    def _update_run(self, run_id):
        self.runs[run_id] |= {key: value for key, value in request.json.items() if value is not None}
        return {}, 202

    def _list_projects(self, version):
        require(version in self.versions, "Not Found", 404)
        found = [self.project] if request.args.get("name") in (None, self.project["name"]) else []
        return found if version == "v1" else {"items": found, "next_cursor": None}

    def _query(self):
        query, now = request.json, datetime.now(UTC)
        selects, size = query.get("selects", []), query.get("page_size", 100)
        require(query.keys() <= RunQueryV2Params.__annotations__.keys(), "Unknown parameter")
        require(query.get("project_ids") == [self.project["id"]], "No such project", 404)
        require(set(selects) <= set(get_args(RunSelectField)) and 1 <= size <= 1000, "Invalid request")
        since = datetime.fromisoformat(query.get("min_start_time", (now - timedelta(days=1)).isoformat()))
        until = datetime.fromisoformat(query.get("max_start_time", now.isoformat()))
        require(timedelta(0) < until - since <= timedelta(days=401), "The window can span at most 401 days")
        rows = [_stored(run) for run in self.runs.values() if since <= _start(run) < until]
        rows = [each for each in rows if query.get("is_root") in (None, each["is_root"])]
        if "filter" in query:
            ids = re.fullmatch(r"in\(trace_id, (\[.*\])\)", query["filter"])
            require(ids, "Unsupported filter", 501)
            rows = [each for each in rows if each["trace_id"] in json.loads(ids[1])]
        rows, cursor = page_of(sorted(rows, key=_start, reverse=True), size, query.get("cursor"))
        fields = ["id", *map(str.lower, selects)]
        return {"items": [{field: each.get(field) for field in fields} for each in rows], "next_cursor": cursor}

    def _list_feedback(self):
        query = request.args
        limit = int(query.get("limit", 100))
        require(query.keys() <= {"run", "limit", "offset"} and 1 <= limit <= 100, "Invalid request", 422)
        rows = [each for key, each in self.feedback.items() if key not in self.unlisted]
        return page_of([each for each in rows if each["run_id"] in query.getlist("run")], limit, query["offset"])[0]

    def _create_feedback(self):
        given = request.json
        require(FEEDBACK_KEYS >= given.keys() >= {"key", "session_id", "run_id"}, "Invalid feedback", 422)
        require(round(given["score"], 4) == given["score"], "A score has at most 4 decimal places", 422)
        key = str(uuid.UUID(given["id"]))
        require(key not in self.feedback or self.on_same_id != "refuse", "Feedback already exists", 409)
        if key not in self.feedback or self.on_same_id == "replace":
            self.feedback[key] = given | {"created_at": _now(), "modified_at": _now()}
        if self.is_behind:
            self.unlisted.add(key)
        return self.feedback[key]

    def _update_feedback(self, feedback_id):
        require(feedback_id in self.feedback, "Feedback not found", 404)
        changes = {key: value for key, value in request.json.items() if key in ("score", "value", "comment")}
        self.feedback[feedback_id] |= changes | {"modified_at": _now()}
        return self.feedback[feedback_id]

    def _delete_feedback(self, feedback_id):
        require(self.feedback.pop(feedback_id, None), "Feedback not found", 404)
        return {}


def _now():
    return datetime.now(UTC).replace(tzinfo=None).isoformat()


def _start(run):
    return datetime.fromisoformat(run["start_time"])


def _stored(run):
    """A run as a query gives it, from the run as the tracer sent it."""
    ancestors = [part.partition("Z")[2] for part in run["dotted_order"].split(".")[:-1]]
    metadata = run["extra"].get("metadata", {})
    return run | {
        "run_type": run["run_type"].upper(),
        "status": "ERROR" if run.get("error") else "SUCCESS" if run.get("end_time") else "PENDING",
        "parent_run_ids": ancestors,
        "is_root": not ancestors,
        "metadata": metadata,
        "thread_id": metadata.get("thread_id"),
    }
