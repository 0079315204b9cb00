"""Links from the dashboard and the report to runs, which only a site that shows runs asks for."""

import re
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from kappaloop import Project
from kappaloop.core.period import DAY, Period
from kappaloop.display.links import Runs
from kappaloop.workflows.dashboard.page import page_of_dashboard
from kappaloop.workflows.dashboard.read import read_dashboard
from kappaloop.workflows.workspace import Workspace
from tests.support.month import FIRST_DAY, calibrate_judge, incident, lay_out, remember
from tests.support.runs import START


def test_counts_link_to_their_runs_only_where_there_is_an_address(cli, server):
    threshold = calibrate_judge(cli, server)["threshold"]
    remember(incident(1, examples=["t3"]))
    lay_out({"type": "timeseries", "metric": "success", "by": "region"})
    dashboard = read_dashboard(Workspace.at(Path()), clock=FIRST_DAY + 30 * DAY)
    asked = []

    def address_of(runs):
        asked.append(runs)
        return f"/runs?n={len(asked) - 1}&all"

    def links(page):
        return [(asked[int(n)], text) for n, text in re.findall(r'<a href="/runs\?n=(\d+)&amp;all">(.*?)</a>', page)]

    on_dashboard = links(page_of_dashboard(dashboard, address_of=address_of))
    first_day = Runs(where={"region": "eu"}, period=Period(START, START + timedelta(days=1)))
    assert (Runs(id="t3"), "t3") in on_dashboard
    assert [text.partition("<title>")[2][:17] for runs, text in on_dashboard if runs == first_day] == [
        "2026-03-01: 0.600"
    ]
    false_passes = Runs(
        judge="plan_quality", model="openai/judge", judge_passed=True, people_passed=False, threshold=threshold
    )
    assert (false_passes, "6") in links(replace(Project(".").calibrate(), address_of=address_of).to_html())
    assert "<a " not in page_of_dashboard(dashboard)
