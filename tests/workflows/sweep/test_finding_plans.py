"""Plans that a model quotes, and revisions in the prompt. The server's replies are scripted."""

import csv
import json
from pathlib import Path

import pytest

from kappaloop import CalibratedJudge, Project
from tests.support.model_server import approves, refuses, says
from tests.support.records import agent, read_lines, record, result, user, write, write_records

PLAN = "I\N{RIGHT SINGLE QUOTATION MARK}m going to look the claim up, and then I **pay** what is due."
TASK = "Please read claim seven and settle it today."
SUMMARY = "I looked the claim up and then paid what was due."
BOTH = "--find-plans --judge plan_quality --judge plan_adherence"


def informal(name="a", opening=f"Sure. You asked: {TASK} {PLAN} Here goes."):
    messages = [user(TASK), agent(opening, ("1", "get_claim", {"id": name})), result("1", "hindsight"), agent(SUMMARY)]
    return {"id": name, "messages": messages}


def is_search(request):
    return "plan" in request.schema["properties"]


def quotes(server, quote):
    server.answer = lambda request: says({"plan": quote}) if is_search(request) else approves(request)


def prompts(server, *, searches):
    return [request.prompt for request in server.requests if is_search(request) == searches]


@pytest.fixture(autouse=True)
def _one_informal_run(server):
    write_records([informal()])
    quotes(server, "I'm going to look the claim up, and then I pay what is due")


def test_one_search_serves_every_judge_order_and_model_and_is_stored(sweep, server):
    options = f"{BOTH} --swap --model openai/other --out verdicts.jsonl"
    sweep(options).shows(scored=8, model_calls=9, plans_quoted=1, traces_with_plan=0)
    (search,) = prompts(server, searches=True)
    assert ("hindsight" in search, SUMMARY in search) == (False, False)
    assert all(f"<plan>\n  {PLAN}\n</plan>" in prompt for prompt in prompts(server, searches=False))
    for verdict in read_lines("verdicts.jsonl"):
        assert verdict["plan_source"] == "model"
        assert "no rule found the plan, so openai/judge quoted it from the agent's own words" in verdict["notes"]
    sweep(options, "--repeats 2").shows(scored=16, model_calls=8)


@pytest.mark.parametrize(
    ("quote", "why"),
    [
        ("I will look up the claim and pay it.", "it is not in the agent's text word for word"),
        (TASK, "they are the words of the user or the system"),
        (SUMMARY, "it was written once the work had begun"),
        ("look the claim", "it is too short to be a plan"),
    ],
)
def test_a_paraphrase_the_users_words_and_a_summary_are_rejected(sweep, server, quote, why):
    quotes(server, quote)
    swept = sweep(BOTH)
    swept.shows(scored=0, not_applicable=2, model_calls=1, plans_quoted=0)
    assert f"rejected, because {why}" in " ".join(swept.err.split())
    sweep(BOTH).shows(not_applicable=2, model_calls=0)


@pytest.mark.parametrize("ending", [[], [user("Thanks."), agent("Goodbye.")]])
def test_the_report_of_a_run_with_no_call_is_no_plan(sweep, server, ending):
    messages = [user(TASK), agent("One moment, if you please."), user("Well?"), agent(SUMMARY), *ending]
    write_records([{"messages": messages}])
    quotes(server, SUMMARY)
    sweep(BOTH).shows(scored=0, not_applicable=2, model_calls=1)


def test_leaving_the_flag_out_later_is_warned_of(sweep):
    assert "last swept with" not in sweep(BOTH).err + sweep("--judge reasoning_coherence").err
    assert "plan_quality was last swept with --find-plans" in " ".join(sweep().err.split())


def test_runs_with_a_plan_or_with_no_words_are_not_searched_and_their_verdicts_stay(sweep, server):
    written = informal("written", "Plan:\n1. Read it\n2. Pay it")
    write_records([record("field"), written, informal("silent", None), informal()])
    first = sweep("--out verdicts.jsonl")
    assert "--find-plans" not in first.err
    server.requests.clear()
    sweep("--find-plans --out verdicts.jsonl").shows(model_calls=3, plans_quoted=1)
    sources = {v["trace_id"]: v["plan_source"] for v in read_lines("verdicts.jsonl") if v["judge"] == "plan_quality"}
    assert sources == {"field": "field", "written": "rules", "silent": None, "a": "model"}


def test_traces_and_sweep_name_the_flag_when_most_runs_have_no_plan(cli, sweep):
    for outcome in (cli("traces runs.jsonl --json"), sweep("--dry-run"), sweep()):
        assert "No plan was found in 1 of 1 runs" in " ".join(outcome.err.split())
        assert "--find-plans" in outcome.err
    assert "--find-plans" not in sweep("--judge reasoning_coherence").err + sweep(BOTH).err


