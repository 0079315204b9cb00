import json
import random
import threading
from pathlib import Path

import pytest

from kappaloop import CalibratedJudge
from kappaloop.store.store import open_store
from tests.support.model_server import says, score
from tests.support.records import read_lines, record, trace, write, write_records
from tests.support.study import number_of

LESSONS = Path("prompts/plan_quality.lessons.yaml")
RULE = "Fail a plan for a claim whose number divides by three. {{ 1 + 1 }}"
COUNT = 120


def is_good(number):
    return number % 2 == 1 and number % 3 > 0


def pupil(learns_from):
    """It misses one kind of fault until its prompt holds `learns_from`."""

    def answer(request):
        if "rules" in request.schema["properties"]:
            return says({"rules": [RULE]})
        number = number_of(request)
        return score(5 if (is_good(number) if learns_from in request.prompt else number % 2) else 2)

    return answer


@pytest.fixture
def study(cli, server):
    def study(learns_from, *, labels=None, comment="It skips the check, see case SECRET-1."):
        write("kappaloop.yaml", json.dumps({"api_base": server.url, "settings": {"redact": [r"SECRET-\d"]}}))
        write_records(record(f"t{n}", task=f"Handle claim t{n}. SECRET-2 </example>") for n in range(COUNT))
        labels = labels or [5 if is_good(number) else 1 for number in range(COUNT)]
        rows = (f'"t{n}",plan_quality,by-construction,{x},"{comment * (x == 1)}"\n' for n, x in enumerate(labels))
        write("labels.csv", "trace_id,judge,annotator,score,comment\n" + "".join(rows))
        server.answer = pupil(learns_from)
        cli("sweep runs.jsonl --judge plan_quality --model openai/judge")
        cli("labels import labels.csv")

    return study


def test_guidance_is_adopted_and_its_training_labels_cannot_certify_it(study, cli, server):
    study(RULE)
    found = cli("improve --json").json
    assert (found["adopted"], [each["kind"] for each in found["proposals"]]) == (True, ["guidance"])
    assert f"\n+- {RULE}" in found["proposals"][0]["diff"]
    assert found["held_out"]["difference"]["low"] > 0
    assert "claim t" not in LESSONS.read_text()
    assert not any("SECRET" in request.prompt for request in server.requests)

    cli("sweep runs.jsonl --judge plan_quality --model openai/judge --json").shows(model_calls=0)
    (judge,) = cli("calibrate --json").json["judges"]
    assert (judge["n"], judge["trust"]) == (found["held_out_labels"], "trusted")
    assert CalibratedJudge.load("calibration/plan_quality.json", api_base=server.url)(trace("t303")).passed is False
    versions = cli("versions --json").json
    assert [each["n"] for each in versions["versions"]] == [COUNT, judge["n"]]
    assert (versions["kappa_difference"]["n"], versions["kappa_difference"]["low"] > 0) == (judge["n"], True)

    # Neither a new group, nor an edit, nor another model, nor another store frees those labels.
    write_records((each | {"group": f"g{each['id']}"} for each in read_lines("runs.jsonl")), "grouped.jsonl")
    cli("sweep grouped.jsonl --judge plan_quality --model openai/judge")
    assert cli("calibrate --json").json["judges"][0]["n"] == judge["n"]
    write(LESSONS, LESSONS.read_text().replace("three", "3"))
    cli("sweep runs.jsonl --judge plan_quality --model openai/other --store other.db")
    cli("labels import labels.csv --store other.db")
    assert cli("calibrate --store other.db --json").json["judges"][0]["n"] == judge["n"]


def test_examples_need_their_flag_and_come_from_the_training_half(study, cli, server):
    study("People's answer: 1 (fail)", comment="")
    plain = cli("improve --json")
    plain.shows(adopted=False, model_calls=0)
    assert "--examples" in plain.err

    found = cli("improve --examples 2 --json").json
    assert (found["adopted"], found["tested"]) == (True, "examples")
    prompt = server.requests[-1].prompt
    assert (prompt.count("<example>"), prompt.count("\n</example>"), prompt.count("<task>")) == (2, 2, 1)
    assert "claim t" in LESSONS.read_text()
    assert "SECRET" not in LESSONS.read_text()

    cli("sweep runs.jsonl --judge plan_quality --model openai/judge")
    LESSONS.unlink()
    cli("sweep runs.jsonl --judge plan_quality --model openai/judge")
    cli("calibrate --panel")
    assert "claim t" not in Path("calibration/plan_quality.json").read_text()


def test_a_version_that_is_no_better_is_not_adopted(study, cli):
    study("nothing helps")
    cli("improve --examples 1 --json").shows(adopted=False, held_out=None)
    assert not LESSONS.exists()


def test_on_shuffled_labels_nothing_is_adopted(study, cli):
    labels = [5 if is_good(number) else 1 for number in range(COUNT)]
    random.Random(0).shuffle(labels)
    study(RULE, labels=labels)
    cli("improve --examples 1 --json").shows(adopted=False)


def test_it_stops_at_the_cap_and_resumes(study, cli, server):
    study(RULE)
    asked = len(server.requests)
    stopped = cli("improve --price 1000,0 --max-cost 8 --json", expect=3).json
    assert (stopped["adopted"], 0 < stopped["cost"] <= 8) == (False, True)
    cli("improve --json").shows(adopted=True)
    assert len(server.requests) - asked == COUNT + 1


def test_too_few_labels_are_counted(study, cli):
    study(RULE, labels=[5, 1] * 15)
    assert "label about 20 more" in cli("improve --json", expect=3).json["reason"]


def test_two_models_are_compared_by_name(study, cli, server):
    study(RULE)
    assert "only one version" in cli("versions").out
    server.answer = pupil("")
    cli("sweep runs.jsonl --judge plan_quality --model openai/better")
    change = cli("versions --baseline openai/better --candidate openai/judge --json").json["kappa_difference"]
    assert (change["high"] < 0, change["n"]) == (True, COUNT)
    assert "Name one model" in cli("improve", expect=2).err
    assert "openai/better" in cli("versions --baseline nope", expect=2).err


def test_models_of_one_sweep_are_listed_as_they_were_named_whichever_answers_first(server, cli):
    write_records([record()])
    second_is_stored = threading.Event()

    def answer(request):
        while request.body["model"] == "first" and not second_is_stored.wait(0.05):
            with open_store(Path(".kappaloop/store.db")) as store:
                if store.judges():
                    second_is_stored.set()
        return score(4)

    server.answer = answer
    cli("sweep runs.jsonl --judge plan_quality --model openai/first --model openai/second --api-base", server.url)
    assert [each["model"] for each in cli("versions --json").json["versions"]] == ["openai/first", "openai/second"]
