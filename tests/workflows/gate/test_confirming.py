"""From the judge's own change to one that people have confirmed."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from benchmarks.version_sets import runs as recorded_runs
from kappaloop import CalibratedJudge, Project, UntrustedJudgeError, load_traces
from kappaloop.calibration.new_runs import Share
from kappaloop.core.version_labels import Outcomes, VersionLabels
from kappaloop.workflows.gate.labelled import LabelledChange
from tests.support.model_server import score
from tests.support.records import record, write, write_records
from tests.support.versions import FILE, calibrate, confirm, label, version

AGAINST_OLD = "check new.jsonl --baseline-file old.jsonl --json"


@pytest.fixture
def calibrated(cli, server):
    return calibrate(cli, server, version("v1"))


def as_a_fresh_clone():
    shutil.rmtree(".kappaloop")


def test_from_recorded_verdicts_and_200_labels_to_a_confirmed_release(cli, server, public_data):
    """The verdicts and labels are AgentProcessBench's. The runs are stand-ins, which only carry their ids."""
    table = (
        recorded_runs(public_data).table.assign(id=lambda rows: rows["task"] + "-" + rows["version"]).set_index("id")
    )
    recorded = table["Kimi-K2.5-Thinking"].dropna().astype(int)
    server.answer = lambda request: score(int(recorded[request.prompt.split("claim ")[1].split(".")[0]]))
    write("kappaloop.yaml", f"api_base: {server.url}\n")
    write(
        "judges/sound.yaml",
        "question: Is every step sound?\nlevels: {3: All., 2: Most., 1: Half., 0: Few.}\npass_level: 3",
    )
    for name, file in (("v0", "old.jsonl"), ("v3", "new.jsonl")):
        rows = table.loc[recorded.index].query("version == @name")
        write_records([record(each, agent_version=name, group=task) for each, task in rows["task"].items()], file)

    def bring_labels():
        cli("labels export sheet.csv --annotator agentprocessbench-annotators")
        sheet = pd.read_csv("sheet.csv", dtype=str)
        outcomes = table["human"].map({1: "pass", 0: "fail"})
        sheet.assign(score=sheet["trace_id"].map(outcomes).where(sheet["judge"].notna())).to_csv(
            "done.csv", index=False
        )
        Path("sheet.csv").unlink()
        return cli("labels import done.csv --json").json["imported"]

    cli("sweep old.jsonl --judge sound --model openai/recorded")
    cli("sample --size 200")
    assert bring_labels() == 200
    (before,) = cli("calibrate --json").json["judges"]
    assert (before["trust"], before["uses"]) == ("needs_more_labels", ["compare"])
    judge = CalibratedJudge.load("calibration/sound.json", use="compare", api_base=server.url)
    truth = table.groupby("version")["human"].mean()
    carried = judge.pass_rate(judge.sweep("new.jsonl"))
    assert carried.low < truth["v3"] < carried.high

    cli(AGAINST_OLD).shows(result="pass", confirmed=False)
    sweep, sample, _, _, keep = cli(AGAINST_OLD, "--require-confirmed", expect=3).json["commands"]
    assert cli(sweep.removeprefix("kappaloop"), "--json").json["model_calls"] == 0
    cli(sample.removeprefix("kappaloop"))
    assert bring_labels() == 40
    cli(keep.removeprefix("kappaloop"))

    as_a_fresh_clone()
    found = cli(AGAINST_OLD, "--require-confirmed").json
    change, rate = found["checks"][0]["estimate"], found["pass_rate"]
    assert (found["result"], found["confirmed"]) == ("pass", True)
    assert change["low"] < truth["v3"] - truth["v0"] < change["high"]
    assert rate["low"] < truth["v3"] < rate["high"] < rate["low"] + 0.6 * (carried.high - carried.low)


@pytest.mark.usefixtures("calibrated")
def test_labels_find_the_drop_that_the_judge_cannot_see(cli):
    write_records(version("v2", good=54, fooled=92), "new.jsonl")
    unconfirmed = cli(AGAINST_OLD)
    unconfirmed.shows(result="pass", confirmed=False, commands=[])
    assert unconfirmed.json["checks"][0]["estimate"]["value"] == 0
    assert "pass (not confirmed by people)" in unconfirmed.err
    cli(AGAINST_OLD, "--require-confirmed --on-inconclusive pass", expect=3)

    confirm(cli, "v2")
    cli(AGAINST_OLD, expect=1).shows(result="fail", confirmed=True)


