"""People's side of the compared pairs, in status and in the report. Their preferences are known by construction."""

import re
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

from kappaloop.core.label import Label
from kappaloop.store.store import open_store
from tests.support.biased_judge import claim
from tests.support.model_server import says
from tests.support.records import write_records


@pytest.fixture(autouse=True)
def _the_judge_prefers_the_candidate(server, asking):
    write_records(
        {**claim(task, level, group=f"group-{task}", agent_version=version), "id": f"{version}-{task}"}
        for version, level in (("v1", 2), ("v2", 5))
        for task in range(8)
    )
    server.answer = lambda request: says({"winner": "A" if re.search(r"grade (\d)", request.prompt)[1] == "5" else "B"})
    asking("compare runs.jsonl --model openai/judge --judge plan_adherence")


def prefer(leads):
    """Store a preference for each of the first pairs: 1 for the candidate, -1 for the baseline, or 0."""
    shared = {"judge": "plan_adherence", "annotator": "a", "origin": "", "rubric_version": "", "scale": (1, 2, 3)}
    with open_store(Path(".kappaloop/store.db")) as store:
        store.put_answers(
            Label(
                trace_id=pair.key,
                trace_hash=pair.hash,
                of_pair=True,
                level=2 - lead if pair.people_see_candidate_first else 2 + lead,
                **shared,
            )
            for pair, lead in zip(store.pairs(), leads, strict=False)
        )


@pytest.mark.parametrize(
    ("leads", "counts", "agreed"),
    [([1] * 6, (6, 0, 0), 6), ([-1] * 6, (0, 0, 6), 0), ([1, 1, 1, 0, 0, -1], (3, 2, 1), 3)],
)
def test_peoples_wins_and_the_judges_agreement_are_shown(cli, leads, counts, agreed):
    assert "v2 against v1: 0 of 8 labelled" in cli("labels status").out
    prefer(leads)
    (comparison,) = cli("calibrate --json").json["judges"][0]["comparisons"]
    people = comparison["people"]
    assert (people["wins"], people["ties"], people["losses"]) == counts
    assert (people["agreed"], people["judged"], comparison["wins"]) == (agreed, 6, 8)
    assert people["win_rate"]["value"] == pytest.approx((counts[0] + counts[1] / 2) / 6)

    status = " ".join(cli("labels status").out.split())
    assert "6 of 8 labelled" in status
    assert "the candidate won {}, tied {} and lost {};".format(*counts) in status
    assert f"the judge agrees on {agreed} of 6" in status
    assert "Nobody has answered" not in status

    cli("report --out report.html")
    page = BeautifulSoup(Path("report.html").read_text(), "html.parser")
    row = page.find(string="Judge agrees on").find_parent("table").find_all("tr")[-1]
    assert {"{}, {}, {}".format(*counts), f"{agreed} of 6"} <= set(row.stripped_strings)
