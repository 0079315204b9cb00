"""What is particular to Phoenix."""

import base64

import httpx
import pytest
from openinference.instrumentation import using_metadata
from opentelemetry.trace import set_span_in_context

from kappaloop import PlatformError, load_traces
from kappaloop.platforms import phoenix
from kappaloop.store.location import DEFAULT_STORE
from kappaloop.store.store import open_store
from tests.support.model_server import refuses, score
from tests.support.platforms import Run
from tests.support.platforms.phoenix import trace_id_of

PLATFORM = "phoenix"


def test_a_project_is_found_by_its_id_too(host, address):
    ids = host.record(Run("A1"))
    assert [trace.id for trace in load_traces(f"phoenix://{host.project}")] == ids


def test_an_unknown_project_is_answered_with_the_known_ones(host, address):
    with pytest.raises(PlatformError, match=f"nothing of that name.*{host.name}"):
        load_traces("phoenix://support desk")


def test_a_finished_sub_agent_is_not_taken_for_the_whole_run(host, address, on_platform):
    host.record(Run("A1"))
    with host.tracer() as tracer:
        root = tracer.start_span("manager", openinference_span_kind="agent")
        search = tracer.start_span("search", set_span_in_context(root), openinference_span_kind="agent")
        search.set_input("Find order A2.")
        search.set_output("It has shipped.")
        search.end()
        host.wait_for(search)
        early = on_platform("traces")
        assert early.json["traces"] == 1
        assert "left for the next pull: 1." in " ".join(early.json["notes"])
        root.end()
    host.wait_for(root)
    (trace,) = load_traces(f"{address}?limit=1")
    assert (trace.id, [span.name for span in trace.spans]) == (trace_id_of(root), ["manager", "search"])


def test_a_run_keeps_its_metadata(host, address):
    with using_metadata({"tier": "gold", "retries": 2}):
        host.record(Run("A1"))
    assert [trace.metadata for trace in load_traces(address)] == [{"retries": 2, "tier": "gold"}]


def test_spans_that_take_several_replies_all_come(host, address, monkeypatch):
    host.record(Run("A1"), Run("A2"))
    monkeypatch.setattr(phoenix, "_ROWS_PER_REPLY", 3)
    assert [len(trace.spans) for trace in load_traces(address)] == [4, 4]


def test_an_older_server_that_would_skip_traces_is_refused(address, monkeypatch):
    older_page = {"data": [], "next_cursor": base64.b64encode(b"Trace:7").decode()}
    monkeypatch.setattr(phoenix.Phoenix, "_send", lambda *_: httpx.Response(200, json=older_page))
    with pytest.raises(PlatformError, match="can skip traces"):
        load_traces(address)


def test_a_verdict_has_its_outcome_as_its_label(host, sweep, server):
    (trace_id,) = host.record(Run("A1"))
    server.answer = lambda request: score(1)
    sweep("--write-back")
    (annotation,) = host.annotations(trace_id)
    assert (annotation["annotator_kind"], annotation["result"]["label"]) == ("LLM", "fail")


def test_taking_a_verdict_away_leaves_every_other_annotation(host, sweep, server):
    kept, failing = host.record(Run("A1"), Run("A2"))
    host.client.traces.add_trace_annotation(trace_id=failing, annotation_name="plan_quality", score=2, sync=True)
    sweep("--write-back")
    server.answer = lambda request: refuses(400, "No.") if "A2" in request.prompt else score(2)
    assert sweep("--write-back --max-trace-chars 9000", expect=3).json["written_back"]["removed"] == 1
    kinds = [[each["annotator_kind"] for each in host.annotations(trace_id)] for trace_id in (kept, failing)]
    assert kinds == [["LLM"], ["HUMAN"]]


def test_labels_are_read_from_the_trace_and_from_its_root_span(host, sweep, on_platform):
    on_trace, on_root, unlabelled = host.record(Run("A1"), Run("A2"), Run("A3"))
    sweep()
    named = {"annotation_name": "plan_quality"}
    host.client.traces.add_trace_annotation(trace_id=on_trace, **named, score=2, sync=True)
    host.annotate_root(on_root, **named, label="pass", score=1, identifier="second-labeller")
    host.annotate_root(unlabelled, **named, score=3, annotator_kind="CODE")
    host.annotate_root(unlabelled, **named, explanation="Look at this later.", identifier="second-labeller")
    host.client.spans.add_span_note(span_id=host.root_of(unlabelled), note="A slow run.")

    assert "named for no judge" not in on_platform("labels import").err
    with open_store(DEFAULT_STORE) as store:
        found = {(each.trace_id, each.annotator, each.said) for each in store.answers()}
    assert found == {(on_trace, "phoenix", "2"), (on_root, "second-labeller", "pass")}
