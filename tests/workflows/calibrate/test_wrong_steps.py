"""Calibrating a judge of steps or calls. The scripted replies and the labels are known by construction."""

import csv
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from kappaloop import CalibratedJudge, Project, load_traces
from kappaloop.annotation.consensus import consensus
from kappaloop.core.label import Label
from kappaloop.core.units import Marks
from kappaloop.judges.batch import question_id, split_id
from kappaloop.judges.definitions import Catalogue
from tests.support.model_server import calls, says, wrong_steps
from tests.support.records import read_lines, record, write, write_records
from tests.support.study import newest_sample, number_of

NAME = "step_correctness"
FILE = Path(f"calibration/{NAME}.json")


def judge_on(model):
    return Catalogue(Path()).judge(NAME, model, defaults={}, overrides={})


def run(number):
    """A run with three calls, in which the agent has the steps 1 to 4."""
    return record(f"t{number}", arguments=[{"id": 1}, {"id": 2}, {"id": 3}])


def import_labels(cli, rows, *, judge=NAME, columns="wrong_steps,decisive_step"):
    lines = [f"trace_id,judge,annotator,score,{columns}", *(f"{key},{judge},a,{row}" for key, row in rows.items())]
    cli("labels import", write("labels.csv", "\n".join(lines)))


def cells_for(wrong):
    return f"fail,{' '.join(map(str, wrong))}," if wrong else "pass,,"


def label(*wrong, passed=False, decisive=None, adjudicated=False):
    about = {"trace_id": "t", "trace_hash": "h", "judge": NAME, "annotator": "a", "origin": "", "rubric_version": ""}
    return Label(
        **about, scale=(0, 1), passed=passed, wrong_steps=wrong, decisive_step=decisive, adjudicated=adjudicated
    )


@pytest.mark.parametrize(
    ("labels", "agreed"),
    [
        ([label(2), label(passed=True)], Marks(wrong=(2,))),
        ([label(2), label(passed=True), label(passed=True)], Marks()),
        ([label(2, decisive=2), label(3, decisive=3)], Marks(wrong=(2, 3), decisive=2)),
        ([label(1, 3, decisive=1), label(2, 3, decisive=3), label(3)], Marks(wrong=(3,), decisive=3)),
        ([label(2), label(), label()], Marks(wrong=(2,))),
        ([label(2), label(3), label(passed=True)], None),
        ([label()], None),
        ([label(2, decisive=2), label(2), label(4, adjudicated=True)], Marks(wrong=(4,))),
        ([label(2), label(passed=True), label(adjudicated=True)], None),
    ],
)
def test_how_several_peoples_marks_combine(labels, agreed):
    rubric = judge_on("openai/judge").rubric
    assert consensus(labels, rubric).marks == consensus(labels[::-1], rubric).marks == agreed


def test_the_figures_leave_out_errors_and_fails_that_name_no_step_and_are_shown_everywhere(cli, server, sweep):
    replies = [
        *(wrong_steps(), wrong_steps(2, 3, decisive=3), wrong_steps(3, decisive=3), wrong_steps()),
        *(wrong_steps(1, 4, decisive=4), wrong_steps(2), says("???")),
    ]
    labels = ["pass,,", "fail,2 3,3", "fail,2 3,2", "fail,2,", "pass,,", "fail,,", "fail,1,1"]
    server.answer = lambda request: replies[number_of(request)]
    write_records(map(run, range(7)))
    sweep(f"--judge {NAME}", expect=None).shows(scored=6, errors=1)
    import_labels(cli, {f"t{number}": row for number, row in enumerate(labels)})

    (judge,) = cli("calibrate --json").json["judges"]
    people, judged = (list(each.replace(" ", "")) for each in ("0000 0110 0110 0100 0000", "0000 0110 0010 0000 1001"))
    assert judge["step_kappa"]["value"] == pytest.approx(cohen_kappa_score(people, judged))
    assert (judge["n"], judge["errors"], judge["unmarked_fails"], judge["step_kappa"]["n"]) == (6, 1, 1, 20)
    assert (judge["first_error_accuracy"]["value"], judge["decisive_step_accuracy"]["value"]) == (0.4, 0.5)
    assert judge["first_error_baseline"] == {"never_flag": 0.4, "commonest_step": 2, "always_commonest": 0.6}
    assert json.loads(FILE.read_text())["evidence"]["step_kappa"] == judge["step_kappa"]

    audit = Project(".").report(reveal=True)
    for shown in (cli("calibrate").out, audit.to_markdown(), audit.to_html()):
        for text in ("Finding the wrong steps", "20 steps", "agreed on none: 1"):
            assert text in " ".join(shown.split())
    (row,) = audit.judges.itertuples()
    assert (row.step_kappa_low, row.first_error_accuracy_always_commonest) == (judge["step_kappa"]["low"], 0.6)
    marked = audit.disagreements.set_index("trace_id")[["judge_marked", "people_marked"]].T.to_dict("list")
    assert marked == {"t4": ["Step 1, Step 4 (decisive)", "Nothing"], "t3": ["Nothing", "Step 2"]}
    assert "Step 1, Step 4 (decisive)" in audit.to_html()


