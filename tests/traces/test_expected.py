"""How an expected answer reaches a trace, and where it must not go."""

import json
from pathlib import Path

import pandas as pd
import pytest

from kappaloop import InputError, load_traces
from kappaloop.core.redaction import Redactor
from kappaloop.store.location import DEFAULT_STORE
from kappaloop.store.store import open_store
from tests.support.records import agent, record, trace, user, write, write_records
from tests.support.spans import model_span

ANSWER = "zebra-4711"


def answers(*inputs, **options):
    return [each.expected for each in load_traces(*inputs, **options)]


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (" Paris\n", "Paris"),
        (0, "0"),
        (1.5, "1.5"),
        (False, "false"),
        ([], "[]"),
        (["é", 2], '["é", 2]'),
        ({"city": "Paris"}, '{"city": "Paris"}'),
        (" ", None),
        (None, None),
        (float("nan"), None),
    ],
)
def test_each_road_gives_the_same_text_and_leaves_the_hash_alone(given, text):
    side = {"t1": {"expected": given}, "other": {"expected": 1}}
    roads = [
        *load_traces(record(expected=given)),
        *load_traces(record(gold={"a": given}), record("t2", gold={"a": 1}), fields={"expected": "gold.a"})[:1],
        *load_traces(record(), record("other"), references=side)[:1],
    ]
    assert [(each.expected, each.hash) for each in roads] == [(text, trace().hash)] * 3


def test_a_cell_stays_as_it_was_typed():
    cells = ["007", "1.50", "None", "0", "FALSE", ""]
    rows = "".join(f"t{number},Question {number},Reply,{cell}\n" for number, cell in enumerate(cells))
    table = write("runs.csv", f"id,input,output,Expected\n{rows}")
    side = write("side.csv", "task,expected\n" + "".join(f"t{n},{cell}\n" for n, cell in enumerate(cells)))
    assert answers(table) == answers([record(f"t{n}") for n in range(6)], references=side) == [*cells[:-1], None]


@pytest.mark.parametrize("key", ["expected_output", "ground_truth", "reference", "answer"])
def test_a_pair_of_input_and_output_has_its_own_names(key):
    (read,) = load_traces({"question": "Who?", "response": "Me.", key: ANSWER})
    assert (read.expected, read.steps[0].text, read.reference) == (ANSWER, "Me.", None)
    assert answers({"question": "Who?", "answer": "Me."}) == [None]


@pytest.mark.parametrize("kind", ["frame", "csv", "parquet"])
def test_an_empty_output_cell_does_not_make_the_expected_answer_the_agents(kind):
    frame = pd.DataFrame({"question": ["Who?", "Why?"], "response": ["Me.", None], "answer": ["You.", ANSWER]})
    if kind != "frame":
        getattr(frame, f"to_{kind}")(f"runs.{kind}", index=False)
    _, silent = load_traces(frame if kind == "frame" else f"runs.{kind}")
    assert (silent.steps, silent.expected) == ((), ANSWER)


def test_the_side_file_gives_calls_and_answers_apart_and_a_trace_keeps_its_own():
    side = write_records([{"task": "a", "reference": ["get_claim"]}, {"task": "g", "expected": 0}], "side.jsonl")
    first, second = load_traces([record("a", group="g"), record("b", group="g", expected="own")], references=side)
    assert (first.expected, len(first.reference), second.expected, second.reference) == ("0", 1, "own", None)


@pytest.mark.parametrize("typed", ["No", "3.10", "00501", "12:30", "NA", "TRUE", "2024-01-02 09:00:00"])
def test_an_answer_stays_as_it_was_typed_in_yaml_and_in_a_mapped_column(typed):
    side = write("side.yaml", f"007:\n  expected: {typed}\n  reference: [{{name: f, arguments: {{expected: 1}}}}]")
    named, other = load_traces([record("007"), record("7")], references=side)
    assert (named.expected, named.reference[0].arguments, other.expected) == (typed, {"expected": 1}, None)
    assert answers(write("runs.csv", f"input,output,gold\nWhich?,That.,{typed}"), fields={"expected": "gold"}) == [
        typed
    ]


def test_a_list_of_answers_in_yaml_stays_as_typed_and_an_empty_one_is_none():
    side = write("side.yaml", "a: {expected: [NO, SE]}\nb: {expected: }")
    assert answers([record("a"), record("b")], references=side) == ['["NO", "SE"]', None]


