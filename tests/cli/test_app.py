import re
import subprocess
import sys
from pathlib import Path

import pytest

from kappaloop.examples.recording import RECORDED_MODEL, RECORDED_REPLIES
from kappaloop.workflows.start.demo import Demo
from tests.support.oracle import oracle
from tests.support.records import record, write, write_records
from tests.support.surface import commands


@pytest.mark.parametrize(
    "arguments", [["-c", "import kappaloop"], ["-m", "kappaloop", "--help"], ["-m", "kappaloop", "sweep", "--help"]]
)
def test_help_and_import_load_nothing_heavy(arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "kappaloop" in loaded
    assert loaded.isdisjoint({"litellm", "pandas", "sklearn", "numpy", "sqlalchemy"})


def test_a_real_process_prints_one_message_and_no_traceback():
    done = subprocess.run(
        [sys.executable, "-m", "kappaloop", "labels", "import", "x.csv"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)


def test_a_terminal_gets_a_progress_bar_with_tokens(sweep, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    write_records([record()])
    bar = sweep().err.partition("Mean score")[0]
    assert "4/4" in bar
    assert "400 tokens in" in bar


def test_init_gives_a_project_that_runs_and_overwrites_nothing(cli, sweep):
    write("prompts/answer_honesty.j2", "{{ trace }} Mine.")
    assert len(cli("init --json").json["created"]) == 2
    assert Path("prompts/answer_honesty.j2").read_text() == "{{ trace }} Mine."
    Path("prompts/answer_honesty.j2").unlink()
    cli("init")
    write_records([record()])
    assert (sweep().json["scored"], sweep("--judge answer_honesty").json["scored"]) == (4, 1)


@pytest.mark.slow
def test_the_demo_uses_every_run_with_a_given_model_and_trusts_a_judge_that_is_right(cli, server):
    server.answer = oracle()
    outcome = cli("demo --json --model openai/judge --api-base", server.url)
    assert outcome.json["sweep"]["traces"] == 240
    assert [(judge["trust"], judge["kappa"]["value"]) for judge in outcome.json["judges"]] == [("trusted", 1)] * 4
    assert "known by construction" in outcome.err
    assert "model-labelled" not in outcome.err
    assert outcome.json["check"]["model_calls"] == 0
    assert "Of 4 judges, 4 can decide every run" in Path(outcome.json["file"]).read_text()
    assert outcome.err.rstrip().endswith("report.html")


def test_the_demos_recording_answers_todays_prompts(cli):
    """If this fails, a prompt or an example has changed. Record again, as datasets/README.md describes."""
    write("runs.jsonl", "".join(run.as_line() for run in Demo.plan(Path("demo"), ()).runs))
    outcome = cli(f"sweep runs.jsonl --model {RECORDED_MODEL} --json --replies", RECORDED_REPLIES)
    assert (outcome.json["replies"]["used"], outcome.json["replies"]["lines"]) == (outcome.json["scored"], {})

    write("judges/plan_quality.yaml", "question: Is it a good plan?")
    outcome = cli(f"sweep runs.jsonl --model {RECORDED_MODEL} --json --replies", RECORDED_REPLIES, expect=3)
    assert outcome.json["replies"]["stale"] == outcome.json["unfinished"] > 100


@pytest.mark.slow
def test_without_the_local_extra_the_demo_uses_the_recording_alone_and_says_so(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "mistralrs", None)
    outcome = cli("demo --json")
    assert [(each["model"], each["trust"]) for each in outcome.json["judges"]] == [(RECORDED_MODEL, "trusted")] * 4
    assert (outcome.json["sweep"], outcome.json["check"]["model_calls"]) == (None, 0)
    assert "No model is called. With the `local` extra" in outcome.err


def test_the_demo_keeps_out_of_a_folder_with_other_files(cli):
    write("calibration/plan_quality.json", "{}")
    assert "Choose another --folder" in cli("demo --folder .", expect=2).err


def test_help_lists_every_command_once_by_job_with_the_main_path_first(cli):
    text = cli("--help").out
    listed = re.findall(r"^  (\w+)  ", text, flags=re.M)
    assert sorted(listed) == sorted(name for name in commands() if name and " " not in name)
    assert listed[:7] == ["sweep", "sample", "studio", "labels", "calibrate", "report", "check"]
    assert text.index("The main path:") < text.index("Get started:")


@pytest.mark.parametrize("group", ["", "labels", "incidents"])
def test_help_cuts_no_summary_off(cli, group):
    text = " ".join(cli(group, "--help").out.split())
    for command in commands()[group].commands.values():
        assert command.help.splitlines()[0] in text