def test_a_failed_search_is_an_error_and_is_tried_again(sweep, server):
    answer = server.answer
    server.answer = lambda request: refuses(500, "Down.")
    sweep(BOTH, expect=3).shows(errors=2, not_applicable=0)
    server.answer = answer
    sweep(BOTH).shows(scored=2)


def test_the_search_is_estimated_capped_and_priced(cli, sweep, server):
    estimate = sweep(BOTH, "--dry-run --price 1,1").json["estimate"]
    assert {each["name"]: each["model_calls"] for each in estimate["judges"]} == dict.fromkeys(
        ["plan_quality", "plan_adherence", "find_plans"], 1
    )
    sweep(BOTH, "--max-cost 0 --price 1,1", expect=3).shows(unfinished=2)
    assert server.requests == []
    spent = sweep(BOTH, "--price 1,1").json["cost"]
    bill = cli("cost --price 1,1 --json").json
    assert (bill["cost"], bill["judges"][-1]["name"]) == (pytest.approx(spent), "find_plans")
    assert bill["judges"][-1]["cost"] > 0


def test_the_config_names_the_finder_and_redaction_applies(sweep, server):
    write("kappaloop.yaml", "plan_finder: openai/cheap\nsettings:\n  redact: ['seven']\n")
    sweep("--fused").shows(scored=4, model_calls=2)
    assert [request.body["model"] for request in server.requests] == ["cheap", "judge"]
    assert not any("seven" in request.prompt for request in server.requests)


def test_annotators_see_the_quoted_plan_and_the_calibrated_judge_searches_too(cli, sweep, server):
    def answer(request):
        if is_search(request):
            return says({"plan": PLAN})
        return says({"reason": "Step 1.", "score": 5 if '"id":"good' in request.prompt else 1})

    server.answer = answer
    write_records(informal(f"{kind}{number}") for kind in ("good", "bad") for number in range(10))
    sweep("--find-plans --judge plan_adherence")
    cli("sample --size 20")
    cli("labels export sheet.csv")
    rows = list(csv.DictReader(Path("sheet.csv").read_text(encoding="utf-8-sig").splitlines(keepends=True)))
    assert [row["text"] for row in rows if row["part"] == "Plan, made at step 1"] == [PLAN] * 20
    rows = [row for row in rows if row["judge"]]
    labels = [f"{row['trace_id']},plan_adherence,{5 if 'good' in row['trace_id'] else 1},script\n" for row in rows]
    cli("labels import", write("labels.csv", "trace_id,judge,score,annotator\n" + "".join(labels)))
    cli("calibrate", expect=None)
    path = "calibration/plan_adherence.json"
    assert json.loads(Path(path).read_text())["members"][0]["plan_finder"]["model"] == "openai/judge"

    judge = CalibratedJudge.load(path, api_base=server.url, allow_untrusted=True)
    verdict = judge(informal("good-new"))
    assert (verdict.passed, verdict.plan_source, verdict.usage.model_calls) == (True, "model", 2)
    write_records([informal("good-swept")], "new.jsonl")
    cli(f"sweep new.jsonl --calibration {path} --api-base {server.url} --json").shows(scored=1, model_calls=2)
    checked = Project(api_base=server.url).check(informal("bad-new"), min_pass_rate=0.5, allow_untrusted=True)
    assert checked.model_calls == 2


def test_probes_and_pairs_work_on_quoted_plans(asking, server):
    write_records(informal(name) | {"group": "claim"} for name in "ab")
    options = "runs.jsonl --find-plans --judge plan_quality --model openai/judge"
    asking("compare", options, "--trials")
    asking("probe", options)
    assert len(prompts(server, searches=True)) == 2
    judged = prompts(server, searches=False)
    assert judged[0].count(PLAN) == 2
    assert len(set(judged[2:])) > 2


def replanned():
    filler = [agent(f"Thinking aloud. {'word ' * 200}") for _ in range(30)]
    revision = "\n".join(f"{n}. Check part {n} of the claim with care" for n in range(1, 60))
    steps = [agent("Plan:\n1. Read it\n2. Pay it"), *filler, agent(f"New plan:\n{revision}"), *filler]
    return {"messages": [user(TASK), *steps]}, revision.replace("\n", "\n  ")


def test_adherence_sees_every_plan_uncut_and_quality_the_first(cli):
    run, revision = replanned()
    write_records([run])
    shown = cli("traces runs.jsonl --show 1 --max-trace-chars 500 --json").json["prompts"]
    assert f"<plan-revisions>\nFrom step 32: {revision}\n</plan-revisions>" in shown["plan_adherence"]
    assert "omitted" in shown["plan_adherence"]
    assert ("2. Pay it" in shown["plan_quality"], "Check part" in shown["plan_quality"]) == (True, False)