@pytest.mark.parametrize("table", ["trace_id,expected\na,No", "Question,Expected Answer\nIs it open?,No"])
def test_a_side_table_may_name_the_run_as_labels_do_or_by_its_question(table):
    assert answers(record("a", task="Is it open?"), references=write("side.csv", table)) == ["No"]


def test_a_workbook_is_refused_with_the_way_out():
    pd.DataFrame({"task": ["a"], "expected": ["No"]}).to_excel("side.xlsx")
    with pytest.raises(InputError, match="Save the sheet as"):
        answers(record("a"), references="side.xlsx")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([{"task": "a", "expected": 1}, {"task": "a", "expected": 2}], "line 2: .*another expected answer"),
        ([{"task": "a", "expcted": 1}], 'line 1: .*"expected": answer'),
        ([{"a": "Paris"}], 'line 1: .*"expected": answer'),
    ],
)
def test_a_bad_side_file_is_refused_with_its_place(lines, message):
    with pytest.raises(InputError, match=message):
        load_traces(record("a"), references=write_records(lines, "side.jsonl"))


@pytest.mark.parametrize(
    ("metadata", "path", "left"),
    [
        ({"gold": ANSWER}, "metadata.gold", {}),
        ({"case": {"gold": [ANSWER], "level": 2}}, "metadata.case.gold", {"case": {"level": 2}}),
        ({"case": json.dumps({"gold": ANSWER})}, "metadata.case.gold", {"case": {}}),
        ({"golds": [ANSWER]}, "metadata.golds.0", {}),
    ],
)
def test_an_answer_from_the_metadata_is_no_slice(metadata, path, left):
    (read,) = load_traces(record(metadata=metadata | {"team": "a"}), fields={"expected": path})
    assert ANSWER in read.expected
    assert read.metadata == left | {"team": "a"}


def test_an_answer_is_redacted_and_moves_no_other_number():
    plain, answered = (Redactor([r"zebra-\d+"]).trace(trace(output="zebra-1", expected=e)) for e in (None, ANSWER))
    assert (answered.expected, answered.hash) == ("[redacted 2]", plain.hash)


def test_formats_give_their_own_answers():
    sample = {"id": 1, "messages": [user("Who?"), agent("Me.")]}
    samples = [sample | {"id": n, "target": target} for n, target in enumerate(["0", ["A"], ["A", "B"], "", []])]
    assert answers({"version": 2, "eval": {"task": "t"}, "samples": samples}) == ["0", "A", '["A", "B"]', None, None]

    span = model_span("m", None, 0, [user("Who?")], agent("Me."))
    assessments = [
        {"assessment_name": "expected_response", "expectation": {"value": ANSWER}},
        {"assessment_name": "expected_response", "expectation": {"value": "withdrawn"}, "valid": False},
    ]
    assert answers({"info": {"trace_id": "t1", "assessments": assessments}, "data": {"spans": [span]}}) == [ANSWER]

    span["attributes"]["langfuse.experiment.item.expected_output"] = json.dumps(ANSWER)
    assert answers(span) == [ANSWER]

    def invocation(reply):
        return {"user_content": {"parts": [{"text": "Who?"}]}, "final_response": {"parts": [{"text": reply}]}}

    results = [{"actual_invocation": invocation("Me."), "expected_invocation": invocation(ANSWER)}]
    assert answers({"eval_case_results": [{"eval_id": "e", "eval_metric_result_per_invocation": results}]}) == [ANSWER]


def test_traces_counts_them_and_writes_them_out(cli):
    write_records([record("a", expected=0), record("b")])
    assert cli("traces runs.jsonl --out native.jsonl --json").json["traces_with"]["expected"] == 1
    assert answers("native.jsonl") == ["0", None]


def test_adding_answers_costs_nothing_reaches_no_other_judge_and_outlasts_the_side_file(sweep, server):
    def stored():
        with open_store(Path(DEFAULT_STORE)) as store:
            return [each.expected for each in store.traces()]

    write_records([record("a"), record("b", expected=ANSWER)])
    sweep()
    asked = len(server.requests)
    assert asked
    assert not any(ANSWER in json.dumps(request.body) for request in server.requests)

    write_records([{"task": "a", "expected": "first"}], "side.jsonl")
    sweep("--reference-file side.jsonl")
    sweep()
    assert (stored(), len(server.requests)) == (["first", ANSWER], asked)

    write_records([{"task": "a", "expected": "corrected"}], "side.jsonl")
    sweep("--reference-file side.jsonl")
    assert stored() == ["corrected", ANSWER]

    write_records([record("a", task="Another run.")])
    sweep("--replace")
    assert stored() == [None, ANSWER]
