"""Figures that others published, or computed with scikit-learn, on public data."""

import csv

import pytest


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


@pytest.fixture
def llmbar(cli, public_data):
    def llmbar(judge):
        options = "--original winner_original --swapped winner_swapped --gold gold --json"
        return cli("swap --table", public_data / "llmbar" / f"natural_{judge}.csv", options).json

    return llmbar


def test_swap_gives_llmbars_row_for_chatgpt(llmbar):
    found = llmbar("ChatGPT")
    assert [found[key] for key in ("accuracy", "consistency", "first_both", "second_both")] == [0.815, 0.71, 25, 4]


def test_swap_gives_llmbars_other_rows_and_counts_blank_pairs_apart(llmbar, public_data):
    expected = rows(public_data / "llmbar" / "expected.csv")
    assert len(expected) == 6
    for row in expected:
        found = llmbar(row["judge"])
        assert (found["first_both"], found["second_both"]) == (int(row["always_first"]), int(row["always_second"]))
        assert found["p_value"] == pytest.approx(float(row["binom_p"]))
        assert found["incomplete"] == int(row["n_unparsed_pairs"])
        if not found["incomplete"]:
            published = [float(row["pub_acc"]) / 100, float(row["pub_agr"]) / 100]
            assert [found["accuracy"], found["consistency"]] == pytest.approx(published)


@pytest.mark.parametrize(
    ("column", "options"),
    [("kappa", ""), ("kappa_quadratic", "--scale -1,0,1 --weights quadratic"), ("kappa_pass_at_0", "--pass-at 0")],
)
def test_agreement_gives_every_kappa_of_agentprocessbench(cli, public_data, column, options):
    folder = public_data / "agentprocessbench"
    expected = rows(folder / "expected.csv")
    assert len(expected) == 20
    for row in expected:
        found = cli("agreement", folder / "steps.csv", f"--json --rater human --rater '{row['judge']}'", options).json
        assert found["kappa"]["value"] == pytest.approx(float(row[column]), abs=1e-6)
        assert found["incomplete"] == int(row["missing_steps"])


@pytest.mark.parametrize("aspect", ["coherence", "fluency"])
def test_calibrate_gives_summevals_kappas_against_the_median_expert(cli, public_data, aspect):
    table = public_data / "summeval" / f"{aspect}.csv"
    expected = [row for row in rows(public_data / "summeval" / "expected.csv") if row["aspect"] == aspect]
    options = [f"--human {name}" for name in rows(table)[0] if name.startswith("human")]
    options += [f"--score llm:{row['judge']}" for row in expected]
    judges = cli("calibrate --pass-at 4 --json --table", table, *options).json["judges"]
    assert len(judges) == 6
    for judge, row in zip(judges, expected, strict=True):
        assert judge["kappa_at_pass_level"]["value"] == pytest.approx(float(row["kappa_pass_ge4"]), abs=1e-6)
        assert judge["weighted_kappa"]["value"] == pytest.approx(float(row["qwk_vs_median"]), abs=1e-6)
        assert judge["trust"] == "not_trusted"
