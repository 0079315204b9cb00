import json
from pathlib import Path

import pytest
from apprise.plugins.pagerduty import PAGERDUTY_API_LOOKUP
from apprise.plugins.slack import NotifySlack

from kappaloop.store.location import locate
from kappaloop.store.store import open_store
from tests.support import receivers
from tests.support.model_server import says, score
from tests.support.production import calibrate, day, judging, runs
from tests.support.records import write, write_records
from tests.support.runs import configure

LOW_SUCCESS = {"name": "success", "type": "threshold", "metric": "success", "min": 0.5}


@pytest.fixture
def hook(monkeypatch):
    with receivers.webhook() as server:
        monkeypatch.setenv("HOOK", f"json://{server.address}/secret-path")
        yield server


@pytest.fixture
def play(cli):
    """Store a day on which `good` of 20 runs succeed, and run the monitor the next morning."""

    def play(number, good, *options, name="d", store="", expect=0):
        made = runs(f"{name}{number}-", good, 20 - good, on=number)
        write_records(each | {"success": each["id"].endswith("5")} for each in made)
        cli("metrics runs.jsonl", store)
        return cli(f"monitor --now {day(number + 1)}T06:00 --json", store, *options, expect=expect).json

    return play


def watch(*rules, **more):
    write("monitor.yaml", json.dumps({"routes": {"warning": ["HOOK"]}, "rules": rules, **more}))


def titles(hook):
    return [each["title"] for each in hook.received]


@pytest.mark.slow
def test_thirty_days_tell_an_agent_regression_from_a_changed_judge(cli, server, hook, monkeypatch):
    calibrate(cli, server, good=12, bad=12, wrong=0)
    watch(
        {"name": "plans", "type": "drift", "metric": "judge.plan_quality", "runbook": "https://example.com/plans"},
        {"name": "judge", "type": "drift", "judge": "plan_quality", "severity": "critical"},
        routes={"warning": ["HOOK", "MAIL"], "critical": ["HOOK", "MAIL"]},
    )
    events = []
    with receivers.mailbox() as inbox:
        monkeypatch.setenv("MAIL", inbox.url)
        for number in range(30):
            good = 8 if 10 <= number < 13 else 22 + number % 2
            server.answer = judging(shift=-2 if 20 <= number < 24 else 0)
            write_records(runs(f"day{number}", good, 25 - good, on=number))
            cli("sweep runs.jsonl --calibration calibration")
            found = cli(f"monitor --now {day(number + 1)} --json").json
            events += [(number, event, each["kind"]) for event in ("fired", "resolved") for each in found[event]]
    assert events == [
        (11, "fired", "agent"),
        (14, "resolved", "agent"),
        (20, "fired", "judge"),
        (24, "resolved", "judge"),
    ]
    assert titles(hook) == [mail["Subject"] for mail in inbox]
    assert titles(hook) == [
        "[warning] plans: incident 1",
        "[resolved] plans: incident 1",
        "[critical] judge: incident 2",
        "[resolved] judge: incident 2",
    ]
    assert "Runbook: https://example.com/plans" in hook.received[0]["message"]
    assert "fresh sample of 60" in hook.received[2]["message"]
    assert [each["open"] for each in cli("incidents list --all --json").json["incidents"]] == [False, False]


def test_a_changed_judge_is_not_blamed_on_the_agent_when_logs_are_swept_late(cli, server, hook):
    calibrate(cli, server, good=12, bad=12, wrong=0)
    low = {"name": "plans", "type": "threshold", "metric": "judge.plan_quality", "min": 0.5, "window": "4h"}
    watch(low, {"name": "judge", "type": "drift", "judge": "plan_quality"})
    for number, shift in enumerate([0, -2]):
        server.answer = judging(shift)
        write_records(runs(f"day{number}", 12, 0, on=number))
        cli("sweep runs.jsonl --calibration calibration")
        found = cli(f"monitor --now {day(number + 1)}T04:17 --json").json
    assert [each["kind"] for each in found["fired"]] == ["judge"]
    assert [each["value"] for each in cli("history --metric judge.plan_quality --json").json["daily"]] == [1, None]
    assert "its model has changed" in cli("check runs.jsonl --min-pass-rate 0.5", expect=2).err


