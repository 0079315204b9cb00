"""The audit as DataFrames and as Markdown."""

import shlex
from pathlib import Path

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from sklearn.metrics import cohen_kappa_score, recall_score

from kappaloop import InputError, audit, audit_table
from tests.support.biased_judge import BiasedJudge, write_two_versions


def test_the_frames_hold_what_calibrate_prints(cli, server, sweep, asking):
    write_two_versions(12)
    server.answer = BiasedJudge("length")
    sweep("--judge plan_adherence")
    assert (audit().judges.kappa.isna().all(), audit().probes.empty) == (True, True)
    asking("compare")
    asking("probe --limit 5")
    cli("labels import labels.csv")
    (judge,), found = cli("calibrate --slice model --json").json["judges"], audit(slices="model")
    (row,) = found.judges.to_dict("records")
    assert (row["kappa_low"], row["pass_rate"], row["trust"]) == (
        judge["kappa"]["low"],
        judge["pass_rate"]["value"],
        judge["trust"],
    )
    assert found.probes.effect.tolist() == [probe["effect"]["value"] for probe in judge["probes"]]
    assert found.comparisons.win_rate.tolist() == [judge["comparisons"][0]["win_rate"]["value"]]
    assert (found.agent_versions.agent_version.tolist(), found.slices.value.tolist()) == (
        ["v1", "v2"],
        ["judge", "other"],
    )
    assert len(found.disagreements) < len(audit(reveal=True).disagreements) == row["false_pass"] + row["false_fail"] > 0


def test_the_threshold_curve_equals_scikit_learns():
    rows = pd.DataFrame({"human": [0, 0, 1, 0, 1, 1, 0, 1], "score": [1, 2, 2, 3, 3, 4, 5, 5]})
    rows.to_csv("t.csv", index=False)
    curve = audit_table("t.csv", human="human", scores="score", pass_at=1).thresholds
    assert curve.threshold.tolist() == [1, 2, 3, 4, 5]
    for point in curve.itertuples():
        sides = rows.human == 1, rows.score >= point.threshold
        expected = cohen_kappa_score(*sides), recall_score(*sides), recall_score(*sides, pos_label=False)
        assert (point.kappa, point.tpr, point.tnr) == pytest.approx(expected)


@pytest.mark.parametrize("options", [{"kappa_bar": 60}, {"pass_at": float("nan")}, {"scores": []}, {"human": []}])
def test_arguments_that_the_command_would_refuse_are_refused(options):
    pd.DataFrame({"human": [0, 1], "score": [1, 2]}).to_csv("t.csv", index=False)
    with pytest.raises(InputError):
        audit_table("t.csv", **{"human": "human", "scores": "score", "pass_at": 1, **options})


@pytest.mark.parametrize(
    "name", ["a|b <img src=x> `c` *d* _e_ \\", "[x](y) ![z](w) @team #12 https://a.example", "1. # ~~s~~ &amp;"]
)
def test_markdown_shows_a_name_as_text(cli, name):
    pd.DataFrame({"human": [0, 1] * 20, name: [1, 5] * 20}).to_csv("t.csv", index=False)
    Path("kappaloop.yaml").write_text("kappa_bar: 0.5")
    cli(f"report --table t.csv --human human --score {shlex.quote(name)} --pass-at 1 --out r.md")
    text = Path("r.md").read_text()
    page = BeautifulSoup(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text), "html.parser")
    cells = [cell.get_text().replace("\N{ZERO WIDTH SPACE}", "") for cell in page.select("tbody td")]
    assert (cells[:2], len(cells), page.select("img, a, code, em, s, ol, h1")) == (
        [name, "trustedcompare, decide"],
        6,
        [],
    )
    assert ("@team" in text, "#12" in text, "://" in text, "must reach 0.5" in text) == (False, False, False, True)
