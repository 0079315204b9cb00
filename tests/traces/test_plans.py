import json
from dataclasses import replace

import pytest

from kappaloop import load_traces
from kappaloop.traces.export import native_record
from tests.support.records import agent, result, trace, user

STEPS = "1. Read it\n2. Pay it"


def plan_of(*messages):
    found = trace(messages=[user("Pay the claim."), *messages, agent("Done.")], plan=None).plan
    return found and found.text


@pytest.mark.parametrize(
    "message",
    [
        agent(None, ("1", "update_plan", {"plan": [{"step": "Read it", "status": "completed"}, {"step": "Pay it"}]})),
        agent(None, ("1", "write_todos", {"todos": [{"content": "Read it"}, {"content": "Pay it"}]})),
        agent(None, ("1", "TodoWrite", {"todos": ["Read it", "Pay it"]})),
        agent(f"Plan:\n{STEPS}\nStarting now."),
        agent(f"## Plan\n\n{STEPS}\n\n## Result\nIt worked."),
        agent(f"Sure. Here's my plan:\n{STEPS}"),
        agent(f"<plan>{STEPS}</plan>"),
    ],
)
def test_the_plan_is_found_in_a_planning_tool_or_the_agents_text(message):
    assert plan_of(message) == STEPS


@pytest.mark.parametrize(
    "message",
    [
        agent(None, ("1", "update_plan", {"plan": "premium"})),
        agent("Plan: Gold PPO"),
        agent(f"Your plan covers these:\n{STEPS}"),
        user(f"Plan:\n{STEPS}"),
    ],
)
def test_other_uses_of_the_word_are_no_plan(message):
    assert plan_of(message) is None


def test_the_field_wins_and_otherwise_the_first_plan():
    assert plan_of(agent(f"Plan:\n{STEPS}"), agent("Plan:\n1. Give up")) == STEPS
    assert trace(messages=[user("Go."), agent(f"Plan:\n{STEPS}")], plan="From the field").plan.text == "From the field"


@pytest.mark.parametrize("empty", ["", " ", [], [""], {}])
def test_an_empty_field_is_no_plan(empty):
    assert trace(plan=empty).plan is None


def test_an_offer_to_the_user_late_in_a_dialogue_is_no_plan():
    offer, search = agent(f"Here's the plan:\n{STEPS}"), agent(None, ("1", "search", {}))
    assert plan_of(search, offer, user("Yes.")) is None
    assert plan_of(offer, user("Yes.")) == plan_of(search, offer) == STEPS


SEARCH = ("s", "search", {})


def run_of(*messages, **fields):
    return trace(messages=[user("Pay the claim."), *messages], **{"plan": None, **fields})


@pytest.mark.parametrize(
    ("before", "plan", "after"),
    [
        ("## Rollout Plan\n", STEPS, "\n\n## Risks\n- None"),
        ("**\N{CLIPBOARD} High-level plan:**\n\n", "- Read it\n  - all of it\n- Pay it", "\n\nStarting now."),
        ("## Plan for solving the task\n", STEPS, "\n\n## Output format\n1. A number"),
        ("Plan:\n", "1. Read it\n\nIt may be long.\n\n2. Pay it\nIn full.", "\n\nStarting now."),
        ("Plan:\n", "- Read it\nIt may be long.\n- Pay it", ""),
        ("Plan:\n", STEPS, "\nFacts:\n- It is open\n- It is small"),
        ("Plan:\n", "**Step 1: Read it**\n- all of it\n\n**Step 2: Pay it**\n- in full", "\n\nStarting now."),
        ("## Plan\n", "### Preparation\n1. Read it\n\n### Payment\n1. Pay it\n2. Confirm", "\n\n## Result\n1. Paid"),
        ("Here's a short, careful plan for the claim:\n", STEPS, ""),
        ("Plan:\n", "1. Read the renewal quote.\n2. Waive the premium.", ""),
        ("Plan:\n", "1. Look up the dose of 500 mg tablets\n2. Check the patient's record", ""),
        ("Plan:\n", "1. Lire le dossier\n2. Payer", ""),
        ("I will use <plan> tags. <plan>\n", STEPS, "\n</plan>"),
        ("", STEPS, ""),
        ("", "- Read it\n- Pay it", ""),
        ("## Plan\r\n", "1. Read it\r\n2. Pay it", ""),
        ("## Data Analysis Plan\n", f"### Overview\nIt is late.\n\n### Steps\n{STEPS}", "\n\n## Risks\n- None"),
        ("Plan:\n", "Checks:\n- Read it\n\nPayment:\n- Pay it", ""),
        ("Plan:\n", "- Read it\n\nIf it is open:\n- Pay it", ""),
        ("Plan:\n", "First, read the claim.\n\nThen pay what is due.", "\n\nStarting now."),
        ("Plan: ", "Read it.\n#E1 = Get[7]\nPlan: Pay it.\n#E2 = Pay[#E1]", ""),
        ("## Plan\n", STEPS, "\n\n### Step 1: Read it\nIt is open."),
        ("So the plan is:\n", STEPS, ""),
        ("/*PLANNING*/\n", STEPS, "\n/*ACTION*/"),
        ("I'll do this in two steps:\n", "- Read it\n- Pay it", "\n\nFirst, the claim."),
    ],
)
def test_the_whole_plan_is_found_and_nothing_else(before, plan, after):
    assert plan_of(agent(before + plan + after, SEARCH)) == plan


@pytest.mark.parametrize(
    "reply",
    [
        json.dumps({"plan": ["Read it", "Pay it"]}),
        f"```json\n{json.dumps({'thoughts': {'plan': STEPS}}, indent=2)}\n```",
        json.dumps({"steps": ["Read it", "Pay it"]}),
    ],
)
def test_a_json_reply_gives_its_plan(reply):
    assert plan_of(agent(reply)) == STEPS