def test_a_judges_outage_resolves_nothing(cli, server, hook):
    calibrate(cli, server, good=12, bad=12, wrong=0)
    configure(api_base=server.url, scorecard={"judge.plan_quality": 3, "error_rate": 1})
    failures = {"name": "failures", "type": "count", "metric": "judge.plan_quality", "below": 1, "max": 5}
    watch({"name": "score", "type": "threshold", "metric": "score", "min": 0.8}, failures)
    for number, code in enumerate([0, 3]):
        write_records(runs(f"day{number}", 6, 6, on=number))
        cli("sweep runs.jsonl --calibration calibration", expect=code)
        found = cli(f"monitor --now {day(number + 1)} --json", expect=code).json
        server.answer = lambda request: score(5) if "-q5" in request.prompt else says("???")
    assert [each["state"] for each in found["rules"]] == ["firing", "firing"]


def test_a_sweep_leaves_what_was_measured_with_a_flag_readable(cli, sweep):
    write("policy.yaml", "tools: {other: allow}")
    cli("metrics --policy policy.yaml", write_records(runs("a", 12, 0, on=0), "logs.jsonl"))
    write_records(runs("b", 1, 0))
    sweep("--judge plan_quality")
    assert cli("history --metric safety_rate --json").json["summary"]["safety_rate"]["runs"] == 12


def test_an_open_incident_follows_the_routes_as_they_are_mended(play, cli, hook):
    watch(LOW_SUCCESS, routes={"warning": ["MISNAMED"]})
    play(0, 2, expect=3)
    watch(LOW_SUCCESS)
    assert play(1, 2)["delivered"] == 1
    watch(LOW_SUCCESS | {"name": "renamed", "where": {"domian": "a"}})
    found = play(2, 2, expect=3)
    assert "no recent run has the key 'domian'" in found["problems"][0]
    assert "incidents resolve 1" in found["notes"][0]


def test_a_rule_fires_after_its_windows_in_a_row_once_and_again_on_recovery(play, hook):
    watch({**LOW_SUCCESS, "for": 2})
    states = [play(number, good)["rules"][0]["state"] for number, good in enumerate([2, 18, 2, 2, 2, 18, 18])]
    assert states == ["pending", "ok", "pending", "firing", "firing", "firing", "ok"]
    play(6, 18)
    assert titles(hook) == ["[warning] success: incident 1", "[resolved] success: incident 1"]


def test_a_failed_delivery_is_tried_again_in_order_and_its_url_is_kept_nowhere(play, hook):
    watch(LOW_SUCCESS)
    hook.status = 500
    failures = [play(0, 2, expect=3), play(1, 18, expect=3)]
    hook.status = 200
    assert (failures[1]["undelivered"], play(2, 18)["delivered"]) == (2, 2)
    assert titles(hook) == ["[warning] success: incident 1", "[resolved] success: incident 1"]
    assert "secret-path" not in json.dumps(failures)
    assert not any(b"secret-path" in each.read_bytes() for each in Path(".kappaloop").iterdir())


def test_a_dry_run_sends_and_remembers_nothing(play, hook):
    watch(LOW_SUCCESS)
    assert len(play(0, 2, "--dry-run")["fired"]) == 1
    assert hook.received == []
    assert len(play(0, 2)["fired"]) == 1


def test_a_day_with_no_runs_resolves_nothing_and_a_count_rule_notices(play, cli, hook):
    watch(LOW_SUCCESS, {"name": "volume", "type": "count", "min": 1})
    play(0, 2)
    found = cli(f"monitor --now {day(2)} --json").json
    assert ([each["rule"] for each in found["fired"]], found["resolved"]) == (["volume"], [])


