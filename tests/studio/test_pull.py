from pathlib import Path

import pytest

from tests.support.accounts import chosen
from tests.support.records import write
from tests.support.study import stored_answers, stored_labels, write_study


@pytest.fixture
def project(as_team_server, sweep, cli):
    write_study([None] * 8)
    sweep("--judge plan_quality")
    cli("sample --size 8")
    return cli("labels push --json").json["project"]


def levels():
    return sorted(label.level for label in stored_labels())


def test_skips_drafts_duplicates_and_unusable_results_are_counted_and_never_scored(project, accounts, cli):
    first, tasks = accounts[0], accounts[0].tasks(project)
    first.annotate(tasks[0], chosen(plan_quality=2))
    first.annotate(tasks[0], chosen(plan_quality=5), lead_time=12.5)
    first.annotate(tasks[1], chosen(plan_quality=1), was_cancelled=True)
    first.annotate(tasks[2], [])
    off_scale = first.annotate(tasks[3], chosen(plan_quality=9))
    first.annotate(tasks[4], chosen(plan_quality="cannot_tell"))
    first.json("POST", f"/api/tasks/{tasks[5]['id']}/drafts", {"result": chosen(plan_quality=3)})

    pulled = cli("labels pull --json")
    ones = ["imported", "repeated", "passed_over", "blank", "invalid", "cannot_tell", "drafts"]
    pulled.shows(**dict.fromkeys(ones, 1), skipped=5)
    assert f"annotation {off_scale}: '9' is off the scale" in pulled.err
    assert [(label.level, label.annotator, label.seconds) for label in stored_labels()] == [(5, first.email, 12.5)]
    before = stored_answers()
    assert cli("labels pull --json").json["imported"] == 0
    assert stored_answers() == before


def test_a_deleted_annotation_takes_its_label_but_a_deleted_task_does_not(project, accounts, cli):
    first, tasks = accounts[0], accounts[0].tasks(project)
    made = [first.annotate(task, chosen(plan_quality=level)) for level, task in enumerate(tasks[:3], start=1)]
    cli("labels pull")
    first.json("DELETE", f"/api/annotations/{made[0]}")
    first.json("DELETE", f"/api/tasks/{tasks[1]['id']}")
    first.json("PATCH", f"/api/annotations/{made[2]}", {"result": chosen(plan_quality="cannot_tell")})
    assert cli("labels pull --json").json["removed"] == 2
    assert levels() == [2]


@pytest.mark.parametrize(("kind", "name"), [("JSON", "a.json"), ("JSON_MIN", "a.json"), ("CSV", "a.csv")])
def test_an_export_file_gives_the_same_labels_as_a_pull_and_never_undoes_an_edit(project, accounts, cli, kind, name):
    tasks = accounts[0].tasks(project)
    edited = accounts[0].annotate(tasks[0], chosen(plan_quality=2), lead_time=7.5)
    accounts[1].annotate(tasks[0], chosen(plan_quality=4))
    accounts[1].annotate(tasks[1], chosen(plan_quality=1), was_cancelled=True)
    write(name, accounts[0].get(f"/api/projects/{project}/export?exportType={kind}&download_all_tasks=true").content)

    assert cli("labels import --json", Path(name)).json["imported"] == 2
    assert {(label.level, label.seconds, label.sample) for label in stored_labels()} == {(2, 7.5, 1), (4, None, 1)}
    accounts[0].json("PATCH", f"/api/annotations/{edited}", {"result": chosen(plan_quality=3)})
    cli("labels pull")
    assert cli("labels import --json", Path(name)).json["imported"] == 0
    assert {(label.annotator, label.level) for label in stored_labels()} == {
        (accounts[0].email, 3),
        (accounts[1].email, 4),
    }


def test_an_adjudicators_answer_wins(project, accounts, cli, tab_of):
    def state():
        (judge,) = cli("labels status --json").json["judges"]
        return judge["disputed"], judge["adjudicated"], cli("calibrate --json").json["judges"][0]["human_passes"]

    tasks = accounts[0].tasks(project)
    for task, answers in zip(tasks, [(5, 2), (4, 5), (1, 3)], strict=False):
        for account, level in zip(accounts, answers, strict=True):
            account.annotate(task, chosen(plan_quality=level))
    assert cli("labels push --adjudicate --json").json["project"] is None
    cli("labels pull")
    assert state() == (1, 0, 1)

    pushed = cli("labels push --adjudicate --json").json
    assert (pushed["pushed"], cli("labels push --adjudicate --json").json["pushed"]) == (1, 0)
    tab = tab_of(accounts[0])
    tab.open(pushed["labelling_url"])
    earlier = tab.passage(f"Earlier answers: {tab.questions[0]}").locator("h4").inner_text()
    assert sorted(earlier.splitlines()) == ["\N{BULLET} 2", "\N{BULLET} 5"]
    assert "a ruling: it wins" in tab.page.inner_text(".kl-form")
    tab.choose("4")
    tab.send()
    cli("labels pull")
    assert state() == (0, 1, 2)
    assert len(stored_labels()) == 7


def test_an_edit_by_another_account_is_pointed_out(project, accounts, cli):
    annotation = accounts[0].annotate(accounts[0].tasks(project)[0], chosen(plan_quality=2))
    accounts[1].json("PATCH", f"/api/annotations/{annotation}", {"result": chosen(plan_quality=5)})
    assert f"annotation {annotation}: another account edited it" in cli("labels pull").out