@pytest.mark.parametrize("sample", ["", "--size 150", "--agent-version v1 --size 150"])
def test_fresh_labels_reach_every_rate_and_leave_the_calibration_alone(cli, server, sample):
    before = calibrate(cli, server, version("v1"), sample=sample)
    write_records(version("v2", good=84, fooled=62), "new.jsonl")
    assert {name[:2] for name in confirm(cli, "v2")} == {"v2"}
    from_the_store = cli("check new.jsonl --min-pass-rate 0.1 --json").json["pass_rate"]

    (after,) = cli("calibrate --json").json["judges"]
    assert [after[key] for key in ("n", "kappa", "threshold", "uses")] == [
        before[key] for key in ("n", "kappa", "threshold", "uses")
    ]
    old, new = after["agent_versions"]
    assert (old["n"], new["n"], new["confirmed"]) == (before["n"], 40, True)
    assert cli("labels status --json").json["judges"][0]["versions"][-1]["labelled"] == 40
    of_metrics = cli("metrics new.jsonl --json").json["summary"]["corrected_pass_rates"]["judge.plan_quality"]

    as_a_fresh_clone()
    from_the_file = cli("check new.jsonl --min-pass-rate 0.1 --require-confirmed --json").json["pass_rate"]
    judge = CalibratedJudge.load(FILE, use="compare", api_base=server.url)
    rates = [from_the_store, new["pass_rate"], of_metrics, vars(judge.pass_rate(judge.sweep(load_traces("new.jsonl"))))]
    assert [rate["low"] for rate in rates] == pytest.approx([from_the_file["low"]] * 4)
    saved = json.loads(FILE.read_text())
    assert [(each["agent_version"], each["labels"]) for each in saved["agent_versions"]] == [
        ("v1", before["n"]),
        ("v2", 40),
    ]


@pytest.mark.usefixtures("calibrated")
def test_a_teammate_confirms_a_version_without_the_calibrations_labels(cli):
    shutil.move(".kappaloop", "first-store")
    write_records(version("v2"), "new.jsonl")
    confirm(cli, "v2")
    said = cli("calibrate").out
    assert said.startswith("plan_quality, as saved, is good for: compare")
    assert ("--replace" in said, "which confirms v1, v2" in said) == (True, True)
    as_a_fresh_clone()
    cli("check new.jsonl --min-pass-rate 0.3 --require-confirmed")

    # Calibrating again where the first labels are does not lose the teammate's.
    cli("calibrate --store first-store/store.db")
    saved = json.loads(FILE.read_text())
    assert (saved["labels"], [each["labels"] for each in saved["agent_versions"]]) == (200, [200, 40])


def test_an_older_file_takes_fresh_labels_too(cli, server):
    calibrate(cli, server, version("v1", good=2, missed=0, caught=2, fooled=0))
    as_a_fresh_clone()
    shutil.copy(Path(__file__).parents[2] / "released" / "format_3" / "calibration.json", FILE)
    write_records(version("v2"), "new.jsonl")
    assert cli("check new.jsonl --min-pass-rate 0.3 --json").json["pass_rate"]["method"] == "carried rate"
    confirm(cli, "v2")
    cli("calibrate --keep")
    as_a_fresh_clone()
    cli("check new.jsonl --min-pass-rate 0.3 --require-confirmed")
    assert CalibratedJudge.load(FILE).evidence.n == 24


@pytest.mark.usefixtures("calibrated")
def test_a_branch_that_keeps_the_baselines_name_is_not_confirmed_by_its_labels(cli):
    write_records(version("v1", good=94, caught=72), "new.jsonl")
    found = cli(AGAINST_OLD, expect=1).json
    assert (found["confirmed"], found["checks"][0]["estimate"]["value"]) == (False, pytest.approx(-0.15))
    assert "also named v1" in found["notes"][0]


@pytest.mark.usefixtures("calibrated")
def test_too_few_fresh_labels_confirm_nothing_until_a_second_round(cli):
    write_records(version("v2"), "new.jsonl")
    confirm(cli, "v2", size=12)
    assert (
        "plan_quality has only 12 labels"
        in cli("check new.jsonl --min-pass-rate 0.3 --require-confirmed", expect=3).out
    )
    assert len(confirm(cli, "v2", size=12)) == 24
    cli("check new.jsonl --min-pass-rate 0.3 --require-confirmed")


@pytest.mark.usefixtures("calibrated")
def test_following_the_commands_labels_both_sides_until_it_is_settled(cli):
    write_records(version("v2"), "old.jsonl")
    write_records(version("v3", good=142, caught=24), "new.jsonl")
    labelled = []
    while (found := cli(AGAINST_OLD, "--require-confirmed --on-inconclusive fail", expect=None).json)["commands"]:
        sweep, sample = (command.removeprefix("kappaloop") for command in found["commands"][:2])
        cli(sweep)
        drawn = cli(sample, "--json").json
        label(cli, drawn["trace_ids"])
        labelled.append(drawn["agent_version"])
    assert (labelled[:2], found["result"]) == (["v3", "v2"], "pass")


@pytest.mark.usefixtures("calibrated")
def test_a_versions_name_stays_text_in_the_commands(cli):
    name = "a b'; $(x)\n```"
    write_records([each | {"agent_version": name} for each in version("v2")], "new.jsonl")
    commands = cli(AGAINST_OLD, "--require-confirmed --summary out.md", expect=3).json["commands"]
    for command in commands[:2]:
        drawn = cli(command.removeprefix("kappaloop"), "--json").json
    assert drawn["agent_version"] == name
    assert "\n```" not in Path("out.md").read_text()


