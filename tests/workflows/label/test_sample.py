"""Drawing a sample, and which labels calibration then uses."""

from collections import Counter
from pathlib import Path

import pytest

from tests.support.model_server import approves
from tests.support.records import agent, record, user, write, write_records
from tests.support.study import newest_sample, scoring, write_study

# Known by construction: the judge is right on every trace, and a tenth of them fail.
LEVELS = [1] * 10 + [5] * 90


@pytest.fixture(autouse=True)
def _swept(sweep, server):
    write_study(LEVELS)
    server.answer = scoring(LEVELS)
    sweep("--judge plan_quality")


def label(cli, trace_ids):
    rows = [f"{name},plan_quality,by-construction,{LEVELS[int(name[1:])]}\n" for name in trace_ids]
    cli("labels import", write("some.csv", "trace_id,judge,annotator,score\n" + "".join(rows)))


def calibrated(cli, *options):
    report = cli("calibrate --json", *options).json
    return report["judges"][0], " ".join(report["notes"] + report["judges"][0]["notes"])


def test_the_default_is_a_fifth_and_the_seed_decides_which(cli):
    stored = Path(".kappaloop/store.db").read_bytes()
    first, again, other = (
        cli(f"sample --json --seed {seed} --store", write(f"{name}.db", stored)).json["trace_ids"]
        for name, seed in {"a": 1, "b": 1, "c": 2}.items()
    )
    assert (len(first), first == again, set(first) == set(other)) == (20, True, False)


def test_rounds_extend_the_sample_until_it_is_used_up(cli):
    first = cli("sample --size 10 --json").json["trace_ids"]
    second = cli("sample --size 500 --json").json
    assert (second["round"], second["added"], second["trace_ids"][:10], len(set(second["trace_ids"]))) == (
        2,
        90,
        first,
        100,
    )
    assert "already holds all" in cli("sample", expect=2).err


@pytest.mark.parametrize("option", ["--uniform", "--seed 3", "--twice 0.5"])
def test_a_round_cannot_change_the_design(cli, option):
    cli("sample")
    assert "pass --new" in cli("sample", option, expect=2).err
    cli("sample --new --json", option).shows(sample=2, round=1)


def test_weights_undo_the_over_sampling_of_failures(cli):
    drawn = cli("sample --size 40 --json").json["trace_ids"]
    label(cli, drawn)
    judge, notes = calibrated(cli)
    assert judge["human_fails"] / judge["n"] >= 0.2
    assert judge["pass_rate"]["value"] == pytest.approx(0.9)
    assert "taken as a uniform" not in notes


def test_a_uniform_sample_has_one_stratum_and_is_still_recorded(cli):
    drawn = cli("sample --uniform --json").json
    label(cli, drawn["trace_ids"])
    judge, notes = calibrated(cli)
    assert (drawn["strata"], judge["sample"], notes) == ([{"size": 100, "drawn": 20}], 1, "")


def test_labels_from_outside_the_sample_never_mix_with_it(cli):
    cli("labels import labels.csv")
    drawn = cli("sample --json").json["trace_ids"]
    assert calibrated(cli)[0]["n"] == 100
    label(cli, drawn)
    judge, notes = calibrated(cli)
    assert (judge["n"], "not from sample 1: 80." in notes) == (20, True)
    judge, notes = calibrated(cli, "--uniform")
    assert (judge["n"], "taken as a uniform" in notes) == (100, True)


def test_later_traces_stay_out_of_the_frozen_population_and_a_new_model_keeps_the_strata(cli, sweep, server):
    label(cli, cli("sample --size 40 --json").json["trace_ids"])
    write_study(LEVELS + [1] * 50)
    server.answer = scoring([5] * 5 + LEVELS[5:] + [1] * 50)
    sweep("--judge plan_quality", model="openai/other")
    judge, notes = calibrated(cli, "--model openai/other")
    assert (judge["n"], judge["raw_pass_rate"], "outside the sample" in notes) == (40, 0.95, True)
    assert cli("sample --json").json["population"] == 100


def test_a_trace_is_asked_only_what_applies_and_is_left_out_if_nothing_does(cli, sweep, server):
    chat = [user("Handle claim t0."), agent("Done.")]
    write_records([record("bare", plan=None, messages=chat), record("no-plan", task="Handle claim t1.", plan=None)])
    server.answer = approves
    sweep("--judge argument_correctness")
    cli("sample")
    asks = Counter(member.asks for member in newest_sample().members)
    assert asks == {("plan_quality",): 100, ("argument_correctness",): 1}


def test_a_reworded_rubric_is_pointed_out(cli):
    cli("sample")
    write("judges/plan_quality.yaml", "question: Is it a good plan?")
    assert "keeps asking the old one" in cli("labels export sheet.csv").out
