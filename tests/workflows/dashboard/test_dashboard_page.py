"""The dashboard as a page in Chromium, and as a server for people and for Prometheus."""

import json
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from kappaloop.core.period import DAY
from kappaloop.monitoring.incidents import Delivery
from kappaloop.workflows.dashboard.read import read_dashboard
from kappaloop.workflows.dashboard.server import DashboardServer
from kappaloop.workflows.workspace import Workspace
from tests.support.model_server import says
from tests.support.month import FIRST_DAY, calibrate_judge, day_of_runs, incident, lay_out, load, remember
from tests.support.records import REPOSITORY, record, write, write_records

HOSTILE = """"'><script>document.title='ran'</script><img src=http://127.0.0.1:1/x></svg>{{ 7*7 }}\\n""" + "W" * 90
TYPES = ("timeseries", "bar", "gauge", "stat")


@pytest.fixture
def opened(browser):
    def opened(address=None, width=1280):
        # With the page's own policy off, escaping alone has to hold.
        page, fetched = browser.new_page(viewport={"width": width, "height": 800}, bypass_csp=True), []
        address = address or Path("dashboard.html").resolve().as_uri()
        page.on("request", lambda request: fetched.append(request.url))
        page.route(lambda url: url != address, lambda route: route.abort())
        page.goto(address, wait_until="load")
        assert (set(fetched), page.locator("script, img").count()) == ({address}, 0)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("section").evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")
        return page

    return opened


class Served:
    """A real server, whose cache ages only when a test says so."""

    def __init__(self, refresh):
        self.seconds, self.readings, self.fault = 0, 0, None
        self.server = DashboardServer(self._read, host="127.0.0.1", port=0, refresh=refresh, clock=lambda: self.seconds)
        self.url = f"{self.server.url}/"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def _read(self):
        self.readings += 1
        if self.fault:
            raise self.fault
        return read_dashboard(Workspace.at(Path()), clock=FIRST_DAY + 30 * DAY)

    def get(self, path="", **headers):
        return httpx.get(self.url + path, headers=headers, timeout=120, trust_env=False)

    def samples(self, name=None, **labels):
        families = text_string_to_metric_families(self.get("metrics").raise_for_status().text)
        return [
            each
            for family in families
            for each in family.samples
            if name in (None, each.name.removeprefix("kappaloop_")) and labels.items() <= each.labels.items()
        ]

    def values(self, name, **labels):
        return [each.value for each in self.samples(name, **labels)]


@pytest.fixture
def serve():
    started = []
    yield lambda refresh=60: started.append(Served(refresh)) or started[-1]
    for each in started:
        each.server.shutdown()
        each.server.server_close()


def test_each_type_of_panel_draws_its_value_and_its_level(cli, opened):
    load(cli)
    bounds = {"metric": "success", "warning": 0.88, "critical": 0.7}
    lay_out(*({"type": kind, **bounds} for kind in TYPES), *({"type": kind, "metric": "cost"} for kind in TYPES))
    cli("dashboard")
    opened(width=390)
    line, bar, gauge, stat, *empty = opened().locator(".panel").all()
    assert [each.locator(".value, .badge").all_inner_texts() for each in (line, bar, gauge, stat)] == [
        ["0.600", "critical"],
        ["0.900", "ok", "0.600", "critical"],
        *[["0.869", "warning"]] * 2,
    ]
    tips = line.locator("svg title").all_text_contents()
    assert (len(tips), tips[-1]) == (29, "2026-03-30: 0.600 [0.361, 0.809], runs: 20")
    assert line.locator(".mark-line path").get_attribute("d").count("M") == 2  # A gap for the day with no logs.
    track = bar.locator(".track").first.bounding_box()["width"]
    assert [round(each.bounding_box()["width"] / track, 2) for each in bar.locator(".fill").all()] == [0.9, 0.6]
    assert gauge.locator(".sweep").get_attribute("stroke-dasharray").startswith("86.9")
    for each in empty:
        assert set(each.locator(".value").all_inner_texts()) == {"no data"}
        assert (each.locator(".fill, .sweep, .mark-line").count(), "left out: " in each.inner_text()) == (0, True)


