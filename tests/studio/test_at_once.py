"""Several people on the printed link at the same time. Their answers are scripted."""

from collections import Counter

import pytest
from playwright.sync_api import expect

from kappaloop.annotation.assignments import second_opinions
from tests.support.accounts import Account
from tests.support.browser import Tab
from tests.support.model_server import approves
from tests.support.study import newest_sample, stored_labels


def filter_every_task_out(owner, address):
    owner.page.goto(address)
    owner.button("Filters").click()
    owner.button("Add Filter").click()
    with owner.page.expect_response(lambda r: "/api/dm/views" in r.url and "999999" in (r.request.post_data or "")):
        owner.page.locator(".lsf-filters input:visible").last.fill("999999")
    expect(owner.page.get_by_text("No tasks found")).to_be_visible(timeout=120_000)


@pytest.mark.usefixtures("as_team_server")
def test_three_people_share_the_runs_while_the_owner_filters_the_list(
    studio, browser, tab_of, cli, server, public_data
):
    server.answer = approves
    options = f"--judge reasoning_coherence --model openai/judge --api-base {server.url} --limit 20"
    cli(f"sweep {options}", public_data / "tau_bench/traces.jsonl.gz")
    cli("sample --size 12 --twice 0.25")
    pushed = cli("labels push --json").json
    owner = Tab(browser, studio.url, studio.credentials["email"], studio.credentials["password"])
    filter_every_task_out(owner, f"{studio.url}/projects/{pushed['project']}/data")

    working = []
    for name in ("third", "fourth", "fifth"):
        account = Account(studio.url, studio.invite_url, f"{name}@example.com")
        account.close()
        working.append(tab_of(account))
        working[-1].open(pushed["labelling_url"])
    while working:
        # All have a run open at once. They move on in turn, since on SQLite two requests may take the same lock.
        tasks = [tab.task for tab in working]
        for tab, task in zip(list(working), tasks, strict=True):
            tab.choose("4")
            tab.send()
            if not tab.await_next(task):
                working.remove(tab)

    cli("labels pull --json").shows(imported=15, repeated=0)
    sample, labels = newest_sample(), stored_labels()
    double_share = {each.item.member.trace_id for each in second_opinions(sample, [])}
    expected = {item.member.trace_id: 1 + (item.member.trace_id in double_share) for item in sample.items}
    assert (len(expected), len(double_share)) == (12, 3)
    assert Counter(label.trace_id for label in labels) == expected
    assert sorted(Counter(label.annotator for label in labels).values()) == [5, 5, 5]
