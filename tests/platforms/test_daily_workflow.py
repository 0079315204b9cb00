"""The daily workflow's commands, with the arguments and variables that its scripts give them, on each platform."""

import shlex
import shutil
from pathlib import Path

from tests.support.actions import DAILY, VARIABLES, play
from tests.support.platforms import Run
from tests.support.study import scoring, write_study


def test_it_judges_the_days_traces_and_writes_back_once_told_to(cli, server, host, relay, address, monkeypatch):
    cli("init --workflows")
    levels, approve = [5, 2] * 20, server.answer
    write_study(levels)
    server.answer = scoring(levels)
    cli(f"sweep runs.jsonl --judge plan_quality --model openai/judge --api-base {server.url}")
    cli("labels import labels.csv")
    cli("calibrate")
    server.answer = approve
    ids = host.record(Run("A1"), Run("A2"))
    secrets = host.environment(relay.url)
    for name in secrets:
        monkeypatch.delenv(name)
    context = VARIABLES | {f"secrets.{name}": value for name, value in secrets.items()}
    context |= {"vars.KAPPALOOP_LOGS": address, "inputs.day": "today"}

    def run(call, *options):
        command, *arguments = call.split("|")
        with monkeypatch.context() as step:
            for line in Path(f"{command}.env").read_text().splitlines():
                step.setenv(*line.split("=", 1))
            return cli(command, shlex.join(arguments), *options, "--json --store day.db").json

    for write_back, scores in (("", 0), ("true", 1)):
        shutil.rmtree(".kappaloop")
        Path("calls").write_text("")
        play(DAILY, context | {"vars.KAPPALOOP_WRITE_BACK": write_back}, S3_ERROR="NoSuchKey")
        metrics, sweep, *_ = Path("calls").read_text().splitlines()
        assert {trace["id"] for trace in run(metrics)["traces"]} == set(ids)
        assert run(sweep, f"--api-base {server.url} --price 1,1")["scored"] == 2
        assert [len(host.verdicts(each)) for each in ids] == [scores, scores]
