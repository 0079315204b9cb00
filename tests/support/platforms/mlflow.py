"""A real MLflow server on loopback."""

import os
import uuid
from contextlib import contextmanager, nullcontext
from tempfile import TemporaryDirectory

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import mlflow
from mlflow.entities import AssessmentSource, Feedback

from tests.support.environments import environment_with
from tests.support.platforms import Seen, serving
from tests.support.ports import free_port


@contextmanager
def running(data=None):
    """`data` is a folder for the database to stay in."""
    python, port = environment_with("mlflow", "mlflow>=3.18,<4"), free_port()
    options = ["--host=127.0.0.1", f"--port={port}", "--workers=1", "--backend-store-uri=sqlite:///mlflow.db"]
    env = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    url = f"http://127.0.0.1:{port}"
    with (
        nullcontext(data) if data else TemporaryDirectory() as folder,
        serving([python, "-m", "mlflow", "server", *options], f"{url}/health", cwd=folder, env=env),
    ):
        yield Host(url)


class Host:
    def __init__(self, url):
        self.url = url

    def environment(self, url):
        return {"MLFLOW_TRACKING_URI": url, "MLFLOW_TRACKING_TOKEN": "the-platform-key"}

    def new_project(self, name=None):
        self.name = name or f"support desk {uuid.uuid4().hex[:8]}"
        self.experiment = mlflow.MlflowClient(self.url).create_experiment(self.name)
        return f"mlflow://{self.name}"

    def record(self, *runs):
        with self._as_the_agent():
            ids = list(map(self._run, runs))
            mlflow.flush_trace_async_logging()
        return ids

    def label(self, trace_id, name, value, by):
        with self._as_the_agent():
            earlier = [each for each in self._feedback(trace_id) if (each.name, each.source.source_id) == (name, by)]
            if earlier:
                mlflow.update_assessment(trace_id, earlier[0].assessment_id, Feedback(name=name, value=value))
            else:
                source = AssessmentSource(source_type="HUMAN", source_id=by)
                mlflow.log_feedback(trace_id=trace_id, name=name, value=value, source=source)

    def override(self, trace_id, name, value):
        """As a person does from a notebook, without saying who they are."""
        with self._as_the_agent():
            (standing,) = (each for each in self._feedback(trace_id) if each.name == name and each.valid)
            mlflow.override_feedback(trace_id=trace_id, assessment_id=standing.assessment_id, value=value)

    def verdicts(self, trace_id):
        given = (each for each in self._feedback(trace_id) if each.source.source_type != "HUMAN")
        return [Seen(each.name, each.value, each.rationale, each.metadata) for each in given]

    def _feedback(self, trace_id):
        trace = mlflow.MlflowClient(self.url).get_trace(trace_id, display=False)
        return [each for each in trace.info.assessments if isinstance(each, Feedback)]

    @contextmanager
    def _as_the_agent(self):
        """MLflow's tracer takes its server from the environment, which tests point at a relay."""
        before = dict(os.environ)
        try:
            mlflow.set_tracking_uri(self.url)
            mlflow.set_experiment(experiment_id=self.experiment)
            yield
        finally:
            mlflow.set_tracking_uri(None)
            os.environ.clear()
            os.environ.update(before)

    def _run(self, run):
        messages = run.messages
        root = mlflow.start_span_no_context(
            "support",
            span_type="AGENT",
            inputs={"messages": messages[:1]},
            metadata={"mlflow.trace.session": run.session} if run.session else None,
        )

        def span(name, kind, inputs, outputs):
            mlflow.start_span_no_context(name, span_type=kind, parent_span=root, inputs=inputs).end(outputs)

        span("chat", "CHAT_MODEL", {"messages": messages[:1]}, {"choices": [{"message": messages[1]}]})
        if not run.is_running:
            span("find_order", "TOOL", {"order": run.order}, "shipped")
            span("chat", "CHAT_MODEL", {"messages": messages[:3]}, {"choices": [{"message": messages[3]}]})
            root.end(run.answer)
        return root.trace_id
