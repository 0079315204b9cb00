"""Pairs in real Label Studio. The accounts' preferences are known by construction."""

import json
import re

import pytest
from playwright.sync_api import expect
from sklearn.metrics import cohen_kappa_score

from tests.support.accounts import chosen
from tests.support.biased_judge import claim
from tests.support.model_server import says
from tests.support.records import write, write_records

BASELINE, CANDIDATE = [2, 2, 5, 3, 4, 2, 5, 3] * 2, [5, 4, 2, 3, 5, 3, 4, 4] * 2


def sign(number):
    return (number > 0) - (number < 0)


def answer_to(text):
    """The form's answer for the two runs in this text: 1 for A, 2 for a tie, 3 for B."""
    first, second = map(int, re.findall(r"grade (\d)", text))
    return 2 - sign(first - second)


def shown(task):
    return json.dumps([task["data"]["steps"], task["data"]["other_steps"]])


@pytest.mark.usefixtures("as_team_server")
def test_shuffled_pairs_are_labelled_and_give_the_pairwise_kappa(cli, server, asking, accounts, tab_of):
    write_records(
        {**claim(task, level, group=f"group-{task}", agent_version=version), "id": f"{version}-{task}"}
        for version, levels in (("agent-1", BASELINE), ("agent-2", CANDIDATE))
        for task, level in enumerate(levels)
    )
    # This judge cannot tell a 4 from a 5.
    server.answer = lambda r: says({"winner": ["A", "tie", "B"][answer_to(r.prompt.replace("grade 4", "grade 5")) - 1]})
    asking("compare runs.jsonl --model openai/judge --judge plan_adherence")
    pushed = cli("labels push --pairs --size 10 --json").json
    cli("labels push --pairs --json").shows(pushed=6, already_there=10, project=pushed["project"])

    tasks = accounts[0].tasks(pushed["project"])
    assert not re.search("agent-|group-|winner|baseline|candidate", json.dumps([task["data"] for task in tasks]))
    task_of = {task["id"]: int(re.search(r"70(\d\d)", shown(task))[1]) for task in tasks}
    lead = {task["id"]: sign(CANDIDATE[task_of[task["id"]]] - BASELINE[task_of[task["id"]]]) for task in tasks}
    assert {lead[task["id"]] * (2 - answer_to(shown(task))) for task in tasks} == {-1, 0, 1}  # Either side is first.

    tab = tab_of(accounts[0])
    tab.open(pushed["labelling_url"])
    runs = tab.page.locator(".kl-trace")
    expect(runs.last).to_contain_text("grade")
    left, right = (run.bounding_box() for run in runs.all())
    assert (left["y"], left["x"] + left["width"] <= right["x"]) == (right["y"], True)
    tab.page.set_viewport_size({"width": 1366, "height": 400})
    runs.last.locator(".kl-passage").last.scroll_into_view_if_needed()
    expect(runs.last.locator(".kl-passage").first).not_to_be_in_viewport()
    for title in ("Run A", "Run B"):
        expect(tab.page.get_by_role("heading", name=title, exact=True)).to_be_in_viewport()
    tab.choose(str(answer_to(" ".join(runs.all_inner_texts()))))
    tab.send()
    *rest, unclear = [task for task in accounts[0].tasks(pushed["project"]) if not task["annotations"]]
    for task in rest:
        accounts[1].annotate(task, chosen(plan_adherence=answer_to(shown(task))))
    accounts[1].annotate(unclear, chosen(plan_adherence="cannot_tell"))
    cli("labels pull --json").shows(imported=15, cannot_tell=1)

    labelled = [number for task, number in task_of.items() if task != unclear["id"]]
    people = [sign(CANDIDATE[n] - BASELINE[n]) for n in labelled]
    judged = [sign(min(CANDIDATE[n], 4) - min(BASELINE[n], 4)) for n in labelled]
    (judge,) = cli("calibrate --json").json["judges"]
    assert judge["pairwise_kappa"]["value"] == pytest.approx(cohen_kappa_score(people, judged))
    assert (0 < judge["pairwise_kappa"]["value"] < 1, judge["n"], judge["notes"]) == (True, 0, [])

    write("export.json", json.dumps(accounts[0].tasks(pushed["project"])))
    cli("labels import export.json --json").shows(imported=0, already_stored=15)
    accounts[0].json("DELETE", f"/api/projects/{pushed['project']}")
    assert "--new-project --pairs" in cli("labels pull", expect=2).err
    cli("labels push --pairs --new-project --json").shows(pushed=1)


def test_pushing_pairs_says_what_it_lacks(cli, sweep):
    write_records([claim(0, 5)])
    sweep("--judge plan_adherence")
    assert "Run `kappaloop compare` first" in cli("labels push --pairs", expect=2).err
    assert "--size needs --pairs" in cli("labels push --size 3", expect=2).err
