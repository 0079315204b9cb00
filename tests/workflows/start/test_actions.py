"""The GitHub Actions workflows that init writes."""

import re
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import typer

from kappaloop.cli.app import app
from kappaloop.core.period import DAY
from kappaloop.monitoring.rules import read_monitoring
from kappaloop.workflows.measure.timeline import open_timeline
from kappaloop.workflows.monitor.run import MONITOR_FILE, check_names, monitor
from kappaloop.workflows.sweep.judging import CallOptions
from kappaloop.workflows.workspace import Workspace
from tests.support.actions import DAILY, GATE, VARIABLES, play, steps_of
from tests.support.month import FIRST_DAY, calibrate_judge, day_of_runs, load
from tests.support.records import write


@pytest.fixture(autouse=True)
def _written(cli, _isolated):
    cli("init --workflows")


@pytest.fixture
def saved_tables():
    """The bucket starts with a store that has one table."""
    if not shutil.which("sqlite3"):
        pytest.skip("the sqlite3 program is not on the PATH")

    def query(text):
        with closing(sqlite3.connect("bucket/store.db")) as store:
            return [name for (name,) in store.execute(text)]

    Path("bucket").mkdir()
    query("CREATE TABLE history (x)")
    return lambda: query("SELECT name FROM sqlite_master")


