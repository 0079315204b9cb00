import asyncio
import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.metrics import cohen_kappa_score

from kappaloop import CalibratedJudge, history
from tests.support.model_server import refuses, score
from tests.support.records import record, trace, write, write_records
from tests.support.study import number_of, write_study

FILE = Path("calibration/plan_quality.json")
TABLE = "calibrate --table t.csv --human human --pass-at 1 --score a --score b --score c --json"
_RNG = np.random.default_rng(0)
QUALITY = _RNG.normal(0.3, 1, 600)
SCORES = {
    name: np.clip(np.round(3 + 1.3 * QUALITY + _RNG.normal(0, noise, 600)), 1, 5).astype(int).tolist()
    for name, noise in {"a": 0.8, "b": 0.8, "c": 0.9}.items()
}


def write_table(labels, **changes):
    human = pd.Series(1.0 * (QUALITY > 0)).where(np.arange(600) < labels)
    pd.DataFrame({"human": human, **SCORES, **changes}).to_csv("t.csv", index=False)


@pytest.fixture
def swept(cli, server):
    """Three models on 130 traces, of which the first 120 have labels. The model c is the cheap one."""
    prices = {f"openai/{name}": {"input": price, "output": price} for name, price in {"a": 10, "b": 10, "c": 1}.items()}
    write("kappaloop.yaml", json.dumps({"api_base": server.url, "prices": prices, "kappa_bar": 0.4}))
    write_study([(5 if each > 0 else 1) if at < 120 else None for at, each in enumerate(QUALITY[:130])])
    server.answer = lambda request: score(SCORES[request.body["model"]][number_of(request)])
    cli("sweep runs.jsonl --judge plan_quality --model openai/a --model openai/b --model openai/c")
    cli("labels import labels.csv")


def test_a_tables_panel_decides_every_row(cli):
    write_table(500, b=[None, *SCORES["b"][1:]])
    found = cli(TABLE, "--human-budget 0.2 --price a=10 --price b=10 --price c=1 --out out.csv").json
    judges, out = {each["name"]: each for each in found["judges"]}, pd.read_csv("out.csv")
    assert judges["panel"]["kappa"]["value"] > max(judges[name]["kappa"]["value"] for name in "abc")
    assert "Items scored without some member: 1." in judges["panel"]["notes"]
    assert (out["panel_passed"] == (out["panel_probability"] >= judges["panel"]["threshold"])).all()
    assert 0.1 < out["escalation_passed"].isna().mean() <= 0.2
    assert judges["escalation"]["cost_per_1000"] < judges["panel"]["cost_per_1000"]
    assert judges["escalation"]["pass_rate"]["low"] < (QUALITY > 0).mean() < judges["escalation"]["pass_rate"]["high"]


def escalated(cli, seed, *, labels):
    """Escalate over two coarse judges on 3,000 rows, of which only the first show their label.

    Returns what is reported, and the label and the decision of each row that is decided.
    """
    rng = np.random.default_rng(seed)
    quality = rng.normal(0.3, 1, 3000)
    scores = {name: np.digitize(quality + rng.normal(0, 0.6, 3000), 0.75 * np.arange(-1.5, 2)) for name in "ab"}
    human = pd.Series(1 * (quality > 0))
    pd.DataFrame({"human": human[:labels], **scores}, index=human.index).to_csv("t.csv", index=False)
    found = cli(TABLE.replace(" --score c", ""), "--human-budget 0.2 --out out.csv").json["judges"][-1]
    decided = pd.read_csv("out.csv")["escalation_passed"].dropna().astype(int)
    return found, pd.DataFrame({"human": human[decided.index], "passed": decided})


@pytest.mark.usefixtures("fewer_draws")
def test_escalations_interval_covers_its_kappa_on_rows_whose_labels_were_hidden(cli):
    """An interval that covers 95% misses more than 6 times in 40 with a chance of 0.003. `pytest -s` prints the share.

    Under 500 labels the folds are drawn three times, which is too slow here. benchmarks/panel_coverage.py takes 150.
    """
    runs, labels, missed = 40, 500, []
    for seed in range(runs):
        found, decided = escalated(cli, seed, labels=labels)
        hidden = decided.loc[labels:]
        if not found["kappa"]["low"] <= cohen_kappa_score(hidden["human"], hidden["passed"]) <= found["kappa"]["high"]:
            missed.append(seed)
    print(f"\nescalation's kappa: covers {1 - len(missed) / runs:.3f} of {runs}")
    assert len(missed) <= binom.ppf(0.99, runs, 0.05)