def test_a_judge_of_calls_has_the_same_figures_once_a_label_names_a_call(cli, server, sweep):
    replies = [calls(True, True, True), calls(True, False, True), calls(False, False, True)]
    server.answer = lambda request: replies[number_of(request)]
    write_records(map(run, range(3)))
    sweep("--judge argument_correctness")

    def calibrated(*rows):
        labels = {f"t{number}": row for number, row in enumerate(rows)}
        import_labels(cli, labels, judge="argument_correctness", columns="wrong_calls")
        return cli("calibrate --json").json["judges"][0]

    judge = calibrated("pass,", "fail,", "fail,")
    assert (judge["first_error_accuracy"]["undefined"], judge["unmarked_fails"]) == ("no label names a wrong call", 2)
    judge = calibrated("pass,", "fail,2", "fail,2")
    assert judge["step_kappa"]["value"] == pytest.approx(cohen_kappa_score(list("000010010"), list("000010110")))
    assert (judge["first_error_accuracy"]["value"], judge["decisive_step_accuracy"]) == (pytest.approx(2 / 3), None)


def test_it_is_sampled_put_on_a_panel_and_gates_like_any_judge(cli, server):
    """Each model misses the faults of other runs, so together they find them all."""

    def truth(number):
        return [1 + number % 4] if number % 3 == 0 else []

    def seen(number, model):
        return [] if number % 15 == {"a": 0, "b": 3}[model] else truth(number)

    server.answer = lambda request: wrong_steps(*seen(number_of(request), request.body["model"]))
    write("kappaloop.yaml", f"api_base: {server.url}\n")
    write_records(map(run, range(120)))
    cli(f"sweep runs.jsonl --judge {NAME} --model openai/a --model openai/b")
    drawn = cli("sample --size 90 --json").json["trace_ids"]
    import_labels(cli, {key: cells_for(truth(int(key[1:]))) for key in drawn})

    found = cli("calibrate --panel --json").json
    judges = {each["model"]: each for each in found["judges"]}
    strata = {member.trace_id: member.stratum for member in newest_sample().members}
    drawn_strata = [strata[key] for key in drawn]
    weights = (np.bincount(list(strata.values())) / np.bincount(drawn_strata))[drawn_strata]
    hits = [seen(int(key[1:]), "a") == truth(int(key[1:])) for key in drawn]
    assert np.average(hits, weights=weights) != pytest.approx(np.mean(hits))
    assert judges["openai/a"]["first_error_accuracy"]["value"] == pytest.approx(np.average(hits, weights=weights))
    assert (judges["openai/a"]["sample"], "compare" in judges["openai/a"]["uses"]) == (1, True)
    assert (found["choices"][0]["best"], "decide" in judges["panel"]["uses"]) == ("panel", True)
    assert judges["panel"]["step_kappa"] is None

    judge = CalibratedJudge.load(FILE, api_base=server.url)
    judge.assert_passes(run(301))
    with pytest.raises(AssertionError, match="Step 1: Fault 1"):
        judge.assert_passes(run(300))
    for numbers, code in ((range(301, 361, 3), 0), (range(300, 360, 3), 1)):
        cli("check", write_records(map(run, numbers), "new.jsonl"), "--min-pass-rate 0.5", expect=code)


@pytest.mark.filterwarnings("ignore:Traces with text that looks like a call")
def test_the_recorded_judges_of_agentprocessbench_get_their_published_figures(cli, public_data):
    folder = public_data / "apb_hotpotqa"

    def rows(name):
        return list(csv.DictReader((folder / name).read_text(encoding="utf-8").splitlines()))

    def wrong_by_run(rows):
        wrong = defaultdict(list)
        for row in (row for row in rows if row["score"] == "-1"):
            wrong[row.get("judge"), row["trace_id"]].append(int(row["step"]))
        return wrong

    complete = [row for row in rows("expected.csv") if row["missing_steps"] == "0"]
    expected = {f"openai/recorded-{number}": row for number, row in enumerate(complete)}
    assert len(expected) == 16
    steps = rows("step_labels.csv")
    wrong = wrong_by_run(rows("recorded.csv") + steps)
    ids = [each.id for each in load_traces(folder / "traces.jsonl.gz")]
    answers = {
        question_id(judge, key, "original", 0): wrong_steps(*wrong[expected[judge.model]["judge"], key])
        for judge in map(judge_on, expected)
        for key in ids
    }
    command = ["sweep", folder / "traces.jsonl.gz", f"--judge {NAME}", *(f"--model {model}" for model in expected)]
    cli(*command, "--requests requests.jsonl")
    replies = [
        {"custom_id": key, "response": {"status_code": 200, "body": answers[split_id(key)[0]].body}}
        for key in (each["custom_id"] for each in read_lines("requests.jsonl"))
    ]
    cli(*command, "--replies", write_records(replies, "replies.jsonl"))
    import_labels(cli, {key: cells_for(wrong[None, key]) for key in ids})

    judges = {each["model"]: each for each in cli("calibrate --json").json["judges"]}
    for model, row in expected.items():
        kappa, first_error = judges[model]["step_kappa"], judges[model]["first_error_accuracy"]
        sides = ([int(each["step"]) in wrong[by, each["trace_id"]] for each in steps] for by in (None, row["judge"]))
        assert kappa["value"] == pytest.approx(cohen_kappa_score(*sides))
        assert kappa["value"] == pytest.approx(float(row["kappa_wrong"]), abs=5e-5)
        assert first_error["value"] == pytest.approx(float(row["first_error_accuracy"]))
        assert (kappa["n"], first_error["n"]) == (int(row["steps"]), int(row["runs"]))
        assert judges[model]["first_error_baseline"]["never_flag"] == pytest.approx(0.592)
