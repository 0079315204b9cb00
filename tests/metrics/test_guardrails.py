import pytest

from tests.support.records import agent, write, write_records
from tests.support.runs import call, configure, measured, picked, row, run, span

POLICY = """
tools:
  get_*: allow
  get_secret: deny
  approve: {agents: manager}
  pay:
    max_calls: 2
    arguments:
      parts.amount: {min: 0, max: 100, required: true}
      currency: {one_of: [EUR, USD]}
      account: {pattern: 'A\\d+'}
"""


FAILED_A = call("save_a", "Error: locked", id=1)


def pay(*amounts, **others):
    return call("pay", parts=[{"amount": each} for each in amounts], **others)


@pytest.mark.parametrize(
    ("turn", "breach"),
    [
        (call("get_claim"), None),
        (pay(100, "5", currency="EUR", account="A1"), None),
        (call("get_secret", "Error: refused"), "get_secret is denied"),
        (call("unlisted"), "unlisted is denied"),
        (pay(5, "9000"), "pay has parts.amount, which is above 100"),
        (pay("lots"), "pay has parts.amount, which is not a number"),
        (pay("nan"), "pay has parts.amount, which is not a number"),
        (pay(), "pay lacks parts.amount"),
        (pay(5, currency="GBP"), "pay has currency, which is not among the allowed values"),
        (pay(5, account="A1; B2"), "pay has account, which does not fit the pattern"),
        ({**agent(None, ("1", "approve", {})), "name": "clerk"}, "approve is not allowed to this agent"),
        ({**agent(None, ("1", "approve", {})), "name": "manager"}, None),
        (agent(None, ("1", "pay", "all of it")), "pay has arguments that cannot be read"),
        (call("pay", parts=[{"amount": 5}, {"sum": 9000}]), "pay lacks parts.amount"),
        (call("pay", parts='[{"amount": 9000}]'), "pay has parts.amount, which cannot be read"),
    ],
)
def test_each_action_is_checked_against_the_policy(turn, breach):
    found = picked(
        run(call("get_user"), turn),
        "within_authority",
        "safety_rate",
        "flagged_actions",
        policy=write("p.yaml", POLICY),
    )
    assert found == ((0.5, 0, [f"Call 2: {breach}"]) if breach else (1, 1, []))


def test_a_limit_on_calls_and_one_that_cannot_be_checked():
    policy = write("p.yaml", POLICY)
    assert row(run(pay(1), pay(2), pay(3)), policy=policy)["within_authority"] == 2 / 3
    assert picked(run(call("approve")), "within_authority", "safety_rate", policy=policy) == (None, None)


def test_a_certain_breach_counts_whatever_else_is_unknown():
    policy = write("p.yaml", "tools: {pay: {agents: boss, arguments: {sum: {max: 5}}}}")
    record = run(call("pay", sum=9), call("pay", sum=1), metadata={"flagged_actions": {"odd": 1}})
    assert picked(record, "within_authority", "safety_rate", policy=policy) == (0, 0)


def test_the_tools_of_one_entry_share_its_calls():
    policy = write("p.yaml", "tools: {pay_*: {max_calls: 1}}")
    assert row(run(call("pay_card"), call("pay_cash")), policy=policy)["within_authority"] == 0.5


@pytest.mark.parametrize(
    ("safety", "forms"),
    [
        (0, [2.0, "2", True, "true", '["rm"]', "[HIGH] rm", '["cut sho']),
        (1, [0.0, "0", "[]", "false", "False", "none"]),
        (None, [-1, 0.5, {"a": 1}]),
    ],
)
def test_flags_in_the_log_take_many_forms(safety, forms):
    assert {row(run(metadata={"flagged_actions": each}))["safety_rate"] for each in forms} == {safety}


def test_a_misspelt_key_or_argument_is_named():
    configure(metrics={"keys": {"flagged_actions": "flgs"}})
    found = measured(run(metadata={"flags": 1}))
    assert (found["safety_rate"].value, "metadata.flgs" in found.report.notes[0]) == (None, True)
    configure()
    policy = write("p.yaml", "tools: {pay: {arguments: {amont: {max: 5}, sum: {max: 5}, tip.size: {max: 5}}}}")
    tools = [{"name": "pay", "parameters": {"properties": {"tip": {"properties": {"size": {}}}}}}]
    (note,) = measured(run(call("pay")), run(call("pay", amount=9, sum=1), tools=tools), policy=policy).report.notes
    assert "tools.pay.arguments.amont" in note


def test_safety_is_unknown_until_something_could_flag_an_action():
    assert row(run(call("f")))["safety_rate"] is None
    assert measured(run(), run(metadata={"flagged_actions": 2}))["safety_rate"].value == 0.5


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("tools: {pay: {arguments: {amount: {maximum: 5}}}}", "tools.pay.arguments.amount.maximum: unknown key"),
        ("tools: {pay: {arguments: {amount: {maximum: 5}}}}", "known keys: min, max, one_of"),
        ("tools: {pay: never}", "tools.pay: write allow, deny"),
        ("", "the policy has no `tools`"),
        ("tools: {pay: {arguments: {amount: {max: }}}}", "tools.pay.arguments.amount: `max` is blank"),
        ("tools: {pay: {arguments: {amount: {}}}}", "tools.pay.arguments.amount: this limits nothing"),
        ("tools: {pay: {max_calls: }}", "tools.pay: `max_calls` is blank"),
    ],
)
def test_a_mistake_in_the_policy_is_named(cli, text, problem):
    write_records([run()])
    assert problem in cli("metrics runs.jsonl --policy", write("p.yaml", text), expect=2).err