@pytest.mark.parametrize(
    "message",
    [
        agent("Plan:\n- 20 GB of data\n- Unlimited calls", SEARCH),
        agent("Plan: Family bundle at $40 per month", SEARCH),
        agent("## Treatment Plan\n1. Check the wound\n2. Change the dressing", SEARCH),
        agent("Assessment: otitis\nPlan:\n1. Start amoxicillin 500 mg\n2. Follow up in 2 weeks", SEARCH),
        agent("Subjective: a cough\nAssessment: bronchitis\nPlan:\n1. Order an X-ray\n2. Review it", SEARCH),
        agent("<plan>Gold</plan>", SEARCH),
        agent("Plan: 3 to add, 0 to change, 1 to destroy.", SEARCH),
        agent(
            None,
            *((title, "add_task", {"title": title}) for title in ("Buy milk", "Call Ann")),
            ("3", "list_tasks", {}),
        ),
        agent(json.dumps({"customer": 7, "plan": "premium"})),
        agent(None, ("1", "create_plan", {"name": "Gold", "items": ["Unlimited calls", "20 GB of data"]})),
        agent(None, ("1", "update_plan", {"patient_id": 7, "plan": "Review the wound next week"})),
        agent("Here is what I have:\n1. Order: R-12\n2. Status: packed", SEARCH),
        agent("I need to know:\n1. Which claim is it?\n2. Who made it?", SEARCH),
        agent("To reset it, you can take these steps:\n1. Open the app\n2. Click Reset", SEARCH),
        agent(None, ("1", "add_todo", {"title": "Buy milk"}), ("2", "add_todo", {"title": "Buy eggs"})),
    ],
)
def test_a_product_a_treatment_or_the_users_own_list_is_no_plan(message):
    assert plan_of(message) is None


def test_what_ends_the_run_after_the_work_is_its_product():
    assert run_of(agent(None, SEARCH), agent(f"## Plan\n{STEPS}")).plan is None
    assert run_of(agent(f"## Migration Plan\n{STEPS}")).plan is None
    assert run_of(agent(None, SEARCH), agent(STEPS, SEARCH)).plan is None
    assert run_of(agent(f"Plan:\n{STEPS}")).plan.text == STEPS


def test_a_plan_that_only_repeats_the_users_is_not_the_agents():
    request = f"Do this.\nPlan:\n{STEPS}"
    assert trace(messages=[user(request), agent(f"You wrote:\n{request}", SEARCH)], plan=None).plan is None


def to_do(*items, status="pending"):
    return agent(None, ("t", "TodoWrite", {"todos": [{"content": item, "status": status} for item in items]}))


def revisions_of(run):
    return [(plan.step, plan.text) for plan in run.revisions]


def test_a_change_of_plan_is_kept_with_its_step_and_progress_is_none():
    run = run_of(to_do("Read it", "Pay it"), to_do("Read it", "Pay it", status="completed"), to_do("Refuse it"))
    assert (run.plan.step, revisions_of(run)) == (1, [(3, "1. Refuse it")])
    assert load_traces(native_record(run)) == [run]


def test_another_agents_plan_revises_nothing():
    def by(name, plan):
        return agent(f"Plan:\n{plan}") | {"name": name}

    run = run_of(by("lead", STEPS), by("helper", "1. Search for it"), by("lead", "1. Refuse it"), agent("Done."))
    assert revisions_of(run) == [(3, "1. Refuse it")]


def test_the_fields_plan_is_revised_by_a_different_one_alone():
    steps = [agent(f"Plan:\n{STEPS}", SEARCH), agent("New plan:\n1. Refuse the claim", SEARCH)]
    assert revisions_of(run_of(*steps, plan=["Read it", "Pay it"])) == [(2, "1. Refuse the claim")]
    assert revisions_of(run_of(steps[1], plan=["Read it", "Pay it"])) == [(1, "1. Refuse the claim")]


def test_items_that_are_added_after_other_work_are_a_revision():
    def add(title):
        return [agent(None, ("a", "add_task", {"title": title})), result("a", "Added.")]

    run = run_of(*add("Read it"), *add("Pay it"), agent(None, SEARCH), *add("Tell them"))
    assert (run.plan.text, revisions_of(run)) == (STEPS, [(4, "Added to the plan:\n3. Tell them")])


def test_a_span_that_the_tracing_marks_as_planning_holds_the_plan():
    def span(number, operation, **attributes):
        named = {f"gen_ai.{key.replace('_', '.')}": value for key, value in attributes.items()}
        attributes = {"gen_ai.operation.name": operation, **named}
        return {
            "trace_id": "t",
            "span_id": f"s{number}",
            "start_time": 1_800_000_000 + number,
            "attributes": attributes,
        }

    words = "Claim first, money after."
    planning = span(2, "chat", input_messages=[user("Pay it.")], output_messages=[agent(words)]) | {"parent_id": "s1"}
    (run,) = load_traces([span(1, "plan"), planning, span(3, "chat", output_messages=[agent("Paid.")])])
    assert (run.plan.text, run.plan.step) == (words, 1)
    assert load_traces(native_record(run)) == [run]


def test_text_after_a_hosted_tools_result_is_no_plan_and_text_before_it_is():
    search = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
    ]
    plan, answer = ({"type": "text", "text": text} for text in (f"Plan:\n{STEPS}", "3. It is paid"))
    before, after = run_of(agent([plan, *search, answer])), run_of(agent([*search, plan]))
    assert (before.plan.text, after.plan) == (STEPS, None)
    assert load_traces(map(native_record, [before, replace(after, id="b")])) == [before, replace(after, id="b")]
