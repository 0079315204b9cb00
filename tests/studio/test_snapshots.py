"""The way in which Enterprise is pulled, on the community server, which can make snapshots too."""

from types import SimpleNamespace

import pytest
from label_studio_sdk.versions.client import VersionsClient

from tests.support.accounts import chosen
from tests.support.study import stored_answers, write_study


@pytest.mark.usefixtures("as_team_server")
def test_a_snapshot_gives_the_same_answers_as_a_plain_export_and_is_deleted(sweep, cli, accounts, monkeypatch):
    write_study([None] * 4)
    sweep("--judge plan_quality")
    cli("sample --size 4")
    project = cli("labels push --json").json["project"]
    first, tasks = accounts[0], accounts[0].tasks(project)
    first.annotate(tasks[0], chosen(plan_quality=5), lead_time=12.5)
    first.annotate(tasks[1], chosen(plan_quality=1), was_cancelled=True)
    first.json("POST", f"/api/tasks/{tasks[2]['id']}/drafts", {"result": chosen(plan_quality=3)})

    with monkeypatch.context() as patch:
        patch.setattr(VersionsClient, "get", lambda self: SimpleNamespace(edition="Enterprise"))
        cli("labels pull --json").shows(imported=1, passed_over=1, drafts=1)
    assert first.json("GET", f"/api/projects/{project}/exports/") == []
    from_snapshot = stored_answers()
    cli("labels pull --json").shows(imported=0, already_stored=1)
    assert stored_answers() == from_snapshot
