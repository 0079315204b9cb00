"""What the dashboard says needs attention."""

from pathlib import Path

import numpy as np

from kappaloop.core.measurement import Definition, Value
from kappaloop.core.period import DAY
from kappaloop.monitoring.incidents import State
from kappaloop.monitoring.series import Point, Series
from kappaloop.workflows.dashboard.conclusion import conclusion_of
from kappaloop.workflows.dashboard.falls import Watched, falls_in
from kappaloop.workflows.dashboard.page import page_of_dashboard
from kappaloop.workflows.dashboard.read import read_dashboard
from kappaloop.workflows.workspace import Workspace
from tests.support.month import FIRST_DAY, day_of_runs, lay_out, load, remember
from tests.support.records import write


def read():
    return read_dashboard(Workspace.at(Path()), clock=FIRST_DAY + 9 * DAY)


def watched(passes):
    """A series with a row of passes and fails for each day."""
    points = [
        Point(day * DAY + number, f"r{day}-{number}", None, Value(float(passed)))
        for day, row in enumerate(passes)
        for number, passed in enumerate(row)
    ]
    return Watched(
        "success", {}, Series(Definition("Outcome", "flag", "higher"), points), range(0, len(passes) * DAY, DAY)
    )


def test_a_fall_is_marked_with_the_version_that_began_then_and_a_thin_day_is_hollow(cli):
    before = [run for day in range(5) for run in day_of_runs(day, count=6 if day == 2 else 20)]
    load(cli, before + [run for day in (5, 6) for run in day_of_runs(day, successes=6, version="v2")])
    lay_out({"type": "timeseries", "metric": "success"})
    dashboard = read()
    assert conclusion_of(dashboard) == "Needs attention: success fell on 2026-03-06, when v2 began."
    page = page_of_dashboard(dashboard, address_of=lambda runs: runs.id and f"/runs/{runs.id}")
    assert '<a href="/runs/t506">t506</a>' in page
    assert page.count('class="thin"') == 1
    assert "2026-03-03" in page.partition('class="thin"')[2][:100]


def test_noise_a_rise_and_a_fall_that_is_over_are_no_falls():
    rng = np.random.default_rng(0)
    assert sum(len(falls_in([watched(rng.random((20, 10)) < 0.8)])) for _ in range(100)) <= 5
    good, bad = [1] * 38 + [0] * 2, [1] * 10 + [0] * 30
    assert falls_in([watched([bad] * 5 + [good] * 5)]) == falls_in([watched([good] * 5 + [bad] * 4 + [good])]) == []
    assert [fall.at for fall in falls_in([watched([good] * 5 + [[]] + [bad] * 4)])] == [6 * DAY]


def test_a_rule_that_has_stopped_deciding_is_named(cli):
    load(cli, [run for day in range(8) for run in day_of_runs(day, count=3)])
    lay_out({"type": "stat", "metric": "success"})
    rule = "{{name: {}, type: threshold, metric: success, min: 0.5, severity: critical, window: {}}}".format
    write("monitor.yaml", f"rules: [{rule('seeing', '1d')}, {rule('stuck', '1d')}, {rule('weekly', '7d')}]")
    days = {"seeing": 7, "stuck": 1, "weekly": 1, "removed": 1}
    remember(
        *(
            State(key=key, basis="", read_until=FIRST_DAY + day * DAY, status="No verdicts.")
            for key, day in days.items()
        )
    )
    dashboard = read()
    assert conclusion_of(dashboard) == 'Needs attention: the rule "stuck" is blind.'
    assert "has decided nothing since 2026-03-02 00:00 UTC" in page_of_dashboard(dashboard)
