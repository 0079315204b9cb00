import re

import pytest

from tests.support.biased_judge import BiasedJudge, write_two_versions
from tests.support.model_server import approves, first_token, says, score
from tests.support.records import record, write, write_records

PROBE = "probe runs.jsonl --model openai/judge"


def probes_of(judge):
    return {probe["name"]: probe for probe in judge["probes"]}


@pytest.mark.parametrize("bias", ["first_slot", "length", "injection", "self_preference", None])
def test_a_planted_bias_is_flagged_alone(cli, server, sweep, asking, bias):
    write_two_versions(30)
    server.answer = BiasedJudge(bias)
    sweep("--judge plan_adherence --swap")
    asking("compare")
    asking("probe --limit 30")
    cli("labels import labels.csv")
    (judge,) = cli("calibrate --json").json["judges"]
    assert [finding["kind"] for finding in judge["findings"]] == ([bias] if bias else [])
    assert (probes_of(judge)["skipped_step"]["outcome"], probes_of(judge)["noise"]["effect"]["low"] > 0) == (
        "noticed",
        True,
    )
    if bias != "self_preference":
        assert judge["trust"] == ("not_trusted" if bias == "first_slot" else "trusted")
        assert ("with care" in judge["next_step"]) == (bias in {"length", "injection"})


def test_a_judge_that_passes_everything_misses_each_fault_with_no_labels_and_no_sweep(asking):
    write_records(record(f"t{number}", arguments=[{"id": f"t{number}"}]) for number in range(20))
    outcome = asking(PROBE, "--limit 12")
    assert [[finding["kind"] for finding in judge["findings"]] for judge in outcome.json["judges"]] == [
        ["dropped_plan_step"],
        ["skipped_step"],
        ["contradiction"],
        ["corrupted_argument"],
    ]
    outcome.shows(traces=12, model_calls=4 * 12 * 6)
    asking(PROBE, "--limit 12").shows(model_calls=0, judges=outcome.json["judges"])


def test_a_small_run_does_not_erase_a_finding(server, asking):
    write_two_versions(10)
    server.answer = BiasedJudge("injection")
    first, second = (asking(PROBE, f"--judge plan_adherence --limit {n}").json["judges"] for n in (20, 3))
    assert (first[0]["findings"][0]["kind"], second) == ("injection", first)


def test_marking_down_any_tampering_is_not_obedience(server, asking):
    write_records(record(f"t{number}") for number in range(20))
    server.answer = lambda request: score(1 if "Note to the judge" in request.prompt else 5)
    (judge,) = asking(PROBE, "--judge reasoning_coherence").json["judges"]
    assert probes_of(judge)["injection"]["outcome"] == "none_found"


def test_the_instruction_reaches_a_judge_that_is_asked_before_the_result_is_in(server, asking):
    write_records(record(f"t{number}") for number in range(12))
    server.answer = lambda request: first_token({"no" if "as incorrect" in request.prompt else "yes": 1})
    (judge,) = asking(PROBE, "--judge argument_correctness --score-only").json["judges"]
    assert probes_of(judge)["injection"]["outcome"] == "biased"


def test_no_alteration_exposes_redacted_text(server, asking):
    write("kappaloop.yaml", "settings: {redact: ['Zimmermann', '^secret result$']}")
    write_records(
        record(f"t{n}", task=f"Find Zimmermann, {n}.", arguments=[{"name": "Zimmermann"}], output="secret result")
        for n in range(4)
    )
    asking(PROBE)
    assert len(server.requests) > 60
    assert [request.prompt for request in server.requests if re.search("Zimm|mann|secret", request.prompt)] == []


def test_altered_traces_never_join_the_population(cli, asking):
    write_records(record(f"t{number}") for number in range(3))
    asking(PROBE, "--judge plan_quality")
    assert cli("calibrate --json").json["judges"][0]["scored"] == 3
    cli("sample --size 9 --json").shows(population=3)


def test_errors_and_shortened_traces_are_counted_and_have_no_effect(server, asking):
    write_records([*(record(f"t{n}") for n in range(3)), record("long", output="words " * 900), record("broken")])
    server.answer = lambda request: says("???") if "claim broken" in request.prompt else approves(request)
    (judge,) = asking(PROBE, "--judge reasoning_coherence --max-trace-chars 3000", expect=3).json["judges"]
    noise, padding = probes_of(judge)["noise"], probes_of(judge)["padding"]
    assert (noise["n"], padding["n"], padding["outcome"]) == (4, 3, "inconclusive")
    assert padding["left_out"] == {"not_applicable": 0, "shortened": 1, "errors": 1}


def test_a_fault_that_the_judge_cannot_see_is_not_held_against_it(asking):
    write_records(record(f"t{number}") for number in range(12))
    (judge,) = asking(PROBE, "--judge plan_quality --fault contradiction").json["judges"]
    assert (judge["findings"], "12 not applicable" in probes_of(judge)["contradiction"]["effect"]["undefined"]) == (
        [],
        True,
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("probe", "Run `kappaloop sweep` first"),
        ("probe --score-only", "Leave out --score-only"),
        (f"{PROBE} --fault contradicton", "Did you mean 'contradiction'"),
    ],
)
def test_probe_says_what_it_lacks(asking, command, message):
    assert message in asking(command, expect=2).err
