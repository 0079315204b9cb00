"""What is particular to LangSmith."""

from datetime import UTC, datetime, timedelta

import pytest

from kappaloop import PlatformError, load_traces
from tests.support.model_server import score
from tests.support.platforms import Run

PLATFORM = "langsmith"


def test_an_unknown_project_is_answered_with_the_known_ones(address):
    with pytest.raises(PlatformError, match=r"nothing of that name.*support desk"):
        load_traces("langsmith://suport")


def test_a_self_hosted_server_may_be_older_and_have_a_path(host, address, relay, monkeypatch):
    ids = host.record(Run("A1"))
    host.versions = {"v1"}
    monkeypatch.setenv("LANGCHAIN_API_KEY", "the-platform-key")
    monkeypatch.setenv("LANGSMITH_ENDPOINT", f"{relay.url}/api/v1/")
    monkeypatch.delenv("LANGSMITH_API_KEY")
    assert [trace.id for trace in load_traces(address)] == ids


def test_traces_older_than_one_query_can_reach_are_read_whole(host, address):
    ids = host.record(Run("A1"), Run("A2"), Run("A3"))
    for run in host.runs.values():
        age = timedelta(days=[500, 3, 0][ids.index(run["trace_id"])])
        run |= {key: (datetime.fromisoformat(run[key]) - age).isoformat() for key in ("start_time", "end_time")}
    host.project["start_time"] = (datetime.now(UTC) - timedelta(days=600)).isoformat()
    assert [(trace.id, len(trace.calls)) for trace in load_traces(address)] == [(each, 1) for each in ids[::-1]]


def test_a_running_trace_is_counted(host, on_platform):
    host.record(Run("A1"), Run("A2", is_running=True))
    assert "left for the next pull: 1." in " ".join(on_platform("traces").json["notes"])


def test_a_verdict_is_neither_sampled_away_nor_makes_its_trace_dearer(host, sweep, monkeypatch):
    host.record(Run("A1"))
    monkeypatch.setenv("LANGSMITH_TRACING_SAMPLING_RATE", "0")
    sweep("--write-back")
    assert [each["extend_trace_retention"] for each in host.feedback.values()] == [False]


@pytest.mark.parametrize("on_same_id", ["replace", "ignore"])
def test_one_verdict_is_left_whatever_becomes_of_a_known_id(host, sweep, server, on_same_id):
    (trace_id,) = host.record(Run("A1"))
    host.is_behind, host.on_same_id = True, on_same_id
    sweep("--write-back")
    server.answer = lambda request: score(1)
    sweep("--write-back --max-trace-chars 9000")
    assert len(host.verdicts(trace_id)) == 1
    host.catch_up()
    sweep("--write-back --max-trace-chars 9000")
    assert [(seen.score, seen.metadata["outcome"]) for seen in host.verdicts(trace_id)] == [(1, "fail")]


def test_a_category_is_read_by_its_word_and_an_evaluator_not_at_all(host, sweep, on_platform):
    (trace_id,) = host.record(Run("A1"))
    sweep()
    host.label(trace_id, "plan_quality", "pass", "first-labeller", score=17)
    for source in ({"type": "auto_eval"}, {"type": "model"}, {"type": "api", "metadata": {"__run": {}}}):
        host.label(trace_id, "plan_quality", 1, str(source), feedback_source=source)
    imported = on_platform("labels import", "--human plan_quality=plan_quality")
    imported.shows(imported=1)
    assert "API" not in " ".join(imported.json["notes"])
