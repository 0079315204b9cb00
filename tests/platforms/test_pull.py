"""Pulling traces from each platform."""

import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from kappaloop import load_traces
from tests.support.platforms import Run


def runs(count):
    return [Run(f"A{number}") for number in range(count)]


def test_a_recorded_run_is_read_whole(host, address):
    run = Run("A7", session="chat-1")
    (trace_id,) = host.record(run)
    (trace,) = load_traces(address)
    assert (trace.id, trace.task, trace.session, trace.doubts) == (trace_id, run.question, "chat-1", ())
    assert [(call.name, call.arguments, call.result) for call in trace.calls] == [
        ("find_order", {"order": "A7"}, "shipped")
    ]
    assert "Look up the order" in trace.plan.text
    assert trace.steps[-1].text == run.answer
    assert abs(trace.started_at.timestamp() - time.time()) < 120


def test_the_period_and_the_limit_choose_the_traces(host, address):
    early = host.record(*runs(2))
    time.sleep(0.05)
    between = datetime.now(UTC).isoformat()
    late = host.record(Run("B1"), Run("B2"), Run("B3"))

    def pulled(query):
        return [trace.id for trace in load_traces(f"{address}?{query}")]

    assert pulled("since=1h") == [*early, *late][::-1]
    assert pulled(f"since={between}") == late[::-1]
    assert pulled(f"until={between}") == early[::-1]
    assert pulled("limit=3") == late[::-1]
    assert pulled(f"until={between}&limit=1") == early[-1:]


def test_pages_are_fetched_only_as_they_are_needed(host, address, relay):
    host.record(*runs(7))
    load_traces(address, limit=1)
    for_one = len(relay.requests)
    load_traces(address)
    assert for_one < len(relay.requests) - for_one - 2


def test_a_running_trace_is_left_for_the_next_pull(host, address, on_platform):
    finished, _ = host.record(Run("A1"), Run("A2", is_running=True))
    assert [each["id"] for each in on_platform("traces", "--list", query="limit=1").json["list"]] == [finished]


def test_an_empty_period_is_an_error(host, on_platform):
    host.record(Run("A1"))
    assert "has no finished run" in on_platform("traces", query="until=2020-01-01", expect=2).err


def test_other_commands_take_the_address(host, on_platform):
    host.record(*runs(3))
    assert on_platform("metrics").json["summary"]["traces"] == 3
    assert on_platform("check", "--max loop_rate=0.9 --min-traces 3", expect=None).json["traces"] == 3


def test_a_forgotten_run_is_not_pulled_again(host, sweep, cli):
    gone, _ = host.record(Run("SECRET-9"), Run("A2"))
    sweep()
    cli("forget --yes --id", gone)
    again = sweep()
    assert again.json["traces"] == 1
    assert "because they were forgotten: 1" in again.err
    assert b"SECRET-9" not in Path(".kappaloop/store.db").read_bytes()


def test_a_forgotten_conversation_does_not_come_back_as_its_turns(host, sweep, cli):
    host.record(Run("A1", session="chat-1"), Run("A2", session="chat-1"), Run("A3"))
    assert sweep("--join-sessions").json["traces"] == 2
    cli("forget --yes --id chat-1")
    assert sweep().json["traces"] == 1


@pytest.mark.parametrize(
    ("refusal", "says"),
    [(401, "refused the key"), (403, "refused the key"), (429, "rate limit"), (503, "is failing"), ("cut", "reached")],
)
def test_a_refusal_is_one_line(address, relay, sweep, refusal, says, caplog):
    relay.refusal = lambda method, path: refusal
    (line,) = sweep(expect=2).err.splitlines()
    assert says in line
    assert "the-platform-key" not in line
    assert not caplog.text


def test_a_rate_limit_that_lifts_is_waited_out(host, address, relay):
    host.record(*runs(3))
    relay.refusal = lambda method, path: 429 if len(relay.requests) == 3 else None
    assert len(load_traces(address)) == 3


def test_after_an_outage_the_next_sweep_goes_on_from_there(host, relay, sweep, server, on_platform):
    ids = host.record(*runs(7))
    on_platform("traces")
    whole = len(relay.requests)

    def go_down_half_way():
        relay.requests.clear()
        relay.refusal = lambda method, path: "cut" if len(relay.requests) > whole * 0.6 else None

    go_down_half_way()
    assert "cannot be reached" in on_platform("metrics", expect=2).err
    go_down_half_way()
    first = sweep("--write-back", expect=3)
    got = first.json["traces"]
    assert 0 < got < 7
    assert first.err.count("cannot be reached") == 1

    relay.refusal = lambda method, path: None
    second = sweep("--write-back")
    second.shows(traces=7, reused=got, model_calls=7 - got)
    assert f"before it was cut short: {got}." in second.err
    assert [len(host.verdicts(each)) for each in ids] == [1] * 7
    assert "cut short" not in sweep().err
