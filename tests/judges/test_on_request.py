"""The built-in judges that a sweep runs only when they are named."""

from pathlib import Path

import pytest

from kappaloop import CalibratedJudge, load_traces
from kappaloop.judges.definitions import BUILTIN_JUDGES, ON_REQUEST
from tests.support.model_server import filled, says
from tests.support.records import record, write, write_records
from tests.support.study import number_of

RULES = "Only handle claims."


def test_a_sweep_leaves_them_out_by_default(sweep):
    write_records([record()])
    assert tuple(judge["name"] for judge in sweep().json["judges"]) == BUILTIN_JUDGES


@pytest.mark.parametrize("name", ON_REQUEST)
def test_each_is_swept_labelled_calibrated_and_imported(name, cli, server, sweep):
    write_records(record(f"t{n}", system=RULES, expected="Handled.") for n in range(40))
    labels = "".join(f"t{n},{name},by-construction,{'pass' if n % 2 else 'fail'}\n" for n in range(40))
    server.answer = lambda r: says(filled(r.schema, r.prompt, max if number_of(r) % 2 else min))
    sweep(f"--judge {name} --swap")
    cli("labels import", write("labels.csv", "trace_id,judge,annotator,score\n" + labels))
    assert cli("calibrate --json").json["judges"][0]["trust"] == "trusted"
    judge = CalibratedJudge.load(f"calibration/{name}.json", api_base=server.url)
    assert [judge(trace).passed for trace in load_traces("runs.jsonl", limit=2)] == [False, True]


def test_a_judge_of_rules_needs_them_and_annotators_see_them_too(cli, server, sweep):
    write_records([record()])
    sweep("--judge policy_adherence --judge safety --fused").shows(scored=1, not_applicable=1)
    assert "policy_adherence" not in server.requests[-1].prompt
    sweep("--judge policy_adherence --procedure", write("rules.txt", RULES)).shows(scored=1)
    assert RULES in server.requests[-1].prompt
    cli("sample --judge policy_adherence")
    cli("labels export sheet.csv")
    assert f"Procedure for policy_adherence,{RULES}" in Path("sheet.csv").read_text()


def test_a_projects_own_judge_of_such_a_name_inherits_nothing(sweep):
    levels = "[{score: 1, description: Bad.}, {score: 2, description: Fair.}, {score: 3, description: Good.}]"
    write("judges/tool_selection.yaml", f"question: Good?\npass_level: 2\nlevels: {levels}")
    write("prompts/tool_selection.j2", "{{ trace }} {{ question }}")
    write_records([record(arguments=())])
    assert [each["mean_score"] for each in sweep().json["judges"] if each["name"] == "tool_selection"] == [3]
