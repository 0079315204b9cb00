"""The HTML report, in Chromium."""

import shlex
from pathlib import Path

import pytest

from tests.support.biased_judge import BiasedJudge, write_two_versions
from tests.support.model_server import says
from tests.support.records import record, write, write_records
from tests.support.study import number_of, write_study

HOSTILE = "<script>document.title='ran'</script><img src=http://127.0.0.1:1/x></td>{{ 7*7 }}"
LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 740}


@pytest.fixture
def opened(browser):
    def opened(size=LAPTOP):
        # With the page's own policy off, escaping alone has to hold.
        page, fetched = browser.new_page(viewport=size, bypass_csp=True), []
        page.on("request", lambda request: fetched.append(request.url))
        page.route("http*://**", lambda route: route.abort())
        address = Path("report.html").resolve().as_uri()
        page.goto(address, wait_until="load")
        assert fetched == [address]
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        return page

    return opened


def headings(page):
    return set(page.locator("h2, h3").all_inner_texts())


def test_a_full_audit_reads_on_a_laptop_and_on_a_phone(cli, server, sweep, asking, opened):
    write_two_versions(20)
    judges = {"gpt-4o": BiasedJudge(), "gpt-4o-mini": BiasedJudge("first_slot")}
    server.answer = lambda request: judges[request.body["model"]](request)
    sweep("--judge plan_adherence --swap --model openai/gpt-4o-mini", model="openai/gpt-4o")
    asking("compare")
    asking("probe --limit 10")
    cli("labels import labels.csv")
    figures = {judge["model"]: judge for judge in cli("report --slice model --json").json["judges"]}
    assert not Path("calibration").exists()

    page = opened()
    rows = page.locator("#overview tbody tr")
    assert (rows.count(), page.locator("#models tbody tr").count()) == (1, 2)
    assert rows.last.bounding_box()["y"] + rows.last.bounding_box()["height"] < LAPTOP["height"]
    for row in rows.all():
        cells = {cell.get_attribute("data-column"): cell.inner_text() for cell in row.locator("td").all()}
        judge = figures[cells["Judge"].split()[1]]
        assert "{value:.2f} [{low:.2f}, {high:.2f}]".format(**judge["kappa"]) in cells["Kappa"]
        assert f"{judge['pass_rate']['value']:.2f}" in cells["Pass rate"]
        assert f"{judge['pairwise_bias']['first_slot_preference']['value']:.2f}" in cells["Position bias"]
        assert float(cells["Cost per 1,000 traces"][1:]) == round(judge["cost_per_1000"], 2)
        assert (cells["Good for"].split("\n")[0], cells["What to do next"]) == (
            "compare only" if judge["uses"] == ["compare"] else judge["trust"].replace("_", " "),
            judge["next_step"],
        )
    assert headings(page) >= {
        *("Models compared", "Kappa against threshold", "Confusion matrix", "Scores by label", "Probes", "Pairs"),
        *("Pass rate by agent version", "Kappa by slice", "Worst disagreements"),
    }
    assert (page.locator("svg").count(), page.locator("svg .mark-rect path").count() > 8) == (5, True)

    def sides(page):
        return [side.bounding_box() for side in page.locator(".columns").first.locator("> *").all()]

    assert len({side["y"] for side in sides(page)}) == 1
    phone = opened(PHONE)
    assert len({side["x"] for side in sides(phone)}) == 1
    assert min(chart.bounding_box()["width"] for chart in phone.locator("svg").all()) > 280


def test_users_text_stays_text_and_redacted_text_stays_out(cli, server, sweep, opened):
    write("kappaloop.yaml", "settings: {redact: ['\\d{16}']}")
    secret, unbroken = "4111111111111111", "x" * 300
    write_records(
        record(f"t{n}", output=f"{HOSTILE} {secret} {unbroken}", metadata={"k": HOSTILE}, agent_version=HOSTILE)
        for n in range(4)
    )
    rows = [f't{n},plan_quality,"{HOSTILE}",{level},"why {HOSTILE} {secret}"' for n, level in enumerate([5, 5, 2, 1])]
    write("labels.csv", "\n".join(["trace_id,judge,annotator,score,comment", *rows]))
    server.answer = lambda request: says({"reason": f"because {HOSTILE}", "score": [5, 5, 2, 5][number_of(request)]})
    sweep("--judge plan_quality")
    cli("labels import labels.csv")
    cli(f"report --slice k --note {shlex.quote(HOSTILE)} --title <b>Audit")

    page = opened(PHONE)
    trace, reason, comment = (page.text_content(part) for part in (".steps", ".verdict", ".label"))
    assert (HOSTILE in trace, f"because {HOSTILE}" in reason, f"why {HOSTILE}" in comment) == (True, True, True)
    assert (page.locator("script, img").count(), page.title()) == (0, "<b>Audit")
    assert (page.inner_text("summary"), secret in Path("report.html").read_text()) == ("False pass t3", False)
    cli("report --disagreements 0")
    assert "Handle claim" not in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("levels", "reason"), [([None] * 3, "no scored item has a label"), ([5] * 3, "every label is a pass")]
)
def test_too_little_input_gives_a_reason_and_no_empty_section(cli, sweep, opened, levels, reason):
    write_study(levels)
    sweep("--judge plan_quality")
    if levels[0]:
        cli("labels import labels.csv")
    cli("report")
    page = opened()
    assert reason in page.inner_text("#overview td[data-column=Kappa]")
    assert "no pairs compared" in page.inner_text("#overview")
    assert headings(page).isdisjoint(
        {"Models compared", "Probes", "Pairs", "Kappa against threshold", "Worst disagreements"}
    )


def test_a_table_of_fine_scores_gets_its_charts(cli, opened):
    write("t.csv", "human,<i>score\n" + "".join(f"{int(n % 7 * 10 < n)},{n / 97}\n" for n in range(97)))
    cli("report --table t.csv --human human --score <i>score --pass-at 1")
    page = opened()
    assert (page.locator("svg").count(), page.inner_text("#overview a")) == (2, "<i>score")
    assert "position bias and cost are not shown" in page.inner_text("#overview")
