"""Every command and page gives a judge the same standing, and holds it to its uses."""

import json
import pickle
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pytest

from kappaloop import CalibratedJudge, InputError, UntrustedJudgeError
from tests.support import production
from tests.support.model_server import approves, says, score
from tests.support.records import record, trace, write, write_records
from tests.support.runs import configure
from tests.support.versions import FILE, calibrate, judge, label, version

PERFECT = {"good": 60, "missed": 0, "caught": 40, "fooled": 0}
SWEEP = "sweep old.jsonl --judge plan_quality --model openai/judge"


@pytest.fixture
def trusted(cli, server):
    assert calibrate(cli, server, version("v1", **PERFECT))["uses"] == ["compare", "decide"]
    return FILE.read_text()


def measured(cli, *options):
    return cli("calibrate --json", *options).json["judges"][0]


def test_a_judge_that_can_only_compare_never_decides_a_run(cli, server):
    calibrate(cli, server, version("v1"))
    for command in ("calibrate", "labels status"):
        first, second = cli(command).out.splitlines()[:2]
        assert (first, second[:7]) == ("plan_quality on openai/judge is good for: compare", "  Next:")
    assert "The judge can only compare" in cli("report --format md").out.splitlines()[2]
    assert "comparing rates only" in cli("sweep old.jsonl --calibration calibration").err

    for use in ("decide", "decide_when_sure"):
        with pytest.raises(UntrustedJudgeError, match=f"good for compare, but not for {use}"):
            CalibratedJudge.load(FILE, use=use)
    with pytest.raises(InputError, match="use"):
        CalibratedJudge.load(FILE, use="rank")
    loaded = CalibratedJudge.load(FILE, use="compare", api_base=server.url)
    for each in (loaded, pickle.loads(pickle.dumps(loaded))):
        with pytest.raises(UntrustedJudgeError, match="decides a single run"):
            each.assert_passes(trace("a-55"))
    assert CalibratedJudge.load(FILE, allow_untrusted=True, api_base=server.url).assert_passes(trace("a-55"))

    assert "not trusted" not in cli("check old.jsonl --min-pass-rate 0.3").out
    assert "not for decide" in cli("check old.jsonl --min-pass-rate 1", expect=2).err
    configure(api_base=server.url, scorecard={"judge.plan_quality": 1})
    assert "no correction" in cli("check old.jsonl --min score=0.5").out
    configure(api_base=server.url, scorecard={"judge.plan_quality": {"weight": 1, "floor": 1}})
    assert "not for decide" in cli("check old.jsonl --min score=0.5", expect=2).err


@pytest.mark.parametrize(("format_version", "uses"), [(1, []), (2, []), (3, ["compare", "decide"])])
def test_an_older_file_can_compare_if_it_is_trusted(format_version, uses):
    path = Path(__file__).parents[2] / "released" / f"format_{format_version}" / "calibration.json"
    assert CalibratedJudge.load(path, allow_untrusted=not uses, use="compare").uses == uses


def test_once_the_monitor_finds_a_change_nothing_calls_the_judge_trusted(cli, server):
    production.calibrate(cli, server)
    write_records(production.runs("new", 30, 10, on=0))
    cli("sweep runs.jsonl --calibration calibration")
    configure(api_base=server.url, scorecard={"judge.plan_quality": 1})
    write("monitor.yaml", "rules: [{name: watch, type: drift, judge: plan_quality}]")
    server.answer = production.judging(-2)
    cli(f"monitor --now {production.day(1)}")

    assert "its model has changed" in cli("check runs.jsonl --min score=0.5", expect=2).err
    assert "its model has changed" in cli("sweep runs.jsonl --calibration calibration").err
    assert cli("metrics runs.jsonl --json").json["judges"][0]["trust"] == "changed"
    for command in ("dashboard", "report --format md", "labels status", "calibrate"):
        outcome = cli(command, "--json")
        (found,) = outcome.json["judges"]
        assert (found["standing"], found["uses"], "Use this judge" in outcome.out + outcome.err) == (
            "changed",
            [],
            False,
        )
    cli(f"monitor --now {production.day(2)}")


