"""The site as a reader meets it, on a laptop and on a phone."""

import gzip
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.model_server import filled, says, steps_asked, wrong_steps
from tests.support.records import record, write_records

HOSTILE = """"'><script>document.title='ran'</script><img src=/planted>{{ 7*7 }} &amp; /../?#""" + "W" * 90
WIDTHS = (1280, 390)


@pytest.fixture
def tab(browser, site):
    """Open the list. Whatever page is reached, it may fetch only from the site, and must fit the screen."""

    def tab(width, **options):
        url = str(site().base_url).rstrip("/")
        page = browser.new_page(viewport={"width": width, "height": 800}, base_url=url, **options)
        page.route(lambda address: not address.startswith(f"{url}/"), lambda route: strays.append(route.abort()))
        page.goto("/")
        return page

    strays = []
    yield tab
    assert strays == []


def fits(page):
    page.wait_for_load_state()
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def fails_the_fifth_call(request):
    verdict = filled(request.schema, request.prompt, max)
    return says({"calls": [each | {"correct": each["call"] != 5} for each in verdict["calls"]]})


def test_a_tau_bench_run_shows_the_wrong_argument_and_its_rule(cli, server, public_data, tab):
    server.answer = fails_the_fifth_call
    lines = gzip.decompress((public_data / "tau_bench/traces.jsonl.gz").read_bytes()).splitlines(keepends=True)
    Path("runs.jsonl").write_bytes(b"".join(lines[::25]))  # Four trials each of two tasks.
    options = f"--judge argument_correctness --model openai/judge --api-base {server.url}"
    cli("sweep runs.jsonl", options)
    cli("labels import --skip-unknown", public_data / "tau_bench/labels.csv")
    for width in WIDTHS:
        page = tab(width)
        page.select_option("[name=show]", "failed")
        page.get_by_role("button", name="Filter").click()
        page.wait_for_url("**/?show=failed*")
        assert fits(page)
        page.keyboard.press("j")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("airline-0-0")
        expect(page.locator(".conclusion")).to_be_in_viewport()
        step = page.locator(".opening")
        expect(step.locator(".mark.wrong")).to_be_in_viewport()
        assert step.locator(".differences td").all_inner_texts() == ["nonfree_baggages", "1", "0"]
        expect(step.locator("blockquote", has_text="Checked bag allowance")).to_be_in_viewport()
        expect(page.locator(".call .approval")).to_have_count(7)
        page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
        assert fits(page)

        page.get_by_text("Put another run of this task beside it").click()
        page.locator("a.to-run").nth(1).click()
        expect(page.locator(".side")).to_have_count(2)
        left, right = (side.bounding_box() for side in page.locator(".side").all())
        assert (fits(page), left["x"] < right["x"]) == (True, width > 1000)
    for name in ("Report", "Metrics", "Dashboard"):
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.locator("[aria-current]")).to_have_text(name)
        assert fits(page)


def test_a_trail_gaia_run_can_be_read_corrected_and_tagged(cli, server, public_data, tab):
    server.answer = lambda request: wrong_steps(steps_asked(request.prompt)[-1])
    options = f"--limit 3 --judge step_correctness --model openai/judge --api-base {server.url}"
    cli("sweep", public_data / "trail_gaia/traces.jsonl.gz", options)
    first, second, _ = (run["id"] for run in cli("runs --json").json["runs"])
    for width in WIDTHS:
        page = tab(width)
        page.get_by_role("link", name=first).click()
        expect(page.locator(".opening .mark", has_text="Fault")).to_be_in_viewport()
        page.keyboard.press("j")
        expect(page.locator("h1")).to_have_text(second)
        page.get_by_text("Correct or add a label").click()
        page.get_by_label("Whose label").fill(f"lead{width}")
        page.select_option("[name=score]", "fail")
        page.get_by_label("Wrong steps").fill(page.get_attribute(".opening", "id").removeprefix("step-"))
        assert fits(page)
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_role("status")).to_be_in_viewport()
        page.get_by_label("A new tag").press_sequentially(f"junk {width}\n")
        expect(page.locator(".tag a", has_text=f"junk {width}")).to_be_visible()
        page.get_by_role("link", name="Exact prompt").click()
        expect(page.locator("h1")).to_have_text("The prompt of step_correctness")
        assert fits(page)
    labels = cli("show --reveal --json", second).json["labels"]
    assert [len(label["wrong_steps"]) for label in labels] == [1, 1]


def test_users_text_stays_text_even_without_the_policy(sweep, server, tab):
    hostile = {"task": HOSTILE, "output": HOSTILE, "agent_version": HOSTILE, "metadata": {HOSTILE: HOSTILE}}
    write_records([record(HOSTILE, arguments=[{HOSTILE: HOSTILE}], **hostile)])
    server.answer = lambda request: says({"reason": f"Step 1: {HOSTILE}", "score": 1})
    sweep("--judge plan_quality")
    page = tab(390, bypass_csp=True)
    page.get_by_label("Text", exact=True).fill(HOSTILE)
    for link in ("button", "a.to-run", "text=Exact prompt"):
        with page.expect_navigation():
            page.click(link)
        assert (fits(page), HOSTILE in page.inner_text("body")) == (True, True)
        assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
