"""Writing verdicts back to each platform."""

import json
import time
from itertools import product
from pathlib import Path

from kappaloop import Project
from tests.support.model_server import refuses, says, score
from tests.support.platforms import Run
from tests.support.records import write


def test_writing_twice_leaves_one_score_for_each_verdict(host, sweep, server):
    ids = host.record(Run("A1"), Run("A2"), Run("A3"))
    judges = "--judge plan_quality --judge argument_correctness --model openai/judge --model openai/other --swap"
    sweep(judges=judges)
    assert [host.verdicts(each) for each in ids] == [[], [], []]

    assert sweep("--write-back", judges=judges).json["written_back"]["written"] == 12
    again = sweep("--write-back", judges=judges).json
    assert (again["model_calls"], again["written_back"]["written"], again["written_back"]["unchanged"]) == (0, 0, 12)
    expected = list(product(["argument_correctness", "plan_quality"], ["openai/judge", "openai/other"]))
    for trace_id in ids:
        assert sorted((each.name, each.metadata["model"]) for each in host.verdicts(trace_id)) == expected


def test_a_score_says_how_far_it_can_be_believed(host, sweep, server):
    (trace_id,) = host.record(Run("A1"))
    server.answer = lambda request: says({"reason": "It skips a check. <b>é</b>", "score": 1})
    sweep("--write-back --out verdicts.jsonl")
    (seen,) = host.verdicts(trace_id)
    assert seen[:3] == ("plan_quality", 1, "It skips a check. <b>é</b>")
    version = json.loads(Path("verdicts.jsonl").read_text())["fingerprint"]
    expected = {"outcome": "fail", "version": version, "standing": "uncalibrated", "uses": "none"}
    assert seen.metadata.items() >= expected.items()


def test_absence_is_never_a_score_and_takes_an_older_one_away(host, sweep, server):
    planned, unplanned, failing = host.record(Run("A1"), Run("A2", has_plan=False), Run("A3"))
    sweep("--write-back")
    assert [len(host.verdicts(each)) for each in (planned, unplanned, failing)] == [1, 0, 1]

    write("kappaloop.yaml", "settings: {max_trace_chars: 9000}")
    server.answer = lambda request: refuses(400, "No.") if "A3" in request.prompt else score(2)
    sent = sweep("--write-back", expect=3).json["written_back"]
    assert sent == {"written": 1, "unchanged": 0, "removed": 1, "no_score": 2, "failure": None}
    assert [[seen.score for seen in host.verdicts(each)] for each in (planned, unplanned, failing)] == [[2], [], []]


def test_a_reason_is_redacted(host, sweep, server):
    (trace_id,) = host.record(Run("A1"))
    write("kappaloop.yaml", r"settings: {redact: ['\S+@example.com']}")
    server.answer = lambda request: says({"reason": "It writes to kim@example.com twice.", "score": 1})
    sweep("--write-back")
    assert [seen.reason for seen in host.verdicts(trace_id)] == ["It writes to [redacted 1] twice."]


def test_a_conversation_gets_its_verdict_on_its_last_turn(host, sweep):
    (first,) = host.record(Run("A1", session="chat-1"))
    time.sleep(0.01)
    (last,) = host.record(Run("A2", session="chat-1"))
    sweep("--write-back --join-sessions")
    assert [len(host.verdicts(each)) for each in (first, last)] == [0, 1]


def test_an_outage_while_writing_is_made_good_by_the_next_sweep(host, sweep, relay):
    ids = host.record(*(Run(f"A{number}") for number in range(5)))
    sweep()
    pull = len(relay.requests)
    sweep("--write-back", judges="--judge plan_quality --model openai/other")
    writing = len(relay.requests) - 2 * pull
    relay.requests.clear()
    # These requests arrive and their replies are lost, so a write that is sent again could leave two.
    relay.fault = lambda method, path: "cut" if len(relay.requests) > pull + writing * 0.6 else None
    assert "Not every verdict was written back" in sweep("--write-back", expect=3).err

    relay.fault = lambda method, path: None
    sweep("--write-back").shows(model_calls=0)
    assert [len(host.verdicts(each)) for each in ids] == [2] * 5


def test_python_writes_back_too(host, address, server):
    (trace_id,) = host.record(Run("A1"))
    project = Project(".", api_base=server.url)
    swept = project.sweep(address, judges="plan_quality", models="openai/judge", write_back=True)
    assert swept.written_back.written == len(host.verdicts(trace_id)) == 1
