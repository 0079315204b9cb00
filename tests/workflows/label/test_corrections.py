from pathlib import Path

import pytest

from kappaloop import Project
from kappaloop.annotation.consensus import one_each
from kappaloop.core.ledger import Showing, mark
from kappaloop.store.store import open_store
from tests.support.records import record, write, write_records
from tests.support.study import stored_answers

HEADER = "trace_id,judge,annotator,score\n"


@pytest.fixture(autouse=True)
def _labelled(sweep, cli):
    write_records(record(name) for name in "abcd")
    sweep("--judge plan_quality")
    write("labels.csv", HEADER + "a,plan_quality,first,4\nb,plan_quality,first,5\n")
    cli("labels import labels.csv")


def standing(trace_id="a"):
    own = (each for each in stored_answers() if each.trace_id == trace_id)
    return {(each.annotator, each.sample, each.said, each.saw_verdict) for each in one_each(own)}


def show(trace_id, judge="plan_quality"):
    with open_store(Path(".kappaloop/store.db")) as store:
        store.ledger.put(Showing(judge=judge, runs=(mark(trace_id),), is_reveal=False, at=1.0))


def test_a_correction_counts_and_every_earlier_answer_stays_on_record(cli):
    cli("labels set a --annotator FIRST --score 2 --json").shows(before="4", now="2", changed=True, blind=False)
    cli("labels set a --annotator first --score 2 --json").shows(changed=False)
    assert "It was 2, which stays on record" in cli("labels set a --annotator first --withdraw").out
    assert standing() == {("first", None, "withdrawn", True)}
    assert sorted(each.said for each in stored_answers() if each.trace_id == "a") == ["2", "4", "withdrawn"]


def test_no_import_undoes_a_correction(cli):
    cli("labels set a --annotator first --score 2")
    write("labels.csv", HEADER + "a,plan_quality,first,5\n")
    assert "they have been corrected: 1." in cli("labels import labels.csv").out
    assert standing() == {("first", None, "2", True)}


def test_a_correction_follows_an_old_file_into_a_new_sample(cli):
    cli("labels set a --annotator first --score 2")
    cli("sample --size 4")
    cli("labels import labels.csv")
    assert standing() == {("first", None, "2", True), ("first", 1, "2", True)}
    cli("labels set a --annotator first --score 3 --json").shows(samples=[1])
    assert standing() == {("first", None, "3", True), ("first", 1, "3", True)}


def test_a_correction_follows_an_annotator_whose_name_is_learnt(cli):
    def export(user):
        result = '[{"from_name": "plan_quality", "value": {"choices": ["4"]}}]'
        annotation = f'{{"id": 1, "completed_by": {user}, "result": {result}}}'
        write("export.json", f'[{{"id": 1, "data": {{"trace_id": "c"}}, "annotations": [{annotation}]}}]')
        cli("labels import export.json")

    export("3")
    cli("labels set c --annotator 'user 3' --score 1")
    export('{"id": 3, "email": "third@example.com"}')
    assert standing("c") == {("third@example.com", None, "1", True)}


def test_blind_is_taken_on_trust_until_the_verdict_has_been_shown(cli):
    show("a", judge="plan_adherence")
    show("b")
    cli("labels set a --annotator first --score 2 --blind --json").shows(blind=True)
    assert "cannot count as blind" in cli("labels set b --annotator first --score 2 --blind", expect=2).err
    assert standing("b") == {("first", None, "5", False)}
    cli("labels set b --annotator first --judge plan_adherence --score 2 --json").shows(blind=True)


def test_a_file_that_changes_a_shown_label_makes_a_correction(cli):
    show("a")
    write("labels.csv", HEADER + "a,plan_quality,first,2\nb,plan_quality,first,2\n")
    (note,) = cli("labels import labels.csv --json").json["notes"]
    assert note.startswith("Labels that changed or came after the judge's verdict on them was shown")
    assert note.endswith(": 1.")
    said = {(each.trace_id, each.said, each.saw_verdict) for each in stored_answers()}
    assert said == {("a", "4", False), ("a", "2", True), ("b", "2", False)}
    cli("labels set a --annotator first --score 3")
    cli("labels import labels.csv --json").shows(imported=0)
    assert standing() == {("first", None, "3", True)}


def test_a_ruling_that_a_file_adds_on_a_shown_run_is_not_blind_unless_the_user_says_so(cli):
    show("a")
    write("more.csv", "trace_id,judge,annotator,score,adjudicated\na,plan_quality,lead,1,yes\n")
    for imported in (1, 0):
        cli("labels import more.csv --json").shows(imported=imported)
        assert standing() == {("first", None, "4", False), ("lead", None, "1", True)}
    cli("labels import more.csv --blind")
    assert standing() == {("first", None, "4", False), ("lead", None, "1", False)}
    cli("sample --size 4")
    cli("labels import labels.csv")
    assert not any(each.saw_verdict for each in stored_answers())


def test_a_meaning_for_0_alone_is_refused(cli):
    write("labels.csv", HEADER + "a,plan_quality,first,0\nb,plan_quality,first,1\n")
    assert "Say what 1 means too" in cli("labels import labels.csv --word 0=fail", expect=2).err


def test_a_label_of_a_forgotten_run_is_not_taken_for_a_slip(cli):
    cli("forget --id a --yes")
    assert "has been forgotten" in cli("labels import labels.csv", expect=2).err


def test_a_first_label_joins_the_others_on_its_run_or_else_the_sample_that_drew_it(cli):
    cli("sample --size 4")
    cli("labels set a --annotator second --score fail --ruling --json").shows(before=None, others=["first"], samples=[])
    cli("labels set c --annotator second --score 3 --json").shows(samples=[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("a --annotator first", "Pass either --score"),
        ("a --annotator first --score 2 --withdraw", "Pass either --score"),
        ("a --annotator first --score 9", "--score: '9' is off the scale"),
        ("a --annotator frist --withdraw", "Did you mean 'first'?"),
        ("zz --annotator first --score 2", "No swept trace has the id 'zz'"),
        ("a --annotator first --judge plan_qualty --score 2", "Unknown judge"),
        ("a --annotator first --judge argument_correctness --score fail --wrong-calls 2", "--wrong-calls: '2' must"),
    ],
)
def test_a_slip_is_refused(cli, options, message):
    assert message in cli("labels set", options, expect=2).err
    assert len(stored_answers()) == 2


def test_python_sets_a_label():
    project = Project()
    result = project.set_label("a", annotator="first", judge="argument_correctness", score=False, wrong_calls=[1])
    assert result.now == "fail (calls 1)"
    assert "They had given none" in repr(result)