def test_the_usual_page_names_each_rate_and_shows_the_budget(cli, server, opened):
    calibrate_judge(cli, server)
    write("monitor.yaml", "objectives: [{name: quick, indicator: duration, target: 19, share: 0.8}]")
    (judge,) = cli("dashboard --json").json["judges"]
    for width in (1280, 390):
        page = opened(width=width)
        cells = {cell.get_attribute("data-column"): cell.inner_text() for cell in page.locator("td").all()}
        assert (cells["Judge"].split(), cells["Standing"].split()[0]) == (["plan_quality", "openai/judge"], "trusted")
        assert cells["Kappa"].startswith(f"{judge['kappa']['value']:.2f} [")
        assert "differ from the report's rate" in page.inner_text("#judges")
        assert cells["Corrected pass rate"].startswith(f"{judge['corrected_pass_rate']['value']:.3f} [")
        assert re.match(r"0\.633 .*180 runs · 2 not applicable · 1 in error", cells["Raw pass rate"], re.DOTALL)
        assert ("at most 19" in cells["Objective"], cells["Error budget"][:8]) == (True, "75% left")
        assert page.locator(".panel h3").all_inner_texts()[:2] == ["plan_present", "judge.plan_quality"]
        assert "The monitor has not run" in page.inner_text("header")


def test_runs_with_no_time_still_give_a_page_that_says_why_it_has_no_lines(cli, opened):
    load(cli, [record("a", success=True), record("b", success=False, plan=None)])
    cli("dashboard")
    page = opened(width=390)
    assert (page.locator(".value").all_inner_texts()[:2], page.locator("svg").count()) == (["0.500"] * 2, 0)
    assert "No stored run has a time" in page.inner_text("header")


@pytest.mark.parametrize("width", [1280, 390])
def test_hostile_text_stays_text_in_a_file_in_a_served_page_and_in_a_label(cli, opened, serve, width):
    load(cli, [*day_of_runs(0, version=HOSTILE), *day_of_runs(1, version="two\nlines")])
    panels = [{"type": kind, "metric": "success", "title": HOSTILE, "by": "agent_version"} for kind in TYPES]
    lay_out(*panels, {"type": "stat", "metric": "success", "where": {HOSTILE: HOSTILE}}, title=HOSTILE)
    texts = dict.fromkeys(("rule", "description", "finding", "cause"), HOSTILE)
    remember(
        incident(1, **texts, examples=[HOSTILE], runbook="javascript:alert(1)"),
        incident(2, runbook='https://example.com/"onclick="x', deliveries=[Delivery(event="fired", channel="PAGER")]),
    )
    cli("dashboard")
    served = serve()
    for page in (opened(width=width), opened(served.url, width)):
        assert (page.title(), page.inner_text("h1"), page.inner_text("#incidents").count(HOSTILE)) == (
            *[HOSTILE] * 2,
            5,
        )
        assert [each.inner_text().count(HOSTILE) for each in page.locator(".panel").all()[:4]] == [2] * 4
        assert [each.get_attribute("href") for each in page.locator("a").all()] == ['https://example.com/"onclick="x']
        assert "The alert to PAGER has not been delivered" in page.inner_text("#incidents")
    assert {each.labels["part"] for each in served.samples("metric")} == {HOSTILE, "two\nlines"}


def test_a_served_page_reloads_itself_through_a_failure(cli, browser, serve):
    load(cli, day_of_runs(0))
    lay_out({"type": "stat", "metric": "success"})
    served, page = serve(refresh=1), browser.new_page()
    page.goto(served.url)
    for metric, text in (("<b>sucess", "there is no metric '<b>sucess'"), ("duration", "10.5 s")):
        lay_out({"type": "stat", "metric": metric})
        served.seconds += 1
        page.get_by_text(text).wait_for(timeout=120_000)
    cli("dashboard")
    assert 'http-equiv="refresh"' not in Path("dashboard.html").read_text()


def test_scrapes_share_a_reading_until_it_is_stale(cli, serve):
    load(cli, day_of_runs(0))
    served = serve()
    load(cli, day_of_runs(1))
    assert (served.values("runs"), served.get().status_code, served.readings) == ([20], 200, 1)
    served.seconds += 15
    assert (served.values("runs"), served.values("runs"), served.readings) == ([40], [40], 2)


def test_a_failure_serves_no_old_number_and_no_secret(cli, serve, capsys):
    load(cli, day_of_runs(0))
    served = serve()
    served.get("metrics")
    served.fault, served.seconds = RuntimeError("password=hunter2"), 15
    replies = [served.get("metrics"), served.get()]
    assert [(each.status_code, "RuntimeError" in each.text) for each in replies] == [(503, True)] * 2
    assert "hunter2" not in "".join([*(each.text for each in replies), *capsys.readouterr()])
    served.fault, served.seconds = None, 30
    assert served.values("runs") == [20]