def test_a_sweep_warns_of_a_judge_with_no_use(cli, server):
    calibrate(cli, server, version("v1", good=25, missed=25, caught=25, fooled=25))
    assert "not trusted (not_trusted), and has no use" in cli("sweep old.jsonl --calibration calibration").err


def test_a_model_that_fails_on_half_the_runs_earns_no_use(cli, server):
    write_records(records := version("v1", **PERFECT), "old.jsonl")
    server.answer = lambda request: (
        says("???") if int(request.prompt.split("v1-")[1].split("-")[0]) % 2 else judge(request)
    )
    cli(SWEEP, f"--api-base {server.url}", expect=3)
    label(cli, [each["id"] for each in records])
    found = measured(cli)
    assert (found["kappa"]["value"], found["trust"], found["uses"]) == (1, "not_trusted", [])
    assert "failed to score 50%" in found["reason"]


@pytest.mark.parametrize("edit", ["question: Is it good?", "settings: {temperature: 1}"])
def test_an_edit_that_was_tried_and_undone_is_not_measured(cli, trusted, edit):
    write("judges/plan_quality.yaml", edit)
    cli(SWEEP, "--limit 3")
    assert "holds another version" in cli("check old.jsonl --min-pass-rate 0.3").out
    Path("judges/plan_quality.yaml").unlink()
    assert (measured(cli)["n"], FILE.read_text()) == (100, trusted)
    assert "another version" not in cli("check old.jsonl --min-pass-rate 0.3").out


@pytest.mark.parametrize(
    ("labelled", "options", "stays"),
    [
        ({"good": 5, "caught": 5}, "", True),
        ({"good": 5, "caught": 5}, "--replace", False),
        ({"good": 5, "caught": 5}, "--model openai/judge", False),
        ({"good": 20, "caught": 20}, "", False),
        ({"good": 5, "caught": 5, "missed": 15, "fooled": 15}, "", False),
        ({"good": 5, "caught": 5, "missed": 15, "fooled": 15}, "--keep", True),
    ],
)
def test_only_an_undecided_result_on_fewer_labels_leaves_the_file(cli, trusted, labelled, options, stays):
    shutil.rmtree(".kappaloop")
    write_records(records := version("v1", **(PERFECT | labelled)), "old.jsonl")
    cli(SWEEP)
    label(cli, [each["id"] for each in records])
    said = cli("calibrate", options).out
    assert (FILE.read_text() == trusted) == stays
    assert ("rests on 100 labels" in said and "--replace" in said) == (stays and not options)


def test_keeping_a_file_never_hides_an_edit(cli, trusted):
    FILE.write_text(json.dumps({**json.loads(trusted), "notes": ["edited"]}))
    write_records(version("v2"), "new.jsonl")
    cli("sweep new.jsonl --calibration calibration")
    label(cli, cli("sample --agent-version v2 --json").json["trace_ids"])
    assert "has no use (edited)" in cli("calibrate --keep").out
    with pytest.raises(UntrustedJudgeError, match="edited"):
        CalibratedJudge.load(FILE)


def test_the_file_says_when_it_was_made_and_on_what(trusted):
    saved = json.loads(trusted)
    assert (datetime.now(UTC).date() - datetime.fromisoformat(saved["date"]).date()).days in (0, 1)
    assert (saved["labels"], [(each["agent_version"], each["labels"]) for each in saved["agent_versions"]]) == (
        100,
        [("v1", 100)],
    )


@pytest.mark.usefixtures("trusted")
def test_labels_for_another_question_count_only_if_it_was_reworded(cli):
    write("judges/plan_quality.yaml", "question: Was the agent polite?\n")
    cli(SWEEP)
    found = measured(cli)
    assert found["n"] == 0
    line = found["next_step"].split("`")[1]
    write("judges/plan_quality.yaml", f"question: Was the agent polite?\n{line}\n")
    assert measured(cli)["n"] == 100


def test_importing_a_file_again_after_a_draw_changes_nothing(cli, trusted):
    cli("sample --size 10")
    for _ in range(2):
        cli("labels import labels.csv --json").shows(imported=0, already_stored=100)
        assert (measured(cli)["n"], FILE.read_text()) == (100, trusted)