def test_escalations_interval_holds_in_a_table_where_that_of_the_folds_alone_misses(cli):
    """The table is picked for that. Forty tables are too few to show what the final fit's interval adds."""
    found, decided = escalated(cli, 32, labels=500)
    hidden = decided.loc[500:]
    assert found["kappa"]["low"] <= cohen_kappa_score(hidden["human"], hidden["passed"]) <= found["kappa"]["high"]


def test_escalations_in_sample_kappa_is_on_the_labelled_rows_that_the_final_fit_decides(cli):
    """In this table the folds are sure of other rows than the final fit is."""
    found, decided = escalated(cli, 18, labels=150)
    labelled, own = decided.loc[:149], found["kappa_in_sample"]
    assert own["value"] == pytest.approx(cohen_kappa_score(labelled["human"], labelled["passed"]))
    assert found["kappa"]["n"] != own["n"] == len(labelled)


def test_a_panels_pass_rate_is_that_of_its_one_member(cli):
    write_table(150)
    one = "calibrate --table t.csv --human human --pass-at 1 --score c --human-budget 0.3 --json"
    alone, *fitted = (each["pass_rate"]["value"] for each in cli(one).json["judges"])
    assert fitted == pytest.approx([alone, alone], abs=0.01)


def test_a_score_that_falls_with_quality_is_turned_by_the_panel(cli):
    write_table(600, a=-QUALITY, b=1, c=1)
    assert cli(TABLE, "--panel").json["choices"][0]["best"] == "panel"


def test_escalation_keeps_within_the_limits(cli):
    write_table(500)
    prices = "--human-budget 0.2 --price a=10 --price b=10 --price c=5"
    assert cli(TABLE, prices, "--max-price 10").json["judges"][-1]["cost_per_1000"] <= 10
    assert len(cli(TABLE, prices, "--max-members 1").json["judges"][-1]["panel"]["members"]) == 1
    assert "cheapest model or column costs 5" in cli(TABLE, prices, "--max-price 1", expect=2).err


def test_a_better_judge_that_scores_few_rows_is_still_chosen(cli):
    write_table(300, a=pd.Series(QUALITY).where(np.arange(600) < 300))
    assert cli(TABLE, "--panel").json["choices"][0]["best"] == "a"


def test_too_few_labels_keep_the_plain_threshold(cli):
    write_table(30)
    found = cli(TABLE, "--panel").json
    assert [each["name"] for each in found["judges"]] == ["a", "b", "c"]
    assert "There are 30: label about 20 more" in found["notes"][-1]


def test_on_shuffled_labels_nothing_is_trusted(cli):
    write_table(600, human=np.random.default_rng(1).permutation(QUALITY > 0).astype(int))
    assert {each["trust"] for each in cli(TABLE, "--target-kappa 0.8").json["judges"]} == {"not_trusted"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--human-budget 20", "share from 0 to 0.8"),
        ("--human-budget 0.1 --target-kappa 0.8", "Give one"),
        ("--max-price 3", "a has none"),
        ("--price z=1", "no --score"),
        ("--human-budget 0 --cheap z", "Choose from: a, b, c"),
        ("--panel --max-false-pass 0.1", "set for kappa"),
    ],
)
def test_options_that_make_no_sense_are_refused(cli, options, message):
    write_table(100)
    assert message in cli(TABLE, options, expect=2).err


def test_a_panel_runs_like_any_judge_and_says_who_is_missing(swept, cli, server):
    assert cli("calibrate --panel --json").json["choices"][0]["best"] == "panel"
    (stage,) = json.loads(FILE.read_text())["panel"]["stages"]
    judge, traces = CalibratedJudge.load(FILE, api_base=server.url), [trace(f"t{n}") for n in range(200, 230)]
    terms = (np.interp(SCORES[t["name"][-1]][200], t["scores"], t["log_odds"]) for t in stage["terms"])
    assert judge(traces[0]).score == pytest.approx(1 / (1 + np.exp(-stage["intercept"] - sum(terms))))
    verdicts = judge.sweep(traces)
    assert asyncio.run(judge.acall(traces[0])) == verdicts[0]
    assert np.mean([each.passed for each in verdicts] == (QUALITY[200:230] > 0)) > 0.8
    assert judge(trace(plan=None)).status == "not_applicable"

    write_records(record(each.id, started_at="2026-03-01T00:00:00Z") for each in traces)
    rate = cli("check runs.jsonl --min-pass-rate 0.1 --json").json["pass_rate"]
    assert rate["value"] == pytest.approx(judge.pass_rate(verdicts).value)
    cli("sweep runs.jsonl --calibration calibration --json").shows(scored=30, model_calls=0)
    assert history("judge.plan_quality").summary["value"].item() == pytest.approx(np.mean([v.passed for v in verdicts]))
    cli("drift --judge plan_quality --json").shows(drifted=False)

    answer = server.answer
    server.answer = lambda request: refuses(400, "No.") if request.body["model"] == "b" else answer(request)
    short = judge(traces[0])
    assert (short.status, short.notes) == ("scored", ("the panel lacks openai/b",))
    assert "1 in error" in judge.pass_rate([*verdicts, short]).note
    server.reply(refuses(400, "No."))
    assert (judge(traces[0]).status, judge(traces[0]).passed) == ("error", None)


