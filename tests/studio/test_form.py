"""What an annotator sees and does in Chromium. The answers are scripted."""

import gzip
import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from kappaloop.core.units import STEPS
from kappaloop.workflows.label import push
from tests.support.model_server import approves, says
from tests.support.native import read_trace
from tests.support.records import agent, record, result, user, write, write_records
from tests.support.study import newest_sample, stored_answers, stored_labels, write_study

pytestmark = pytest.mark.usefixtures("as_team_server")


@pytest.fixture
def start(accounts, tab_of, cli, sweep, server):
    """Sweep runs.jsonl, push all of it, and open the link."""

    def start(*options):
        server.answer = approves
        sweep(*options)
        cli("sample --size 3 --twice 0")
        tab = tab_of(accounts[0])
        tab.open(cli("labels push --json").json["labelling_url"])
        return tab

    return start


def is_cut(text):
    return text.evaluate("text => text.scrollHeight > text.clientHeight + 1")


def lightness(element, part):
    """From 0 to 255: of the element's text, or of the nearest background behind it."""
    return element.evaluate(
        """(element, part) => {
            for (;; element = element.parentElement) {
                const [red, green, blue, alpha] = getComputedStyle(element)[part].match(/[\\d.]+/g).map(Number);
                if (alpha !== 0) return (red + green + blue) / 3;
            }
        }""",
        part,
    )


def test_a_long_run_opens_on_its_task_and_whole_plan_with_the_rest_folded(start):
    lines = [f"Line {number} of many" for number in range(100)]
    run = record(plan=lines, arguments=[{"ids": list(range(100))}], output="\n".join(lines))
    run["messages"].insert(0, {"role": "system", "content": "\n".join(lines)})
    write_records([run])
    tab = start("--judge plan_quality")
    page = tab.page

    assert page.locator(".kl-passage h3").all_inner_texts()[:3] == ["Task", "Plan", "System prompt"]
    task, plan, prompt, call, output = (
        tab.passage(heading).locator("h4")
        for heading in ("Task", "Plan", "System prompt", "Step 1, call 1: get_claim", "Result of call 1")
    )
    expect(task).to_be_in_viewport(ratio=1)
    expect(plan).to_be_in_viewport()
    assert (is_cut(plan), is_cut(call), prompt.is_visible(), is_cut(output)) == (False, False, False, True)
    tab.choose("4")
    page.keyboard.press("PageDown")
    expect(task).not_to_be_in_viewport()
    for heading in ("System prompt", "Result of call 1"):
        tab.passage(heading).get_by_text("Show all").click()
    assert (prompt.is_visible(), is_cut(prompt), is_cut(output)) == (True, False, False)

    tab.button("Light").click()
    expect(page.locator("html")).to_have_attribute("data-color-scheme", "dark")
    page.get_by_text("Tools", exact=True).click()
    for text in (page.get_by_text("Tools", exact=True), tab.passage("Tool get_claim").locator("h4"), plan):
        assert lightness(text, "color") - lightness(text, "backgroundColor") > 100


def test_text_is_shown_as_text_and_wrong_calls_are_ticked_where_they_stand(start, cli, server):
    hostile = (
        f'<img src="{server.url}/a.png"> <script>window.ran = 1</script> ![b]({server.url}/b.png) $steps\n  indented'
    )
    steps = [
        part for n in range(60) for part in (agent(hostile, (f"c{n}", "look", {"n": n})), result(f"c{n}", "x" * 9000))
    ]
    write_records([record("t1", plan=None, messages=[user("Handle claim t1."), *steps])])
    write("judges/reasoning_coherence.yaml", "question: 'Is it <b>worth</b> $5 & \"more\"?'")
    tab = start()
    page = tab.page

    def refusal():
        page.keyboard.press("Control+Enter")
        message = page.locator(".ant-modal-confirm-content").inner_text()
        tab.button("OK").click()
        expect(page.locator(".ant-modal-confirm-content")).to_have_count(0)
        return message

    assert page.inner_text(".kl-trace").count(hostile) == 60
    assert (page.evaluate("window.ran"), [address for address in tab.fetched if server.url in address]) == (None, [])
    assert [text[:24] for text in tab.questions] == ["Is it <b>worth</b> \uff045 & ", "Were the call's argument"]
    box = page.get_by_text("Call 60 fails on argument correctness")
    box.scroll_into_view_if_needed()
    assert 0 < page.locator(".kl-form").bounding_box()["y"] < 200
    column = [tab.passage("Step 60, call 60: look"), box, tab.passage("Result of call 60")]
    tops = [each.bounding_box()["y"] for each in column]
    assert tops == sorted(tops)

    tab.choose("hz")
    page.keyboard.press("5")  # The key of a hidden question.
    assert refusal().startswith("Tick the box under each call")
    expect(page.get_by_text("Call 14 fails")).to_contain_text("[shift+r]")
    page.keyboard.press("Shift+KeyR")
    page.keyboard.press("Alt+Digit1")
    box.click()
    tab.choose("x")
    assert refusal().startswith("A call is ticked")
    tab.choose("z")
    page.get_by_placeholder("Comment").fill("wrong n")
    with page.expect_response(lambda response: "/annotations" in response.url):
        page.get_by_test_id("bottombar-submit-button").click()
    page.get_by_text("Go to Previous Task").click()
    expect(page.locator(".kl-boxes input:checked")).to_have_count(3)
    cli("labels pull --json").shows(imported=1, cannot_tell=1, skipped=1)
    (label,) = stored_labels()
    assert (label.judge, label.passed, label.comment) == ("argument_correctness", False, "wrong n")
    assert label.wrong_calls == (14, 37, 60)
    assert (label.sample, label.sample_round) == (newest_sample().number, 1)