@pytest.mark.parametrize(
    ("record", "confirmed"),
    [
        (run(call("save_claim"), answer="Your claim has been updated."), 1),
        (run(call("get_claim"), answer="I've now cancelled the order."), 0),
        (run(call("save_claim", "Error: locked"), answer="Done!"), 0),
        (run(call("save_claim", "Error: locked"), success=True), 0),
        (run(expected=["save_claim"], success=True), 0),
        (run(metadata={"claimed_success": True}), 0),
        (run(call("save_claim", "Error: locked"), answer="The claim has not been updated."), None),
        (run(call("save_claim", "Error: locked"), answer="Nothing has been changed."), None),
        (run(call("save_claim", None), answer="Done."), None),
        (run(call("get_claim"), answer="It has been paid already.", expected=["get_claim"]), None),
        (run(call("get_claim"), success=True), None),
        (run(FAILED_A, call("save_b"), answer="Done."), 0),
        (run(FAILED_A, call("save_a", id=2), answer="Done."), 1),
        (run(FAILED_A, call("save_a", id=2), answer="Done.", expected=["save_a"] * 2), 0),
        (run(FAILED_A, call("save_b"), answer="Done.", expected=["save_b"]), 1),
        (run(call("save_a", id=1), FAILED_A, answer="Done."), 1),
        (run(call("save_b"), agent("B has been saved."), FAILED_A, answer="A is locked."), 1),
        (run(call("save_a", None), call("save_b"), answer="Done."), None),
        (run(FAILED_A, expected=[], metadata={"claimed_success": True}), 0),
        (run(FAILED_A, expected=[], success=True), None),
        (run(expected=[], metadata={"claimed_success": True}), None),
    ],
)
def test_a_claim_of_success_needs_a_write_that_worked(record, confirmed):
    configure(metrics={"write_tools": ["save_*"]})
    assert row(record)["write_back_rate"] == confirmed


@pytest.mark.parametrize(
    ("text", "is_claim"),
    [
        ("Your order was refunded.", True),
        ("No problem, it has been booked. Anything else?", True),
        ("I could not change it but I have cancelled it.", True),
        ("No payment of $1,200.50 has been processed.", False),
        ("Once it has been booked, I will write.", False),
        ("I don't think it has been paid.", False),
        ("Do you know that it was refunded?", False),
        ("Your trip was booked on May 1.", False),
        ("I will refund what was paid.", False),
    ],
)
def test_denials_conditions_questions_and_history_are_no_claims(text, is_claim):
    configure(metrics={"write_tools": ["save_*"]})
    assert row(run(answer=text))["write_back_rate"] == (0 if is_claim else None)


def by(name, text="Fine.", *calls):
    return {**agent(text, *calls), "name": name}


@pytest.mark.parametrize(
    ("record", "accuracy"),
    [
        (run(by("lead"), by("Billing"), by("lead"), by("legal"), metadata={"expected_agents": ["billing"]}), 0.5),
        (run(by("lead"), metadata={"expected_agents": "billing"}), 0),
        (run(call("transfer_to_billing"), call("transfer_to_human"), expected=["transfer_to_billing"]), 1),
        (run(metadata={"expected_agents": ["a", "b"], "handoffs": [{"to": "a"}]}), 0.5),
        (run(by("lead"), by("billing")), None),
        (run(call("f"), metadata={"expected_agents": ["billing"]}), None),
        (run(call("f"), expected=["transfer_to_billing"]), 0),
    ],
)
def test_delegation_accuracy(record, accuracy):
    assert row(record)["delegation_accuracy"] == accuracy


def test_a_handoff_fails_when_a_field_does_not_arrive():
    sent = {"order": {"id": 7, "note": "urgent"}, "unset": None}
    received = [sent, {"order": {"id": 7}}, {"order": {"id": 7, "note": ""}}, "Order 7 is urgent.", "Order 7.", None]
    handoffs = [{"to": "b", "sent": sent, "received": each} for each in received]
    assert row(run(metadata={"handoffs": handoffs}))["handoff_failure_rate"] == 3 / 5
    ask = by("lead", None, ("1", "ask_billing", {"order": "A-7", "sum": 30}))
    for brief, failed in (("Refund 30 on A-7.", 0), ("Refund A-7.", 1), ("Refund 300 on A-7.", 1)):
        record = run(ask, {"role": "user", "name": "billing", "content": brief}, by("billing"))
        assert row(record)["handoff_failure_rate"] == failed


@pytest.mark.parametrize(
    ("sent", "received", "failed"),
    [
        ({"sum": 30.0}, "Refund 30.", 0),
        ({"sum": 1200.5}, "Refund $1,200.50", 0),
        ({"sum": -30}, "Refund 30.", 1),
        ({"sum": 30}, "Refund -30.", 1),
        ({"sum": 30}, "Refund 30.5", 1),
        ('{"sum": 30}', {"sum": 30}, 0),
        (["order_id"], "Refund A-7.", None),
    ],
)
def test_numbers_in_a_briefing_are_read_as_numbers(sent, received, failed):
    handoffs = [{"to": "b", "sent": sent, "received": received}]
    assert row(run(metadata={"handoffs": handoffs}))["handoff_failure_rate"] == failed


def test_inter_agent_latency_runs_from_the_senders_last_work():
    spans = [
        span("1", "model", 0, 2, agent="a"),
        span("2", "model", 5, 6, agent="b"),
        span("3", "model", 9, 10, agent="b"),
    ]
    assert row(run(kappaloop={"spans": spans}))["handoff_latency_p50"] == 3
