"""What Langfuse and LangSmith have in common: keys, rate limits, late listings, and scores from an application."""

import time

import pytest

from kappaloop import load_traces
from tests.support.model_server import score
from tests.support.platforms import Run

PLATFORM = ("langfuse", "langsmith")


def test_with_no_key_nothing_is_asked(scheme, relay, on_platform, monkeypatch):
    variable = {"langfuse": "LANGFUSE_SECRET_KEY", "langsmith": "LANGSMITH_API_KEY"}[scheme]
    monkeypatch.delenv(variable)
    assert variable in on_platform("traces", expect=2).err
    assert relay.requests == []

    monkeypatch.setenv(variable, "another-key")
    assert "refused the key (401)" in on_platform("traces", expect=2).err
    assert len(relay.requests) == 1


def test_a_limit_by_the_minute_is_waited_for_and_one_by_the_day_is_not(host, on_platform, monkeypatch):
    host.record(Run("A1"))
    for name, value in host.environment(host.url).items():
        monkeypatch.setenv(name, value)
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    host.interruptions += [({}, 429, {"Retry-After": "42"})]
    assert on_platform("traces").json["traces"] == 1
    host.interruptions += [({}, 429, {"Retry-After": "50000"})]
    assert "rate limit" in on_platform("traces", expect=2).err
    assert [each for each in waits if each > 1] == [42]


def test_the_servers_own_words_are_passed_on(host, on_platform):
    host.interruptions += [({"message": "Narrow the time range."}, 422)]
    (line,) = on_platform("traces", expect=2).err.splitlines()
    assert "Narrow the time range." in line


def test_a_page_of_traces_takes_two_requests(host, address, relay):
    host.record(Run("A1"), Run("A2"))
    assert [trace.agent_version for trace in load_traces(address)] == ["1.4", "1.4"]
    assert len([path for _, path in relay.requests if "/sessions" not in path]) == 2


def test_a_verdict_that_is_not_listed_yet_is_not_doubled(host, sweep, server):
    (trace_id,) = host.record(Run("A1"))
    host.is_behind = True
    sweep("--write-back")
    server.answer = lambda request: score(1)
    sweep("--write-back --max-trace-chars 9000")
    assert [seen.score for seen in host.verdicts(trace_id)] == [1]


def test_a_verdict_that_was_removed_can_be_written_again(host, sweep, server):
    (trace_id,) = host.record(Run("A1"))
    sweep("--write-back")
    server.answer = lambda request: score("unreadable")
    sweep("--write-back --max-trace-chars 9000", expect=None)
    assert host.verdicts(trace_id) == []
    sweep("--write-back")
    assert len(host.verdicts(trace_id)) == 1


def test_more_scores_than_a_page_holds_are_read(host, sweep, on_platform):
    (trace_id,) = host.record(Run("A1"))
    sweep()
    for number in range(101):
        host.label(trace_id, "plan_quality", 3, f"labeller-{number}")
    on_platform("labels import").shows(imported=101)


@pytest.mark.parametrize("name", ["thumbs", "plan_quality"])
def test_a_score_from_an_application_is_a_label_only_if_the_user_says_so(host, sweep, on_platform, name):
    liked, _ = host.record(Run("A1"), Run("A2"))
    sweep("--write-back")
    host.send(liked, name, 1)
    assert f"by end users or by programs: {name} (1)." in on_platform("labels import", expect=2).err
    named = on_platform("labels import", f"--human plan_quality={name} --word 1=pass")
    named.shows(imported=1)
    assert "since --human names them: 1." in " ".join(named.json["notes"])


def test_a_program_that_uses_the_name_of_peoples_scores_is_left_out(host, sweep, on_platform):
    first, second = host.record(Run("A1"), Run("A2"))
    sweep()
    host.label(first, "quality", 3, "first-labeller")
    host.send(second, "quality", 1)
    named = on_platform("labels import", "--human plan_quality=quality")
    named.shows(imported=1)
    assert "others of that name on the platform: 1." in " ".join(named.json["notes"])
