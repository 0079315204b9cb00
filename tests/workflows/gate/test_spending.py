import shutil
from pathlib import Path

import pytest

from kappaloop import Project
from tests.support.production import calibrate, runs
from tests.support.records import write_records

CHECK = "check runs.jsonl --json --min-pass-rate 0.1"
PRICE = "--judge-price 1,2"


@pytest.fixture(autouse=True)
def calibrated(cli, server):
    calibrate(cli, server, good=30, bad=30, wrong=1)
    write_records(runs("a", 36, 4))
    server.requests.clear()


@pytest.mark.parametrize("has_store", [True, False])
def test_a_second_check_reuses_the_verdicts_of_the_first(cli, server, has_store):
    if not has_store:
        shutil.rmtree(".kappaloop")
    first = cli(CHECK).json
    assert (first["model_calls"], len(server.requests)) == (40, 40)
    cli(CHECK).shows(model_calls=0, checks=first["checks"])
    assert len(server.requests) == 40


def test_the_size_of_a_batch_changes_no_result(cli, monkeypatch):
    write_records(runs("old", 30, 10), "old.jsonl")
    command = f"{CHECK} --baseline-file old.jsonl --max loop_rate=0.5"
    whole = cli(command, expect=None).json
    shutil.rmtree(".kappaloop")
    monkeypatch.setattr("kappaloop.workflows.gate.judging.batch_size", lambda concurrency: 7)
    monkeypatch.setattr("kappaloop.workflows.gate.run.RUNS_AT_ONCE", 9)
    in_batches = cli(command, expect=None)
    assert in_batches.json == whole
    assert "0 of 80 verdicts" in in_batches.err


def test_a_dry_run_counts_the_calls_with_no_key_and_writes_nothing(cli, server):
    shutil.rmtree(".kappaloop")
    config = Path("kappaloop.yaml").read_text()
    Path("kappaloop.yaml").unlink()
    before = set(Path().rglob("*"))
    found = cli(CHECK, PRICE, "--dry-run --junit out.xml").json
    assert (found["dry_run"], found["estimate"]["model_calls"], found["estimate"]["cost"] > 0) == (True, 40, True)
    assert (server.requests, set(Path().rglob("*"))) == ([], before)
    assert "--judge-price" in cli(CHECK, "--dry-run").err

    Path("kappaloop.yaml").write_text(config)
    cli(CHECK, "--limit 15")
    again = cli(CHECK, "--dry-run").json
    assert (again["reused"], again["estimate"]["model_calls"]) == (15, 25)


def test_a_dry_run_of_metrics_alone_costs_nothing(cli):
    assert cli("check runs.jsonl --json --max loop_rate=0.5 --dry-run").json["estimate"]["model_calls"] == 0


def test_a_check_that_the_cap_stops_is_inconclusive_and_can_go_on(cli):
    whole = cli(CHECK, PRICE, "--store other.db").json
    assert (whole["result"], whole["stopped"]) == ("pass", None)
    lenient = "--min-applicable 0 --min-traces 1 --on-inconclusive pass"
    stopped = cli(CHECK, "--judge-price 1,0", lenient, "--max-cost 0.005", expect=3).json
    assert (stopped["result"], stopped["commands"]) == ("inconclusive", [])
    assert 10 <= stopped["model_calls"] < 40
    assert "--max-cost" in stopped["stopped"]
    cli(CHECK, PRICE, "--max-cost 5").shows(model_calls=40 - stopped["model_calls"], checks=whole["checks"])


def test_the_cap_needs_the_judges_price_and_not_the_agents(cli, server):
    assert "--judge-price openai/judge=" in cli(CHECK, "--max-cost 1 --price 1,2", expect=2).err
    assert "--judge-price names 'other'" in cli(CHECK, "--judge-price other=1,2", expect=2).err
    assert "asks no judge" in cli("check runs.jsonl --max loop_rate=0.5", PRICE, expect=2).err
    assert server.requests == []


def test_the_limit_takes_the_first_runs_of_each_side(cli):
    write_records(runs("old", 30, 0, agent_version="v1") + runs("new", 25, 0, agent_version="v2"))
    found = cli(CHECK, "--baseline v1 --max-drop 0.9 --limit 12").json
    assert (found["traces"], found["model_calls"]) == (12, 24)
    assert found["notes"][:2] == [
        "--limit keeps only the first 12 of the 25 runs under test.",
        "--limit keeps only the first 12 of the 30 runs in the baseline.",
    ]


def test_python_has_the_same_limits():
    def check(**limits):
        prices = {"openai/judge": {"input": 1, "output": 2}}
        return Project(".").check("runs.jsonl", min_pass_rate=0.1, judge_prices=prices, **limits)

    estimate = check(dry_run=True, limit=20)
    assert (estimate.expected_calls, estimate.expected_cost > 0, bool(estimate)) == (20, True, False)
    stopped = check(max_cost=0)
    assert (stopped.result, stopped.model_calls, bool(stopped)) == ("inconclusive", 0, False)
    assert check(limit=20, max_cost=1).runs == 20
