"""Kappa by slice, pass rate by agent version, and threshold rules from the command line."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from kappaloop import CalibratedJudge
from kappaloop.calibration.design import Design
from kappaloop.calibration.evidence import Observations
from kappaloop.calibration.slices import pass_rate_by_version
from kappaloop.calibration.threshold import fit_threshold
from kappaloop.calibration.version_labels import labels_by_version
from kappaloop.workflows.calibrate.trace_facts import same_model
from tests.support.coverage import assert_covers
from tests.support.records import record, write, write_records
from tests.support.study import scoring, write_study

TABLE = "calibrate --table t.csv --human human --score score --pass-at 1 --json"


def test_a_tables_slices_have_scikit_learns_kappa_and_small_ones_are_marked(cli):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"area": ["good"] * 80 + ["poor"] * 80 + ["rare"] * 9 + [None] * 2, "human": np.arange(171) % 2}
    )
    rows["score"] = rows.human ^ (rng.random(171) < np.where(rows.area == "poor", 0.4, 0.05))
    rows.loc[169:, "human"] = 1
    rows.assign(area=["Good", "good.", *rows.area[2:]]).to_csv("t.csv", index=False)
    slices = {each["value"]: each for each in cli(TABLE, "--slice area").json["judges"][0]["slices"]}
    for name, part in rows.groupby("area"):
        assert slices[name]["kappa"]["value"] == pytest.approx(cohen_kappa_score(part.human, part.score))
    assert [slices[name]["small"] for name in ("good", "poor", "rare")] == [False, False, True]
    assert slices["(none)"]["kappa"]["undefined"] == "every label is a pass"


def test_a_key_with_a_value_per_row_stays_a_short_list(cli):
    pd.DataFrame({"id": range(500), "human": [0, 1] * 250, "score": [0, 1] * 250}).to_csv("t.csv", index=False)
    slices = cli(TABLE, "--slice id").json["judges"][0]["slices"]
    assert (len(slices), slices[0]["value"], slices[0]["n"]) == (21, "(other)", 480)


def test_the_store_is_sliced_by_length_and_by_the_configs_keys(cli, server, sweep):
    levels = [5, 2] * 15
    write_study(levels)
    write_records(record(f"t{n}", output="x" * 100 * n, metadata={"tier": n // 15}) for n in range(30))
    server.answer = scoring(levels[:20] + [5] * 10)
    sweep("--judge plan_quality")
    cli("labels import labels.csv")
    assert "Did you mean 'tier'" in cli("calibrate --slice teir", expect=2).err
    write("kappaloop.yaml", "slices: [tier]")
    slices = cli("calibrate --json").json["judges"][0]["slices"]
    assert [(each["key"], each["n"]) for each in slices] == [("tier", 15)] * 2 + [("trace length", 10)] * 3
    assert [each["kappa"]["value"] for each in slices[2:]] == [1, 1, 0]


def test_a_version_without_labels_gets_the_carried_rate_and_says_so(cli):
    old = [
        ("old", human, score) for human, score, n in [(1, 1, 72), (1, 0, 8), (0, 1, 8), (0, 0, 32)] for _ in range(n)
    ]
    new = [("new", None, number < 55) for number in range(100)]
    pd.DataFrame(old + new, columns=["agent", "human", "score"]).astype({"score": int}).to_csv("t.csv", index=False)
    (judge,) = cli(TABLE, "--agent-version agent").json["judges"]
    new, old = judge["agent_versions"]
    assert judge["pass_rate"]["value"] == pytest.approx(old["pass_rate"]["value"])
    assert judge["notes"] == ["Agent versions that have no label, and so are not in the overall pass rate: new."]
    assert (new["pass_rate"]["value"], new["raw_pass_rate"]) == pytest.approx((0.567, 0.55), abs=0.001)
    assert old["pass_rate"]["value"] == pytest.approx(2 / 3, abs=0.01)
    assert ("carried over" in new["pass_rate"]["note"], new["confirmed"]) == (True, False)
    assert ("random sample" in old["pass_rate"]["note"], old["confirmed"]) == (True, True)


def test_a_versions_errors_widen_its_interval_and_the_first_screen_counts_what_is_left_out(cli):
    old = [("old", n % 2, n % 2) for n in range(100)]
    new = [("new", None, 1 if n % 2 else None) for n in range(200)]
    pd.DataFrame(old + new, columns=["agent", "human", "score"]).to_csv("t.csv", index=False)
    new = cli(TABLE, "--agent-version agent").json["judges"][0]["agent_versions"][0]
    assert (new["errors"], new["pass_rate"]["low"] <= 0.5) == (100, True)
    text = cli(TABLE.replace("calibrate", "report"), "--agent-version agent --format md").json["markdown"]
    assert "100 with no score<br>100 outside the sample, left out" in text.partition("<details>")[0]


@pytest.mark.slow
def test_each_versions_interval_holds_its_own_pass_rate():
    rng, truths, sizes, found = np.random.default_rng(0), (0.85, 0.6, 0.4), (900, 500, 60), []
    versions = np.repeat(list("abc"), sizes).tolist()
    for _ in range(2000):
        human = rng.random(len(versions)) < np.repeat(truths, sizes)
        scores = rng.normal(2.5 + 2 * human, 0.8).round().clip(1, 5)
        labels = np.where(rng.random(len(human)) < 0.12, human, np.nan)
        seen = Observations(
            scores=scores, human=labels, at_pass_level=scores >= 4, pass_level=4, population=Design.of(len(scores))
        )
        known = ~np.isnan(labels)
        threshold = fit_threshold(scores[known], human[known], np.ones(known.sum()), prefer=4)
        samples = labels_by_version(seen, versions, threshold)
        found.append(pass_rate_by_version(seen, versions, threshold, samples, rng=rng))
    for truth, rates in zip(truths, zip(*found, strict=True), strict=True):
        assert_covers([each.pass_rate for each in rates], truth, f"version at {truth}")


def test_a_guaranteed_threshold_is_the_one_that_ships(cli, server, sweep):
    write_study([5] * 60 + [2] * 30)
    server.answer = scoring([5] * 56 + [4] * 6 + [2] * 28)
    sweep("--judge plan_quality")
    cli("labels import labels.csv")
    assert cli("calibrate --json").json["judges"][0]["threshold"] == 4
    write("kappaloop.yaml", "max_false_pass: 0.1")
    assert "differs from this result" in cli("report --format md").out
    assert "passes at most 10% of failing" in " ".join(cli("calibrate").out.split())
    judge = CalibratedJudge.load("calibration/plan_quality.json")
    assert (judge.threshold, judge.evidence.threshold_choice.tpr_given_up) == (5, pytest.approx(4 / 60))
    assert "differs from this report" not in cli("report --format md").out
    assert cli("calibrate --false-pass-cost 1 --false-fail-cost 9 --json").json["judges"][0]["threshold"] == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--false-pass-cost 5", "Give both"),
        ("--false-pass-cost nan --false-fail-cost 1", "Give both"),
        ("--max-false-pass 10", "such as 0.1"),
        ("--max-false-pass 0.1 --false-pass-cost 5 --false-fail-cost 1", "Give one"),
        ("--pass-at 0", "--pass-at needs --table"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(cli, options, message):
    assert message in cli("calibrate", options, expect=2).err


def test_a_model_is_known_under_its_other_names():
    assert same_model("openai/gpt-4o", "GPT-4o-2024-08-06")
    assert not same_model("openai/gpt-4o", "gpt-4o-mini")
