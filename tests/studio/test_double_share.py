"""Which runs go to two people, in real Label Studio. The accounts' answers are known by construction."""

from collections import Counter

import pytest

from tests.support.accounts import chosen
from tests.support.study import newest_sample, stored_labels, write_study


@pytest.fixture(autouse=True)
def _swept(as_team_server, sweep):
    write_study([None] * 32)
    sweep("--judge plan_quality")


def label_all_that_is_served(accounts, project):
    for account in accounts:
        while (served := account.get(f"/api/projects/{project}/next")).is_success:
            account.annotate(served.json(), chosen(plan_quality=4))


def labelled_twice_by_round():
    labels = Counter((label.sample_round, label.trace_id) for label in stored_labels())
    assert len(labels) == newest_sample().size
    return Counter(number for (number, _), count in labels.items() if count == 2)


def test_each_round_has_its_own_double_share(cli, accounts):
    cli("sample --size 8")
    project = cli("labels push --json").json["project"]
    label_all_that_is_served(accounts[:1], project)
    cli("labels pull")
    cli("sample --size 12")
    cli("sample --size 12")
    cli("labels push")
    label_all_that_is_served(accounts, project)
    cli("labels pull")
    assert labelled_twice_by_round() == {1: 2, 2: 3, 3: 3}
    assert "needs a second label" in cli("labels export more.csv --twice", expect=2).err


def test_a_project_in_which_the_server_chose_the_share_is_taken_over(cli, accounts):
    cli("sample --size 4")
    project = cli("labels push --json").json["project"]
    accounts[0].json("PATCH", f"/api/projects/{project}", {"maximum_annotations": 2, "overlap_cohort_percentage": 25})
    label_all_that_is_served(accounts[:1], project)
    cli("sample --size 4")
    cli("labels push")
    label_all_that_is_served(accounts, project)
    cli("labels pull")
    assert labelled_twice_by_round() == {1: 1, 2: 1}
