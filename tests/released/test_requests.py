"""Commit 865bae6 swept six runs on GPT-5.2 with an effort, which it dropped. The labels are known by construction."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from kappaloop import CalibratedJudge
from tests.support.records import trace
from tests.support.sweeps import write_runs

RELEASED = Path(__file__).with_name("format_3") / "effort"
CHANGED = "have changed since an earlier release"


@pytest.fixture
def released_project():
    shutil.copy(RELEASED / "kappaloop.yaml", "kappaloop.yaml")
    Path(".kappaloop").mkdir()
    with closing(sqlite3.connect(".kappaloop/store.db")) as connection:
        connection.executescript((RELEASED / "store.sql").read_text())
    write_runs(6)


def test_its_calibration_file_sends_the_request_that_was_measured_and_warns_of_the_effort(server):
    with pytest.warns(UserWarning, match="measured with that dropped"):
        judge = CalibratedJudge.load(RELEASED / "calibration.json", api_base=server.url, allow_untrusted=True)
    judge(trace("t0"))
    assert [request.body for request in server.requests] == [json.loads((RELEASED / "request.json").read_text())]


@pytest.mark.usefixtures("released_project")
def test_its_store_calibrates_and_a_sweep_says_that_the_prompts_changed(cli, server):
    assert [(each["n"], each["kappa"]["value"]) for each in cli("calibrate --json").json["judges"]] == [(6, 1)]
    assert CHANGED in cli("sweep runs.jsonl --dry-run").err
    assert CHANGED in cli(f"sweep runs.jsonl --api-base {server.url}").err
    assert CHANGED not in cli(f"sweep runs.jsonl --api-base {server.url}").err


@pytest.mark.usefixtures("released_project")
def test_verdicts_without_their_effort_are_not_reused_even_under_the_same_prompt(cli, server):
    (member,) = json.loads((RELEASED / "calibration.json").read_text())["members"]
    Path("judges").mkdir()
    own = {"levels": member["rubric"]["levels"], "template": member["template"]}
    Path("judges/plan_quality.yaml").write_text(json.dumps(own))
    cli(f"sweep runs.jsonl --api-base {server.url} --concurrency 1 --json").shows(reused=0, model_calls=6)
    assert server.requests[0].body["messages"] == json.loads((RELEASED / "request.json").read_text())["messages"]
    assert {request.body["reasoning_effort"] for request in server.requests} == {"high"}