def test_on_loopback_it_answers_only_to_its_own_names_and_paths(cli, serve):
    load(cli, day_of_runs(0))
    served = serve()
    hosts = {"localhost:9000": 200, "[::1]": 200, "rebound.example": 403, "127.0.0.1.example": 403, "[": 403, "": 403}
    assert {host: served.get("metrics?a=b", Host=host).status_code for host in hosts} == hosts
    assert (served.get(Host="rebound.example").status_code, served.get("runs.jsonl").status_code) == (403, 404)
    port = served.server.server_address[1]
    assert "Change --port" in cli(f"dashboard --serve --port {port}", expect=2).err


def test_it_serves_none_of_the_viewers_pages_and_no_trace_text(cli, server, sweep, serve):
    secret = "hunter2"
    write_records([run | {"task": secret} for run in day_of_runs(0)] + [record("x", output=secret)])
    server.answer = lambda request: says({"reason": secret, "score": 1})
    sweep("--judge plan_quality")
    served = serve()
    assert [secret in served.get(path).text for path in ("", "metrics")] == [False, False]
    paths = ("run?id=t0", "pair", "prompt", "report", "dashboard", "neighbour", "static/keys.js")
    assert {served.get(path).status_code for path in paths} == {404}


def test_the_command_serves_on_loopback_until_ctrl_c(cli):
    load(cli, day_of_runs(0))
    with subprocess.Popen(
        [sys.executable, "-m", "kappaloop", "dashboard", "--serve", "--port", "0", "--json"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            url = json.loads("".join(process.stdout.readline() for _ in range(4)))["url"]
            assert url.startswith("http://127.0.0.1:")
            assert 'content="60"' in httpx.get(url, timeout=120, trust_env=False).text
        finally:
            process.send_signal(signal.SIGINT)
        assert ("Traceback" in process.communicate()[1], process.returncode) == (False, 130)


def test_prometheus_gets_each_value_once_and_no_sample_for_a_missing_one(cli, serve):
    load(cli)
    lay_out(*({"type": kind, "metric": name} for kind in TYPES for name in ("success", "cost")))
    served = serve()
    keys = [(each.name, *sorted(each.labels.items())) for each in served.samples()]
    assert len(keys) == len(set(keys))
    ends = [served.values(name, metric="success", window="1d") for name in ("metric_low", "metric", "metric_high")]
    assert ends == [[pytest.approx(x, abs=0.001)] for x in (0.361, 0.6, 0.809)]
    assert served.values("metric", metric="success", split="agent_version", part="v1") == [0.9]
    assert served.values("metric", metric="cost") == served.values("open_incidents") == []
    assert served.values("metric_runs", metric="cost", window="30d", split="") == [0, 0, 580]
    assert served.values("latest_run_timestamp_seconds") == [FIRST_DAY / 1000 + (29 * 24 + 19) * 3600]


def test_grafana_and_the_manual_name_only_what_is_served(cli, server, serve):
    kappa = calibrate_judge(cli, server)["kappa"]["value"]
    write("monitor.yaml", "objectives: [{name: quick, indicator: duration, target: 19, share: 0.8}]")
    remember(incident(1, severity="critical"))
    served = serve()
    assert (served.values("judge_trusted"), served.values("judge_kappa")) == ([1], [kappa])
    assert (served.values("judge_runs"), served.values("open_incidents")) == ([180, 1, 2], [0, 0, 1])
    assert served.values("error_budget_remaining_ratio", objective="quick") == [pytest.approx(1 - 9 / 36.6)]

    grafana = json.loads((REPOSITORY / "docs" / "grafana.json").read_text())
    targets = [(each["expr"], each["legendFormat"]) for panel in grafana["panels"] for each in panel["targets"]]
    targets += [(each["query"], "") for each in grafana["templating"]["list"] if each["type"] == "query"]
    for query, legend in targets:
        (name,) = re.findall(r"kappaloop_(\w+)", query)
        fixed = dict(re.findall(r'(\w+)="([^$"]*)"', query))
        labels = {label for each in served.samples(name, **fixed) for label in ("", *each.labels)}
        assert {"", *re.findall(r"(\w+)=", query), *re.findall(r"{{(\w+)}}", legend)} <= labels, query
    manual = set(re.findall(r"kappaloop_\w+", (REPOSITORY / "docs" / "monitoring.md").read_text()))
    assert manual == {each.name for each in served.samples() if not each.name.endswith(("_low", "_high"))}
