"""Forgetting runs that have tasks in real Label Studio. The accounts' answers are known by construction."""

import json

import pytest

from tests.support.accounts import chosen
from tests.support.forgetting import bytes_of, numbers_in, quoting, run, word
from tests.support.ports import free_port
from tests.support.records import write_records


def numbers_of(tasks):
    return numbers_in(json.dumps(tasks).encode())


def comment(text):
    return {"from_name": "comment", "to_name": "show_steps", "type": "textarea", "value": {"text": [text]}}


def test_tasks_go_and_the_projects_own_server_keeps_no_copy(studio, accounts, cli, server, tmp_path, monkeypatch):
    server.answer = quoting
    runs = write_records(map(run, range(100, 106)), tmp_path / "runs.jsonl")
    monkeypatch.chdir(studio.folder)
    there = f"--store {tmp_path / 'store.db'} --json"
    asking = f"--judge plan_quality --model openai/judge --api-base {server.url}"
    cli("sweep", runs, asking, there)
    cli("compare --trials", asking, there)
    cli("sample --size 6", there)
    projects = [cli(f"labels push {which}", there).json["project"] for which in ("", "--pairs")]
    first = accounts[0]
    for task in first.tasks(projects[0]):
        said = [*chosen(plan_quality=4), comment(f"About {word(*numbers_of(task))}.")]
        first.annotate(task, said)
        accounts[1].json("POST", f"/api/tasks/{task['id']}/drafts", {"result": said})
    cli("labels pull", there).shows(imported=6)
    assert {100, 104} < numbers_in(bytes_of(".kappaloop/studio"))

    forgotten = cli("forget --where customer=acme --yes", there).json
    assert (forgotten["removed"]["tasks"], forgotten["removed"]["labels"], forgotten["unfinished"]) == (4, 2, [])
    assert {n for n in numbers_in(bytes_of(".kappaloop/studio")) if 100 <= n < 106} == {101, 102, 103, 105}
    assert [numbers_of(first.tasks(each)) for each in projects] == [{101, 102, 103, 105}, {102, 103}]
    cli("labels pull", there).shows(imported=0, already_stored=4, removed=0, unknown_traces=0)
    cli("labels push", there).shows(pushed=0)


@pytest.fixture
def project(as_team_server, sweep, cli, server):
    server.answer = quoting
    write_records(map(run, range(4)))
    sweep("--judge plan_quality")
    cli("sample --size 4")
    return cli("labels push --json").json["project"]


def test_tasks_wait_for_a_server_that_is_down_and_bring_no_label_back(project, studio, accounts, cli, monkeypatch):
    for task in accounts[0].tasks(project):
        accounts[0].annotate(task, [*chosen(plan_quality=4), comment(word(*numbers_of(task)))])
    monkeypatch.setenv("LABEL_STUDIO_URL", f"http://127.0.0.1:{free_port()}")
    (problem,) = cli(f"forget --id {word(0)} --yes --json", expect=3).json["unfinished"]
    assert "does not answer" in problem
    monkeypatch.setenv("LABEL_STUDIO_URL", studio.url)
    cli("labels pull --json").shows(imported=3)
    assert (numbers_in(bytes_of()), numbers_of(accounts[0].tasks(project))) == ({1, 2, 3}, {0, 1, 2, 3})

    again = cli(f"forget --id {word(0)} --json")
    assert (again.json["removed"]["tasks"], numbers_of(accounts[0].tasks(project))) == (1, {1, 2, 3})
    assert "Have its administrator delete those" in again.err


def test_a_deleted_project_or_a_server_that_is_gone_holds_nothing_up(project, accounts, cli, monkeypatch):
    accounts[0].json("DELETE", f"/api/projects/{project}")
    cli(f"forget --id {word(0)} --yes")
    monkeypatch.delenv("LABEL_STUDIO_URL")
    monkeypatch.delenv("LABEL_STUDIO_API_KEY")
    assert "Run `kappaloop studio`" in cli(f"forget --id {word(1)} --yes", expect=3).out
    assert "will not be tried again" in cli(f"forget --id {word(1)} --yes --without-studio").out
    cli(f"forget --id {word(1)} --json").shows(unfinished=[])