def test_they_pass_actionlint():
    if not shutil.which("actionlint"):
        pytest.skip("actionlint is not on the PATH")
    done = subprocess.run(["actionlint", GATE, DAILY], capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@pytest.mark.parametrize("name", ["check", "metrics", "sweep", "monitor", "dashboard"])
def test_each_command_in_them_parses(name):
    scripts = "\n".join(step["run"] for path in (GATE, DAILY) for step in steps_of(path))
    lines = re.findall(r"^\s*kappaloop (\w+)(.*)", scripts.replace("\\\n", ""), re.MULTILINE)
    assert [each for each, _ in lines] == ["check", "metrics", "sweep", "monitor", "dashboard"]
    Path("calibration").mkdir()
    arguments = shlex.split(re.sub(r"\$\w+", "1", dict(lines)[name].removesuffix('"$@"')))
    typer.main.get_command(app).commands[name].make_context(name, arguments)


@pytest.mark.parametrize("path", [GATE, DAILY])
def test_no_expression_is_pasted_into_a_script_and_the_token_can_only_read(path):
    assert [step["name"] for step in steps_of(path) if "${{" in step["run"]] == []
    assert set(re.findall(r"(\S+): write", path.read_text())) == ({"id-token"} if path == DAILY else set())


@pytest.mark.parametrize("path", [GATE, DAILY])
def test_a_missing_variable_is_named_and_nothing_runs(path):
    failed, printed = play(path, VARIABLES | {"vars.KAPPALOOP_PIP_URL": ""})
    assert (len(failed), Path("calls").exists()) == (1, False)
    assert "::error::Set the repository variable KAPPALOOP_PIP_URL" in printed


@pytest.mark.parametrize(("path", "failing", "count"), [(GATE, "check", 1), (DAILY, "sweep", 4)])
def test_a_line_from_a_trace_is_no_command_to_the_runner(saved_tables, path, failing, count):
    write("runs.jsonl", "{}")
    write("calibration/plan_quality.json", "{}")
    printed = play(path, FAILING=failing)[1]
    paused = re.findall(r"^::stop-commands::(\w{32})\n::error::From a trace\n::\1::$", printed, re.MULTILINE)
    assert printed.count("From a trace") == len(set(paused)) == count


def test_the_gate_fails_with_no_traces_and_shows_its_summary_when_the_check_fails():
    assert play(GATE)[0] == ["Run the agent"]
    write("runs.jsonl", "{}")
    write("summary", "Earlier\n")
    assert (play(GATE, FAILING="check")[0], Path("summary").read_text()) == (["Check the runs"], "Earlier\nSummary\n")


@pytest.mark.parametrize(
    ("command", "failed"),
    [("", []), ("metrics", ["Measure the logs"]), ("sweep", ["Judge the logs"]), ("monitor", ["Check the rules"])],
)
def test_a_failing_command_fails_the_day_but_all_else_runs_and_the_store_is_saved(saved_tables, command, failed):
    write("calibration/plan_quality.json", "{}")
    assert play(DAILY, FAILING=command)[0] == failed
    assert saved_tables() == ["history", "metrics", "sweep", "monitor"]
    assert Path("calls").read_text().startswith("metrics|s3://logs/a b;$(touch ran)/2026/01/31/\n")
    assert (Path("bucket/dashboard.html").exists(), Path("ran").exists()) == (True, False)


@pytest.mark.parametrize(
    ("logs", "extra", "read"),
    [
        ("s3://logs/%F/", "s3", "s3://logs/2026-01-31/"),
        ("langfuse://", "langfuse", "langfuse://?since=2026-01-30&until=2026-02-01"),
        ("phoenix://my%20agent", "phoenix", "phoenix://my%20agent?since=2026-01-30&until=2026-02-01"),
        ("mlflow://support?limit=50", "mlflow", "mlflow://support?limit=50&since=2026-01-30&until=2026-02-01"),
        ("langsmith://support?since=7d", "langsmith", "langsmith://support?since=7d"),
    ],
)
def test_the_address_of_the_logs_decides_the_extra_and_the_period(saved_tables, logs, extra, read):
    write("calibration/plan_quality.json", "{}")
    assert play(DAILY, VARIABLES | {"vars.KAPPALOOP_LOGS": logs})[0] == []
    assert Path("installed").read_text() == f"kappaloop[{extra}] @ set\n"
    assert re.findall(r"^(?:metrics|sweep)\|([^|\n]*)", Path("calls").read_text(), re.MULTILINE) == [read, read]


@pytest.mark.parametrize("setting", ["", "false", "true"])
def test_verdicts_are_written_back_only_once_that_is_turned_on(saved_tables, setting):
    write("calibration/plan_quality.json", "{}")
    play(DAILY, VARIABLES | {"vars.KAPPALOOP_LOGS": "langfuse://", "vars.KAPPALOOP_WRITE_BACK": setting})
    writing = [call.partition("|")[0] for call in Path("calls").read_text().splitlines() if "--write-back" in call]
    assert writing == (["sweep"] if setting == "true" else [])


@pytest.mark.parametrize("path", [GATE, DAILY])
def test_each_step_that_asks_a_model_gets_the_keys_and_the_install_gets_none(path):
    keys = {f"{provider}_API_KEY" for provider in ("OPENAI", "ANTHROPIC", "GEMINI", "OPENROUTER")}
    asking = [step for step in steps_of(path) if re.search("kappaloop (check|sweep|monitor)", step["run"])]
    assert {keys <= step["env"].keys() for step in asking} == {True}
    (installing,) = (step for step in steps_of(path) if "pip install" in step["run"])
    assert "secrets." not in str(installing["env"])


@pytest.mark.parametrize("error", ["AccessDenied", "NoSuchBucket", "SlowDown"])
def test_a_store_that_cannot_be_fetched_is_not_replaced(saved_tables, error):
    failed, printed = play(DAILY, S3_ERROR=error)
    assert (failed, saved_tables(), Path("calls").exists()) == (["Fetch the store"], ["history"], False)
    assert error in printed


def test_a_first_day_with_no_store_and_no_calibrated_judge_succeeds(saved_tables):
    failed, printed = play(DAILY, S3_ERROR="NoSuchKey")
    assert (failed, saved_tables(), "::warning::" in printed) == ([], ["metrics", "monitor"], True)


def test_init_writes_them_only_when_asked_and_overwrites_nothing(cli):
    assert [each for each in cli("init other --json").json["created"] if "monitor" in each or ".github" in each] == []
    write(GATE, "mine")
    DAILY.unlink()
    assert (cli("init --workflows --json").json["created"], GATE.read_text()) == ([str(DAILY)], "mine")


def dry_run(now):
    config = read_monitoring(MONITOR_FILE)
    with open_timeline(Workspace.at(Path())) as timeline:
        check_names(config, timeline.scoring, MONITOR_FILE)
        return monitor(timeline, config, CallOptions(), now=now, dry_run=True).as_json()


def test_the_starter_rules_need_no_judge_and_notice_a_day_with_no_logs(cli):
    load(cli, day_of_runs(0))
    assert (dry_run(FIRST_DAY + DAY)["fired"], dry_run(FIRST_DAY + DAY)["problems"]) == ([], [])
    assert [each["rule"] for each in dry_run(FIRST_DAY + 2 * DAY)["fired"]] == ["Logs arrive"]


def test_the_starter_rules_in_comments_are_valid_and_the_workflow_passes_their_secrets(cli, server):
    calibrate_judge(cli, server)
    write(MONITOR_FILE, re.sub(r"# (?= *(- )?[a-z]+:\s)", "", MONITOR_FILE.read_text()))
    assert "The plan judge changes" in [each["name"] for each in dry_run(FIRST_DAY + DAY)["rules"]]
    (step,) = (each for each in steps_of(DAILY) if "kappaloop monitor" in each["run"])
    assert set(read_monitoring(MONITOR_FILE).routes["critical"]) == {"ALERT_URL", "PAGER_URL"} <= step["env"].keys()