def test_wrong_steps_of_a_real_run_are_ticked_beside_its_calls(public_data, accounts, tab_of, cli, sweep, server):
    runs = gzip.decompress((public_data / "trail_gaia/traces.jsonl.gz").read_bytes()).splitlines()
    run = next(run for run in map(json.loads, runs) if {14, 37} <= set(STEPS.markable(read_trace(run, place="run"))))
    write_records([run | {"expected": "<b>Forty</b> $steps"}])
    sound = says({"reason": "Sound.", "wrong": [], "decisive": None})
    server.answer = lambda request: sound if '"decisive"' in request.prompt else approves(request)
    sweep("--judge step_correctness --judge argument_correctness --judge answer_correctness")
    cli("sample --size 1 --twice 0")
    tab = tab_of(accounts[0])
    tab.open(cli("labels push --json").json["labelling_url"])
    page = tab.page

    def choose(question, answer):
        page.locator(".kl-question", has_text=question).locator("label", has_text=re.compile(f"^{answer}")).click()

    def notices():
        return page.locator(".kl-notice:visible")

    last_question = page.locator(".kl-question").last
    expected = last_question.get_by_text("<b>Forty</b> $steps")
    expect(last_question).to_contain_text("final answer")
    expect(expected).to_be_hidden()
    last_question.get_by_text("Answer the other questions first").click()
    expect(expected).to_be_visible()
    choose("final answer", "Cannot tell")
    choose("Were the call's argument", "incorrect")
    page.get_by_text("Call 2 fails on argument correctness").click()
    choose("Was this step", "incorrect")
    expect(notices()).to_have_text(["Tick the box under each step that fails on step correctness."])
    page.get_by_text("Step 14 was decisive").click()
    expect(notices()).to_have_count(0)
    for step in (14, 37):
        box = page.get_by_text(f"Step {step} fails on step correctness")
        box.click()
        own = page.get_by_role("heading", name=f"Step {step},").last
        assert own.bounding_box()["y"] < box.bounding_box()["y"]
        for following in page.get_by_role("heading", name=f"Step {step + 1},").all():
            assert box.bounding_box()["y"] < following.bounding_box()["y"]
    page.get_by_text("Step 37 was decisive").click()
    choose("Was this step", "correct")
    expect(notices()).to_have_count(2)
    choose("Was this step", "incorrect")
    tab.send()

    cli("labels pull --json").shows(imported=2, cannot_tell=1)
    marks = {
        each.judge: (each.passed, each.wrong_calls, each.wrong_steps, each.decisive_step) for each in stored_labels()
    }
    assert marks == {"step_correctness": (False, (), (14, 37), 37), "argument_correctness": (False, (2,), (), None)}


def test_comments_are_kept_and_a_skip_takes_back_no_submitted_answer(start, cli):
    write_study([None] * 3)
    tab = start("--judge plan_quality")
    page = tab.page

    def is_warned():
        return page.locator(".kl-comment").evaluate("box => getComputedStyle(box, ':after').visibility") == "visible"

    def comment(text):
        assert not is_warned()
        page.get_by_placeholder("Comment").fill(text)
        assert is_warned()
        with page.expect_response(
            lambda response: "/drafts" in response.url and text in (response.request.post_data or "")
        ):
            page.keyboard.press("Enter")
        assert not is_warned()

    first = tab.task
    tab.choose("4")
    tab.send()
    tab.await_next(first)
    second = tab.task
    page.get_by_test_id("prev-task").click()
    tab.await_next(second)
    comment("added later")
    tab.send()
    expect(page.get_by_test_id("bottombar-update-button")).to_be_disabled()
    expect(page.get_by_test_id("bottombar-skip-button")).to_be_hidden()
    tab.send("Control+Space")
    tab.await_next(first)

    tab.choose("2")
    comment("not my field")
    page.reload()
    expect(page.locator(".kl-comment")).to_contain_text("not my field")
    tab.choose("1")
    tab.send("Control+Space")
    cli("labels pull --json").shows(imported=1, passed_over=1)
    said = {answer.comment: getattr(answer, "level", None) for answer in stored_answers()}
    assert said == {"added later": 4, "not my field": None}


def test_a_project_with_the_released_form_takes_new_tasks_and_pulls(start, cli, monkeypatch):
    released = (Path(__file__).parents[1] / "released/label_studio_form.xml").read_text(encoding="utf-8")
    monkeypatch.setattr(push, "label_config", lambda key, *_, **__: released)
    write_records([record(arguments=[{"id": 7}, {"id": 8}])])
    tab = start("--judge argument_correctness")
    for text in ("Handle claim t1.", "Read the claim", '{"id": 8}'):
        expect(tab.page.locator(".kl-trace")).to_contain_text(text)
    tab.choose("0")
    tab.page.click(".kl-calls input[name='2']")
    tab.send()
    cli("labels pull")
    assert [(label.passed, label.wrong_calls) for label in stored_labels()] == [(False, (2,))]