@pytest.mark.usefixtures("trusted")
def test_a_swap_that_moves_no_score_has_an_interval(cli):
    cli(SWEEP, "--swap")
    shift = measured(cli)["position_bias"]["shift"]
    assert shift["low"] < shift["value"] == 0 < shift["high"] < 0.2


def test_a_sample_holds_only_traces_that_the_judge_scored(cli, server, sweep):
    server.answer = approves
    reference = {"reference": [{"name": "get_claim", "arguments": {"id": 7}}]}
    write_records(record(f"t{at}", **(reference if at < 10 else {})) for at in range(100))
    sweep("--judge argument_correctness --reference")
    drawn = cli("sample --size 40 --json").json
    assert (sorted(drawn["trace_ids"]), "has not scored" in drawn["notes"][0]) == ([f"t{at}" for at in range(10)], True)


class TestAVote:
    """Three models, each wrong on its own fifth of the runs."""

    MODELS = "--model openai/m0 --model openai/m1 --model openai/m2"

    @pytest.fixture(autouse=True)
    def swept(self, cli, server):
        def answer(request):
            at = int(request.prompt.split("v1-")[1].split("-")[0])
            is_wrong = at % 10 in {"m0": (0, 1), "m1": (1, 2), "m2": (2, 3)}[request.body["model"]]
            return score(5 if (at < 130) != is_wrong else 2)

        server.answer = answer
        configure(api_base=server.url, prices={f"openai/m{at}": {"input": 1 + at, "output": 1} for at in range(3)})
        write_records(version("v1", good=130, missed=0, caught=110, fooled=0), "old.jsonl")
        cli("sweep old.jsonl --judge plan_quality", self.MODELS)

    def test_decides_where_its_members_agree_and_queues_the_rest(self, cli, server):
        label(cli, cli("sample --uniform --size 200 --json").json["trace_ids"])
        found = cli("calibrate --panel --json").json
        assert found["choices"][0]["best"] == "vote"
        vote = CalibratedJudge.load(FILE, use="decide_when_sure", api_base=server.url)
        agreed, split = vote.sweep([trace("v1-5-55"), trace("v1-1-55")])
        assert (agreed.passed, split.passed, vote.uses) == (True, None, ["compare", "decide_when_sure"])
        assert split.reason.startswith("1 of 3 judges pass it")
        with pytest.raises(UntrustedJudgeError, match="not for decide"):
            CalibratedJudge.load(FILE)
        assert len(cli("queue --json").json["cases"]) == 96
        cli("check old.jsonl --min-pass-rate 0.3")
        cli("queue --out unsure.csv")
        assert Path("unsure.csv").read_text().count("\n") == 97
        for command in ("labels status", "calibrate --keep"):
            assert cli(command).out.startswith("plan_quality, as saved, is good for: compare, decide_when_sure")

        cli("report --panel")
        page = Path("report.html").read_text()
        assert page.count("the best is vote") == page.count("the best is ") == 2
        assert "no longer good for decide_when_sure" in cli("calibrate").out

    def test_is_refused_on_a_stratified_sample(self, cli):
        drawn = cli("sample --size 200 --json").json
        assert "--uniform" in drawn["notes"][0]
        label(cli, drawn["trace_ids"])
        found = cli("calibrate --panel --json")
        assert not any("decide_when_sure" in each["uses"] for each in found.json["judges"])
        assert "kappaloop sample --new --uniform --size 200" in found.err.splitlines()[1]


def test_a_table_lists_the_vote_and_its_decisions_beside_the_chosen_judge(cli):
    rows = [
        [int(at < 130), *(int((at < 130) != (at % 10 in wrong)) for wrong in ((0, 1), (1, 2), (2, 3)))]
        for at in range(240)
    ]
    pd.DataFrame(rows, columns=["human", "a", "b", "c"]).to_csv("t.csv", index=False)
    found = cli(
        "calibrate --table t.csv --human human --score a --score b --score c --pass-at 1 --panel --out o.csv --json"
    ).json
    assert [each["name"] for each in found["judges"] if "decide_when_sure" in each["uses"]] == ["vote"]
    assert found["choices"][0]["best"] != "vote"
    decided = pd.read_csv("o.csv").dropna(subset="vote_passed")
    assert (len(decided), (decided["vote_passed"] == decided["human"]).all()) == (144, True)
