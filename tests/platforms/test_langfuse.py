"""What is particular to Langfuse."""

import pytest

from kappaloop import load_traces
from tests.support.model_server import says
from tests.support.platforms import Run

PLATFORM = "langfuse"


def pulled(address):
    return [trace.id for trace in load_traces(address)]


def test_an_empty_page_is_not_the_end(host, address):
    ids = host.record(Run("A1"), Run("A2"), Run("A3"))
    host.has_gaps = True
    assert [(trace.id, len(trace.calls)) for trace in load_traces(address)] == [(each, 1) for each in ids[::-1]]


def test_long_metadata_comes_whole(host, address):
    (trace_id,) = host.record(Run("A1"))
    policy = "Refunds need a receipt. " * 20 + "No exceptions."
    host.root(trace_id)["metadata"]["policy"] = policy
    (trace,) = load_traces(address)
    assert trace.metadata["policy"] == policy


def test_the_traces_of_its_own_evaluators_are_no_runs(host, address):
    run, evaluation = host.record(Run("A1"), Run("A2"))
    host.root(evaluation)["environment"] = "langfuse-llm-as-a-judge"
    assert pulled(address) == [run]


def test_a_root_may_have_a_parent_elsewhere(host, address):
    (trace_id,) = host.record(Run("A1"))
    host.root(trace_id)["parentObservationId"] = "a-span-of-the-web-server"
    assert pulled(address) == [trace_id]


def test_a_root_that_never_ends_is_running_only_at_first(host, address):
    old, new, unended = host.record(Run("A1"), Run("A2"), Run("A3"))
    host.root(old).update(id=f"t-{old}", endTime=None, startTime="2026-01-31T09:00:00.000Z")
    host.root(new).update(id=f"t-{new}", endTime=None)
    host.root(unended).update(endTime=None)
    with pytest.warns(UserWarning, match="left for the next pull: 2"):
        assert pulled(address) == [old]


def test_a_score_has_the_time_and_the_environment_of_its_trace(host, sweep):
    (trace_id,) = host.record(Run("A1"))
    host.root(trace_id).update(environment="production", startTime="2026-01-31T09:00:00.000Z")
    sweep("--write-back")
    (score,) = host.scores.values()
    assert (score["environment"], score["timestamp"]) == ("production", "2026-01-31T09:00:00Z")


def test_a_rejected_score_is_not_counted_as_written(host, sweep):
    host.record(Run("A1"))
    host.rejects = {"plan_quality"}
    sent = sweep("--write-back", expect=3).json["written_back"]
    assert sent["written"] == 0
    assert "rejected 1 of 1 scores: 'Invalid score'" in sent["failure"]


def test_scores_too_large_for_one_request_go_in_several(host, sweep, server):
    ids = host.record(Run("A1"), Run("A2"))
    server.answer = lambda request: says({"reason": "It skips a check. " * 30_000, "score": 1})
    sweep("--write-back")
    assert [len(host.verdicts(each)[0].reason) > 2**19 for each in ids] == [True, True]


def test_only_what_a_person_said_of_the_whole_run_is_a_label(host, sweep, on_platform):
    (trace_id,) = host.record(Run("A1"))
    sweep()
    host.label(trace_id, "plan_quality", 3, "on-the-root", observationId=host.root(trace_id)["id"])
    host.label(trace_id, "plan_quality", 1, "on-a-step", observationId=host.observations[0]["id"])
    host.label(trace_id, "plan_quality", 1, "evaluator", source="EVAL")
    host.label(trace_id, "plan_quality", 1, "filled-in", authorUserId=None)
    on_platform("labels import", "--human plan_quality=plan_quality").shows(imported=1)
