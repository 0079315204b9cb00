from datetime import UTC, datetime

import pytest

from kappaloop import history
from tests.support.production import calibrate, day, judging, runs
from tests.support.records import record, write, write_records


def test_days_are_the_runs_own_in_utc_and_a_second_load_adds_nothing(cli):
    times = {"a": "2026-03-01T23:30:00-02:00", "b": "2026-03-02T12:00:00Z", "c": "2026-03-02T00:30:00+02:00"}
    write_records([*(record(name, started_at=at, success=name != "b") for name, at in times.items()), record("d")])
    for _ in range(2):
        cli("metrics runs.jsonl")
    found = cli("history --metric success --recent 2 --out days.csv --json").json
    days = [(row["start"][:10], row["value"], row["runs"]) for row in found["daily"]]
    assert days == [("2026-03-01", 1, 1), ("2026-03-02", 0.5, 2)]
    assert [row["id"] for row in found["recent"]] == ["b", "a"]
    assert "no time: 1" in found["notes"][0]

    frames = history("success", "tool_f1", until="2026-03-03", last="1d")
    assert frames.daily["start"].tolist() == [datetime(2026, 3, 2, tzinfo=UTC)] * 2
    assert frames.summary.loc["success", "value"] == 0.5
    assert frames.recent["tool_f1"].isna().all()
    assert history(since="2030-01-01").daily.empty


def test_swept_traces_enter_with_their_verdicts(cli, server, sweep):
    server.answer = judging()
    write_records(runs("a", 3, 1, on=0, agent_version="v1") + runs("b", 1, 1, on=1) + runs("c", 1, 0, on=1, plan=None))
    sweep("--judge plan_quality")
    daily = history("judge.plan_quality").daily
    assert daily[["value", "runs", "missing"]].to_numpy().tolist() == [[0.75, 4, 0], [0.5, 2, 1]]
    assert cli("history --where agent_version=v1 --json").json["summary"]["judge.plan_quality"]["runs"] == 4
    assert cli("metrics --json").json["summary"]["traces"] == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--since 03/01/2026", "2026-01-31"),
        ("--last 1M", "30m, 6h, 1d or 2w"),
        ("--metric sucess", "'success'"),
        ("--where agent=v1", "agent_version"),
    ],
)
def test_a_bad_option_is_refused(cli, options, message):
    write_records(runs("a", 1, 0, on=0, agent_version="v1"))
    cli("metrics runs.jsonl")
    assert message in cli("history", options, expect=2).err


@pytest.mark.parametrize(
    "stamp", [lambda n: f"2026-03-01T{n // 60:02}:{n % 60:02}:00Z", lambda n: 1_772_323_200 + n, lambda n: n]
)
def test_a_table_is_put_in_order_of_time(cli, stamp):
    write("t.csv", "when,quality\n" + "".join(f"{stamp(n)},{int(n < 300)}\n" for n in reversed(range(500))))
    drift = "drift --table t.csv --value quality --time when --json"
    cli(drift).shows(drifted=True, kind="step")
    cli(drift, "--better lower").shows(drifted=False)


def test_too_few_points_give_no_answer(cli):
    write("t.csv", "when,quality\n" + "".join(f"{n},{int(n < 30)}\n" for n in range(60)))
    found = cli("drift --table t.csv --value quality --time when --json", expect=3)
    found.shows(drifted=None, reason="A baseline takes 100 independent points, and this one has 60.")


def test_a_stored_metric_drifts_in_its_own_bad_direction(cli):
    looping = {"arguments": [{"id": 7}] * 2}
    write_records(run for n in range(6) for run in runs(f"d{n}", 50, 0, on=n, **(looping if n > 3 else {})))
    cli("metrics runs.jsonl")
    cli("drift --metric loop_rate --json").shows(drifted=True, since=f"{day(4)}T00:00:00+00:00", better="lower")


def test_a_judge_is_asked_again_past_the_stored_verdicts(cli, server):
    calibrate(cli, server, good=20, bad=20, wrong=0)
    write_records(runs("new", 40, 0, on=0))
    cli("metrics runs.jsonl")
    asked = len(server.requests)
    cli("drift --judge plan_quality --json").shows(drifted=False, fresh_sample=None)
    assert len(server.requests) == asked + 40

    server.answer = judging(shift=-1)
    found = cli("drift --judge plan_quality --json").json
    assert (found["model"]["changed"], found["traffic"]["changed"], found["fresh_sample"]) == (True, False, 60)

    server.answer = judging()
    write_records(runs("long", 40, 0, on=30, arguments=[{"id": n} for n in range(5)]))
    cli("metrics runs.jsonl")
    found = cli("drift --judge plan_quality --json").json
    assert (found["model"]["changed"], found["traffic"]["changed"]) == (False, True)
