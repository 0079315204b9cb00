"""agreement, swap --table and calibrate --table."""

from pathlib import Path

import pytest

from tests.support.records import write


def columns(**values):
    rows = [values, *zip(*values.values(), strict=True)]
    return write("table.csv", "".join(",".join(map(str, row)) + "\n" for row in rows))


@pytest.fixture
def agreement(cli):
    def agreement(first, second, options="", expect=0):
        return cli("agreement --rater a --rater b --json", columns(a=first, b=second), options, expect=expect)

    return agreement


def test_two_equal_constant_raters_have_no_kappa_and_a_reason(agreement):
    result = agreement([3, 3, 3, 3], [3, 3, 3, 3]).json
    assert (result["observed"], result["kappa"]["value"], result["kappa"]["low"]) == (1, None, None)
    assert "same value" in result["kappa"]["undefined"]


def test_one_constant_rater_has_kappa_zero(agreement):
    result = agreement([3, 3, 3, 3], [3, 3, 3, 2]).json
    assert (result["observed"], result["kappa"]["value"]) == (0.75, 0)


@pytest.mark.parametrize("scale", ["--scale 1,2,3,4,5", ""])
def test_unused_levels_keep_their_distance(agreement, scale):
    result = agreement([1, 2, 5, 5, 1, 2], [2, 1, 5, 2, 1, 5], f"--weights quadratic {scale}").json
    assert round(result["kappa"]["value"], 4) == 0.4231


def test_words_are_compared_in_any_case_and_incomplete_rows_are_counted(agreement):
    result = agreement(["Good", "bad", "good", "bad", ""], ["good", "BAD", "bad", "bad", "good"]).json
    assert (result["n"], result["incomplete"], result["kappa"]["value"]) == (4, 1, 0.5)


def test_a_value_off_the_scale_is_named(agreement):
    assert "line 3, column 'b': '7' is not on --scale" in agreement([1, 2], [1, 7], "--scale 1,2,3", expect=2).err


def test_swapped_verdicts_may_name_the_candidate_or_the_slot(cli):
    columns(first=["A", "A>B", "2", "tie", "A"], second=["1", "B>A", "a", "A=B", ""], gold=[1, 1, 1, 1, 1])
    command = "swap --table table.csv --original first --swapped second --gold gold --json"
    keys = ("n", "incomplete", "consistency", "first_both", "second_both", "accuracy")
    assert [cli(command).json[key] for key in keys] == [4, 1, 0.5, 1, 1, 0.5]
    assert [cli(command, "--as-shown").json[key] for key in keys] == [4, 1, 0.75, 1, 0, 3 / 8]


def test_an_unknown_winner_is_named(cli):
    columns(first=["A", "C"], second=["A", "B"])
    assert "line 3, column 'first'" in cli("swap --table table.csv --original first --swapped second", expect=2).err


def test_scores_on_any_scale_get_a_threshold_and_each_row_a_decision(cli):
    human = [5, 2] * 15 + ["", "", 5]
    columns(note=["=1+1"] * 33, h1=human, h2=human, h3=[1] * 30 + [""] * 3, tool=[0.9, 0.7] * 15 + [0.9, 0.9, ""])
    options = "--human h1 --human h2 --human h3 --score tool --pass-at 4 --out out.csv --json"
    (judge,) = cli("calibrate --table table.csv", options).json["judges"]
    assert (judge["name"], judge["n"], judge["threshold"], judge["trust"]) == ("tool", 30, 0.8, "trusted")
    assert judge["pass_rate"]["value"] == 17 / 32
    lines = Path("out.csv").read_text().splitlines()
    assert lines[:3] == ["note,h1,h2,h3,tool,tool_passed", "'=1+1,5,5,1,0.9,true", "'=1+1,2,2,1,0.7,false"]
    assert lines[-1] == "'=1+1,5,5,,,"


def test_copies_within_a_group_add_no_certainty(cli):
    human, scores = [1, 1, 1, 0, 0, 0] * 2, [1, 1, 1, 0, 0, 1] * 2
    columns(group=list(range(12)) * 20, human=human * 20, tool=scores * 20)
    command = "calibrate --table table.csv --human human --score tool --pass-at 1 --json"
    alone, grouped = (cli(command, option).json["judges"][0]["kappa"] for option in ("", "--group group"))
    assert grouped["high"] - grouped["low"] > 3 * (alone["high"] - alone["low"])


def test_a_column_name_is_printed_as_text(cli):
    columns(**{"human": [1, 0], "[/bold]\x1b[2J": [1, 0]})
    printed = cli("calibrate --table table.csv --human human --pass-at 1 --score [/bold]\x1b[2J").out
    assert "[/bold]?[2J" in printed
    assert "\x1b[2J" not in printed