@pytest.mark.usefixtures("calibrated")
def test_the_sweep_that_a_check_suggests_reads_the_same_runs(cli):
    runs = [each | {"session": f"chat-{each['id']}"} for each in version("v2")]
    write_records([*runs, {"no": "run"}], "new.jsonl")
    write("side file.csv", f"task,expected\n{runs[0]['id']},Yes")
    flags = "--skip-bad --reference-file 'side file.csv' --join-sessions"
    sweep = cli(AGAINST_OLD, "--require-confirmed", flags, expect=3).json["commands"][0]
    assert flags in sweep
    cli(sweep.removeprefix("kappaloop"))
    assert all(name.startswith("chat-") for name in cli("sample --agent-version v2 --json").json["trace_ids"])


def test_plain_rounds_go_on_with_the_calibrations_sample_and_either_can_be_sent(cli, server):
    calibrate(cli, server, version("v1"), sample="--size 50")
    write_records(version("v2"), "new.jsonl")
    assert "Sweep its runs first" in cli("sample --agent-version v2", expect=2).err
    cli("sweep new.jsonl --calibration calibration")
    cli("sample --agent-version v2 --json").shows(sample=2, size=40, uniform=True)
    cli("sample --size 5 --json").shows(sample=1, size=55)
    cli("labels export first.csv --json").shows(exported=5)
    cli("labels export second.csv --sample 2 --json").shows(exported=40)
    assert "There are: 1, 2" in cli("labels export third.csv --sample 3", expect=2).err


@pytest.mark.usefixtures("calibrated")
def test_the_loop_from_python(cli):
    project = Project(".")
    write_records(version("v2", good=164, caught=2), "new.jsonl")
    open_result = project.check("new.jsonl", baseline_traces="old.jsonl", require_confirmed=True)
    assert 'project.sample(agent_version="v2", size=40)' in repr(open_result)
    assert 'project.sweep(traces, calibrations="calibration")' in repr(open_result)
    with pytest.warns(UserWarning, match="comparing rates only"):
        project.sweep("new.jsonl", calibrations="calibration")
    label(cli, project.sample(agent_version="v2").trace_ids)
    project.calibrate(keep=True)
    assert project.check("new.jsonl", baseline_traces="old.jsonl", require_confirmed=True).confirmed
    with pytest.raises(UntrustedJudgeError, match='pass use="compare"'):
        project.judge("plan_quality")
    assert project.judge("plan_quality", use="compare").uses == ["compare"]


@pytest.mark.parametrize("options", ["--min success=0.5", "--min-pass-rate 0.5 --raw"])
@pytest.mark.usefixtures("calibrated")
def test_confirmation_needs_a_pass_rate(cli, options):
    assert "about a judge's pass rate" in cli("check old.jsonl --require-confirmed", options, expect=2).err


def unnamed(records):
    return [{key: value for key, value in each.items() if key != "agent_version"} for each in records]


def test_a_baseline_that_is_named_after_it_was_labelled_is_confirmed_too(cli, server):
    calibrate(cli, server, unnamed(version("v1")))
    before = json.loads(FILE.read_text())
    assert "--as-version NAME" in cli("sample --agent-version v1", expect=2).err
    assert "--as-version NAME" in cli("check old.jsonl --min-pass-rate 0.1").out

    write_records(version("v1"), "old.jsonl")
    write_records(version("v2"), "new.jsonl")
    confirm(cli, "v2", file="old.jsonl new.jsonl")
    assert "which confirms v1, v2" in cli("calibrate --keep").out
    after = json.loads(FILE.read_text())
    assert [(each["agent_version"], each["labels"]) for each in after["agent_versions"]] == [("v1", 200), ("v2", 40)]
    assert after["evidence"] == before["evidence"]


def more_to_settle(*, tasks, trials, margin):
    """What the gate asks for, where the two versions have the same rates, 20 labels each, and the same tasks."""
    runs = tasks * trials
    sides = {"where_judge_fails": Outcomes(passes=1, fails=5), "where_judge_passes": Outcomes(passes=12, fails=2)}
    samples = [
        VersionLabels(agent_version=name, labels=20, runs=runs, judge_pass_rate=0.7, **sides) for name in ("v1", "v2")
    ]
    change = Share(0, 0.2 / tasks, tasks)
    labelled = LabelledChange(version="v2", baseline="v1", change=change, baseline_rate=0.7, runs=runs, samples=samples)
    return labelled.more(lambda foreseen: foreseen.low > -margin)


def test_the_traces_that_would_settle_a_change_count_every_trial_of_a_task():
    one, four = (more_to_settle(tasks=100, trials=trials, margin=0.06).both for trials in (1, 4))
    assert four[0] == pytest.approx(4 * one[0], rel=0.1)


def test_a_change_on_few_runs_is_not_said_to_be_beyond_settling():
    traces, labels = more_to_settle(tasks=20, trials=1, margin=0.1).both
    assert traces >= labels