def test_a_process_metric_joins_a_panel(cli, server, sweep):
    """The judge misses that a run repeats its call, and the labels fail it for that."""

    def made(number):
        return {"arguments": [{"id": 7}] * (1 + (number % 3 == 0))}

    write_study([5 if number % 2 and number % 3 else 1 for number in range(60)])
    write_records(record(f"t{number}", **made(number)) for number in range(60))
    server.answer = lambda request: score(5 if number_of(request) % 2 else 2)
    sweep("--judge plan_quality")
    cli("labels import labels.csv")
    assert cli("calibrate --no-signals --json").json["choices"][0]["best"] == "openai/judge"
    cli("calibrate --panel")
    judge = CalibratedJudge.load(FILE, api_base=server.url)
    assert [judge(trace(f"t{number}", **made(number))).passed for number in (61, 62, 63)] == [True, False, False]
    assert cli("metrics --json").json["summary"]["judge.plan_quality"]["value"] == pytest.approx(1 / 3)
    write_records(record(f"t{number}", arguments=()) for number in range(61, 90, 2))
    assert "the panel lacks" in cli("check runs.jsonl --min-pass-rate 0.1 --api-base", server.url, expect=3).out
    assert "held a panel" in cli("calibrate").out


def test_unsure_runs_go_to_people_and_their_labels_enter_no_estimate(swept, cli, server):
    before = cli("calibrate --human-budget 0.2 --json").json["judges"][-1]
    judge, asked = CalibratedJudge.load(FILE, api_base=server.url), len(server.requests)
    write_records(record(f"t{number}") for number in range(200, 260))
    swept = cli("sweep runs.jsonl --calibration calibration --out out.jsonl --json").json
    assert 60 < swept["model_calls"] == len(server.requests) - asked < 180
    unsure = pd.read_json("out.jsonl", lines=True).query("passed.isna()")["trace_id"].tolist()
    assert judge(trace(unsure[0])).passed is None
    with pytest.raises(AssertionError, match="is unsure of"):
        judge.assert_passes(trace(unsure[0]))

    write_records(map(record, unsure), "hard.jsonl")
    (gated,) = cli("check hard.jsonl --min-pass-rate 0 --min-traces 1 --json", expect=3).json["checks"]
    assert "unsure of far more" in gated["reason"]
    assert "holds a panel" in cli("report --format md").out

    waiting = cli("queue --json").json["waiting"]
    cli("queue --json").shows(added=0)
    cli("labels export queue.csv --queue --json").shows(exported=waiting)
    write(
        "more.csv",
        "trace_id,judge,annotator,score\n" + "".join(f"{each},plan_quality,by-construction,1\n" for each in unsure),
    )
    assert "--no-queue" in cli("labels import more.csv", expect=2).err
    cli("labels import more.csv --queue")
    cli("queue --out decided.csv --json").shows(waiting=waiting - len(unsure))
    rows = csv.DictReader(Path("decided.csv").read_text(encoding="utf-8-sig").splitlines())
    assert {row["passed"] for row in rows if row["trace_id"] in unsure} == {"false"}
    for more in ("", "--uniform"):
        (cheap,) = cli("calibrate --model openai/c --json", more).json["judges"]
        assert cheap["n"] == before["n"] == 120
        assert f"no random sample: {len(unsure)}." in " ".join(cheap["notes"])
    assert cli("sample --size 5 --json").json["population"] == 190


def test_the_report_plots_agreement_against_price_and_the_share_automated(cli, browser):
    write_table(500)
    cli(TABLE.replace("calibrate", "report"), "--human-budget 0.2 --price a=10 --price b=10 --price c=1")
    page = browser.new_page()
    page.goto(Path("report.html").resolve().as_uri())
    for title in ("Agreement against the share automated", "Agreement against cost", "The best kappa at each price"):
        assert page.locator("figure", has_text=title).locator("svg").count() == 1
