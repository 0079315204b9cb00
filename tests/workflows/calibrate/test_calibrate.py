from pathlib import Path

import pytest
from sklearn.metrics import cohen_kappa_score

from tests.support.model_server import calls, says, score
from tests.support.records import record, write, write_records
from tests.support.study import is_swapped, number_of, scoring, write_study

LEVELS = [5, 4, 3, 2] * 10


@pytest.fixture
def calibrated(cli, sweep):
    def calibrated(options="--judge plan_quality", **named):
        sweep(options, **named)
        cli("labels import labels.csv")
        return cli("calibrate --json")

    return calibrated


def test_a_lenient_judge_gets_a_stricter_threshold_and_earns_trust(server, calibrated):
    write_study(LEVELS)
    scores = [min(level + 1, 5) for level in LEVELS]
    server.answer = scoring(scores)
    outcome = calibrated()
    (judge,) = outcome.json["judges"]
    assert (judge["name"], judge["n"], judge["threshold"], judge["trust"]) == ("plan_quality", 40, 5, "trusted")
    assert (judge["kappa"]["value"], judge["kappa_at_pass_level"]["value"]) == (1, 0.5)
    assert judge["weighted_kappa"]["value"] == pytest.approx(
        cohen_kappa_score(LEVELS, scores, labels=[1, 2, 3, 4, 5], weights="quadratic")
    )
    assert judge["confusion"] == {"true_pass": 20, "false_pass": 0, "false_fail": 0, "true_fail": 20}
    assert judge["position_bias"] is None
    assert "taken as a uniform" in outcome.err


def test_a_judge_that_passes_everything_is_not_trusted(calibrated):
    write_study(LEVELS)
    (judge,) = calibrated().json["judges"]
    assert (judge["kappa"]["value"], judge["trust"], judge["raw_pass_rate"]) == (0, "not_trusted", 1)
    assert judge["pass_rate"]["value"] == 0.5


def test_the_pass_rate_covers_unlabelled_traces_too(server, calibrated):
    write_study([5] * 10 + [2] * 10 + [None] * 20)
    server.answer = scoring([5] * 10 + [2] * 10 + [5] * 20)
    (judge,) = calibrated().json["judges"]
    assert (judge["n"], judge["scored"], judge["pass_rate"]["value"]) == (20, 40, 0.75)


def test_position_bias_withholds_trust_from_an_accurate_judge(server, calibrated):
    write_study(LEVELS)
    server.answer = lambda request: score(LEVELS[number_of(request)] - is_swapped(request))
    (judge,) = calibrated("--judge plan_quality --swap --repeats 2").json["judges"]
    bias = judge["position_bias"]
    assert (judge["kappa"]["value"], judge["trust"]) == (1, "not_trusted")
    assert (bias["shift"]["value"], bias["flip_rate"], bias["noise_flip_rate"]) == (pytest.approx(-1), 0.25, 0)
    assert bias["p_value"] == pytest.approx(2 * 0.5**40)


def test_errors_and_inapplicable_traces_stay_out_and_are_counted(server, calibrated):
    write_study([5, 2, 5, 2])
    write_records([record("t0"), record("t1"), record("t2", plan=None), record("t3")])
    server.answer = lambda request: says("???") if number_of(request) == 3 else scoring([5, 2])(request)
    (judge,) = calibrated(expect=3).json["judges"]
    assert (judge["n"], judge["not_applicable"], judge["errors"], judge["trust"]) == (2, 1, 1, "needs_more_labels")
    assert len(judge["notes"]) == 2


def test_the_best_and_the_cheapest_trusted_model_are_named(server, calibrated):
    levels = LEVELS * 2
    write_study(levels)
    by_model = {"gpt-4o": levels, "gpt-4o-mini": [2, 2, *levels[2:]], "gpt-4.1-nano": [5] * 80}
    server.answer = lambda request: scoring(by_model[request.body["model"]])(request)
    outcome = calibrated(
        "--judge plan_quality --model openai/gpt-4o-mini --model openai/gpt-4.1-nano", model="openai/gpt-4o"
    )
    (choice,) = outcome.json["choices"]
    assert (choice["best"], choice["cheapest_trusted"]) == ("openai/gpt-4o", "openai/gpt-4o-mini")
    assert "The cheapest that is trusted is openai/gpt-4o-mini" in outcome.err
    assert '"model": "openai/gpt-4o"' in Path("calibration/plan_quality.json").read_text()


def test_arguments_pass_only_when_every_call_is_correct(server, calibrated):
    write_study(["pass", "fail"] * 15, judge="argument_correctness")
    write_records(record(f"t{number}", arguments=[{"id": 1}, {"id": 2}]) for number in range(30))
    server.answer = lambda request: calls(True, number_of(request) % 2 == 0)
    (judge,) = calibrated("--judge argument_correctness").json["judges"]
    assert (judge["threshold"], judge["trust"], judge["weighted_kappa"]["value"]) == (1, "trusted", None)


def test_annotators_are_combined_by_their_median(calibrated):
    write_study([5, 5])
    rows = [("t0", "a", 5), ("t0", "b", 4), ("t0", "c", 1), ("t1", "a", 4), ("t1", "b", 3)]
    write("labels.csv", "trace_id,annotator,score,judge\n" + "".join(f"{t},{a},{s},plan_quality\n" for t, a, s in rows))
    (judge,) = calibrated().json["judges"]
    assert (judge["n"], judge["human_passes"], judge["human_fails"]) == (2, 1, 1)


def test_labels_outlive_a_new_template_but_not_a_replaced_trace(cli, sweep, calibrated):
    write_study([5, 2])
    calibrated()
    write("prompts/plan_quality.j2", "{{ trace }} Is it good?")
    write_records([record("t0"), record("t1", task="Another task")])
    sweep("--judge plan_quality --replace")
    (judge,) = cli("calibrate --json").json["judges"]
    assert (judge["n"], judge["notes"]) == (1, ["Labels left out because their trace was replaced: 1."])


def test_the_file_is_reproducible_and_holds_no_trace_text_or_endpoint(server, cli, calibrated):
    write_study(LEVELS)
    server.answer = scoring(LEVELS)
    calibrated()
    text = Path("calibration/plan_quality.json").read_text()
    cli("calibrate")
    assert Path("calibration/plan_quality.json").read_text() == text
    assert "{{ trace }}" in text
    for private in ("Handle claim", "See step 1", "127.0.0.1"):
        assert private not in text


def test_without_labels_there_is_no_figure_and_no_file(cli, sweep):
    write_study([5])
    sweep("--judge plan_quality")
    (judge,) = cli("calibrate --json").json["judges"]
    assert (judge["kappa"]["value"], judge["pass_rate"]["value"], judge["trust"]) == (None, None, "needs_more_labels")
    assert not Path("calibration").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [("", "Run `kappaloop sweep` first"), ("--kappa-bar nan", "--kappa-bar"), ("--human a", "--human needs --table")],
)
def test_calibrate_says_what_it_lacks(cli, options, message):
    assert message in cli("calibrate", options, expect=2).err