def test_an_objective_has_an_error_budget(play, hook):
    watch(objectives=[{"name": "works", "indicator": "success", "target": 1, "window": "7d", "share": 0.9}])
    assert play(0, 19)["objectives"][0]["budget_remaining"] == pytest.approx(0.5)
    found = play(1, 15)
    assert (found["objectives"][0]["budget_remaining"], len(found["fired"])) == (pytest.approx(-0.5), 1)


def test_incidents_are_annotated_resolved_and_summed_up(play, cli, hook):
    watch(LOW_SUCCESS, {"name": "failures", "type": "count", "metric": "success", "below": 1, "max": 100})
    play(0, 2)
    cli("incidents annotate 1 --cause 'A prompt change'")
    assert "no incident 7" in cli("incidents resolve 7", expect=2).err
    cli("incidents resolve 1")
    cli("incidents list --json").shows(incidents=[])
    play(0, 2)
    assert "Cause: A prompt change" in hook.received[1]["message"]
    habits = {each["rule"]: each["habit"] for each in cli("incidents summary --json").json["rules"]}
    assert habits == {"success": "always fires", "failures": "never fires"}


def test_slack_gets_trace_text_as_text_and_pagerduty_resolves_what_it_raised(play, hook, monkeypatch):
    monkeypatch.setattr(NotifySlack, "webhook_url", f"http://{hook.address}")
    monkeypatch.setattr(NotifySlack, "request_rate_per_sec", 0)
    monkeypatch.setitem(PAGERDUTY_API_LOOKUP, "us", f"http://{hook.address}")
    monkeypatch.setenv("SLACK", "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7")
    monkeypatch.setenv("PAGER", "pagerduty://key@token")
    watch(LOW_SUCCESS, routes={"warning": ["SLACK", "PAGER"]})
    play(0, 2, name="<!channel> @here https://example.com/x ")
    play(1, 18)
    slack, raised, _, resolved = hook.received
    text = json.dumps(slack, ensure_ascii=False)
    assert "channel" in text
    assert [live for live in ("<!channel", "@here", "https://example.com") if live in text] == []
    assert (raised["event_action"], resolved["event_action"]) == ("trigger", "resolve")
    assert raised["dedup_key"] == resolved["dedup_key"]


def test_one_monitor_at_a_time_works_on_postgresql(play, cli, hook, database):
    watch(LOW_SUCCESS)
    store = f"--store {database}"
    assert len(play(0, 2, store=store)["fired"]) == 1
    with open_store(locate(database, Path())) as opened, opened.monitor_records.alone():
        assert "Another monitor" in cli("monitor", store, expect=2).err
    assert len(play(1, 18, store=store)["resolved"]) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"type": "treshold"}, "rules.1.type: Input should be 'drift', 'threshold' or 'count'"),
        ({"severity": "high"}, "'info', 'warning' or 'critical'"),
        ({"windwo": "1d"}, "known keys: name, severity"),
        ({"min": 20}, "rules.1.min: success lies from 0 to 1"),
        ({"window": "daily"}, "30m, 6h, 1d or 2w"),
        ({"baseline": "7d"}, "no key of a threshold rule"),
        ({"metric": "sucess"}, "rules.1.metric: there is no metric 'sucess'. Did you mean 'success'?"),
    ],
)
def test_a_mistake_in_the_yaml_names_its_key_and_stops_every_rule(play, cli, hook, change, message):
    watch(LOW_SUCCESS)
    play(0, 2, "--dry-run")
    watch(LOW_SUCCESS | {"name": "wrong"} | change, LOW_SUCCESS)
    assert message in cli(f"monitor --now {day(1)}", expect=2).err
    assert hook.received == []


def test_a_url_in_the_yaml_is_refused_and_not_repeated(cli):
    watch(LOW_SUCCESS, routes={"warning": ["slack://secret"]})
    error = cli("monitor", expect=2).err
    assert "environment variable" in error
    assert "slack:" not in error
