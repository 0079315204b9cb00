import shutil
from pathlib import Path

import pytest

from tests.support.biased_judge import BiasedJudge, write_two_versions

JUDGE = "runs.jsonl --model openai/judge --judge plan_adherence"
both = pytest.mark.parametrize("command", [f"probe {JUDGE} --limit 12", f"compare {JUDGE}"])


@pytest.fixture(autouse=True)
def two_versions(server):
    write_two_versions(12)
    server.answer = BiasedJudge(None)


@both
def test_a_dry_run_bounds_the_calls_with_no_key_and_writes_nothing(cli, asking, server, command):
    estimate = cli(command, "--dry-run --price 1,2 --json").json["estimate"]
    assert (server.requests, Path(".kappaloop").exists(), estimate["cost"] > 0) == ([], False, True)
    assert estimate["model_calls"] == (12 * 6 if command.startswith("probe") else 12 * 2)
    made = asking(command).json["model_calls"]
    assert 0 < made <= estimate["model_calls"]
    again = cli(command, "--dry-run --json").json
    assert (again["reused"], again["estimate"]["model_calls"]) == (made, 0)


@both
@pytest.mark.parametrize("share", [0, 0.1, 0.6])
def test_the_cap_stops_it_and_the_next_run_goes_on(asking, server, command, share):
    server.answer = lambda request: BiasedJudge(None)(request)  # With no memory, a repeat gets the same answer.
    whole = asking(command, "--price 1,0 --concurrency 1").json
    shutil.rmtree(".kappaloop")
    cap = share * whole["cost"]
    outcome = asking(command, f"--price 1,0 --concurrency 1 --max-cost {cap}", expect=3)
    stopped = outcome.json
    assert (stopped["cost"] <= cap, "--max-cost" in stopped["stopped"], "Run again" in outcome.err) == (True,) * 3
    rest = whole["model_calls"] - stopped["model_calls"]
    asking(command, "--price 1,0 --max-cost 9").shows(model_calls=rest, stopped=None, judges=whole["judges"])


@both
def test_the_cap_needs_a_price(asking, server, command):
    assert "--price openai/judge=" in asking(command, "--max-cost 1", expect=2).err
    assert server.requests == []


def test_the_size_of_a_batch_changes_no_comparison(asking, server, monkeypatch):
    server.answer = lambda request: BiasedJudge(None)(request)
    whole = asking(f"compare {JUDGE}").json
    shutil.rmtree(".kappaloop")
    monkeypatch.setattr("kappaloop.workflows.bias.compare.batch_size", lambda concurrency: 5)
    assert asking(f"compare {JUDGE}").json == whole
