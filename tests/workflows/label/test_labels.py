import pytest

from tests.support.records import record, write, write_records
from tests.support.study import stored_answers

HEADER = "trace_id,judge,annotator,score,wrong_calls\n"
GOOD = "a,plan_quality,first,4\n"


@pytest.fixture(autouse=True)
def _swept(sweep):
    write_records([record("a"), record("b", arguments=[{"id": 1}, {"id": 2}])])
    sweep("--judge plan_quality")


def stored():
    return sorted((each.trace_id, each.level or 0, each.passed, each.wrong_calls) for each in stored_answers())


def test_levels_passes_and_wrong_calls_are_stored_and_blanks_are_counted(cli):
    write("labels.csv", HEADER + GOOD + GOOD + "b,Argument Correctness,first,FAIL,2\nb,plan_quality,first,\n")
    outcome = cli("labels import labels.csv --json").json
    assert (outcome["imported"], outcome["skipped"], outcome["blank"], outcome["repeated"]) == (2, 2, 1, 1)
    assert stored() == [("a", 4, None, ()), ("b", 0, False, (2,))]


def test_importing_again_adds_nothing_and_a_new_answer_replaces_the_old(cli):
    write("labels.csv", HEADER + GOOD)
    cli("labels import labels.csv")
    assert cli("labels import labels.csv --json").json["imported"] == 0
    write("labels.csv", HEADER + "a,plan_quality,FIRST,2\n")
    assert "1 replace an earlier answer" in cli("labels import labels.csv").out
    assert stored() == [("a", 2, None, ())]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,plan_quality,first,6", "column 'score': '6' is off the scale of plan_quality. Use 1, 2, 3, 4, 5"),
        ("b,plan_quality,first,3.5", "column 'score': '3.5' is off the scale"),
        ("zz,plan_quality,first,4", "column 'trace_id': no swept trace has the id 'zz'"),
        ("b,plan_qualty,first,4", "column 'judge': Unknown judge"),
        ("b,plan_quality,,4", "column 'annotator': no annotator"),
        ("a,plan_quality,first,2", "column 'score': first labels this trace differently on line 2"),
        ("b,argument_correctness,first,fail,3", "column 'wrong_calls': '3' must list call numbers from 1 to 2"),
        ("b,argument_correctness,first,pass,1", "column 'wrong_calls': a trace with a wrong call cannot pass"),
    ],
)
def test_one_bad_row_is_named_and_nothing_is_stored(cli, row, message):
    write("labels.csv", HEADER + GOOD + row)
    assert f"labels.csv, line 3, {message}" in cli("labels import labels.csv", expect=2).err
    assert stored() == []


def test_flags_name_the_annotator_and_skip_unknown_traces(cli):
    write("labels.csv", "trace_id,judge,score\na,plan_quality,pass\nzz,plan_quality,4\n")
    outcome = cli("labels import labels.csv --annotator first --skip-unknown --json").json
    assert (outcome["imported"], outcome["unknown_traces"]) == (1, 1)
