"""A real Phoenix server on loopback."""

import os
import time
import uuid
from contextlib import contextmanager, nullcontext
from tempfile import TemporaryDirectory

import httpx
from openinference.instrumentation import get_llm_attributes, using_session
from opentelemetry.trace import set_span_in_context
from phoenix.client import Client
from phoenix.otel import register

from tests.support.environments import environment_with
from tests.support.platforms import Seen, serving
from tests.support.ports import free_port

# Phoenix 20.26 imports a name that OpenTelemetry 1.46 removed.
_REQUIREMENTS = ("arize-phoenix>=20.26,<21", "opentelemetry-sdk>=1.45,<1.46")
# Phoenix opens its gRPC port on every interface, whatever --host says, and has no setting that turns it off.
_SERVE_WITHOUT_GRPC = """
from contextlib import nullcontext
from unittest.mock import patch
from phoenix.server.main import main
with patch("phoenix.server.app.GrpcServer", lambda *_, **__: nullcontext()):
    main()
"""
_SETTINGS = {
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
    "PHOENIX_DISCOVER_CONFIG": "false",
}


@contextmanager
def running(data=None):
    """`data` is a folder for the database to stay in."""
    python, port = environment_with("phoenix", *_REQUIREMENTS), free_port()
    command = [python, "-c", _SERVE_WITHOUT_GRPC, "serve", "--host=127.0.0.1", f"--port={port}"]
    # A developer's own settings could name their real database.
    env = {name: value for name, value in os.environ.items() if not name.startswith("PHOENIX_")} | _SETTINGS
    url = f"http://127.0.0.1:{port}"
    with (
        nullcontext(data) if data else TemporaryDirectory() as folder,
        serving(command, f"{url}/healthz", cwd=folder, env=env | {"PHOENIX_WORKING_DIR": str(folder)}),
    ):
        yield Host(url)


class Host:
    def __init__(self, url):
        self.url = url
        self.http = httpx.Client(base_url=url, trust_env=False, timeout=120)
        self.client = Client(http_client=self.http)

    def environment(self, url):
        # A developer's own PHOENIX_ENDPOINT, or file of settings, would win.
        cleared = {"PHOENIX_ENDPOINT": "", "PHOENIX_DISCOVER_CONFIG": "false"}
        return cleared | {"PHOENIX_COLLECTOR_ENDPOINT": url, "PHOENIX_API_KEY": "the-platform-key"}

    def new_project(self):
        self.name = f"support desk/eu #{uuid.uuid4().hex[:8]}"
        self.project = self.client.projects.create(name=self.name)["id"]
        return f"phoenix://{self.name}"

    @contextmanager
    def tracer(self):
        provider = register(
            endpoint=f"{self.url}/v1/traces",
            project_name=self.name,
            protocol="http/protobuf",
            set_global_tracer_provider=False,
            verbose=False,
        )
        try:
            yield provider.get_tracer("support")
        finally:
            provider.shutdown()

    def record(self, *runs):
        with self.tracer() as tracer:
            last_spans = [self._run(tracer, run) for run in runs]
        self.wait_for(*last_spans)
        return list(map(trace_id_of, last_spans))

    def wait_for(self, *spans):
        """Phoenix accepts spans at once, and stores them later, in order."""
        ids, deadline = [f"{span.get_span_context().span_id:016x}" for span in spans], time.monotonic() + 120
        while len(self._spans(span_ids=ids)) < len(ids):
            assert time.monotonic() < deadline, "Phoenix did not store the spans."
            time.sleep(0.05)

    def label(self, trace_id, name, value, by):
        result = {"label": value} if isinstance(value, str) else {"score": value}
        self.annotate_root(trace_id, annotation_name=name, identifier=by, **result)

    def annotate_root(self, trace_id, **annotation):
        self.client.spans.add_span_annotation(span_id=self.root_of(trace_id), sync=True, **annotation)

    def root_of(self, trace_id):
        (root,) = self._spans(trace_ids=[trace_id], parent_id="null")
        return root["context"]["span_id"]

    def annotations(self, trace_id):
        query = {"trace_ids": trace_id, "limit": 1000}
        return self.http.get(f"v1/projects/{self.project}/trace_annotations", params=query).json()["data"]

    def verdicts(self, trace_id):
        given = (each for each in self.annotations(trace_id) if each["annotator_kind"] != "HUMAN")
        return [
            Seen(each["name"], each["result"]["score"], each["result"]["explanation"], each["metadata"])
            for each in given
        ]

    def _spans(self, **filters):
        return self.client.spans.get_spans(project_identifier=self.project, timeout=120, **filters)

    def _run(self, tracer, run):
        """Return the span that ends last."""
        messages = run.messages

        def chat(asked):
            attributes = get_llm_attributes(input_messages=messages[:asked], output_messages=[messages[asked]])
            with tracer.start_as_current_span(
                "chat", inside, openinference_span_kind="llm", attributes=attributes
            ) as span:
                return span

        with using_session(run.session) if run.session else nullcontext():
            root = tracer.start_span("support", openinference_span_kind="agent")
            root.set_input(run.question)
            inside = set_span_in_context(root)
            first = chat(1)
            if run.is_running:
                return first
            with tracer.start_as_current_span("find_order", inside, openinference_span_kind="tool") as tool:
                tool.set_input({"order": run.order})
                tool.set_output("shipped")
            chat(3)
            root.set_output(run.answer)
            root.end()
        return root


def trace_id_of(span):
    return f"{span.get_span_context().trace_id:032x}"
