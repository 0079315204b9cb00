from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappaloop.metrics import matching
from tests.support.runs import call, configure, picked, row, run

SCORES = ("tool_precision", "tool_recall", "tool_f1")
MODES = ("match_strict", "match_unordered", "match_subset", "match_superset")


def test_a_repeat_and_an_extra_call_on_a_reference_of_six():
    six = [call("step", n=n) for n in range(6)]
    found = picked(run(*six, six[2], call("extra"), expected=six), "step_efficiency", *SCORES, "loop_rate")
    assert found == pytest.approx((0.75, 0.75, 1, 0.857, 0.125), abs=5e-4)


def test_one_expected_call_matches_one_of_three():
    assert picked(run(*[call("ping")] * 3, expected=[call("ping")]), *SCORES) == (1 / 3, 1, 0.5)


@pytest.mark.parametrize("made", list(permutations([call("f", x=1, y=2), call("f", x=9, y=1)])))
@pytest.mark.parametrize("expected", list(permutations([call("f", x=1, y=1), call("f", x=1, y=2)])))
def test_partial_credit_takes_the_best_pairing(made, expected):
    assert picked(run(*made, expected=expected), "argument_match", "tool_recall") == (0.75, 0.5)


def test_order_is_a_measure_of_its_own_and_one_turn_has_none():
    expected = [call("stock"), call("price")]
    assert picked(run(expected[::-1], expected=expected), *SCORES, *MODES) == (1, 1, 1, True, True, True, True)
    assert picked(run(*expected[::-1], expected=expected), *SCORES, *MODES) == (1, 1, 1, False, True, True, True)


@pytest.mark.parametrize(
    ("made", "expected", "matches"),
    [
        ({"tags": ["a", {"b": 1}]}, {"tags": ["a", {"b": 1}]}, True),
        ({"a": 1, "b": 2.0}, {"b": 2, "a": 1.0}, True),
        (True, 1, False),
        ("1", 1, False),
        ([1, 2], [2, 1], False),
        ({}, [], False),
    ],
)
def test_arguments_are_compared_as_json(made, expected, matches):
    assert row(run(call("find", q=made), expected=[call("find", q=expected)]))["tool_f1"] == matches


def test_a_run_with_no_call_earns_nothing_by_default():
    found = row(run(expected=["lookup"]))
    assert [found[name] for name in (*SCORES, "argument_match", "step_efficiency")] == [None, 0, 0, None, None]
    assert found["missing"]["tool_precision"] == found["missing"]["argument_validity"] == "the run has no tool call"


def test_no_call_earns_no_credit_for_arguments():
    assert row(run(expected=[call("f", x=1)]))["argument_match"] == 0


def test_an_empty_reference_differs_from_none():
    assert picked(run(call("f"), expected=[]), *SCORES, "step_efficiency") == (0, None, 0, 0)
    assert picked(run(expected=[]), *SCORES, "match_strict") == (None, None, None, True)
    assert row(run(call("f")))["missing"]["tool_f1"] == "the run has no reference"


def test_a_bare_name_takes_any_arguments_and_leaves_exact_calls_their_match():
    assert picked(run(call("f", x=1), call("f", x=2), expected=["f", call("f", x=1)]), *SCORES) == (1, 1, 1)


def test_names_alone_and_selection_accuracy():
    record = run(call("f", x=1), call("f", x=2), call("g"), call("h"), expected=[call("f", x=3), call("g")])
    assert picked(record, "tool_precision", "selection_accuracy") == (0.25, 0.75)
    assert picked(record, "tool_precision", "tool_recall", match="name") == (0.5, 1)
    configure(metrics={"ignore_tools": "h*"})
    assert picked(record, "tool_precision", "tool_calls", "tool_names") == (1 / 3, 3, ["f", "f", "g", "h"])


def test_too_many_pairings_are_refused_and_the_rest_stands(monkeypatch):
    monkeypatch.setattr(matching, "MOST_PAIRINGS", 8)
    found = row(run(*(call("f", x=n) for n in range(3)), expected=[call("f", x=-n) for n in range(1, 4)]))
    assert (found["tool_f1"], found["argument_match"]) == (0, None)


def test_arguments_that_were_not_captured_are_not_wrong():
    turn = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f"}, "span_id": "s"}]}
    record = run(turn, expected=[call("f", x=1)], kappaloop={"spans": [{"id": "s", "kind": "tool"}]})
    assert picked(record, "tool_f1", "loop_rate", "selection_accuracy") == (None, None, 1)
    assert row(record, match="name")["tool_f1"] == 1


def test_arguments_against_the_schema(server):
    def tool(name, schema):
        return {"type": "function", "function": {"name": name, "parameters": schema}}

    tools = [
        tool("f", {"properties": {"x": {"type": "integer"}}, "required": ["x"]}),
        tool("far", {"$ref": server.url}),
    ]
    broken = {"role": "assistant", "tool_calls": [{"id": "b", "function": {"name": "f", "arguments": '{"x": '}}]}
    assert (
        row(run(call("f", x=1), call("f", x="1"), call("f"), broken, call("g"), tools=tools))["argument_validity"]
        == 0.25
    )
    assert "refers to another file" in row(run(call("far"), tools=tools))["missing"]["argument_validity"]


@pytest.mark.parametrize(
    ("schema", "value", "validity"),
    [
        ({"multipleOf": 0.01}, 19.99, 1),
        ({"multipleOf": 0.01}, 19.995, 0),
        ({"multipleOf": 0.01}, float("nan"), 0),
        ({"type": "string", "enum": ["a"], "nullable": True}, None, 1),
        ({"type": "string"}, None, 0),
        ({"pattern": r"\p{L}"}, "a", None),
        ({"patternProperties": {r"\p{L}": {}}}, {"a": 1}, None),
    ],
)
@pytest.mark.parametrize("draft", ["http://json-schema.org/draft-04/schema#", None])
def test_schemas_as_tools_write_them(schema, value, validity, draft):
    tools = [{"name": "f", "parameters": {"properties": {"x": schema}} | ({"$schema": draft} if draft else {})}]
    assert row(run(call("f", x=value), tools=tools))["argument_validity"] == validity


CALLS = st.lists(
    st.tuples(st.sampled_from("fg"), st.dictionaries(st.sampled_from("xyz"), st.integers(0, 1)), st.sampled_from("ab")),
    min_size=1,
    max_size=5,
)


def credit(made, expected):
    keys = made[1].keys() | expected[1].keys()
    return (made[0] == expected[0]) * (len(made[1].items() & expected[1].items()) / len(keys) if keys else 1)


@given(CALLS, CALLS, st.randoms(use_true_random=False))
def test_scores_equal_a_search_of_every_pairing_in_any_order(made, expected, rng):
    padded = made + [("none", {}, "")] * (len(expected) - len(made))
    pairings = [list(map(credit, each, expected)) for each in permutations(padded, len(expected))]
    exact, partial = max(each.count(1) for each in pairings), max(map(sum, pairings))
    names = ("tool_precision", "tool_recall", "argument_match", "match_unordered")
    right = (exact / len(made), exact / len(expected), partial / len(expected), exact == len(made) == len(expected))
    found = row(run(*made, expected=expected))
    assert tuple(map(found.get, names)) == pytest.approx(right)
    shuffled = row(run(*rng.sample(made, len(made)), expected=rng.sample(expected, len(expected))))
    for name in (*names, "tool_f1", "selection_accuracy", "step_efficiency", "loop_rate"):
        assert 0 <= found[name] <= 1
        assert shuffled[name] == pytest.approx(found[name])
    assert found["match_strict"] <= found["match_unordered"] == (found["match_subset"] and found["match_superset"])
